// A buffer is handled in slices. `copy` clears one slice too many, which the runtime refuses. `kernel` launches on one
// too many, in an address range that an earlier buffer left unmapped, so that the null GPU can fault there.
//   past_the_end ok|copy|kernel
#include "common.h"

__global__ void scale_slice(float* slice) { slice[threadIdx.x] *= 2; }

int main(int argc, char** argv) {
    auto mode = Arguments{argc, argv}.choice(1, {"ok", "copy", "kernel"});
    constexpr size_t kSlice = 1 << 20, kSlices = 2;
    float* earlier = device_array<float>(kSlice * kSlices);
    float* data = device_array<float>(kSlice * kSlices);
    CHECK(hipFree(earlier));
    (void)hipMemset(data + kSlice, 0, (mode == "copy" ? 2 : 1) * kSlice * sizeof(float));
    for (size_t slice = 0; slice < kSlices + (mode == "kernel"); slice++) scale_slice<<<1, 256>>>(data + slice * kSlice);
    CHECK(hipDeviceSynchronize());
}
