// Ways for MPI and the GPU to use a buffer at once (bug), or in turn. It needs two ranks.
//     mpi_races bug|fixed
// A line that ends with "races with NAME" is one transfer that `bug` lets overlap with that work.
#include <mpi.h>

#include "common.h"

constexpr int N = 1024, BYTES = N * sizeof(float), BLOCK = 256;
const MPI_Comm all = MPI_COMM_WORLD;
bool is_fixed;
int rank, peer;
hipStream_t stream;
float *x, *y, *z;

__global__ void produce(float* out) { out[blockIdx.x * blockDim.x + threadIdx.x] = 1; }
__global__ void consume(float* out, const float* in) { out[threadIdx.x] = in[threadIdx.x]; }

// Each use is a launch of its own line.
#define PRODUCE(out, count) produce<<<(count) / BLOCK, BLOCK, 0, stream>>>(out)
#define CONSUME(in) consume<<<1, BLOCK, 0, stream>>>(z, in)

void wait_if_fixed() {
    if (is_fixed) CHECK(hipStreamSynchronize(stream));
}

void blocking() {
    PRODUCE(x, N);
    wait_if_fixed();
    MPI_Sendrecv(x, N, MPI_FLOAT, peer, 0, y, N, MPI_FLOAT, peer, 0, all, MPI_STATUS_IGNORE);  // races with produce
}

void staged() {
    float* host;
    CHECK(hipHostMalloc(&host, BYTES));
    CHECK(hipMemcpyAsync(host, x, BYTES, hipMemcpyDeviceToHost, stream));
    wait_if_fixed();
    MPI_Allreduce(MPI_IN_PLACE, host, N, MPI_FLOAT, MPI_SUM, all);  // races with hipMemcpyAsync
}

void tested() {
    MPI_Request request;
    MPI_Irecv(y, N, MPI_FLOAT, peer, 0, all, &request);  // races with consume
    MPI_Send(x, N, MPI_FLOAT, peer, 0, all);
    if (!is_fixed) CONSUME(y);
    for (int is_done = false; !is_done;) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    CONSUME(y);
}

// These sends are over at once, and share a handle.
void small_sends() {
    MPI_Request requests[4];
    for (int i : {0, 1}) MPI_Irecv(y + i, 1, MPI_FLOAT, peer, i, all, requests + i);
    MPI_Isend(x, 1, MPI_FLOAT, peer, 0, all, requests + 2);  // races with produce
    MPI_Isend(x + BLOCK, 1, MPI_FLOAT, peer, 1, all, requests + 3);
    if (!is_fixed) PRODUCE(x, BLOCK);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    PRODUCE(x, N);
}

void whichever_comes() {
    MPI_Request requests[2];
    int index;
    MPI_Irecv(y, BLOCK, MPI_FLOAT, peer, 0, all, requests);  // races with consume
    MPI_Irecv(y + BLOCK, BLOCK, MPI_FLOAT, peer, 1, all, requests + 1);
    MPI_Send(x, BLOCK, MPI_FLOAT, peer, 1, all);
    MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    CONSUME(y + is_fixed * index * BLOCK);
    MPI_Barrier(all);
    MPI_Send(x, BLOCK, MPI_FLOAT, peer, 0, all);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

void persistent() {
    MPI_Request requests[2];
    MPI_Send_init(x, N, MPI_FLOAT, peer, 0, all, requests);
    MPI_Recv_init(y, N, MPI_FLOAT, peer, 0, all, requests + 1);
    for (int step = 0; step < 2; step++) {
        PRODUCE(x, N);
        if (is_fixed || step == 0) CHECK(hipStreamSynchronize(stream));
        MPI_Startall(2, requests);  // races with produce
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    for (auto& request : requests) MPI_Request_free(&request);
}

void gathered() {
    CONSUME(y + N / 2);
    wait_if_fixed();
    MPI_Allgather(x, N / 2, MPI_FLOAT, y, N / 2, MPI_FLOAT, all);  // races with consume
}

void listed() {
    int counts[] = {BLOCK, BLOCK}, places[] = {BLOCK, 2 * BLOCK};
    MPI_Request request;
    MPI_Ialltoallv(x, counts, places, MPI_FLOAT, y, counts, places, MPI_FLOAT, all, &request);  // races with produce
    PRODUCE(x + (is_fixed ? 3 : 2) * BLOCK, BLOCK);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

void with_holes() {
    MPI_Datatype column;
    MPI_Type_vector(4, 1, BLOCK, MPI_FLOAT, &column), MPI_Type_commit(&column);
    PRODUCE(x, N);
    wait_if_fixed();
    MPI_Sendrecv(x, 1, column, peer, 0, y, 1, column, peer, 0, all, MPI_STATUS_IGNORE);  // races with produce
}

void long_counts() {
    PRODUCE(x, N);
    wait_if_fixed();
#if MPI_VERSION < 4 || defined OPEN_MPI
#define MPI_Allreduce_c MPI_Allreduce
#endif
    MPI_Allreduce_c(x, y, N, MPI_FLOAT, MPI_SUM, all);  // races with produce
}

// Nothing below races.
void interior_beside_halo() {
    PRODUCE(x + BLOCK, N - BLOCK);
    MPI_Sendrecv_replace(x, BLOCK, MPI_FLOAT, peer, 0, peer, 0, all, MPI_STATUS_IGNORE);
}

void arguments_that_are_not_used() {
    PRODUCE(y, N);
    MPI_Send(y, N, MPI_FLOAT, MPI_PROC_NULL, 0, all);
    MPI_Reduce(x, rank == 0 ? z : y, N, MPI_FLOAT, MPI_SUM, 0, all);
    MPI_Gather(x, 1, MPI_FLOAT, rank == 0 ? z : y, 1, rank == 0 ? MPI_FLOAT : MPI_DATATYPE_NULL, 0, all);
}

void both_read() {
    if (rank == 0) CONSUME(x);
    MPI_Bcast(x, N, MPI_FLOAT, 0, all);
}

void written_only_by_mpi() {
    float* fresh = device_array<float>(N);
    MPI_Allreduce(x, fresh, N, MPI_FLOAT, MPI_SUM, all);
    CONSUME(fresh);
}

int main(int argc, char** argv) {
    is_fixed = Arguments{argc, argv}.choice(1, {"bug", "fixed"}) == "fixed";
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(all, &rank);
    peer = 1 - rank, stream = new_stream();
    for (float** buffer : {&x, &y, &z}) CHECK(hipMemset(*buffer = device_array<float>(N), 0, BYTES));
    for (auto form : {blocking, staged, tested, small_sends, whichever_comes, persistent, gathered, listed, with_holes,
                      long_counts, interior_beside_halo, arguments_that_are_not_used, both_read, written_only_by_mpi}) {
        CHECK(hipDeviceSynchronize());
        form();
    }
    CHECK(hipDeviceSynchronize());
    MPI_Finalize();
}
