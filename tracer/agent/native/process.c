/* The start and the end of a process. One that never uses ROCm gets no file, and keeps its signal handlers. */
#include "agent.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum { STACK_FRAMES = 48, MOST_HANDLED_FAULTS = 8, SETTLING_ROUND_NS = 50000000, MOST_SETTLING_ROUNDS = 100 };
enum { FLUSH_EVERY_NS = 50000000, STACK_TO_RECORD_BYTES = 8 << 10, STACK_TO_UNWIND_BYTES = 12 << 10 };

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE};
static struct sigaction previous[NSIG];
static int watched_pid;

static void record_frame(word address)
{
    Dl_info found = {0};
    struct module module = module_at(address);
    if (is_own_code(address))
        return;
    dladdr((void *)address, &found);
    record_last("frame at=%lx offset=%lx symbol=%.300s text=%.300s", address, address - module.bias,
                found.dli_sname ? found.dli_sname : "", module.path ? module.path : "");
}

__attribute__((noinline)) static void record_stack(word program_counter)
{
    void *frames[STACK_FRAMES];
    record_frame(program_counter);
    int count = backtrace(frames, STACK_FRAMES), index = 0;
    while (index < count && (word)frames[index] != program_counter)
        index++;
    while (++index < count)
        record_frame((word)frames[index] - 1); /* a return address may lie on the line after its call */
}

/* A signal stack is as large as the program's own handler needs, which may be too small for this one. */
static bool has_stack(const ucontext_t *context, word needed_bytes)
{
    word free_bytes = (word)__builtin_frame_address(0) - (word)context->uc_stack.ss_sp;
    bool is_on_signal_stack = free_bytes < context->uc_stack.ss_size;
    return !is_on_signal_stack || free_bytes >= needed_bytes;
}

static void record_crash(int number, const siginfo_t *info, const ucontext_t *context, bool fatal)
{
    if (!has_stack(context, STACK_TO_RECORD_BYTES))
        return;
    /* A general protection fault (SI_KERNEL) and a signal that was sent name no address. */
    if ((number == SIGSEGV || number == SIGBUS) && info->si_code > 0 && info->si_code != SI_KERNEL)
        record_last("crash signal=%d fatal=%d address=%lx", number, fatal, (word)info->si_addr);
    else
        record_last("crash signal=%d fatal=%d", number, fatal);
    if (has_stack(context, STACK_TO_UNWIND_BYTES))
        record_stack(context->uc_mcontext.gregs[REG_RIP]);
}

/* Records, then does what would have happened. Some runtimes, such as Java's, fault on purpose and go on. */
static void on_fatal_signal(int number, siginfo_t *info, void *context)
{
    static int handled;
    const struct sigaction *before = &previous[number];
    bool fatal = before->sa_handler == SIG_DFL;
    int error = errno;
    if (getpid() == watched_pid && (fatal || handled++ < MOST_HANDLED_FAULTS))
        record_crash(number, info, context, fatal);
    errno = error;
    if (fatal || before->sa_flags & SA_RESETHAND)
        signal(number, SIG_DFL);
    if (fatal && info->si_code <= 0) /* a fault comes again by itself, with its own address for the core dump */
        raise(number);
    else if (!fatal && before->sa_flags & SA_SIGINFO)
        before->sa_sigaction(number, info, context);
    else if (!fatal)
        before->sa_handler(number);
}

static void catch_fatal_signals(void)
{
    void *frame;
    backtrace(&frame, 1); /* the first use loads the unwinder, which a signal handler must not do */
    for (size_t i = 0; i < COUNT(fatal_signals); i++) {
        struct sigaction *before = &previous[fatal_signals[i]];
        sigaction(fatal_signals[i], NULL, before);
        struct sigaction ours = {.sa_sigaction = on_fatal_signal, .sa_mask = before->sa_mask};
        ours.sa_flags = SA_SIGINFO | (before->sa_flags & (SA_NODEFER | SA_RESTART | SA_ONSTACK));
        if (before->sa_handler == SIG_DFL) /* a handler of the program's stays on the stack that it chose */
            ours.sa_flags |= SA_ONSTACK;
        if (before->sa_handler != SIG_IGN)
            sigaction(fatal_signals[i], &ours, NULL);
    }
}

/* A program may call exit from a signal handler, which may have interrupted this library inside a lock. */
static void abandon_locks(void)
{
    abandon_write();
    abandon_timing();
}

/* ROCm 7.2 retires commands on a thread that nothing waits for at exit. Logging makes that thread lag, and it then
 * crashes on what the destructors have freed. So it gets time to fall silent first. */
static void let_runtime_settle(void)
{
    for (int round = 0; runtime_logs_calls() && getpid() == watched_pid && round < MOST_SETTLING_ROUNDS; round++) {
        word before = LOAD(background_lines);
        nanosleep(&(struct timespec){0, SETTLING_ROUND_NS}, NULL);
        if (LOAD(background_lines) == before)
            return;
    }
}

static void before_exit(void *unused)
{
    (void)unused;
    abandon_locks();
    let_runtime_settle();
}

/* Of all that runs at exit, the exiting thread's own destructors come first. */
extern int __cxa_thread_atexit_impl(void (*)(void *), void *, void *module) __attribute__((visibility("default")));
extern char __dso_handle HIDDEN;

static void record_counts(void)
{
    for (const struct hook *hook = __start_hooks; hook < __stop_hooks; hook++)
        if (hook->unrecorded_calls)
            record("count name=%s number=%lu", hook->name, hook->unrecorded_calls);
}

static void on_process_exit(int status, void *unused)
{
    (void)unused;
    if (getpid() != watched_pid) /* a forked child that never used ROCm */
        return;
    abandon_locks();
    stop_timing();
    record_counts();
    sink_write_through();
    record_last("exit status=%d", status & 0xff);
}

/* _exit runs no handlers, and the children of Python's multiprocessing leave through it. Only success is recorded: a
 * signal handler that gives up calls it too, and an exit would hide that crash or hang. */
EXPORT void _exit(int status)
{
    if (status == 0 && getpid() == watched_pid) {
        abandon_locks();
        record_last("exit status=0");
    }
    for (;;)
        syscall(SYS_exit_group, status);
}

static void record_command(void)
{
    char words[1024], line[sizeof words];
    int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, words, sizeof words);
    if (file >= 0)
        close(file);
    length = length > 0 ? length - 1 : 0;
    for (ssize_t i = 0; i < length; i++)
        words[i] = words[i] ? words[i] : ' ';
    words[length] = 0;
    record_fact("start text=%s", one_line(words, line, sizeof line));
}

/* These can differ between the processes of a job. The launcher records the variables that they share. */
static void record_variables(void)
{
    static const char *const names[] = {"HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"};
    static const char *const ranks[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"};
    char value[512];
    for (size_t i = 0; i < COUNT(names); i++)
        if (getenv(names[i]))
            record_fact("variable name=%s text=%s", names[i], one_line(getenv(names[i]), value, sizeof value));
    for (size_t i = 0; i < COUNT(ranks); i++)
        if (getenv(ranks[i])) {
            record_fact("rank number=%d", atoi(getenv(ranks[i])));
            break;
        }
}

static void *flush_now_and_then(void *unused)
{
    for (;;) {
        nanosleep(&(struct timespec){0, FLUSH_EVERY_NS}, NULL);
        collect_times();
        sink_flush();
    }
    return unused;
}

static void start_flusher(void)
{
    sigset_t all, before; /* the program's signals are not for this thread */
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, flush_now_and_then, NULL) == 0) {
        pthread_setname_np(thread, "hipscope");
        pthread_detach(thread);
    } else
        sink_write_through();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void watch_process(void)
{
    start_flusher();
    bool inherited = watched_pid != 0;
    watched_pid = getpid();
    record_command();
    record_variables();
    if (!inherited) {
        catch_fatal_signals();
        on_exit(on_process_exit, NULL);
        if (syscall(SYS_gettid) == watched_pid)
            __cxa_thread_atexit_impl(before_exit, NULL, &__dso_handle);
    }
}

WHEN_SINK_OPENS(watch_process)
