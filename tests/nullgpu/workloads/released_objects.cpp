// Something is released and then used. The program ignores what the calls return. `ok` releases everything last.
//   released_objects ok|stream|event|graph|copy|twice|pool
#include "common.h"

__global__ void mark(int* data) { data[threadIdx.x] = 1; }

int main(int argc, char** argv) {
    auto mode = Arguments{argc, argv}.choice(1, {"ok", "stream", "event", "graph", "copy", "twice", "pool"});
    hipStream_t stream = new_stream(), side = new_stream();
    hipEvent_t event = new_event();
    int *data = device_array<int>(1 << 20), *spare = device_array<int>(1 << 20), *block = data;
    if (mode == "ok" || mode == "pool") CHECK(hipMallocAsync(reinterpret_cast<void**>(&block), 4096, stream));
    hipGraph_t graph;
    hipGraphExec_t exec;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    mark<<<1, 64, 0, stream>>>(data);
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
    CHECK(hipGraphLaunch(exec, stream));
    CHECK(hipDeviceSynchronize());

    if (mode == "stream") CHECK(hipStreamDestroy(side));
    if (mode == "event") CHECK(hipEventDestroy(event));
    if (mode == "graph") CHECK(hipGraphExecDestroy(exec));
    if (mode == "copy" || mode == "twice") CHECK(hipFree(spare));
    if (mode == "pool") CHECK(hipFreeAsync(block, stream));

    mark<<<1, 64, 0, stream>>>(block);
    (void)hipGraphLaunch(exec, stream);
    (void)hipEventRecord(event, stream);
    (void)hipStreamWaitEvent(side, event, 0);
    if (mode != "twice") (void)hipMemsetAsync(spare, 0, 256, side);
    (void)hipDeviceSynchronize();

    if (mode == "ok") CHECK(hipFreeAsync(block, stream));
    if (mode == "ok" || mode == "twice") (void)hipFree(spare);
}
