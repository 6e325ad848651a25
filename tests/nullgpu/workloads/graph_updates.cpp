// A correct program that changes a graph's arguments in each way that HIP offers, launching after each.
#include "common.h"

struct Pair { long first, second; };

__global__ void stamp(int* slot, int ticket, Pair pair) { *slot = ticket + pair.second; }

static hipGraph_t captured(hipStream_t stream, int* slot, int ticket) {
    hipGraph_t graph;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    stamp<<<1, 1, 0, stream>>>(slot, ticket, {1, 2});
    CHECK(hipStreamEndCapture(stream, &graph));
    return graph;
}

static hipGraphExec_t run(hipGraph_t graph, hipStream_t stream) {
    hipGraphExec_t executable;
    CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    CHECK(hipGraphLaunch(executable, stream));
    return executable;
}

int main() {
    hipStream_t stream = new_stream();
    int *slot = device_array<int>(1), ticket = 2;
    Pair pair{3, 4};
    void* values[] = {&slot, &ticket, &pair};
    hipKernelNodeParams parameters = {};
    parameters.func = reinterpret_cast<void*>(stamp);
    parameters.gridDim = parameters.blockDim = dim3(1);
    parameters.kernelParams = values;

    // A captured node, changed before it is instantiated and after.
    hipGraph_t graph = captured(stream, slot, 1), clone, parent;
    hipGraphNode_t node, added, child;
    size_t count = 1;
    CHECK(hipGraphGetNodes(graph, &node, &count));
    CHECK(hipGraphKernelNodeSetParams(node, &parameters));
    hipGraphExec_t executable = run(graph, stream);
    CHECK(hipStreamSynchronize(stream));
    ticket = 3;
    CHECK(hipGraphExecKernelNodeSetParams(executable, node, &parameters));
    CHECK(hipGraphLaunch(executable, stream));
    CHECK(hipStreamSynchronize(stream));

    // Updated from another capture.
    hipGraphExecUpdateResult result;
    CHECK(hipGraphExecUpdate(executable, captured(stream, slot, 4), &added, &result));
    CHECK(hipGraphLaunch(executable, stream));

    // A clone, and a parent, each with one more node of the same kernel.
    ticket = 5;
    CHECK(hipGraphClone(&clone, graph));
    CHECK(hipGraphGetNodes(clone, &node, &count));
    CHECK(hipGraphAddKernelNode(&added, clone, &node, 1, &parameters));
    run(clone, stream);
    CHECK(hipGraphCreate(&parent, 0));
    CHECK(hipGraphAddChildGraphNode(&child, parent, nullptr, 0, graph));
    CHECK(hipGraphAddKernelNode(&added, parent, &child, 1, &parameters));
    run(parent, stream);

    // A node that is taken out again, and another put in its place.
    CHECK(hipGraphCreate(&graph, 0));
    CHECK(hipGraphAddKernelNode(&added, graph, nullptr, 0, &parameters));
    CHECK(hipGraphDestroyNode(added));
    ticket = 6;
    CHECK(hipGraphAddKernelNode(&added, graph, nullptr, 0, &parameters));
    run(graph, stream);
    CHECK(hipStreamSynchronize(stream));
}
