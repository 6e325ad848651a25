/* A rocprofiler-sdk tool, bound without the SDK's headers. A runtime that has the SDK's hook asks for
 * rocprofiler_configure and loads the SDK, which then reports each dispatch and marker. */
#include "agent.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MARKER_CORE_API = 7, KERNEL_DISPATCH = 12 };
enum { ENQUEUE = 1, COMPLETE = 2 };
enum { PHASE_ENTER = 1, PHASE_EXIT = 2 };
enum { HSA_TABLE = 1, MOST_ANNOUNCED = 1 << 14 };

/* The callback's record is passed by value and has no size. SDK 1.0 put a field in before this part, and the
 * version does not settle it for 0.6, so `event_of` looks. Both layouts lie on the stack. */
struct event {
    uint32_t kind;
    int32_t operation;
    uint32_t phase;
    const void *payload;
};
struct callback_record { word context, thread, internal_id, external_id, rest[4]; };

struct kernel_dispatch { word size, start_ns, end_ns, info_size, agent, queue, kernel, number; };
struct marker_call { word size, argument; /* the result is the last word */ };

typedef void callback(struct callback_record, word *per_event, void *kind);
typedef void table_callback(int type, word version, word instance, void **tables, word count, void *data);
int rocprofiler_create_context(word *context);
int rocprofiler_start_context(word context);
int rocprofiler_get_timestamp(word *nanoseconds);
int rocprofiler_at_intercept_table_registration(table_callback *, int tables, void *data);
int rocprofiler_configure_callback_tracing_service(word context, int kind, const int *operations, size_t count,
                                                   callback *, void *data);

static uint32_t sdk_version;
static long to_monotonic_ns;
static pthread_key_t announced_key;

static struct event event_of(const struct callback_record *record, word kind)
{
    struct event old, new;
    memcpy(&old, record->rest, sizeof old);
    memcpy(&new, record->rest + 1, sizeof new);
    /* In the old layout, the new one's `kind` is the phase, which is never as high as a kind asked for here. */
    return sdk_version >= 10000 || new.kind == kind ? new : old;
}

/* ENQUEUE comes inside the doorbell, for each dispatch in the order of its queue. */
static THREAD_LOCAL struct { size_t count, taken; struct ticket tickets[MOST_ANNOUNCED]; } *announced;

void announce_to_sdk(struct ticket ticket)
{
    static THREAD_LOCAL bool has_tried;
    if (sdk_takes_times && !has_tried && (has_tried = true))
        pthread_setspecific(announced_key, announced = calloc(1, sizeof *announced));
    if (announced && announced->count < MOST_ANNOUNCED)
        announced->tickets[announced->count++] = ticket;
}

void end_announcement(void)
{
    if (announced)
        announced->count = announced->taken = 0;
}

static void free_announced(void *tickets)
{
    announced = NULL;
    free(tickets);
}

static void on_dispatch(struct callback_record callback_record, word *per_event, void *kind)
{
    enum { IS_KNOWN = 1 << 16 }; /* above the bits of a queue */
    struct event event = event_of(&callback_record, (word)kind);
    const struct kernel_dispatch *dispatch = event.payload;
    struct ticket *ticket = (struct ticket *)per_event;
    if (event.operation == ENQUEUE && event.phase == PHASE_ENTER) {
        *ticket = (struct ticket){0};
        if (announced && announced->taken < announced->count) {
            *ticket = announced->tickets[announced->taken++];
            ticket->queue |= IS_KNOWN;
        }
    } else if (event.operation == COMPLETE && ticket->queue & IS_KNOWN)
        record_times((struct ticket){ticket->index, ticket->queue ^ IS_KNOWN}, dispatch->start_ns + to_monotonic_ns,
                     dispatch->end_ns + to_monotonic_ns);
}

static void on_marker(struct callback_record callback_record, word *unused, void *kind)
{
    (void)unused;
    struct event event = event_of(&callback_record, (word)kind);
    const struct marker_call *call = event.payload;
    if (event.phase != PHASE_EXIT || in_marker_hook || event.operation < MARK || event.operation > STOP)
        return;
    word result = ((const word *)call)[call->size / sizeof(word) - 1];
    bool has_text = event.operation != POP && event.operation != STOP;
    record_marker(event.operation, has_text ? (const char *)call->argument : NULL,
                  event.operation == START ? result : event.operation == STOP ? call->argument : 0);
}

static void on_table(int type, word version, word instance, void **tables, word count, void *data)
{
    (void)version, (void)instance, (void)tables, (void)data;
    if (type == HSA_TABLE && count && !sdk_takes_times) {
        sdk_takes_times = pthread_key_create(&announced_key, free_announced) == 0;
        record_fact("layer name=sdk");
    }
}

static int trace(word context, word kind, callback *function)
{
    return NEXT(rocprofiler_configure_callback_tracing_service)(context, kind, NULL, 0, function, (void *)kind);
}

static int initialize(void *finalize_early, void *data)
{
    (void)finalize_early, (void)data;
    word context = 0, sdk_ns = 0;
    if (NEXT(rocprofiler_create_context)(&context) != 0 || trace(context, KERNEL_DISPATCH, on_dispatch) != 0)
        return -1;
    trace(context, MARKER_CORE_API, on_marker);
    NEXT(rocprofiler_get_timestamp)(&sdk_ns); /* the first call is slow */
    NEXT(rocprofiler_get_timestamp)(&sdk_ns);
    to_monotonic_ns = now_ns() - sdk_ns;
    return NEXT(rocprofiler_start_context)(context) == 0 ? 0 : -1;
}

static void finalize(void *data) { (void)data; }

/* The client's name is left unset: its place in `client` differs between releases. */
static void *rocprofiler_configure(uint32_t version, const char *version_text, uint32_t priority, void *client)
{
    (void)version_text, (void)priority, (void)client;
    static struct {
        size_t size;
        int (*initialize)(void *, void *);
        void (*finalize)(void *);
        void *data;
    } tool = {sizeof tool, initialize, finalize, NULL};
    /* A later major version may lay its records out in a third way. OnLoad then takes the times. */
    if (version >= 20000 || !NEXT(rocprofiler_at_intercept_table_registration))
        return NULL;
    sdk_version = version;
    return NEXT(rocprofiler_at_intercept_table_registration)(on_table, HSA_TABLE, NULL) == 0 ? &tool : NULL;
}

/* Wheels of PyTorch bring librocprofiler-register without the SDK, and it aborts if it finds a tool but no SDK. */
static bool sdk_will_load(void)
{
    if (next_symbol("rocprofiler_set_api_table"))
        return true;
    const char *hook = module_at((word)next_symbol("rocprofiler_register_library_api_table")).path;
    const char *slash = hook ? strrchr(hook, '/') : NULL;
    char pattern[PATH_MAX];
    glob_t found;
    /* TheRock's packages keep only the name with the version. */
    if (!slash || snprintf(pattern, sizeof pattern, "%.*s/librocprofiler-sdk.so*", (int)(slash - hook), hook) <= 0 ||
        glob(pattern, 0, NULL, &found) != 0)
        return false;
    /* The hook looks for the plain name alone, so the other is loaded for it. */
    const char *path = found.gl_pathv[0];
    bool loads = strcmp(strrchr(path, '.'), ".so") == 0 || dlopen(path, RTLD_LAZY | RTLD_GLOBAL);
    globfree(&found);
    return loads;
}

/* So the entry point is not exported. dlsym.c gives this answer to dlsym, by which both libraries look for it. */
void *sdk_entry_point(void)
{
    const char *tools = getenv("HSA_TOOLS_LIB"); /* names this library if the GPU's side is to be recorded */
    bool is_wanted = recording_folder() && tools && strstr(tools, "libhipscope");
    return is_wanted && sdk_will_load() ? rocprofiler_configure : NULL;
}
