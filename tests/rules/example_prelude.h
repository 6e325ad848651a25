// What the rules' examples take for granted. An example's statements become a function of a struct derived from Given.
#include <hip/hip_runtime.h>
#include <rocblas/rocblas.h>

#include <cassert>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#pragma clang diagnostic ignored "-Wunused-result"  // the examples check no status
#pragma clang diagnostic ignored "-Wunused-value"

__global__ void scale(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= 2;
}

inline void save_checkpoint(void*) { std::this_thread::sleep_for(std::chrono::milliseconds(1300)); }

// RCCL is not among the stacks' packages, and the examples that use it are only compiled.
enum { ncclSum = 0, ncclFloat = 7 };
inline int ncclAllReduce(const void*, void*, size_t, int, int, void*, hipStream_t) { return 0; }
inline int ncclCommDestroy(void*) { return 0; }
inline int batch_size(int rank) { return 2048 >> rank; }

template <typename T> T* zeroed(size_t count) {
    T* pointer = nullptr;
    hipMalloc(&pointer, count * sizeof(T));
    hipMemset(pointer, 0, count * sizeof(T));
    return pointer;
}

struct Given {
    int n = 1 << 16, blocks = n / 256;
    size_t bytes = n * sizeof(float);
    float *h_x, *d_x, *d_y, *d_vectors[2], *d_results[2], **d_list;
    hipStream_t stream = nullptr, upload = nullptr, streams[2];
    hipEvent_t uploaded;
    void* comm = nullptr;
    int rank = 0;
    hipGraph_t graph;
    hipGraphExec_t exec;

    Given() {
        hipSetDevice(0);
        hipHostMalloc(&h_x, bytes);
        d_vectors[0] = d_x = zeroed<float>(n);
        d_vectors[1] = d_y = zeroed<float>(n);
        for (float*& result : d_results) result = zeroed<float>(1);
        d_list = zeroed<float*>(64);
        for (hipStream_t& one : streams) hipStreamCreate(&one);
        stream = streams[0], upload = streams[1];
        hipEventCreate(&uploaded);
        hipDeviceSynchronize();
    }

    ~Given() { hipDeviceSynchronize(); }
};
