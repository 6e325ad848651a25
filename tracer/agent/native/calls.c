/* Records a call as its prototype says: its operands and its stack as it is entered, and its results as it returns. */
#include "host.h"

#include <dlfcn.h>
#include <string.h>

enum { MOST_OPEN_CALLS = 16 };

struct open_call { const word *return_slot; uint32_t stack; bool is_hip; };

static THREAD_LOCAL struct open_call open_calls[MOST_OPEN_CALLS]; /* by `call_depth` */
static THREAD_LOCAL word configured_at;
static THREAD_LOCAL bool has_unread_error;
static bool has_succeeded_once;
THREAD_LOCAL bool is_own_call;

bool has_used_hip(void) { return LOAD(has_succeeded_once) || runtime_logs_calls(); }

static word pointed_to(const struct call *call, int position)
{
    return argument(call, position) ? *(const word *)argument(call, position) : 0;
}

static bool is_hip(const struct call *call) { return strcmp(call->hook->prototype->domain, "hip") == 0; }

/* ---- The two records. ---- */

void copy_operand(uint8_t *copy, const struct call *call, struct operand operand)
{
    word value = argument(call, operand.position), number;
    if (operand.offset == IN_PLACE)
        memcpy(copy, &call->args[operand.position - 1], operand.size);
    else if (operand.offset == AS_TEXT)
        number = text_number((const char *)value), memcpy(copy, &number, sizeof number);
    else if (value)
        memcpy(copy, (const uint8_t *)value + operand.offset, operand.size);
    else
        memset(copy, 0, operand.size);
}

size_t copy_operands(uint8_t *copy, const struct call *call)
{
    size_t size = 0;
    for (const struct operand *operand = call->hook->prototype->operands; operand->position; size += operand++->size)
        copy_operand(copy + size, call, *operand);
    return size;
}

uint32_t function_number(struct hook *hook)
{
    if (LOAD(hook->defined_in) != sink_generation) {
        const char *name = hook->name + (strncmp(hook->name, "PMPI_", 5) == 0); /* as Fortran's bindings call it */
        define("function\n%td\n%s\n%s\n%s", hook - __start_hooks, name, hook->prototype->domain,
               hook->prototype->roles);
        STORE(hook->defined_in, sink_generation);
    }
    return hook - __start_hooks;
}

/* A call inside a library's has the stack of the outermost. */
static void record_entry(struct call *call)
{
    const struct prototype *prototype = call->hook->prototype;
    word written_at = prototype->values ? configured_at : 0;
    uint32_t stack = call_depth ? open_calls[0].stack : stack_of(call->return_slot, written_at);
    uint8_t payload[MOST_OPERAND_BYTES], *end = mempcpy(payload, &stack, sizeof stack);
    end += copy_operands(end, call);
    uint32_t function = function_number(call->hook);
    struct head head = HEAD(CALL, function);
    if (sink_enter()) {
        call->survivor = sink_append(head, payload, end - payload, SURVIVING);
        sink_leave();
    }
    open_calls[call_depth++] = (struct open_call){call->return_slot, stack, is_hip(call)};
    if (written_at)
        configured_at = 0;
}

/* A birth or a setting survives with its return, until the object dies or is set again. */
static void settle_survivors(const struct call *call, struct survivor *returned, word made)
{
    const struct prototype *prototype = call->hook->prototype;
    word object = prototype->object ? argument(call, prototype->object) : made;
    bool lasts = returned && succeeded(call) && prototype->life != NO_CHANGE;
    if (lasts && prototype->life != DEATH) {
        returned->partner = call->survivor;
        return name_survivor(object * DEATH + prototype->life, returned);
    }
    for (word life = BIRTH; lasts && life < DEATH; life++)
        name_survivor(object * DEATH + life, NULL);
    drop_survivor(returned);
    drop_survivor(call->survivor);
}

static void record_return(struct call *call)
{
    const struct prototype *prototype = call->hook->prototype;
    size_t count = succeeded(call) ? !!prototype->made + !!prototype->pitch : 0;
    word results[] = {count ? pointed_to(call, prototype->made) : 0, count ? pointed_to(call, prototype->pitch) : 0};
    struct head head = HEAD(RETURN, call->result);
    while (call_depth && open_calls[--call_depth].return_slot != call->return_slot) {}
    if (sink_enter()) {
        enum keeping keeping = call->survivor ? SURVIVING : PASSING;
        struct survivor *returned = sink_append(head, results, count * sizeof(word), keeping);
        if (call->survivor)
            settle_survivors(call, returned, results[0]);
        sink_leave();
    }
}

/* ---- The hooks. ---- */

struct launch launch_of(const struct call *call)
{
    const struct prototype *prototype = call->hook->prototype;
    return (struct launch){argument(call, prototype->function), (void *const *)argument(call, prototype->values),
                           (void *const *)argument(call, prototype->extra)};
}

/* The null stream has two names, and a thread's own stream has one for all threads. */
static union host_work host_work_of(const struct call *call)
{
    enum { LEGACY = 1, PER_THREAD = 2 };
    const struct prototype *prototype = call->hook->prototype;
    union host_work work = {0};
    for (int index = 0; index < HOST_OPERANDS; index++)
        if (prototype->host_operands[index])
            copy_operand((uint8_t *)&work.operands[index], call, prototype->operands[prototype->host_operands[index] - 1]);
    work.size = work.size * prototype->unit_bytes ?: prototype->value_bytes;
    bool is_per_thread = work.stream == PER_THREAD || (!work.stream && strstr(call->hook->name, "_spt"));
    work.stream = is_per_thread ? pthread_self() : work.stream == LEGACY ? 0 : work.stream;
    return work;
}

/* The runtime's calls to itself are not. */
bool is_programs_call(struct call *call)
{
    while (call_depth && open_calls[call_depth - 1].return_slot <= call->return_slot) /* left by an exception */
        call_depth--;
    if (is_own_call || (is_hip(call) && !records_hip_calls()))
        return false;
    return call_depth < MOST_OPEN_CALLS && !(call_depth && open_calls[call_depth - 1].is_hip);
}

/* A routine call is only counted, once the runtime has started. */
void enter_call(struct call *call)
{
    const struct prototype *prototype = call->hook->prototype;
    is_programs_thread = true;
    flush_tensile_dump();
    if (!is_programs_call(call))
        return;
    if (prototype->is_recorded == NEVER || (prototype->is_recorded == IF_FAILED && LOAD(has_succeeded_once))) {
        call->state = ROUTINE;
        return;
    }
    call->state = RECORDED;
    if (prototype->effect) {
        union host_work work = host_work_of(call);
        before_host_work(prototype->effect, &work);
    }
    record_entry(call);
    if (is_hip(call))
        begin_hip_call(launch_of(call));
}

static void record_node_parameters(const struct call *call)
{
    const struct prototype *prototype = call->hook->prototype;
    const struct { /* hipKernelNodeParams */
        uint32_t block[3];
        void *const *extra;
        word function;
        uint32_t grid[3];
        void *const *values;
    } *given = (const void *)argument(call, prototype->node_parameters);
    word node = prototype->made ? pointed_to(call, prototype->made) : argument(call, prototype->node_parameters - 1);
    record_node(node, (struct launch){given->function, given->values, given->extra});
}

static void leave_hip_call(struct call *call)
{
    const struct prototype *prototype = call->hook->prototype;
    end_hip_call(succeeded(call));
    if (prototype->effect) {
        union host_work work = host_work_of(call);
        work.made = succeeded(call) ? pointed_to(call, prototype->made) : 0;
        after_host_work(prototype->effect, &work, succeeded(call));
    }
    has_unread_error |= !succeeded(call);
    if (!succeeded(call))
        return;
    if (prototype->node_parameters)
        record_node_parameters(call);
    if (!LOAD(has_succeeded_once))
        STORE(has_succeeded_once, describe_runtime());
}

static void record_whole_call(struct call *call)
{
    record_entry(call);
    record_return(call);
}

void leave_call(struct call *call)
{
    const struct prototype *prototype = call->hook->prototype;
    if (call->state == RECORDED) {
        flush_tensile_dump();
        if (is_hip(call))
            leave_hip_call(call);
        record_return(call);
    } else if (call->state == ROUTINE && prototype->is_recorded == IF_FAILED && !succeeded(call))
        record_whole_call(call);
    else if (call->state == ROUTINE)
        call->hook->unrecorded_calls++; /* threads may lose a count, which is cheaper than an atomic one */
    if (prototype->also && call->state != UNRECORDED)
        prototype->also(call);
}

/* ---- What a prototype cannot say. ---- */

/* kernel<<<...>>> pushes its configuration where it is written, and launches from a generated stub. */
void configured(struct call *call) { configured_at = *call->return_slot; }

/* Whether a program has cleared an error tells a probe from an oversight, even if a later call had hidden it. */
void read_last_error(struct call *call)
{
    if (has_unread_error && call->state == ROUTINE && succeeded(call))
        record_whole_call(call);
    has_unread_error = false;
}

/* The call's own record has the first copy. Each of the others gets one like it. */
void copied_batch(struct call *call)
{
    enum { ARRAYS = 3, COUNT_POSITION = 4 };
    for (word left = argument(call, COUNT_POSITION); succeeded(call) && left > 1; left--) {
        for (int array = 0; array < ARRAYS; array++)
            call->args[array] += sizeof(word);
        record_whole_call(call);
    }
}

/* hipGetProcAddress */
void gave_function(struct call *call)
{
    Dl_info found;
    void **function = (void **)call->args[1];
    bool is_named = succeeded(call) && function && dladdr(*function, &found) && found.dli_sname;
    struct hook *hook = is_named ? hook_named(found.dli_sname) : NULL;
    if (hook && real_function(hook) == *function)
        *function = hook->stub;
}
