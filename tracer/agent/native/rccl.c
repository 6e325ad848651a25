/* RCCL's calls, and the communicator that each is made on. Its calls to itself are left out. */
#include "agent.h"

#include <stdlib.h>
#include <unistd.h>

enum { IN_PROGRESS = 7, ID_BYTES = 128, FIRST_STACK_WORD = 6, NO_COLOR = -1 };

struct communicator {
    word name; /* the same on all its ranks, or 0 */
    word splits, steps;
    int ranks; /* 0 until it is described */
};

int ncclCommCount(word handle, int *ranks), ncclCommUserRank(word handle, int *rank);
int ncclCommCuDevice(word handle, int *device);

static struct map communicators; /* by handle, under the sink's lock. RCCL lets one thread use each at a time */
static THREAD_LOCAL const struct call *open_call;
static THREAD_LOCAL int open_groups;

/* ---- Communicators. ---- */

static struct communicator *communicator_at(word handle)
{
    if (!handle || !sink_enter())
        return NULL;
    struct communicator *own = map_get(&communicators, handle);
    if (!own)
        map_put(&communicators, handle, own = calloc(1, sizeof *own));
    sink_leave();
    return own;
}

/* RCCL answers only once the communicator is ready, which in a group or without blocking is not as it is made. */
static struct communicator *described(word handle)
{
    struct communicator *own = communicator_at(handle);
    int rank, device;
    if (own && !own->ranks && NEXT(ncclCommCount)(handle, &own->ranks) == 0 &&
        NEXT(ncclCommUserRank)(handle, &rank) == 0 && NEXT(ncclCommCuDevice)(handle, &device) == 0)
        record_fact("communicator handle=%lx name=%#lx rank=%d ranks=%d device=%d lacks_start=%d", handle, own->name,
                    rank, own->ranks, device, keep_last_bytes() != 0);
    return own;
}

static void name_communicator(const struct call *call, const word *handle, word name)
{
    bool is_made = handle && (succeeded(call) || (int)call->result == IN_PROGRESS);
    struct communicator *own = is_made ? communicator_at(*handle) : NULL;
    if (own)
        *own = (struct communicator){.name = name};
    if (own && succeeded(call) && !open_groups)
        described(*handle);
}

/* ncclCommInitRank, whose id is on the stack */
void joined_by_id(struct call *call)
{
    name_communicator(call, (word *)call->args[0], digest(call->args + FIRST_STACK_WORD, ID_BYTES));
}

/* ncclCommInitRankScalable */
void joined_by_ids(struct call *call)
{
    if (call->args[4])
        name_communicator(call, (word *)call->args[0], digest((void *)call->args[4], ID_BYTES));
}

/* ncclCommInitAll */
void joined_all(struct call *call)
{
    word name = mixed(now_ns(), getpid());
    for (int rank = 0; call->args[0] && rank < (int)call->args[1]; rank++)
        name_communicator(call, (word *)call->args[0] + rank, name);
}

/* ncclCommSplit. One that RCCL hands over only after the call has no name. */
void joined_by_split(struct call *call)
{
    struct communicator *parent = communicator_at(call->args[0]);
    int color = call->args[1];
    word name = parent && parent->name ? mixed(mixed(parent->name, ++parent->splits), color) : 0;
    if (color != NO_COLOR)
        name_communicator(call, (word *)call->args[3], name);
}

/* ---- The hooks. ---- */

void enter_rccl(struct call *call)
{
    if (!open_call) {
        open_call = call;
        enter_call(call);
    }
}

void leave_rccl(struct call *call)
{
    if (open_call == call) {
        leave_call(call);
        open_call = NULL;
    }
}

/* Only the outermost group is recorded, at whose end the work is launched. */
void enter_group_start(struct call *call)
{
    if (open_groups++ == 0)
        enter_rccl(call);
}

void enter_group_end(struct call *call)
{
    if (!open_groups || --open_groups == 0)
        enter_rccl(call);
}

/* Before the call, since another thread may be given the address at once. */
void enter_destruction(struct call *call)
{
    if (!open_call && call->args[0] && sink_enter()) {
        free(map_get(&communicators, call->args[0]));
        map_put(&communicators, call->args[0], NULL);
        sink_leave();
    }
    enter_rccl(call);
}

static word handle_of(const struct call *call) { return call->args[call->hook->prototype->object - 1]; }

void enter_transfer(struct call *call)
{
    if (!open_call)
        described(handle_of(call));
    enter_rccl(call);
}

/* What --keep-last leaves cannot be counted, so then the step is recorded, as a parameter after the last. */
void enter_collective(struct call *call)
{
    struct communicator *own = open_call ? NULL : described(handle_of(call));
    call->args[call->hook->prototype->step - 1] = own && keep_last_bytes() ? ++own->steps : 0;
    enter_rccl(call);
}

/* `side` is a buffer, its counts and its displacements. They become the first element, and the count of all; or -1 if
 * the pieces do not follow each other. The real function is given the registers as they were. */
static void join_pieces(word side[3], int ranks)
{
    const word *counts = (const word *)side[1], *starts = (const word *)side[2];
    word first = 0, count = counts && starts && ranks ? 0 : -1ul;
    for (int rank = 0; rank < ranks && count != -1ul; rank++) {
        first = count ? first : starts[rank];
        count = !counts[rank] || starts[rank] == first + count ? count + counts[rank] : -1ul;
    }
    side[1] = count, side[2] = first;
}

void enter_uneven_all_to_all(struct call *call)
{
    struct communicator *own = open_call ? NULL : described(handle_of(call));
    join_pieces(call->args, own ? own->ranks : 0);
    join_pieces(call->args + 3, own ? own->ranks : 0);
    enter_collective(call);
}
