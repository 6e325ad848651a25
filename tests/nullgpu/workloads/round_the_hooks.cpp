// A correct program that makes a wait and a launch where no preloaded library sees them, as RTLD_DEEPBIND does.
#include <dlfcn.h>

#include "common.h"

__global__ void fill(float* out) { out[threadIdx.x] = 1; }

int main() {
    float* buffer = device_array<float>(64);
    hipStream_t first = new_stream(), second = new_stream();
    Dl_info runtime;
    dladdr(dlsym(RTLD_DEFAULT, "amd_dbgapi_get_build_id"), &runtime);
    void* library = dlopen(runtime.dli_fname, RTLD_NOW);
    auto launch = reinterpret_cast<decltype(&hipLaunchKernel)>(dlvsym(library, "hipLaunchKernel", "hip_4.2"));
    auto wait = reinterpret_cast<decltype(&hipDeviceSynchronize)>(dlvsym(library, "hipDeviceSynchronize", "hip_4.2"));
    void* values[] = {&buffer};

    CHECK(hipMemsetAsync(buffer, 0, 256, first));
    CHECK(wait());
    CHECK(launch(reinterpret_cast<void*>(fill), 1, 64, values, 0, second));
    CHECK(hipMemsetAsync(buffer, 0, 256, second));
    CHECK(hipDeviceSynchronize());
}
