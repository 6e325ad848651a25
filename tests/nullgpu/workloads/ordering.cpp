// `produce` writes a buffer on stream A, something happens, and `consume` reads it on stream B. With long kernels, the
// truth file shows whether the runtime ordered the two. The first word is what happens; the others change the rest:
//   blocking    A is a blocking stream              per-thread  A is hipStreamPerThread, and B the null stream
//   null        A is the null stream                two-devices the process also has a buffer on device 1
//   launch-ex   `produce` has a configuration       any-order   `consume` is on A, and need not wait its turn
//   ordering WHAT [WORD...]
#include <hip/hip_ext.h>

#include <algorithm>
#include <functional>
#include <map>

#include "common.h"

constexpr int COUNT = 1 << 16, SMALL = 4096, LARGE = 2 << 20;
constexpr auto ANY = hipMemcpyDefault;

__global__ void produce(float* out) { out[blockIdx.x * 256 + threadIdx.x] = 1; }
__global__ void consume(const float* in, float* out) { out[threadIdx.x] = in[threadIdx.x]; }
__global__ void warm() {}

int main(int argc, char** argv) {
    auto has = [&](std::string word) { return std::count(argv + 1, argv + argc, word) > 0; };
    float *x = device_array<float>(COUNT), *y = device_array<float>(COUNT);
    char *p = device_array<char>(LARGE), *q = device_array<char>(LARGE), *pinned, *other_pinned, *pool;
    char *pageable = static_cast<char*>(std::calloc(1, LARGE)), *far = nullptr, *far_pinned = nullptr;
    for (char** each : {&pinned, &other_pinned}) CHECK(hipHostMalloc(each, SMALL));
    if (has("two-devices")) {
        CHECK(hipSetDevice(1));
        far = device_array<char>(SMALL);
        CHECK(hipHostMalloc(&far_pinned, SMALL));
        CHECK(hipSetDevice(0));
    }
    hipStream_t a = new_stream(has("blocking") ? hipStreamDefault : hipStreamNonBlocking), b = new_stream();
    hipEvent_t event = new_event();
    if (has("per-thread")) a = hipStreamPerThread, b = nullptr;
    if (has("null")) a = nullptr;
    hipArray_t array;
    auto bytes = hipCreateChannelDesc<unsigned char>();
    CHECK(hipMallocArray(&array, &bytes, SMALL));
    // The first use of a stream, or of the staging buffer, can wait for its own reasons.
    for (hipStream_t stream : {a, b, hipStream_t(nullptr)}) warm<<<1, 1, 0, stream>>>();
    CHECK(hipMemcpyAsync(p, pageable, SMALL, ANY, a));
    if (far) CHECK(hipMemcpyPeer(far, 1, q, 0, SMALL));
    if (has("free-pool")) CHECK(hipMallocAsync(&pool, SMALL, a));
    CHECK(hipDeviceSynchronize());

    std::map<std::string, std::function<hipError_t()>> happenings = {
        {"nothing", [&] { return hipSuccess; }},
        {"event", [&] { return order_after(b, a, event), hipSuccess; }},
        {"free", [&] { return hipFree(p); }},
        {"free-far", [&] { return hipFree(far); }},
        {"free-pinned", [&] { return hipHostFree(pinned); }},
        {"free-far-pinned", [&] { return hipHostFree(far_pinned); }},
        {"free-pool", [&] { return hipFree(pool); }},
        {"free-async-plain", [&] { return hipFreeAsync(p, b); }},
        {"destroy-array", [&] { return hipArrayDestroy(array); }},
        {"destroy-stream", [&] { return hipStreamDestroy(a); }},
        {"sync-null", [&] { return hipStreamSynchronize(nullptr); }},
        {"download", [&] { return hipMemcpy(pageable, p, SMALL, ANY); }},
        {"download-nothing", [&] { return hipMemcpy(pageable, p, 0, ANY); }},
        {"upload", [&] { return hipMemcpy(p, pageable, SMALL, ANY); }},
        {"copy-near", [&] { return hipMemcpy(p, q, SMALL, ANY); }},
        {"copy-far", [&] { return hipMemcpy(far, q, SMALL, ANY); }},
        {"copy-peer", [&] { return hipMemcpyPeer(far, 1, q, 0, SMALL); }},
        {"copy-with-stream", [&] { return hipMemcpyWithStream(p, q, SMALL, ANY, a); }},
        {"fill", [&] { return hipMemset(p, 0, SMALL); }},
        {"fill-inside", [&] { return hipMemset(p + 256, 0, SMALL); }},
        {"fill-nothing", [&] { return hipMemset(p + 256, 0, 0); }},
        {"fill-pinned", [&] { return hipMemset(pinned, 0, SMALL); }},
        {"fill-3d", [&] { return hipMemset3D(make_hipPitchedPtr(p, 256, 256, 4), 0, make_hipExtent(256, 4, 2)); }},
        {"async-download", [&] { return hipMemcpyAsync(pageable, p, SMALL, ANY, a); }},
        {"async-upload", [&] { return hipMemcpyAsync(p, pageable, SMALL, ANY, a); }},
        {"async-upload-large", [&] { return hipMemcpyAsync(p, pageable, LARGE, ANY, a); }},
        {"async-upload-2d", [&] { return hipMemcpy2DAsync(p, 512, pageable, 512, 256, 8, ANY, a); }},
        {"async-pinned", [&] { return hipMemcpyAsync(pinned, other_pinned, SMALL, ANY, a); }},
        {"wait-value", [&] { return hipStreamWaitValue32(b, pinned, 0, hipStreamWaitValueGte); }},
#if HIP_VERSION >= 60300000
        {"sync-legacy", [&] { return hipStreamSynchronize(hipStreamLegacy); }},
#endif
    };

    void* arguments[] = {&x, &y};
#if HIP_VERSION >= 70000000
    hipLaunchConfig_t configuration = {COUNT / 256, 256, 0, a, nullptr, 0};
    if (has("launch-ex")) CHECK(hipLaunchKernelExC(&configuration, reinterpret_cast<void*>(produce), arguments));
#endif
    if (!has("launch-ex")) produce<<<COUNT / 256, 256, 0, a>>>(x);
    CHECK(happenings.at(argv[1])());
    if (has("any-order")) hipExtLaunchKernelGGL(consume, 1, 256, 0, a, nullptr, nullptr, hipExtAnyOrderLaunch, x, y);
    else consume<<<1, 256, 0, b>>>(x, y);
    CHECK(hipDeviceSynchronize());
}
