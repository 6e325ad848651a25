// Reads a result from the host. `bug` reads it straight from hipMalloc memory, which crashes
// unless the GPU has a large BAR: run it with --small-bar. `null` crashes for another reason.
//   host_read bug|ok|null
#include "common.h"

__global__ void count_up(int* counts) { counts[threadIdx.x] = threadIdx.x; }

int main(int argc, char** argv) {
    auto mode = Arguments{argc, argv}.choice(1, {"bug", "ok", "null"});
    int* counts = device_array<int>(64);
    count_up<<<1, 64>>>(counts);
    CHECK(hipDeviceSynchronize());
    int copy[64];
    CHECK(hipMemcpy(copy, counts, sizeof copy, hipMemcpyDeviceToHost));
    volatile int* source = mode == "bug" ? counts : mode == "ok" ? copy : nullptr;
    std::printf("counts[5]=%d\n", source[5]);
    CHECK(hipFree(counts));
}
