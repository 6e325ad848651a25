// digests MIB ROUNDS: for each type, times the launch of a kernel that reads that much, and its download alone.
// Under `record --values-kernels 'total*'` the launch includes a download and the digest, and the copies are left alone.
#include <hip/hip_bfloat16.h>

#include <chrono>
#include <random>

#include "common.h"

// By its name, hipscope takes it for HIP's own, which older releases lack.
struct __hip_fp8_e4m3_fnuz {
    unsigned char bits;
    __device__ operator float() const { return bits; }
};

template <typename T> __global__ void total(const T* x, float* sum, size_t n) {
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < n) atomicAdd(sum, float(x[i]));
}

template <typename Work> double seconds(Work work) {
    auto start = std::chrono::steady_clock::now();
    work();
    CHECK(hipDeviceSynchronize());
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

template <typename T> void measure(const char* name, const char* data, char* pinned, size_t size, float* sum) {
    size_t n = size / sizeof(T);
    double alone = seconds([&] { CHECK(hipMemcpy(pinned, data, size, hipMemcpyDeviceToHost)); });
    double digested = seconds([&] { total<<<n / 256, 256>>>(reinterpret_cast<const T*>(data), sum, n); });
    std::printf("%s %.6f %.6f\n", name, alone, digested);
}

int main(int count, char** words) {
    Arguments arguments{count, words};
    size_t size = arguments.number(1, 64) << 20;
    char *data = device_array<char>(size), *pinned;
    float* sum = device_array<float>(1);
    CHECK(hipHostMalloc(&pinned, size));
    std::mt19937 random;
    for (size_t i = 0; i < size; i++) pinned[i] = 0x31 + random() % 14;  // a finite number in every type
    CHECK(hipMemcpy(data, pinned, size, hipMemcpyHostToDevice));
    CHECK(hipMemset(sum, 0, sizeof *sum));
    for (long round = 0; round < arguments.number(2, 1); round++) {
        measure<double>("f64", data, pinned, size, sum);
        measure<float>("f32", data, pinned, size, sum);
        measure<_Float16>("f16", data, pinned, size, sum);
        measure<hip_bfloat16>("bf16", data, pinned, size, sum);
        measure<__hip_fp8_e4m3_fnuz>("fp8", data, pinned, size, sum);
        measure<char>("untyped", data, pinned, size, sum);
    }
}
