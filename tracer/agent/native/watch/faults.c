/* An access to a protected page faults. The page is opened, the instruction runs alone, and the trap after it records
 * the access and closes the page again. That costs microseconds, so each page and each guard allows only so many. */
#include "../host.h"

#include <errno.h>

enum { TRAP_FLAG = 0x100, WRITE_FAULT = 2, FETCH_FAULT = 16 };
enum { MOST_FAULTS_OF_PAGE = 16, MOST_FAULTS_OF_GUARD = 512, MOST_PAGES_OF_INSTRUCTION = 4, MOST_STEPS_TO_BRANCH = 12 };

static THREAD_LOCAL struct step {
    int page_count, steps; /* a thread is stepping while it has pages */
    word pages[MOST_PAGES_OF_INSTRUCTION];
    word mask;             /* its signals wait meanwhile */
    enum way way;          /* 0 if no guard has the byte */
    struct touch touch;
    bool may_be_test, overlooks;
} step;
static THREAD_LOCAL struct { word address, tick; uint32_t stack; } last_read;

/* ---- Whose page it is. ---- */

static bool is_worn_out(word page)
{
    static struct { word page, tick, faults; } recent[64];
    __typeof__(*recent) *own = &recent[page / PAGE_BYTES % COUNT(recent)];
    if (own->page != page || own->tick != last_tick)
        *own = (__typeof__(*own)){page, last_tick, 0};
    return ++own->faults > MOST_FAULTS_OF_PAGE;
}

/* One access shows a race with a copy. Its guard stays only for more reads of the same byte, which are a poll. */
static bool is_hit(word address, bool is_write)
{
    bool has_hit = false;
    for (struct guard *guard = guards + guard_count; guard-- > guards;) {
        if (guard->is_sampled || !overlap(pages_of(guard->claim.hull), byte_at(address)))
            continue;
        bool hits = !is_runtime_at_work() && holds(&guard->claim, address) && (is_write || guard->claim.use != UPLOAD);
        bool has_served = hits && guard->claim.use != KERNEL && (is_write || (guard->first_hit ?: address) != address);
        bool is_spent = ++guard->faults > MOST_FAULTS_OF_GUARD;
        has_hit |= hits;
        guard->first_hit = guard->first_hit ?: hits ? address : 0;
        step.overlooks |= is_spent;
        if (has_served || is_spent)
            drop_guard(guard);
    }
    return has_hit;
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
    bool has_hit = is_hit(address, is_write), stays_open = is_worn_out(page);
    if (has_hit && !step.way) {
        enum instruction instruction = instruction_at(context->uc_mcontext.gregs[REG_RIP]);
        step.way = instruction == ATOMIC ? UPDATES : is_write ? WRITES : READS;
        step.touch = (struct touch){address, .size_bytes = 1};
        step.may_be_test = !is_write && instruction == MOVE_OR_COMPARISON;
    }
    step.overlooks |= stays_open && !(has_hit && address == last_read.address);
    if (step.page_count < MOST_PAGES_OF_INSTRUCTION)
        step.pages[step.page_count++] = stays_open ? 0 : page;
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
        if (step.overlooks)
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
