/* For GPU times without rocprofiler-sdk. ROCr offers tools in HSA_TOOLS_LIB its table of functions. Through that, each
 * queue is made one whose packets pass by here, to be lent a signal. */
#include "agent.h"

#include <stdlib.h>

struct version { uint32_t major, size_bytes, step, reserved; };
struct hsa_table {
    struct version version;
    struct version *core, *amd;
};

/* Byte offsets in the two tables of hsa_api_trace.h. Each only grows while its major version stays. */
enum { SYSTEM_INFO = 32, QUEUE_CREATE = 72, QUEUE_DESTROY = 88, SIGNAL_DESTROY = 320, SIGNAL_LOAD = 336,
       SIGNAL_SILENT_STORE = 832 };
enum { ENABLE_PROFILING = 32, DISPATCH_TIME = 48, SIGNAL_CREATE = 280, INTERCEPT_CREATE = 312,
       INTERCEPT_REGISTER = 320 };
#define ENTRY(table, offset) (*(void **)((char *)(table) + (offset)))

enum { VENDOR_PACKET = 0, KERNEL_DISPATCH = 2, VENDOR_DISPATCH = 3, COOPERATIVE_QUEUE = 2 };

struct timed_queue {
    uint16_t id;
    struct timer *timer;
};
typedef void packet_writer(const struct packet *packets, word count);
typedef void packet_handler(const struct packet *packets, word count, word index, void *data, packet_writer *write);
typedef int queue_maker(word agent, uint32_t size, uint32_t type, void *on_error, void *data, uint32_t private_bytes,
                        uint32_t group_bytes, struct hsa_queue **queue);

static struct {
    queue_maker *queue_create, *intercept_create;
    int (*intercept_register)(struct hsa_queue *, packet_handler *, void *data);
    int (*enable_profiling)(struct hsa_queue *, int enable);
    int (*queue_destroy)(struct hsa_queue *);
} real;
bool sdk_takes_times;

bool is_dispatch(const struct packet *packet)
{
    int type = packet->header & 0xff;
    return type == KERNEL_DISPATCH || (type == VENDOR_PACKET && (packet->setup & 0xff) == VENDOR_DISPATCH);
}

/* Before ROCm 6 a handler may write only once, so the packets go on as the batch that they came in. */
static void on_packets(const struct packet *packets, word count, word index, void *data, packet_writer *write)
{
    const struct timed_queue *queue = data;
    struct packet only, *copies = count == 1 ? &only : malloc(count * sizeof *copies);
    for (word i = 0; copies && i < count; i++) {
        copies[i] = packets[i];
        if (is_dispatch(&copies[i]))
            time_packet(queue->timer, &copies[i], (struct ticket){index + i, queue->id});
    }
    write(copies ?: packets, count);
    if (count != 1)
        free(copies);
}

/* The cooperative queue is ROCr's own. */
static int create_queue(word agent, uint32_t size, uint32_t type, void *on_error, void *data, uint32_t scratch_bytes,
                        uint32_t shared_bytes, struct hsa_queue **queue)
{
    if (type == COOPERATIVE_QUEUE || runtime_logs_calls())
        return real.queue_create(agent, size, type, on_error, data, scratch_bytes, shared_bytes, queue);
    int status = real.intercept_create(agent, size, type, on_error, data, scratch_bytes, shared_bytes, queue);
    struct timed_queue *timed = status == 0 && real.enable_profiling(*queue, true) == 0 ? malloc(sizeof *timed) : NULL;
    if (timed)
        *timed = (struct timed_queue){(*queue)->id, new_timer(agent)};
    if (timed && (!timed->timer || real.intercept_register(*queue, on_packets, timed) != 0))
        free(timed);
    return status;
}

/* ---- From ROCm 10, HIP describes its queues to another function. ---- */

struct queue_description { /* hsa_amd_queue_create_desc_t, for a compute queue */
    uint16_t version, flags;
    uint8_t engine;
    uint32_t size_bytes, priority;
    void *on_error, *data;
    struct hsa_queue *queue;
    const uint32_t *unit_mask;
    uint32_t type, scratch_bytes, unit_count;
};
int hsa_amd_queue_create(word agent, struct queue_description *descriptions, uint32_t count);
int hsa_amd_queue_set_priority(struct hsa_queue *queue, int priority);
int hsa_amd_queue_cu_set_mask(struct hsa_queue *queue, uint32_t count, const uint32_t *mask);

/* One that cannot be made in the old way, such as with its ring in VRAM, is left as it is and gets no times. */
static int create_described_queue(word agent, struct queue_description *wanted, uint32_t count)
{
    enum { KNOWN_VERSION = 1, COMPUTE = 0 };
    bool is_plain = count == 1 && wanted && wanted->version == KNOWN_VERSION && wanted->engine == COMPUTE &&
                    !wanted->flags;
    if (!is_plain || !real.intercept_create || wanted->type == COOPERATIVE_QUEUE ||
        create_queue(agent, wanted->size_bytes / sizeof(struct packet), wanted->type, wanted->on_error, wanted->data,
                     wanted->scratch_bytes, UINT32_MAX, &wanted->queue) != 0)
        return NEXT(hsa_amd_queue_create)(agent, wanted, count);
    int status = NEXT(hsa_amd_queue_set_priority)(wanted->queue, wanted->priority);
    if (status == 0 && wanted->unit_count)
        status = NEXT(hsa_amd_queue_cu_set_mask)(wanted->queue, wanted->unit_count, wanted->unit_mask);
    return status;
}

static void divert(struct call *call) { call->instead = create_described_queue; }

HOOK(hsa_amd_queue_create, divert)

static int destroy_queue(struct hsa_queue *queue)
{
    collect_times();
    return real.queue_destroy(queue);
}

/* ---- Signals that the runtime takes back. ---- */

static void reset_signal(word signal, long value)
{
    signal_is_reused(signal);
    hsa.signal_store(signal, value);
}

static int destroy_signal(word signal)
{
    signal_is_reused(signal);
    return hsa.signal_destroy(signal);
}

/* ---- The table. ---- */

static void *replace(struct version *table, int offset, void *replacement)
{
    void *replaced = ENTRY(table, offset);
    ENTRY(table, offset) = replacement;
    return replaced;
}

/* ROCm 5.2's table lacks two entries. Some later ones have them under the same major version, and are refused. */
static bool read_amd_table(struct version *amd)
{
    enum { SIZE_IN_5_2 = 400 };
    int shift = amd->major == 1 && amd->size_bytes <= SIZE_IN_5_2 ? 16 : 0;
    if (amd->major != 2 && !shift)
        return false;
    real.enable_profiling = ENTRY(amd, ENABLE_PROFILING);
    hsa.dispatch_time = ENTRY(amd, DISPATCH_TIME);
    hsa.signal_create = ENTRY(amd, SIGNAL_CREATE - shift);
    real.intercept_create = ENTRY(amd, INTERCEPT_CREATE - shift);
    real.intercept_register = ENTRY(amd, INTERCEPT_REGISTER - shift);
    return true;
}

static void attach(struct hsa_table *table)
{
    struct version *core = table->core;
    if (!recording_folder() || ENTRY(core, QUEUE_CREATE) == create_queue || sdk_takes_times)
        return;
    if (core->major > 2 || core->size_bytes <= SIGNAL_SILENT_STORE || !read_amd_table(table->amd)) {
        record_fact("layer name=none text=the tables of this ROCr, versions %u and %u, are unknown", core->major,
                    table->amd->major);
        return;
    }
    start_timing();
    hsa.system_info = ENTRY(core, SYSTEM_INFO);
    hsa.signal_load = ENTRY(core, SIGNAL_LOAD);
    hsa.signal_store = replace(core, SIGNAL_SILENT_STORE, reset_signal);
    hsa.signal_destroy = replace(core, SIGNAL_DESTROY, destroy_signal);
    real.queue_create = replace(core, QUEUE_CREATE, create_queue);
    real.queue_destroy = replace(core, QUEUE_DESTROY, destroy_queue);
    record_fact("layer name=hsa");
}

EXPORT bool OnLoad(struct hsa_table *table, word version, word failed_count, const char *const *failed_tools)
{
    (void)version, (void)failed_count, (void)failed_tools;
    attach(table);
    return true;
}

EXPORT void OnUnload(void) { stop_timing(); }
