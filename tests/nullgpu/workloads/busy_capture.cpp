// A call that a stream capture forbids is made during one, and the program carries on to the end of the capture.
// `ok` makes the same calls before it.
//   busy_capture ok|malloc|sync|copy|query
#include "common.h"

__global__ void advance(int* state) { state[threadIdx.x] += 1; }

int main(int argc, char** argv) {
    auto mode = Arguments{argc, argv}.choice(1, {"ok", "malloc", "sync", "copy", "query"});
    hipStream_t stream = new_stream(hipStreamDefault);
    hipEvent_t event = new_event();
    int *state = device_array<int>(64), *scratch = nullptr, seen = 0;
    auto forbidden = [&](const std::string& which) {
        if (which == "malloc") (void)hipMalloc(&scratch, 4096);
        if (which == "sync") (void)hipStreamSynchronize(stream);
        if (which == "copy") (void)hipMemcpy(&seen, state, sizeof seen, hipMemcpyDeviceToHost);
        if (which == "query") (void)hipEventRecord(event, stream), (void)hipEventQuery(event);
    };
    if (mode == "ok")
        for (const char* which : {"malloc", "sync", "copy", "query"}) forbidden(which);

    hipGraph_t graph;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    advance<<<1, 64, 0, stream>>>(state);
    forbidden(mode);
    advance<<<1, 64, 0, stream>>>(state);
    CHECK(hipStreamEndCapture(stream, &graph));
}
