/* An access to a protected page faults. The page is opened, the instruction runs alone, and the trap after it records
 * the access and closes the page again. */
#include "../host.h"

#include <errno.h>

enum { TRAP_FLAG = 0x100, WRITE_FAULT = 2, FETCH_FAULT = 16 };
enum { MOST_PAGES_OF_INSTRUCTION = 4, MOST_STEPS_TO_BRANCH = 12 };

static THREAD_LOCAL struct step {
    int page_count, steps; /* a thread is stepping while it has pages */
    word pages[MOST_PAGES_OF_INSTRUCTION];
    word mask;             /* its signals wait meanwhile */
    enum way way;          /* 0 if no guard has the byte */
    struct touch touch;
    bool may_be_test, overlooks;
} step;
static THREAD_LOCAL struct { word address, tick; uint32_t stack; } last_read;
static int overlooked_in; /* a sink_generation */

/* ---- Whose page it is. ---- */

enum hit { NO_HIT, OF_KERNEL, OF_COPY };

/* One access shows a race with a copy. Its guard stays only for more reads of the same byte, which are a poll. */
static enum hit hit_at(word address, bool is_write)
{
    enum hit hit = NO_HIT;
    for (struct guard *guard = guards + guard_count; guard-- > guards;) {
        if (guard->is_sampled || !holds(&guard->claim, address) || (!is_write && guard->claim.use == UPLOAD))
            continue;
        hit = guard->claim.use != KERNEL ? OF_COPY : hit ?: OF_KERNEL;
        guard->first_hit = guard->first_hit ?: address;
        if (guard->claim.use != KERNEL && (is_write || guard->first_hit != address))
            drop_guard(guard);
    }
    return hit;
}

static bool is_guarded(word page)
{
    for (const struct guard *guard = guards; guard < guards + guard_count; guard++)
        if (!guard->is_sampled && overlap(pages_of(guard->claim.hull), byte_at(page)))
            return true;
    return false;
}

static void begin_step(ucontext_t *context)
{
    word *mask = (word *)&context->uc_sigmask; /* only the kernel's one word of it is there */
    step.mask = *mask;
    *mask |= ~(1ul << (SIGSEGV - 1) | 1ul << (SIGTRAP - 1) | 1ul << (SIGBUS - 1) | 1ul << (SIGFPE - 1) | 1ul << (SIGILL - 1));
    context->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
}

static void end_step(ucontext_t *context)
{
    *(word *)&context->uc_sigmask = step.mask;
    context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
    step = (struct step){0};
}

static void let_through(word address, bool is_write, ucontext_t *context)
{
    word page = pages_of(byte_at(address)).start;
    if (!step.page_count && !step.steps)
        begin_step(context);
    enum hit hit = is_runtime_at_work() ? NO_HIT : hit_at(address, is_write);
    struct wear wear = is_guarded(page) ? wear_by(address) : (struct wear){0};
    bool is_left_out = hit == OF_KERNEL && wear.is_like_last;
    if (hit && !is_left_out && !step.way) {
        enum instruction instruction = instruction_at(context->uc_mcontext.gregs[REG_RIP]);
        step.way = instruction == ATOMIC ? UPDATES : is_write ? WRITES : READS;
        step.touch = (struct touch){address, .size_bytes = 1};
        step.may_be_test = !is_write && instruction == MOVE_OR_COMPARISON;
    }
    step.overlooks |= is_left_out || wear.has_dropped_guard || (wear.stays_open && !(hit && wear.is_spinning));
    if (step.page_count < MOST_PAGES_OF_INSTRUCTION)
        step.pages[step.page_count++] = wear.stays_open ? 0 : page;
    open_page(address, is_write);
}

/* The rest of a region's last page is the region's. Its guard may have gone since the fault. */
static bool take_fault(siginfo_t *info, ucontext_t *context)
{
    word address = (word)info->si_addr, cause = context->uc_mcontext.gregs[REG_ERR];
    bool may_be_ours = info->si_code == SEGV_ACCERR && !(cause & FETCH_FAULT), has_lock = may_be_ours && lock_host();
    const struct region *region = may_be_ours ? region_at(address) ?: region_at(address & -(word)PAGE_BYTES) : NULL;
    bool is_ours = region && region->kind != REGISTERED;
    if (is_ours && has_lock)
        let_through(address, cause & WRITE_FAULT, context);
    else if (is_ours)
        open_page(address, true);
    else if (step.page_count || step.steps)
        end_step(context);
    if (has_lock)
        unlock_host();
    return is_ours;
}

/* ---- After the instruction. ---- */

static void close_pages(void)
{
    if (step.page_count && lock_host()) {
        for (int index = 0; index < step.page_count; index++)
            if (step.pages[index] && region_at(step.pages[index]))
                protect(byte_at(step.pages[index]));
        unlock_host();
    }
    step.page_count = 0;
}

static void describe_touch(word next_instruction)
{
    const void *python = innermost_python_frame();
    step.touch.stack = stack_of_interrupted(next_instruction);
    if (step.way != READS)
        return;
    if (last_read.address == step.touch.address && last_read.stack == step.touch.stack && last_read.tick == last_tick)
        step.way = READS_AGAIN;
    else if (python && is_python_test(python))
        step.way = TESTS;
    step.may_be_test &= step.way == READS && !python;
    last_read = (__typeof__(last_read)){step.touch.address, last_tick, step.touch.stack};
}

static bool take_trap(siginfo_t *info, ucontext_t *context)
{
    word next = context->uc_mcontext.gregs[REG_RIP];
    if (info->si_code != TRAP_TRACE || !(step.page_count || step.steps))
        return false;
    int error = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    close_pages();
    if (step.way && !step.touch.stack)
        describe_touch(next);
    enum instruction coming = step.may_be_test && step.steps++ < MOST_STEPS_TO_BRANCH ? instruction_at(next) : OTHER;
    if (coming != MOVE_OR_COMPARISON) {
        if (step.way)
            record_touch(coming == BRANCH ? TESTS : step.way, step.touch);
        if (step.overlooks && __atomic_exchange_n(&overlooked_in, sink_generation, __ATOMIC_RELAXED) != sink_generation)
            record_touch(OVERLOOKS, (struct touch){0});
        end_step(context);
    }
    pthread_setcancelstate(cancel_state, NULL);
    errno = error;
    return true;
}

/* ---- The process. ---- */

void start_watching(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int started_in; /* a sink_generation */
    pthread_mutex_lock(&lock);
    if (started_in != sink_generation) {
        share_signals(take_fault, take_trap);
        record_touch(WATCHES, (struct touch){0});
    }
    started_in = sink_generation;
    pthread_mutex_unlock(&lock);
}

/* A child has no work of its parent's. */
static void drop_guards(void)
{
    while (guard_count)
        drop_guard(guards);
}

__attribute__((constructor)) static void prepare(void) { pthread_atfork(NULL, NULL, drop_guards); }
