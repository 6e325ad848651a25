// A host function on a stream waits for a flag. `bug` sets the flag only after synchronising with that stream, so it
// hangs until its own alarm ends it.
//   stuck_stream ok|bug
#include <unistd.h>

#include <atomic>

#include "common.h"

__global__ void finish(int* data) { data[threadIdx.x] = 1; }

static std::atomic<bool> ready;

int main(int argc, char** argv) {
    bool bug = Arguments{argc, argv}.choice(1, {"ok", "bug"}) == "bug";
    hipStream_t stream = new_stream();
    int* data = device_array<int>(64);
    finish<<<1, 64, 0, stream>>>(data);
    CHECK(hipStreamSynchronize(stream));

    CHECK(hipStreamAddCallback(stream, [](hipStream_t, hipError_t, void*) { while (!ready) usleep(1000); }, nullptr, 0));
    finish<<<1, 64, 0, stream>>>(data);
    if (bug) alarm(2);
    else ready = true;
    CHECK(hipStreamSynchronize(stream));
    ready = true;
}
