// Faults among 2,000 correct launches, each with buffers of its own.
//   buried_faults
#include "common.h"

constexpr int N = 1000, BLOCK = 256, GROUPS = (N + BLOCK - 1) / BLOCK;

static __device__ int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

struct Vector { int count; float* values; };
__global__ void decay(Vector all, float factor) { if (thread() < all.count) all.values[thread()] *= factor; }
__global__ void ramp(float* out, int count) { if (thread() < count) out[thread()] = thread(); }
__global__ void reverse(float* values) {
    extern __shared__ float copy[];
    __shared__ float last;
    last = copy[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = copy[blockDim.x - 1 - threadIdx.x] + last;
}
__global__ void scatter(float** targets) { *targets[threadIdx.x] = 1; }

static float* zeros(size_t count) {
    float* array = device_array<float>(count);
    CHECK(hipMemset(array, 0, count * sizeof(float)));
    CHECK(hipDeviceSynchronize());
    return array;
}

template <typename Work> static hipGraphExec_t graph_of(hipStream_t stream, Work work) {
    hipGraph_t graph;
    hipGraphExec_t exec;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    work();
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
    return exec;
}

int main() {
    hipStream_t one = new_stream(), other = new_stream();
    Vector weights{N, zeros(N)};
    for (int step = 0; step < 2000; step++) {
        if (step == 1200) reverse<<<1, BLOCK, BLOCK * sizeof(float), other>>>(weights.values + 16);
        decay<<<GROUPS, BLOCK, 0, one>>>(weights, 0.9f);
    }
    CHECK(hipDeviceSynchronize());

    float *unfinished = device_array<float>(N), host[N];
    ramp<<<N / BLOCK, BLOCK>>>(unfinished, N);
    CHECK(hipMemcpy(host, unfinished, sizeof host, hipMemcpyDeviceToHost));

    ramp<<<GROUPS, BLOCK>>>(zeros(N), N + 10);

    float* branched = zeros(N);
    hipGraphExec_t forked = graph_of(one, [&] {
        order_after(other, one, new_event());
        CHECK(hipMemsetAsync(branched, 0, N, one));
        ramp<<<GROUPS, BLOCK, 0, other>>>(branched, N);
        order_after(one, other, new_event());
    });
    CHECK(hipGraphLaunch(forked, one));

    float* freed = zeros(N);
    hipGraphExec_t stale = graph_of(one, [&] { ramp<<<GROUPS, BLOCK, 0, one>>>(freed, N); });
    float** targets = reinterpret_cast<float**>(zeros(2));
    scatter<<<1, 2>>>(targets);
    CHECK(hipFree(freed));
    CHECK(hipGraphLaunch(stale, one));
    CHECK(hipDeviceSynchronize());
}
