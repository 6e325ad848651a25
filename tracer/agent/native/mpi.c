/* Records the bytes that an MPI call sends and receives, and the call that completes a request. Handles are passed back
 * to the library as they came, so no header is needed. Only a few constants differ between the two families. */
#include "host.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_VERSION = 8192 };

int PMPI_Get_library_version(char *text, int *length), PMPI_Comm_test_inter(word communicator, int *is_inter);
int PMPI_Comm_size(word communicator, int *size), PMPI_Comm_rank(word communicator, int *rank);
int PMPI_Type_size_x(word type, long *size), PMPI_Type_get_extent(word type, long *lower, long *extent);
int PMPI_Type_get_true_extent(word type, long *lower, long *extent);

static const struct family { size_t request_bytes; int no_rank; word in_place; }
    open_mpi = {sizeof(word), -2, 1}, mpich = {sizeof(int), -1, -1}, unknown;

struct request {
    word number; /* in the records. 0 while a persistent one is not started */
    word handle, variable; /* where the program had the handle put */
    bool is_persistent;
    struct touch sent, received;
};

/* By handle, under the host's lock. Sends that are over at once all get one handle, so all but the latest of those are
 * kept by their variable. */
static struct map requests;
static THREAD_LOCAL struct {
    const word *return_slot; /* of the outermost call: MPI_Send may call PMPI_Send */
    struct request request;
    word *handles; /* as they were before the call, which clears those that it completes */
    size_t count, capacity;
} current;

/* Intel MPI, MVAPICH and Cray's have MPICH's constants. The standard ABI has its own. */
static const struct family *identify(void)
{
    char *version = calloc(1, LONGEST_VERSION);
    int length;
    void *function = NEXT(PMPI_Get_library_version);
    const struct family *found = &unknown;
    if (version && function && !strstr(module_at((word)function).path ?: "", "mpi_abi") &&
        NEXT(PMPI_Get_library_version)(version, &length) == 0)
        found = strstr(version, "Open MPI") ? &open_mpi
                : strstr(version, "PICH") || strstr(version, "Intel(R) MPI") ? &mpich : &unknown;
    free(version);
    return found;
}

static const struct family *family(void)
{
    static const struct family *known;
    if (!LOAD(known))
        STORE(known, identify());
    return known;
}

/* ---- The bytes of one side. ---- */

struct group { int rank, size, root; };
struct elements { long first, end, count; };

static long number_at(const struct call *call, word numbers, int index)
{
    return call->hook->prototype->mpi->has_long_counts ? ((const long *)numbers)[index] : ((const int *)numbers)[index];
}

static struct elements listed(const struct call *call, word counts, word places, int size)
{
    struct elements all = {0};
    for (int rank = 0; rank < size; rank++) {
        long count = number_at(call, counts, rank), first = places ? number_at(call, places, rank) : all.end;
        if (count > 0)
            all = (struct elements){all.count && all.first < first ? all.first : first,
                                    all.count && all.end > first + count ? all.end : first + count, all.count + count};
    }
    return all;
}

static struct elements elements_of(const struct call *call, struct mpi_side side, struct group group)
{
    word counts = argument(call, side.count);
    long count = call->hook->prototype->mpi->has_long_counts ? (long)counts : (int)counts;
    if (side.extent >= LISTED && !counts)
        return (struct elements){0};
    if (side.extent == LISTED)
        return listed(call, counts, argument(call, side.places), group.size);
    count = side.extent == OWN_OF_LIST ? number_at(call, counts, group.rank)
            : side.extent == FOR_EACH_RANK ? count * group.size : count;
    return (struct elements){0, count, count};
}

/* An argument that this rank need not give may be junk, so nothing is asked about it. */
static struct touch bytes_of(const struct call *call, struct mpi_side side, struct group group)
{
    word buffer = argument(call, side.buffer), type = argument(call, side.type);
    if (!side.buffer || buffer == family()->in_place || (side.peer && (int)argument(call, side.peer) == family()->no_rank) ||
        (side.who != ANY_RANK && (side.who == ROOT) != (group.rank == group.root)))
        return (struct touch){0};
    struct elements elements = elements_of(call, side, group);
    long size, lower, extent, true_lower, true_extent;
    if (elements.count <= 0 || NEXT(PMPI_Type_size_x)(type, &size) || NEXT(PMPI_Type_get_extent)(type, &lower, &extent) ||
        NEXT(PMPI_Type_get_true_extent)(type, &true_lower, &true_extent) || size <= 0 || extent < 0)
        return (struct touch){0};
    long span_bytes = (elements.end - elements.first - 1) * extent + true_extent;
    return (struct touch){buffer + elements.first * extent + true_lower, span_bytes,
                          .has_holes = elements.count * size != span_bytes};
}

static bool describe(const struct call *call, const struct mpi_function *function, struct request *request)
{
    word communicator = argument(call, function->communicator);
    struct group group = {.root = argument(call, function->root)};
    int is_inter = false;
    if (function->communicator && (NEXT(PMPI_Comm_test_inter)(communicator, &is_inter) || is_inter ||
                                   NEXT(PMPI_Comm_rank)(communicator, &group.rank) ||
                                   NEXT(PMPI_Comm_size)(communicator, &group.size)))
        return false;
    request->sent = bytes_of(call, function->sent, group);
    request->received = bytes_of(call, function->received, group);
    return true;
}

/* ---- Requests. ---- */

/* Another process may read the buffer directly, which protected pages would make fail. */
static void start(struct request *request, bool is_blocking)
{
    static word last_number;
    request->number = __atomic_add_fetch(&last_number, 1, __ATOMIC_RELAXED);
    for (enum way way = SENDS; way <= RECEIVES; way++) {
        struct touch touch = way == SENDS ? request->sent : request->received;
        touch.request = is_blocking ? 0 : request->number;
        if (touch.size_bytes) {
            record_touch(way, touch);
            lend((struct range){touch.address, touch.address + touch.size_bytes}, request->number);
        }
    }
}

static word handle_at(word array, size_t index)
{
    word handle = 0;
    if (array)
        memcpy(&handle, (const char *)array + index * family()->request_bytes, family()->request_bytes);
    return handle;
}

/* A copy, since another thread may be given the handle next. */
static struct request request_of(word handle)
{
    struct request request = {0};
    if (lock_host()) {
        request = *(struct request *)(map_get(&requests, handle) ?: &request);
        unlock_host();
    }
    return request;
}

static void keep(word handle, struct request request)
{
    struct request *kept = request.number || request.is_persistent ? malloc(sizeof *kept) : NULL;
    if (kept)
        *kept = request;
    if (lock_host())
        free(map_get(&requests, handle)), map_put(&requests, handle, kept), unlock_host();
}

/* Nothing tells when a request ends that was released, or whose variable has been given another. */
static void finish(word handle, bool is_complete)
{
    struct request request = request_of(handle);
    if (request.number && is_complete)
        record_touch(COMPLETES, (struct touch){.request = request.number});
    end_loans(request.number);
    request.number = 0;
    request.is_persistent &= is_complete;
    keep(handle, request);
}

static void add_request(word variable, struct request request)
{
    request.handle = handle_at(variable, 0), request.variable = variable;
    struct request earlier = request_of(request.handle);
    if (earlier.number && !earlier.is_persistent)
        finish(earlier.variable, false), keep(earlier.variable, earlier);
    finish(variable, false);
    keep(request.handle, request);
}

static void start_again(word handle)
{
    struct request request = request_of(handle);
    if (request.is_persistent)
        start(&request, false), keep(handle, request);
    else
        record_touch(OVERLOOKS, (struct touch){0}); /* a persistent collective, or one made before HIP was used */
}

static void note_handles(const struct call *call, const struct mpi_function *function)
{
    int count = function->requests ? (int)argument(call, function->requests) : 1;
    if (count > 0 && (size_t)count > current.capacity) {
        word *larger = realloc(current.handles, count * sizeof(word));
        if (larger)
            current.handles = larger, current.capacity = count;
    }
    for (current.count = 0; (int)current.count < count && current.count < current.capacity; current.count++)
        current.handles[current.count] = function->handle ? handle_at((word)&call->args[function->handle - 1], 0)
                                                          : handle_at(argument(call, function->given), current.count);
}

static int result_at(const struct call *call, int position, int index) { return ((const int *)argument(call, position))[index]; }

/* The key of each request that the call has completed in turn, and then 0. */
static word completed(const struct call *call, const struct mpi_function *function, int nth)
{
    int count = function->done ? result_at(call, function->done, 0) : function->index ? 1 : (int)current.count;
    if (nth >= count || (function->flag && !result_at(call, function->flag, 0)))
        return 0;
    size_t index = function->indices ? result_at(call, function->indices, nth)
                   : function->index ? result_at(call, function->index, 0) : nth;
    if (index >= current.count)
        return 0;
    word variable = argument(call, function->given) + index * family()->request_bytes, handle = current.handles[index];
    return request_of(variable).handle == handle ? variable : handle;
}

/* ---- The hooks. A process gets no file before it has used HIP. ---- */

void enter_mpi(struct call *call)
{
    const struct mpi_function *function = call->hook->prototype->mpi;
    if ((current.return_slot && call->return_slot < current.return_slot) || !has_used_hip())
        return;
    current.return_slot = call->return_slot;
    current.request = (struct request){.is_persistent = function->role == PREPARES};
    current.count = 0;
    if (function->role != POLLS)
        enter_call(call);
    if (family() == &unknown && function->role > PREPARES && function->role != HAS_UNKNOWN_BYTES)
        return;
    if (family() == &unknown || function->role == HAS_UNKNOWN_BYTES ||
        (function->role <= PREPARES && !describe(call, function, &current.request)))
        return record_touch(OVERLOOKS, (struct touch){0});
    if (function->role == TRANSFERS)
        start(&current.request, !function->request);
    else if (function->role != PREPARES)
        note_handles(call, function);
    for (size_t index = 0; function->role == STARTS && index < current.count; index++)
        start_again(current.handles[index]);
}

/* A test is recorded only if it completes a request. */
static void settle(struct call *call, const struct mpi_function *function)
{
    word key;
    if (argument(call, function->request))
        return add_request(argument(call, function->request), current.request);
    for (int nth = 0; function->role != STARTS && (key = completed(call, function, nth)); nth++) {
        if (function->role == POLLS && call->state == UNRECORDED && request_of(key).number)
            enter_call(call);
        finish(key, function->role != RELEASES);
    }
}

void leave_mpi(struct call *call)
{
    const struct mpi_function *function = call->hook->prototype->mpi;
    if (call->return_slot != current.return_slot)
        return;
    if (succeeded(call) && family() != &unknown && (function->request || current.count))
        settle(call, function);
    else
        end_loans(current.request.number);
    leave_call(call);
    current.return_slot = NULL;
}
