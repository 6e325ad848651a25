// rocBLAS calls dealt round-robin over streams. Each stream has its own operands, so all that the
// streams can share is the handle's workspace. axpy uses no workspace. `lent` is faulty too: each
// stream has a handle, and all are given one workspace.
//   blas_streams bug|lent|sync|events|handles|workspaces dot|nrm2|gemv|trsm|axpy [STREAMS] [CALLS]
// options: -lrocblas
#include "common.h"

#include <rocblas/rocblas.h>

struct Lane {
    hipStream_t stream;
    rocblas_handle handle;
    float *matrix, *vector, *result;
    char* workspace;
};

constexpr int kLength = 1 << 20, kOrder = 512;
constexpr size_t kWorkspaceBytes = 16 << 20;

static void call(const std::string& routine, const Lane& lane) {
    const float one = 1, zero = 0;
    rocblas_handle handle = lane.handle;
    if (routine == "dot")
        CHECK(rocblas_sdot(handle, kLength, lane.matrix, 1, lane.vector, 1, lane.result));
    else if (routine == "nrm2")
        CHECK(rocblas_snrm2(handle, kLength, lane.vector, 1, lane.result));
    else if (routine == "gemv")  // tall and skinny, which is reduced in two passes
        CHECK(rocblas_sgemv(handle, rocblas_operation_transpose, kLength / 8, 8, &one, lane.matrix, kLength / 8,
                            lane.vector, 1, &zero, lane.result, 1));
    else if (routine == "trsm")
        CHECK(rocblas_strsm(handle, rocblas_side_left, rocblas_fill_lower, rocblas_operation_none,
                            rocblas_diagonal_non_unit, kOrder, kOrder, &one, lane.matrix, kOrder, lane.vector, kOrder));
    else
        CHECK(rocblas_saxpy(handle, kLength, &one, lane.matrix, 1, lane.vector, 1));
}

int main(int argc, char** argv) {
    Arguments arguments{argc, argv};
    auto mode = arguments.choice(1, {"bug", "lent", "sync", "events", "handles", "workspaces"});
    auto routine = arguments.choice(2, {"dot", "nrm2", "gemv", "trsm", "axpy"});
    std::vector<Lane> lanes(arguments.number(3, 3));
    int calls = arguments.number(4, 9);
    bool own_handles = mode == "handles" || mode == "lent";
    hipEvent_t event = new_event();

    for (Lane& lane : lanes) {
        lane.stream = new_stream();
        lane.matrix = device_array<float>(kLength);
        lane.vector = device_array<float>(kLength);
        lane.result = device_array<float>(64);
        for (float* operand : {lane.matrix, lane.vector})
            CHECK(hipMemsetAsync(operand, 0, kLength * sizeof(float), lane.stream));
        if (mode == "workspaces") lane.workspace = device_array<char>(kWorkspaceBytes);
        if (mode == "lent") lane.workspace = lanes[0].workspace ?: device_array<char>(kWorkspaceBytes);
        if (own_handles || &lane == &lanes[0])
            CHECK(rocblas_create_handle(&lane.handle));
        else
            lane.handle = lanes[0].handle;
        if (routine == "dot" || routine == "nrm2")
            CHECK(rocblas_set_pointer_mode(lane.handle, rocblas_pointer_mode_device));
        std::printf("handle=%p stream=%p\n", static_cast<void*>(lane.handle), static_cast<void*>(lane.stream));
    }
    for (int i = 0; i < calls; i++) {
        const Lane& lane = lanes[i % lanes.size()];
        hipStream_t previous = i ? lanes[(i - 1) % lanes.size()].stream : nullptr;
        if (previous && mode == "sync") CHECK(hipStreamSynchronize(previous));
        if (previous && mode == "events") order_after(lane.stream, previous, event);
        CHECK(rocblas_set_stream(lane.handle, lane.stream));
        if (lane.workspace) CHECK(rocblas_set_workspace(lane.handle, lane.workspace, kWorkspaceBytes));
        call(routine, lane);
    }
    CHECK(hipDeviceSynchronize());
    for (Lane& lane : lanes)
        if (own_handles || &lane == &lanes[0]) CHECK(rocblas_destroy_handle(lane.handle));
}
