// Ways for the host to use memory too early (bug), or in time.
//     host_races bug|fixed
// A line that ends with "races with NAME" is one access that `bug` makes too early.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "common.h"

constexpr int N = 4096, BYTES = N * sizeof(int), BLOCK = 256;
bool is_fixed;
hipStream_t stream, other;
int* device;
volatile int sink;

struct Fields {
    const int* in;
    int* out;
};

__global__ void count(int* x) { x[blockIdx.x * blockDim.x + threadIdx.x] = threadIdx.x; }
__global__ void transfer(Fields fields) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    fields.out[i] = fields.in[i];
}

int* shared(bool is_managed = false) {
    int* memory;
    CHECK(is_managed ? hipMallocManaged(&memory, BYTES) : hipHostMalloc(&memory, BYTES));
    return std::fill_n(memory, N, 1) - N;
}

void wait_if_fixed() {
    if (is_fixed) CHECK(hipStreamSynchronize(stream));
}

void download() {
    int* host = shared();
    CHECK(hipMemcpyAsync(host, device, BYTES, hipMemcpyDeviceToHost, stream));
    wait_if_fixed();
    sink = host[N - 1];  // races with hipMemcpyAsync
}

void upload() {
    int* host = shared();
    CHECK(hipMemcpyAsync(device, host, BYTES, hipMemcpyHostToDevice, stream));
    sink = host[5];
    wait_if_fixed();
    host[1001] = 1;  // races with hipMemcpyAsync
}

void checked_in_a_loop() {
    int* host = shared(true);
    count<<<N / BLOCK, BLOCK>>>(host);
    if (is_fixed) CHECK(hipStreamSynchronize(nullptr));
    for (int i = 0; i < N; i++)
        if (host[i] == -1) return (void)std::puts("wrong");  // races with count
}

void in_a_struct() {
    int *in = shared(true), *out = shared(true);
    transfer<<<N / BLOCK, BLOCK, 0, stream>>>({in, out});
    sink = in[7];
    wait_if_fixed();
    in[7] = 2;  // races with transfer
}

void other_half() {
    int* host = shared(true);
    count<<<2, BLOCK, 0, stream>>>(host);
    host[2 * BLOCK] = 3;
    wait_if_fixed();
    host[2 * BLOCK - 1] = 3;  // races with count
}

void chunks_of_one_page(bool is_managed) {
    int* host = shared(is_managed);
    for (int chunk : {0, 1}) {
        hipStream_t own = chunk ? stream : other;
        if (is_managed) count<<<2, BLOCK, 0, own>>>(host + chunk * 2 * BLOCK);
        else CHECK(hipMemcpyAsync(host + chunk * 2 * BLOCK, device, 8 * BLOCK, hipMemcpyDeviceToHost, own));
    }
    CHECK(hipStreamSynchronize(other));
    wait_if_fixed();
    for (int i = 0; i < 4 * BLOCK && is_managed; i++) sink = host[i];  // races with count
    for (int i = 0; i < 4 * BLOCK && !is_managed; i++) sink = host[i];  // races with hipMemcpyAsync
}

void chunks() { chunks_of_one_page(true), chunks_of_one_page(false); }

void between_rows() {
    int* host = shared();
    CHECK(hipMemcpy2DAsync(host, 256, device, 128, 128, 64, hipMemcpyDeviceToHost, stream));
    sink = host[32];
    wait_if_fixed();
    sink = host[64];  // races with hipMemcpy2DAsync
}

void filled() {
    int *host = shared(true), copy[N];
    CHECK(hipMemsetAsync(host, 0, BYTES, stream));
    while (is_fixed && hipStreamQuery(stream) == hipErrorNotReady) {}
    std::memcpy(copy, host, BYTES - sink % 2);  // races with hipMemsetAsync
    sink = copy[sink % 2];
}

void event_too_early() {
    int* host = shared();
    hipEvent_t event = new_event();
    CHECK(hipEventRecord(event, stream));
    count<<<N / BLOCK, BLOCK, 0, stream>>>(host);
    if (is_fixed) CHECK(hipEventRecord(event, stream));
    CHECK(hipEventSynchronize(event));
    sink = host[0];  // races with count
}

void wrong_stream() {
    int* host = shared();
    CHECK(hipMemcpyAsync(host, device, BYTES, hipMemcpyDeviceToHost, stream));
    if (is_fixed) order_after(other, stream, new_event());
    CHECK(hipStreamSynchronize(other));
    sink = host[0];  // races with hipMemcpyAsync
}

void blocking_copy_of_another_stream() {
    int *host = shared(true), *spare = device_array<int>(1), value = 0;
    count<<<N / BLOCK, BLOCK, 0, is_fixed ? new_stream(hipStreamDefault) : stream>>>(host);
    CHECK(hipMemcpy(spare, &value, sizeof value, hipMemcpyHostToDevice));
    sink = host[0];  // races with count
}

void replayed() {
    int* host = shared();
    hipGraph_t graph;
    hipGraphExec_t exec;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    CHECK(hipMemcpyAsync(host, device, BYTES, hipMemcpyDeviceToHost, stream));
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
    host[0] = 4;
    CHECK(hipGraphLaunch(exec, stream));
    wait_if_fixed();
    sink = host[0];  // races with hipMemcpyAsync
}

void on_another_thread() {
    int* host = shared();
    CHECK(hipMemcpyAsync(host, device, BYTES, hipMemcpyDeviceToHost, stream));
    wait_if_fixed();
    std::thread([=] { sink = host[0]; }).join();  // races with hipMemcpyAsync
}

void saved() {
    int *host = shared(), file = open("/dev/null", O_WRONLY);
    CHECK(hipMemcpyAsync(host, device, BYTES, hipMemcpyDeviceToHost, stream));
    wait_if_fixed();
    CHECK(write(file, host, BYTES) != BYTES);  // races with hipMemcpyAsync
}

void loaded() {
    int *host = shared(), file = open("/dev/zero", O_RDONLY);
    CHECK(hipMemcpyAsync(device, host, BYTES, hipMemcpyHostToDevice, stream));
    wait_if_fixed();
    CHECK(read(file, host, BYTES) != BYTES);  // races with hipMemcpyAsync
}

int main(int argc, char** argv) {
    is_fixed = Arguments{argc, argv}.choice(1, {"bug", "fixed"}) == "fixed";
    stream = new_stream(), other = new_stream(), device = device_array<int>(N);
    CHECK(hipMemset(device, 0, BYTES));
    for (auto form : {download, upload, checked_in_a_loop, in_a_struct, other_half, chunks, between_rows, filled,
                      event_too_early, wrong_stream, blocking_copy_of_another_stream, replayed,
                      on_another_thread, saved, loaded}) {
        CHECK(hipDeviceSynchronize());
        form();
    }
    CHECK(hipDeviceSynchronize());
}
