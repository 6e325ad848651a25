// Selects a GPU that does not exist. `ok` is counting the GPUs that way, and then chooses one that does. `bug` ignores
// the status, so its work goes to the GPU that was current before.
//   device_probe ok|bug
#include "common.h"

__global__ void mark(int* data) { data[threadIdx.x] = 1; }

int main(int argc, char** argv) {
    if (Arguments{argc, argv}.choice(1, {"ok", "bug"}) == "ok") {
        int count = 0;
        while (hipSetDevice(count) == hipSuccess) count++;
        (void)hipGetLastError();
        CHECK(hipSetDevice(count - 1));
    } else {
        (void)hipSetDevice(64);
    }
    mark<<<1, 64>>>(device_array<int>(64));
    CHECK(hipDeviceSynchronize());
}
