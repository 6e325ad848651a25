/* Below HIP, ROCr offers tools its table of functions. Through it, every packet can be seen on its way to the GPU.
 * The table comes from rocprofiler-sdk where that is in use, and else to OnLoad, by HSA_TOOLS_LIB. */
#include "agent.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct version { uint32_t major, size_bytes, step, reserved; };
struct hsa_table {
    struct version version;
    struct version *core, *amd;
};

/* Byte offsets in the two tables of hsa_api_trace.h. Each only grows while its major version stays. */
enum { SYSTEM_INFO = 32, QUEUE_CREATE = 72, QUEUE_DESTROY = 88, SIGNAL_DESTROY = 320, SIGNAL_LOAD = 336,
       SIGNAL_SILENT_STORE = 832 };
enum { ENABLE_PROFILING = 32, DISPATCH_TIME = 48, SIGNAL_CREATE = 280, INTERCEPT_CREATE = 312, INTERCEPT_REGISTER = 320 };
#define ENTRY(table, offset) (*(void **)((char *)(table) + (offset)))

enum { KERNEL_DISPATCH = 2, COOPERATIVE_QUEUE = 2 };

struct hsa_queue { uint32_t type, features; word ring; };
struct watched_queue {
    word ring;
    struct timer *timer; /* NULL when the SDK takes the times */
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
static bool sdk_takes_times;

/* ---- Packets. ---- */

static word packets_seen;
static THREAD_LOCAL word next_number, numbers_left;

word take_packet_number(void)
{
    if (!numbers_left)
        return 0;
    numbers_left--;
    return next_number++;
}

static bool is_dispatch(const struct packet *packet) { return (packet->header & 0xff) == KERNEL_DISPATCH; }

/* The block may be in VRAM, where one wide read costs far less than many narrow ones. */
static char *dispatched_arguments(const struct packet *packet, const struct kernel *kernel)
{
    if (!kernel || (kernel->count && !packet->kernarg))
        return NULL;
    uint8_t block[kernel->block_bytes + 1];
    memcpy(block, (const void *)packet->kernarg, kernel->block_bytes);
    return describe_arguments(kernel, NULL, block, kernel->block_bytes);
}

static void record_packet(const struct watched_queue *queue, const struct packet *packet, word number)
{
    const struct kernel *kernel = kernel_at(packet->kernel_object);
    char head[128], *arguments = dispatched_arguments(packet, kernel);
    snprintf(head, sizeof head, "packet number=%lu queue=%lx address=%lx code=%016lx", number, queue->ring,
             packet->kernarg, kernel ? kernel->code : 0);
    record_arguments(head, arguments);
    free(arguments);
}

/* Before ROCm 6 a handler may write only once, so the packets go on as the batch that they came in. */
static void on_packets(const struct packet *packets, word count, word index, void *data, packet_writer *write)
{
    (void)index;
    const struct watched_queue *queue = data;
    struct packet *copies = queue->timer ? malloc(count * sizeof *copies) : NULL;
    if (copies)
        memcpy(copies, packets, count * sizeof *copies);
    numbers_left = 0;
    for (word i = 0; i < count; i++)
        numbers_left += is_dispatch(&packets[i]);
    next_number = __atomic_fetch_add(&packets_seen, numbers_left, __ATOMIC_RELAXED) + 1;
    for (word i = 0, number = next_number; i < count; i++)
        if (is_dispatch(&packets[i])) {
            record_packet(queue, &packets[i], number);
            if (copies)
                time_packet(queue->timer, &copies[i], number);
            number++;
        }
    write(copies ? copies : packets, count);
    numbers_left = 0;
    free(copies);
}

/* The SDK has made an intercept queue already, or it has a reason not to. The cooperative queue is ROCr's own. */
static int create_queue(word agent, uint32_t size, uint32_t type, void *on_error, void *data, uint32_t private_bytes,
                        uint32_t group_bytes, struct hsa_queue **queue)
{
    queue_maker *create = sdk_takes_times || type == COOPERATIVE_QUEUE ? real.queue_create : real.intercept_create;
    int status = create(agent, size, type, on_error, data, private_bytes, group_bytes, queue);
    struct watched_queue *watched = status == 0 && type != COOPERATIVE_QUEUE ? calloc(1, sizeof *watched) : NULL;
    if (!watched)
        return status;
    watched->ring = (*queue)->ring;
    if (!sdk_takes_times && real.enable_profiling(*queue, true) == 0)
        watched->timer = new_timer(agent);
    if (real.intercept_register(*queue, on_packets, watched) != 0)
        free(watched);
    return status;
}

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

void attach_to_hsa(struct hsa_table *table, bool under_sdk)
{
    struct version *core = table->core;
    if (!recording_folder() || ENTRY(core, QUEUE_CREATE) == create_queue || sdk_takes_times)
        return;
    if (core->major > 2 || core->size_bytes <= SIGNAL_SILENT_STORE || !read_amd_table(table->amd)) {
        record("layer name=none text=the tables of this ROCr, versions %u and %u, are unknown", core->major,
               table->amd->major);
        return;
    }
    sdk_takes_times = under_sdk;
    start_timing();
    hsa.system_info = ENTRY(core, SYSTEM_INFO);
    hsa.signal_load = ENTRY(core, SIGNAL_LOAD);
    hsa.signal_store = replace(core, SIGNAL_SILENT_STORE, reset_signal);
    hsa.signal_destroy = replace(core, SIGNAL_DESTROY, destroy_signal);
    real.queue_create = replace(core, QUEUE_CREATE, create_queue);
    real.queue_destroy = replace(core, QUEUE_DESTROY, destroy_queue);
    record("layer name=%s", under_sdk ? "sdk" : "hsa");
}

EXPORT bool OnLoad(struct hsa_table *table, word version, word failed_count, const char *const *failed_tools)
{
    (void)version, (void)failed_count, (void)failed_tools;
    attach_to_hsa(table, false);
    return true;
}

EXPORT void OnUnload(void) { stop_timing(); }
