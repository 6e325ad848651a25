// A graph is captured, its input buffer is replaced by a larger one, and the graph is replayed. `kernel` and `copy`
// replay the old graph, whose kernel or copy node still holds the freed pointer. `ok` captures again.
//   stale_graph ok|kernel|copy
#include "common.h"

__global__ void smooth(float* output, const float* input) { output[threadIdx.x] = input[threadIdx.x] / 2; }

static hipGraphExec_t capture(hipStream_t stream, float* output, const float* input, bool as_copy) {
    hipGraph_t graph;
    hipGraphExec_t exec;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    if (as_copy) CHECK(hipMemcpyAsync(output, input, 1024, hipMemcpyDeviceToDevice, stream));
    else smooth<<<1, 256, 0, stream>>>(output, input);
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
    return exec;
}

int main(int argc, char** argv) {
    auto mode = Arguments{argc, argv}.choice(1, {"ok", "kernel", "copy"});
    hipStream_t stream = new_stream();
    float *output = device_array<float>(1 << 20), *input = device_array<float>(1 << 20);
    hipGraphExec_t exec = capture(stream, output, input, mode == "copy");
    CHECK(hipGraphLaunch(exec, stream));
    CHECK(hipStreamSynchronize(stream));

    float* larger = device_array<float>(4 << 20);
    CHECK(hipFree(input));
    if (mode == "ok") exec = capture(stream, output, larger, false);
    for (int step = 0; step < 3; step++) CHECK(hipGraphLaunch(exec, stream));
    CHECK(hipStreamSynchronize(stream));
}
