// collectives every        each kind of RCCL call, correctly, on two GPUs in this process
// collectives early        an all-reduce that waits for nothing: on a stream, and then in a graph
// collectives rank R STEPS one of two ranks, which makes STEPS all-reduces and leaves
// RCCL, or shims/rccl.c in its place, must be preloaded.
// options: -rdynamic -fPIE -pie
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#define OK(call) \
    if (int status = (call)) std::fprintf(stderr, "%s gave %d\n", #call, status), std::exit(1)

enum { RANKS = 2, N = 256, SUM = 0, F32 = 7, F16 = 6 };
using Comm = void *;
using Stream = hipStream_t;
struct Id { char bytes[128]; };

#define RCCL extern "C" __attribute__((weak)) int
RCCL ncclGroupStart();
RCCL ncclGroupEnd();
RCCL ncclCommInitAll(Comm *, int, const int *);
RCCL ncclCommInitRank(Comm *, int, Id, int);
RCCL ncclCommDestroy(Comm);
RCCL ncclAllReduce(const void *, void *, size_t, int, int, Comm, Stream);
RCCL ncclReduceScatter(const void *, void *, size_t, int, int, Comm, Stream);
RCCL ncclReduce(const void *, void *, size_t, int, int, int, Comm, Stream);
RCCL ncclAllGather(const void *, void *, size_t, int, Comm, Stream);
RCCL ncclAllToAll(const void *, void *, size_t, int, Comm, Stream);
RCCL ncclAllToAllv(const void *, const size_t *, const size_t *, void *, const size_t *, const size_t *, int, Comm, Stream);
RCCL ncclBroadcast(const void *, void *, size_t, int, int, Comm, Stream);
RCCL ncclBcast(void *, size_t, int, int, Comm, Stream);
RCCL ncclGather(const void *, void *, size_t, int, int, Comm, Stream);
RCCL ncclScatter(const void *, void *, size_t, int, int, Comm, Stream);
RCCL ncclSend(const void *, size_t, int, int, Comm, Stream);
RCCL ncclRecv(void *, size_t, int, int, Comm, Stream);

extern "C" __global__ void ncclDevKernel_Shim(int) {}

__global__ void backward(float *gradients) { gradients[threadIdx.x] = 1; }

struct Rank {
    int number;
    Comm comm;
    float *in, *out;
    Stream compute, network;

    void prepare(int device) {
        OK(hipSetDevice(device));
        for (float **buffer : {&in, &out}) OK(hipMalloc(buffer, 4 * N * sizeof(float)));
        for (Stream *stream : {&compute, &network}) OK(hipStreamCreateWithFlags(stream, hipStreamNonBlocking));
    }
} ranks[RANKS];

template <typename Call> void together(Call call) {
    OK(ncclGroupStart());
    for (Rank &rank : ranks) {
        OK(hipSetDevice(rank.number));
        OK(call(rank));
    }
    OK(ncclGroupEnd());
}

int all_reduce(Rank &r) { return ncclAllReduce(r.in, r.in, N, F32, SUM, r.comm, r.network); }
int compute(Rank &r) { return backward<<<1, N, 0, r.compute>>>(r.in), 0; }
void wait() { together([](Rank &) { return hipDeviceSynchronize(); }); }

void every() {
    together(all_reduce);
    together([](Rank &r) { return ncclReduceScatter(r.in, r.out, N, F32, SUM, r.comm, r.network); });
    together([](Rank &r) { return ncclReduce(r.in, r.out, N, F16, SUM, 1, r.comm, r.network); });
    together([](Rank &r) { return ncclAllGather(r.in + r.number * N, r.in, N, F32, r.comm, r.network); });
    together([](Rank &r) { return ncclAllToAll(r.in, r.out, N, F32, r.comm, r.network); });
    together([](Rank &r) {
        size_t share = 10 * (r.number + 1), sent[] = {10, 20}, from[] = {5, 15}, got[] = {share, share}, to[] = {0, share};
        return ncclAllToAllv(r.in, sent, from, r.out, got, to, F32, r.comm, r.network);
    });
    together([](Rank &r) { return ncclBroadcast(r.in, r.out, N, F32, 0, r.comm, r.network); });
    together([](Rank &r) { return ncclGather(r.in, r.out, N, F32, 0, r.comm, r.network); });
    together([](Rank &r) { return ncclScatter(r.in, r.out, N, F32, 1, r.comm, r.network); });
    together([](Rank &r) {
        return r.number ? ncclRecv(r.out, N, F32, 0, r.comm, r.network) : ncclSend(r.in, N, F32, 1, r.comm, r.network);
    });
    wait();
    together([](Rank &r) { return ncclBcast(r.in, N, F32, 0, r.comm, nullptr); });
}

void early() {
    together(compute);
    together(all_reduce);
    wait();
    hipGraphExec_t execs[RANKS];
    together([](Rank &r) { return hipStreamBeginCapture(r.network, hipStreamCaptureModeRelaxed); });
    together([](Rank &r) { return ncclAllGather(r.in, r.out, N, F32, r.comm, r.network); });
    together([&](Rank &r) {
        hipGraph_t graph;
        return hipStreamEndCapture(r.network, &graph) || hipGraphInstantiate(&execs[r.number], graph, nullptr, nullptr, 0);
    });
    together([&](Rank &r) { return hipGraphLaunch(execs[r.number], r.network); });
    together(compute);
}

int one_rank(Rank &rank, int steps) {
    rank.prepare(0);
    OK(ncclCommInitRank(&rank.comm, RANKS, Id{"job"}, rank.number));
    while (steps--) OK(all_reduce(rank));
    OK(hipDeviceSynchronize());
    return ncclCommDestroy(rank.comm);
}

int main(int, char **argv) {
    const std::string mode = argv[1];
    if (mode == "rank") return ranks->number = std::atoi(argv[2]), one_rank(*ranks, std::atoi(argv[3]));
    Comm comms[RANKS];
    OK(ncclCommInitAll(comms, RANKS, nullptr));
    for (int r = 0; r < RANKS; r++) ranks[r] = {r, comms[r]}, ranks[r].prepare(r);
    mode == "every" ? every() : early();
    wait();
}
