/* Stands for RCCL, which takes gigabytes to start. At the end of a group it launches, as RCCL does, one kernel for each
 * communicator, the last first. The kernel is that of workloads/collectives.cpp. */

typedef unsigned long word;
struct dim3 { unsigned x, y, z; };
struct comm { int rank, ranks, device, has_work; word stream; };
struct id { char bytes[128]; };

#define WEAK __attribute__((weak))
WEAK int hipGetDevice(int *device), hipSetDevice(int device);
WEAK int hipLaunchKernel(const void *kernel, struct dim3 grid, struct dim3 block, void **arguments, word shared, word stream);
extern WEAK char ncclDevKernel_Shim[];

static struct comm comms[8];
static int open_groups;

int ncclCommCount(struct comm *comm, int *ranks) { return *ranks = comm->ranks, 0; }
int ncclCommUserRank(struct comm *comm, int *rank) { return *rank = comm->rank, 0; }
int ncclCommCuDevice(struct comm *comm, int *device) { return *device = comm->device, 0; }
int ncclCommDestroy(struct comm *comm) { return 0; }

int ncclCommInitRank(struct comm **comm, int ranks, struct id id, int rank)
{
    *(*comm = comms) = (struct comm){rank, ranks};
    return 0;
}

int ncclCommInitAll(struct comm **made, int ranks, const int *devices)
{
    for (int rank = 0; rank < ranks; rank++)
        *(made[rank] = comms + rank) = (struct comm){rank, ranks, rank};
    return 0;
}

int ncclGroupStart(void) { return open_groups++, 0; }

int ncclGroupEnd(void)
{
    int device, status = hipGetDevice(&device);
    void *arguments[] = {&open_groups};
    struct dim3 one = {1, 1, 1};
    for (struct comm *comm = comms + 8; open_groups == 1 && comm-- > comms; comm->has_work = 0)
        if (comm->has_work)
            status = status || hipSetDevice(comm->device) ||
                     hipLaunchKernel(ncclDevKernel_Shim, one, one, arguments, 0, comm->stream);
    open_groups--;
    return status | hipSetDevice(device);
}

static int ask(struct comm *comm, word stream)
{
    ncclGroupStart();
    comm->has_work = 1, comm->stream = stream;
    return ncclGroupEnd();
}

#define CALL(name, ...) \
    int name(word a, word b, word c, word d, ##__VA_ARGS__, struct comm *comm, word stream) { return ask(comm, stream); }
CALL(ncclSend) CALL(ncclRecv) CALL(ncclBcast) CALL(ncclAllGather)
CALL(ncclAllReduce, word e) CALL(ncclReduceScatter, word e) CALL(ncclBroadcast, word e)
CALL(ncclGather, word e) CALL(ncclScatter, word e) CALL(ncclReduce, word e, word f)
CALL(ncclAllToAllv, word e, word f, word g)

int ncclAllToAll(word from, word to, word count, word type, struct comm *comm, word stream)
{
    ncclGroupStart();
    for (int peer = 0; peer < comm->ranks; peer++)
        ncclSend(from, count, type, peer, comm, stream), ncclRecv(to, count, type, peer, comm, stream);
    return ncclGroupEnd();
}
