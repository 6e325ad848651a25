// A buffer is handled in slices. `copy` clears more than the buffer holds, which the runtime refuses. `kernel` takes
// the wrong stride, and launches on an address outside the buffer, as a rule 2 MiB past its end.
//   past_the_end ok|copy|kernel
#include "common.h"

__global__ void scale_slice(float* slice) { slice[threadIdx.x] *= 2; }

int main(int argc, char** argv) {
    auto mode = Arguments{argc, argv}.choice(1, {"ok", "copy", "kernel"});
    constexpr size_t kSlice = 1 << 20;
    // The null GPU faults only where memory once was. The log does not show how far that of hipMalloc3D reached.
    hipPitchedPtr above;
    CHECK(hipMalloc3D(&above, make_hipExtent(4096, 2048, 1)));
    float* data = device_array<float>(2 * kSlice);

    (void)hipMemset(data + kSlice, 0, (mode == "copy" ? 2 : 1) * kSlice * sizeof(float));
    ptrdiff_t stride = mode == "kernel" ? static_cast<float*>(above.ptr) + 1024 - data : kSlice;
    scale_slice<<<1, 256>>>(data);
    CHECK(hipFree(above.ptr));  // only now, or the first launch's own allocations may fill the hole
    scale_slice<<<1, 256>>>(data + stride);
    CHECK(hipDeviceSynchronize());
}
