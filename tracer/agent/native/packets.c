/* Kernels on their way to the GPU. A thread reserves slots in a queue, writes its packets there and rings a doorbell.
 * They are read just before that, on the thread whose call they serve, whoever made the queue. Nothing is changed. */
#include "host.h"

#include <string.h>

enum { BUFFER_POINTER = 1, BUFFER_SIZE = 2, KNOWN_QUEUES = 256 };

static THREAD_LOCAL struct { const struct hsa_queue *queue; word doorbell, next, end; } reserved;
static THREAD_LOCAL struct launch launch; /* until its kernel has been seen */
static THREAD_LOCAL bool has_noted_unseen_call;
THREAD_LOCAL bool is_in_hip_call;

/* `block` has room for the kernel's arguments. Only they are copied: padding holds stale bytes of the heap. */
static void copy_arguments(uint8_t *block, const struct kernel *kernel, void *const *values, const uint8_t *packed,
                           size_t packed_bytes)
{
    memset(block, 0, kernel->block_bytes);
    for (uint32_t i = 0; i < kernel->count; i++) {
        const struct argument *argument = &kernel->arguments[i];
        if (values ? values[i] != NULL : argument->offset + argument->size <= packed_bytes)
            memcpy(block + argument->offset, values ? values[i] : packed + argument->offset, argument->size);
    }
}

bool copy_given_arguments(uint8_t *block, const struct kernel *kernel, struct launch given)
{
    void *const *extra = given.extra;
    if (given.values)
        copy_arguments(block, kernel, given.values, NULL, 0);
    else if (extra && (word)extra[0] == BUFFER_POINTER && (word)extra[2] == BUFFER_SIZE)
        copy_arguments(block, kernel, NULL, extra[1], *(size_t *)extra[3]);
    else
        return false;
    return true;
}

/* They may be in VRAM, where one wide read costs far less than many narrow ones. */
static void copy_sent_arguments(uint8_t *block, const struct kernel *kernel, const struct packet *packet)
{
    uint8_t sent[kernel->block_bytes + 1];
    size_t size = packet->kernarg ? kernel->block_bytes : 0;
    memcpy(sent, (const void *)packet->kernarg, size);
    copy_arguments(block, kernel, NULL, sent, size);
}

void record_node(word node, struct launch given)
{
    struct kernel *kernel = kernel_of(given.function);
    if (!kernel)
        return;
    word payload[2 + kernel->block_bytes / sizeof(word)];
    payload[0] = node;
    bool has_arguments = copy_given_arguments((uint8_t *)(payload + 1), kernel, given);
    size_t size = sizeof node + (has_arguments ? kernel->block_bytes : 0);
    emit(HEAD(NODE, kernel_number(kernel)), payload, size, PASSING);
}

/* ---- Packets. The GPU may have taken one already, which changes only its header. ---- */

static struct dispatch described(const struct packet *packet)
{
    struct dispatch dispatch = {.shared_bytes = packet->shared_bytes, .scratch_bytes = packet->scratch_bytes};
    uint32_t clusters[] = {packet->clusters.count_x, packet->clusters.count_y, packet->clusters.count_z};
    bool is_vendors = packet->setup >> 8; /* it has its format first, and then its number of axes */
    for (int axis = 0; axis < 3; axis++) {
        word size = dispatch.block[axis] = packet->block[axis];
        dispatch.groups[axis] = is_vendors ? clusters[axis] * packet->clusters.size[axis]
                                           : size ? (packet->items[axis] + size - 1) / size : 0;
    }
    return dispatch;
}

static void define_queue(const struct hsa_queue *queue)
{
    static word known_ids[KNOWN_QUEUES];
    if (LOAD(known_ids[queue->id % KNOWN_QUEUES]) != queue->id + 1) {
        define("queue\n%u\n%lu", (uint16_t)queue->id, (word)queue->ring);
        STORE(known_ids[queue->id % KNOWN_QUEUES], queue->id + 1);
    }
}

static bool is_runtimes(const struct kernel *kernel) { return strncmp(kernel->symbol, "__amd_rocclr_", 13) == 0; }

/* A launch's own arguments are taken from the call, which saves reading them back across the bus. */
static void record_dispatch(const struct hsa_queue *queue, word index, const struct packet *packet,
                            struct kernel *kernel)
{
    size_t size = sizeof(struct dispatch) + (kernel ? kernel->block_bytes : 0);
    struct dispatch payload[size / sizeof(struct dispatch) + 1];
    uint8_t *block = (uint8_t *)(payload + 1);
    *payload = described(packet);
    payload->index = index;
    payload->queue = queue->id;
    bool is_launched = launch.function && !(kernel && is_runtimes(kernel));
    if (kernel && !(is_launched && copy_given_arguments(block, kernel, launch)))
        copy_sent_arguments(block, kernel, packet);
    if (kernel && is_launched)
        bind_function(launch.function, kernel);
    if (is_launched)
        launch.function = 0;
    if (kernel && !is_runtimes(kernel))
        guard_arguments(block, kernel->block_bytes);
    define_queue(queue);
    emit(HEAD(DISPATCH, kernel ? kernel_number(kernel) : 0), payload, size, PASSING);
    announce_to_sdk((struct ticket){index, (uint16_t)queue->id});
}

/* Once for each run of them. */
static void note_unseen_call(void)
{
    if (!runtime_logs_calls() && !has_noted_unseen_call)
        record("unseen");
    has_noted_unseen_call = true;
}

static void record_reserved(word end)
{
    for (; reserved.next < reserved.end && reserved.next < end; reserved.next++) {
        const struct packet *packet = &reserved.queue->ring[reserved.next & (reserved.queue->size - 1)];
        struct kernel *kernel = kernel_at(packet->kernel_object);
        if (is_in_hip_call && (kernel || is_dispatch(packet)))
            record_dispatch(reserved.queue, reserved.next, packet, kernel);
        else if (kernel && !is_runtimes(kernel))
            note_unseen_call();
    }
}

static void has_reserved(struct call *call)
{
    if (is_in_hip_call) /* outside one, nothing says that the earlier queue is still there */
        record_reserved(-1);
    const struct hsa_queue *queue = (const void *)call->args[0];
    reserved = (__typeof__(reserved)){queue, queue->doorbell, call->result, call->result + call->args[1]};
}

static void rings(struct call *call)
{
    if (reserved.next < reserved.end && call->args[0] == reserved.doorbell)
        record_reserved(call->args[1] + 1);
}

static void has_rung(struct call *call) { (void)call, end_announcement(); }

HOOK(hsa_queue_add_write_index_screlease, NULL, has_reserved)
HOOK(hsa_signal_store_screlease, rings, has_rung)
HOOK(hsa_signal_store_relaxed, rings, has_rung)

void begin_hip_call(struct launch given)
{
    launch = given;
    is_in_hip_call = true;
    has_noted_unseen_call = false;
    reserved.end = 0;
}

/* A launch that sent no kernel was captured. */
void end_hip_call(bool has_succeeded)
{
    record_reserved(-1);
    end_announcement();
    if (launch.function && has_succeeded)
        record_node(0, launch);
    launch.function = 0;
    is_in_hip_call = false;
}
