/* Watching needs SIGSEGV and SIGTRAP on every thread. So the program's handlers for them are kept here and called for
 * whatever is not a watched access, and neither is ever blocked: a fault would then end the process. */
#include "../host.h"

static signal_taker *takers[NSIG];
static struct sigaction programs[NSIG];

/* A signal handler may be the first to call one. */
static int (*libc_sigaction(void))(int, const struct sigaction *, struct sigaction *) { return NEXT(sigaction); }
static int (*libc_sigmask(void))(int, const sigset_t *, sigset_t *) { return NEXT(pthread_sigmask); }
static int (*libc_sigprocmask(void))(int, const sigset_t *, sigset_t *) { return NEXT(sigprocmask); }
static sighandler_t (*libc_signal(void))(int, sighandler_t) { return NEXT(signal); }

__attribute__((constructor)) static void prepare(void) { libc_sigaction(), libc_sigmask(), libc_sigprocmask(), libc_signal(); }

static bool is_shared(int number) { return (number == SIGSEGV || number == SIGTRAP) && LOAD(takers[number]); }

static sigset_t without_ours(sigset_t set) { return sigdelset(&set, SIGSEGV), sigdelset(&set, SIGTRAP), set; }

/* A fault comes again by itself. */
static void pass_on(int number, siginfo_t *info, ucontext_t *context)
{
    struct sigaction action = programs[number];
    bool was_sent = info->si_code <= 0;
    if (action.sa_handler == SIG_IGN && was_sent)
        return;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        libc_signal()(number, SIG_DFL);
        if (was_sent || number == SIGTRAP)
            raise(number);
        return;
    }
    if (action.sa_flags & SA_RESETHAND)
        programs[number].sa_handler = SIG_DFL;
    sigorset(&action.sa_mask, &action.sa_mask, &context->uc_sigmask);
    action.sa_mask = without_ours(action.sa_mask);
    if (number == SIGSEGV && !(action.sa_flags & SA_NODEFER)) /* a crash in its handler must end the process */
        sigaddset(&action.sa_mask, number);
    libc_sigmask()(SIG_SETMASK, &action.sa_mask, NULL);
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, info, context);
    else
        action.sa_handler(number);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    if (!takers[number](info, context))
        pass_on(number, info, context);
}

/* A trap is taken on the thread's own stack, which has the room to record it. */
static int install(int number)
{
    int kept_flags = SA_RESTART | (number == SIGSEGV ? SA_ONSTACK : 0);
    struct sigaction ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | (programs[number].sa_flags & kept_flags)};
    sigfillset(&ours.sa_mask);
    return libc_sigaction()(number, &ours, NULL);
}

static void share(int number, signal_taker *taker)
{
    libc_sigaction()(number, NULL, &programs[number]);
    STORE(takers[number], taker);
    install(number);
}

void share_signals(signal_taker *take_fault, signal_taker *take_trap)
{
    if (!is_shared(SIGSEGV)) /* a forked child has them already */
        share(SIGTRAP, take_trap), share(SIGSEGV, take_fault);
}

/* ---- What the program calls. ---- */

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    struct sigaction given = action ? *action : (struct sigaction){0};
    if (!is_shared(number)) {
        given.sa_mask = without_ours(given.sa_mask);
        return libc_sigaction()(number, action ? &given : NULL, old);
    }
    if (old)
        *old = programs[number];
    return action ? programs[number] = given, install(number) : 0;
}

EXPORT sighandler_t signal(int number, sighandler_t handler)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, old;
    if (!is_shared(number))
        return libc_signal()(number, handler);
    return sigaction(number, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}

static int set_mask(__typeof__(sigprocmask) *function, int how, const sigset_t *set, sigset_t *old)
{
    if (!set || how == SIG_UNBLOCK)
        return function(how, set, old);
    sigset_t allowed = without_ours(*set);
    return function(how, &allowed, old);
}

EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) { return set_mask(libc_sigmask(), how, set, old); }
EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *old) { return set_mask(libc_sigprocmask(), how, set, old); }
