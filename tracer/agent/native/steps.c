/* Takes the values that a launch, a copy, a fill or a graph's replay reads and writes. It does so outside the call's
 * own records, and none of its calls is recorded. readers/values.py reads the lines. */
#include "values.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RELAXED_CAPTURE = 2, NON_BLOCKING = 1, PER_THREAD_STREAM = 2, ATTRIBUTES_BYTES = 256 };

struct capture { word id, graph; };

int hipThreadExchangeStreamCaptureMode(int *mode), hipStreamIsCapturing(word stream, int *status);
int hipStreamGetCaptureInfo_v2(word stream, int *status, word *id, word *graph, void *nodes, size_t *count);
int hipFuncGetAttributes(void *attributes, word function), hipStreamGetFlags(word stream, unsigned *flags);
int hipStreamAddCallback(word stream, void (*function)(word stream, int status, void *data), void *data, unsigned);

struct step {
    word stream;
    struct plan *plan;
    struct tally (*tallies)[2]; /* by range and moment */
    const char *failure;
};

/* ---- The runtime, behind the program's back. In the relaxed mode, no call spoils another stream's capture. ---- */

static void act(void (*action)(struct step *, struct call *), struct call *call)
{
    int mode = RELAXED_CAPTURE;
    is_own_call = true;
    NEXT(hipThreadExchangeStreamCaptureMode)(&mode);
    action(call->step, call);
    NEXT(hipThreadExchangeStreamCaptureMode)(&mode);
    is_own_call = false;
}

static bool is_blocking(word stream)
{
    unsigned flags = 0;
    return stream <= PER_THREAD_STREAM || NEXT(hipStreamGetFlags)(stream, &flags) != 0 || !(flags & NON_BLOCKING);
}

/* ---- Work that must not be waited for: a collective, or what has outlasted one wait already. ---- */

static int stalled[2]; /* by whether its stream is a blocking one, which the null stream's work waits for */

static void has_ended(word stream, int status, void *count)
{
    (void)stream, (void)status;
    __atomic_sub_fetch((int *)count, 1, __ATOMIC_ACQ_REL);
}

static void note_stalled(word stream)
{
    int *count = &stalled[is_blocking(stream)];
    __atomic_add_fetch(count, 1, __ATOMIC_ACQ_REL);
    if (NEXT(hipStreamAddCallback)(stream, has_ended, count, 0) != 0)
        has_ended(stream, 0, count);
}

static bool may_be_behind_stalled(word stream)
{
    return (LOAD(stalled[true]) && is_blocking(stream)) ||
           ((LOAD(stalled[true]) || LOAD(stalled[false])) && !await_stream(stream, 0));
}

/* ---- The question. ---- */

/* A compiled kernel's code is loaded at its first use. */
static void tell_of_kernel(struct launch launch)
{
    word attributes[ATTRIBUTES_BYTES / sizeof(word)];
    bool is_loaded = !module_at(launch.function).path || NEXT(hipFuncGetAttributes)(attributes, launch.function) == 0;
    struct kernel *kernel = is_loaded ? kernel_of(launch.function) : NULL;
    uint8_t block[kernel ? kernel->block_bytes + 1 : 1];
    if (!kernel || !copy_given_arguments(block, kernel, launch))
        return;
    struct head head = HEAD(INTENDED, kernel_number(kernel));
    if (sink_enter()) {
        copy_to_planner(head, block, kernel->block_bytes);
        sink_leave();
    }
}

static struct capture capture_of(word stream)
{
    struct capture capture = {0};
    NEXT(hipStreamGetCaptureInfo_v2)(stream, &(int){0}, &capture.id, &capture.graph, &(word){0}, &(size_t){0});
    return capture;
}

/* A captured call is told with its capture, since any thread and several streams can add to one. */
static struct plan *ask(struct call *call, bool is_captured)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct { struct capture capture; uint8_t operands[MOST_OPERAND_BYTES]; } question;
    size_t size = sizeof question.capture + copy_operands(question.operands, call);
    question.capture = is_captured ? capture_of(call->step->stream) : (struct capture){0};
    struct head head = HEAD(is_captured ? CAPTURED : QUESTION, function_number(call->hook));
    struct plan *plan = NULL;
    pthread_mutex_lock(&lock);
    if (launch_of(call).function)
        tell_of_kernel(launch_of(call));
    if (sink_enter()) {
        copy_to_planner(head, &question, size);
        flush_to_planner();
        sink_leave();
        plan = await_plan();
    }
    pthread_mutex_unlock(&lock);
    return plan;
}

/* ---- The two moments. ---- */

static word part_count(const struct range *range) { return range->rows * (range->size_bytes / PART_BYTES + 1); }

static void take(struct step *step, enum moment moment)
{
    if (await_stream(step->stream, step->plan->patience_ns) &&
        tally_ranges(step->plan, moment, step->stream, step->tallies))
        return;
    step->failure = "late";
    note_stalled(step->stream);
}

static void take_before(struct step *step, struct call *call)
{
    int is_captured = 0;
    if (NEXT(hipStreamIsCapturing)(step->stream, &is_captured) != 0 || !(step->plan = ask(call, is_captured)))
        return;
    if (step->plan->verdict != WATCH)
        return;
    if (may_be_behind_stalled(step->stream) || !(step->tallies = calloc(step->plan->count, sizeof *step->tallies))) {
        step->failure = "behind";
        return;
    }
    for (uint32_t i = 0; i < step->plan->count; i++) {
        const struct range *range = &step->plan->ranges[i];
        for (int moment = BEFORE; moment <= AFTER && range->is_wanted[BEFORE] && range->is_wanted[AFTER]; moment++)
            step->tallies[i][moment].parts = calloc(part_count(range), sizeof(uint32_t));
    }
    take(step, BEFORE);
}

static void take_after(struct step *step, struct call *call)
{
    (void)call;
    if (step->plan->verdict == COLLECTIVE)
        note_stalled(step->stream);
    else
        take(step, AFTER);
}

/* ---- The lines. ---- */

static word unchanged_bytes(const struct tally *before, const struct tally *after)
{
    word changed = 0;
    for (word part = 0; part < after->part_count; part++)
        changed += before->parts[part] != after->parts[part];
    return changed * PART_BYTES < after->size_bytes ? after->size_bytes - changed * PART_BYTES : 0;
}

static void record_values(const struct range *range, const struct tally tallies[2], enum moment moment)
{
    const struct tally *tally = &tallies[moment];
    char text[512] = "", *end = text;
    if (moment == AFTER && tallies[BEFORE].parts && tally->parts)
        end += sprintf(end, " unchanged=%lu", unchanged_bytes(&tallies[BEFORE], tally));
    if (range->element != OPAQUE)
        end += sprintf(end, " nans=%lu infinities=%lu zeros=%lu", tally->nans, tally->infinities, tally->zeros);
    if (tally->finite)
        end += sprintf(end, " minimum=%.9g maximum=%.9g norm=%.12g", tally->minimum, tally->maximum, norm_of(tally));
    if (tally->nans)
        end += sprintf(end, " first_nan=%lx", range->address + tally->first_nan_byte % range->size_bytes +
                                                  tally->first_nan_byte / range->size_bytes * range->stride_bytes);
    record("values moment=%s%s digest=%016lx %s address=%lx bytes=%lu rows=%lu stride=%lu",
           moment == BEFORE ? "before" : "after", text, tally->digest, range->label, range->address, range->size_bytes,
           range->rows, range->stride_bytes);
}

static void record_step(const struct step *step)
{
    const struct plan *plan = step->plan;
    if (*plan->outcome)
        record("step outcome=%s", step->failure ?: plan->outcome);
    for (int moment = BEFORE; moment <= AFTER && !step->failure; moment++)
        for (uint32_t i = 0; i < plan->count; i++)
            if (plan->ranges[i].is_wanted[moment])
                record_values(&plan->ranges[i], step->tallies[i], moment);
}

/* ---- The hooks. ---- */

static word stream_of(const struct call *call)
{
    word stream = 0;
    if (call->hook->prototype->stream.position)
        copy_operand((uint8_t *)&stream, call, call->hook->prototype->stream);
    return stream < PER_THREAD_STREAM && strstr(call->hook->name, "_spt") ? PER_THREAD_STREAM : stream;
}

void enter_step(struct call *call)
{
    if (has_planner() && is_programs_call(call) && (call->step = calloc(1, sizeof *call->step))) {
        call->step->stream = stream_of(call);
        act(take_before, call);
    }
    enter_call(call);
}

/* After a failure the runtime is left alone: before ROCm 7, a call that succeeds clears the last error. */
void leave_step(struct call *call)
{
    struct step *step = call->step;
    leave_call(call);
    if (!step)
        return;
    if (step->plan && succeeded(call)) {
        if (step->plan->verdict != PASS && !step->failure)
            act(take_after, call);
        record_step(step);
    }
    for (uint32_t i = 0; step->tallies && i < step->plan->count; i++)
        free(step->tallies[i][BEFORE].parts), free(step->tallies[i][AFTER].parts);
    free(step->tallies), free(step->plan), free(step);
}
