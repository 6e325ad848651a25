// What a correct program does beside unawaited work on pinned memory. Each habit prints a line, which watching must not change.
//     host_habits exit|crash
// It ends with status 7, or by a write to a read-only page. Its kernels must be run on the CPU.
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fstream>
#include <numeric>
#include <thread>

#include "common.h"

constexpr int N = 8192, BYTES = N * sizeof(int), OWNED = 100;
hipStream_t stream;
int *device, *host;
char* read_only;

struct Mailbox {
    double result[3];
    int is_done;
};

__global__ void post(volatile Mailbox* mailbox) {
    for (int i = 0; i < 3; i++) mailbox->result[i] = 1.5;
    __threadfence_system();
    mailbox->is_done = 1;
}

__global__ void count(int* x) { x[threadIdx.x] = threadIdx.x; }

// The GPU has the start of the page, and the host the rest.
int* beside_download() {
    CHECK(hipMemcpyAsync(host, device, OWNED * sizeof(int), hipMemcpyDeviceToHost, stream));
    return host + OWNED;
}

long neighbours() {
    int* own = beside_download();
    std::iota(own, host + N, 0);
    return std::accumulate(own, host + N, 0L);
}

long pipes() {
    int ends[2], *own = beside_download();
    CHECK(pipe(ends));
    long moved = write(ends[1], own, 400);
    moved += read(ends[0], own + 200, 400);
    return moved + own[299];
}

long sockets() {
    int ends[2], *own = beside_download();
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    iovec pieces[] = {{own, 40}, {own + 50, 40}};
    long moved = writev(ends[1], pieces, 2);
    moved += recv(ends[0], own + 300, 80, 0);
    return moved + own[319];
}

long files() {
    int* own = beside_download();
    FILE* file = std::fopen("numbers", "w+");
    long moved = std::fwrite(own, sizeof(int), N / 2, file);
    std::rewind(file);
    moved += std::fread(own + 1, sizeof(int), N / 2, file);
    std::fclose(file);
    return moved + std::ifstream("numbers").read(reinterpret_cast<char*>(own), BYTES / 2).gcount();
}

long source_of_upload() {
    CHECK(hipMemcpyAsync(device + OWNED, host, BYTES / 2, hipMemcpyHostToDevice, stream));
    return std::accumulate(host + OWNED, host + N, 0L);
}

long threads_that_block_signals() {
    int* own = beside_download();
    std::vector<std::thread> threads;
    for (int first = 0; first < 4; first++)
        threads.emplace_back([=] {
            sigset_t all;
            sigfillset(&all);
            pthread_sigmask(SIG_BLOCK, &all, nullptr);
            for (int i = first; i < 400; i += 4) own[i] = i;
        });
    for (auto& thread : threads) thread.join();
    return std::accumulate(own, own + 400, 0L);
}

long own_handlers() {
    static sigjmp_buf back;
    int* own = beside_download();
    struct sigaction counting = {};
    counting.sa_handler = [](int) { host[OWNED]++; };
    sigfillset(&counting.sa_mask);
    sigaction(SIGUSR1, &counting, nullptr), sigaction(SIGTRAP, &counting, nullptr);
    raise(SIGUSR1), raise(SIGTRAP);
    auto earlier = signal(SIGSEGV, [](int) { siglongjmp(back, 1); });
    own[0] += 10;
    if (!sigsetjmp(back, 1)) *read_only = 1, own[0] = -1000;
    signal(SIGSEGV, earlier);
    return ++own[0];
}

long child() {
    int status;
    beside_download();
    if (fork() == 0) _exit(5);
    return wait(&status), WEXITSTATUS(status);
}

long kernel_on_a_part() {
    count<<<1, OWNED, 0, stream>>>(host);
    host[OWNED] = 9;
    CHECK(hipStreamSynchronize(stream));
    return host[OWNED - 1] + host[OWNED];
}

long host_function() {
    CHECK(hipMemcpyAsync(device, device + OWNED, 4, hipMemcpyDeviceToDevice, stream));
    CHECK(hipLaunchHostFunc(stream, [](void*) { usleep(20000), std::fill_n(host, OWNED, 6); }, nullptr));
    CHECK(hipMemcpyAsync(device, host, OWNED * sizeof(int), hipMemcpyHostToDevice, stream));
    CHECK(hipStreamSynchronize(stream));
    return host[0];
}

// The flag is set by the time that it is first read, or only later.
template <int delay_us> long polled_copy() {
    volatile int* flag = host + N - 1;
    *flag = 0;
    beside_download();
    CHECK(hipMemsetAsync(host + N - 1, 1, sizeof(int), stream));
    usleep(delay_us);
    while (!*flag) {}
    return host[0];
}

template <int delay_us> long polled_kernel() {
    auto* mailbox = new (host) Mailbox{};
    post<<<1, 1, 0, stream>>>(mailbox);
    usleep(delay_us);
    while (!__atomic_load_n(&mailbox->is_done, __ATOMIC_ACQUIRE)) std::this_thread::yield();
    return 2 * mailbox->result[2];
}

long exchanged_flag() {
    auto* mailbox = new (host) Mailbox{};
    post<<<1, 1, 0, stream>>>(mailbox);
    usleep(50000);
    while (!__atomic_exchange_n(&mailbox->is_done, 0, __ATOMIC_ACQUIRE)) {}
    return 2 * mailbox->result[0];
}

long streams_ordered_by_a_poll() {
    volatile int* flag = host;
    *flag = 0;
    CHECK(hipMemsetAsync(device, 2, BYTES, stream));
    CHECK(hipMemsetAsync(host, 1, sizeof(int), stream));
    while (!*flag) {}
    count<<<1, OWNED, 0, new_stream()>>>(device);
    return *flag;
}

int main(int argc, char** argv) {
    bool crashes = Arguments{argc, argv}.choice(1, {"exit", "crash"}) == "crash";
    read_only = static_cast<char*>(mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    stream = new_stream(), device = device_array<int>(N);
    CHECK(hipHostMalloc(&host, BYTES));
    CHECK(hipMemset(device, 1, BYTES));
    for (auto habit : {neighbours, pipes, sockets, files, source_of_upload, threads_that_block_signals, own_handlers, child,
                       kernel_on_a_part, host_function, polled_copy<0>, polled_copy<50000>, polled_kernel<0>,
                       polled_kernel<50000>, exchanged_flag, streams_ordered_by_a_poll}) {
        CHECK(hipDeviceSynchronize());
        std::printf("%ld\n", habit());
        std::fflush(stdout);
    }
    CHECK(hipDeviceSynchronize());
    if (crashes) *read_only = 1;
    return 7;
}
