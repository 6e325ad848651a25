// The main thread ends the process while another waits for a stream. `exit` leaves through _exit, which runs no
// handlers, and is correct. `crash` follows a null pointer.
//   early_exit exit|crash
#include <unistd.h>

#include <thread>

#include "common.h"

static int* volatile nowhere;

int main(int argc, char** argv) {
    bool crash = Arguments{argc, argv}.choice(1, {"exit", "crash"}) == "crash";
    hipStream_t stream = new_stream();
    CHECK(hipStreamAddCallback(stream, [](hipStream_t, hipError_t, void*) { pause(); }, nullptr, 0));
    std::thread([stream] { CHECK(hipStreamSynchronize(stream)); }).detach();
    usleep(300000);
    if (crash) *nowhere = 1;
    _exit(0);
}
