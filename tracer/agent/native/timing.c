/* GPU times without the SDK. The GPU stamps a packet's completion signal, so a packet without one is lent one.
 * Signals are only ever looked at, never waited for, and no packet is added. */
#include "agent.h"

#include <errno.h>
#include <stdlib.h>

enum { SYSTEM_TIMESTAMP = 2, SYSTEM_TIMESTAMP_FREQUENCY = 3, SIGNAL_WITHOUT_INTERRUPTS = 1 };

struct flight {
    struct flight *next;
    word signal, agent;
    struct ticket ticket;
};

/* One per queue, whose packets mostly finish in the order that they came in. */
struct timer {
    struct timer *next;
    word agent;
    struct flight *oldest, **end;
};

struct hsa_functions hsa; /* queues.c fills it in */
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP; /* only its owner can unlock it */
static struct timer *timers;
static struct flight *spares;       /* with signals of ours, to lend again */
static struct flight *runtime_own; /* with the runtime's signals, which must be read before it reuses them */
static bool stopped;
static word ticks_per_second;
static long to_monotonic_ns;

static word nanoseconds(word ticks) { return (unsigned __int128)ticks * 1000000000 / ticks_per_second; }

/* ROCr's clock also counts the time that the machine was suspended. The log's does not. */
static bool compare_clocks(void)
{
    word ticks = 0, least_delay = -1;
    if (hsa.system_info(SYSTEM_TIMESTAMP_FREQUENCY, &ticks_per_second) != 0 || !ticks_per_second)
        return false;
    for (int attempt = 0; attempt < 5; attempt++) {
        word before = now_ns();
        hsa.system_info(SYSTEM_TIMESTAMP, &ticks);
        word delay = now_ns() - before;
        if (delay < least_delay) {
            least_delay = delay;
            to_monotonic_ns = before + delay / 2 - nanoseconds(ticks);
        }
    }
    return true;
}

static void forget_parent(void)
{
    timers = NULL;
    spares = runtime_own = NULL;
    lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void prepare(void) { pthread_atfork(NULL, NULL, forget_parent); }

struct timer *new_timer(word agent)
{
    pthread_mutex_lock(&lock);
    struct timer *timer = ticks_per_second || compare_clocks() ? malloc(sizeof *timer) : NULL;
    if (timer) {
        *timer = (struct timer){timers, agent, NULL, &timer->oldest};
        timers = timer;
    }
    pthread_mutex_unlock(&lock);
    return timer;
}

void record_times(struct ticket ticket, word start_ns, word end_ns)
{
    struct { struct ticket ticket; word end_ns; } payload = {ticket, end_ns};
    emit((struct head){.time_ns = start_ns, .kind = RAN}, &payload, sizeof payload, PASSING);
}

static bool record_if_done(const struct flight *flight)
{
    word ticks[2];
    if (hsa.signal_load(flight->signal) > 0)
        return false;
    if (hsa.dispatch_time(flight->agent, flight->signal, ticks) == 0 && ticks[0] && ticks[0] <= ticks[1])
        record_times(flight->ticket, nanoseconds(ticks[0]) + to_monotonic_ns, nanoseconds(ticks[1]) + to_monotonic_ns);
    return true;
}

static void collect_lent(struct timer *timer)
{
    for (struct flight *flight; (flight = timer->oldest) && record_if_done(flight);) {
        if (!(timer->oldest = flight->next))
            timer->end = &timer->oldest;
        flight->next = spares;
        spares = flight;
    }
}

/* Of those with the signal `reused`, or of all if that is 0. */
static void collect_runtime_own(word reused)
{
    for (struct flight **link = &runtime_own, *flight; (flight = *link);)
        if ((!reused || flight->signal == reused) && (record_if_done(flight) || reused)) {
            STORE(*link, flight->next);
            free(flight);
        } else
            link = &flight->next;
}

static struct flight *take_spare(void)
{
    struct flight *flight = spares;
    if (flight) {
        spares = flight->next;
        hsa.signal_store(flight->signal, 1);
    } else if ((flight = malloc(sizeof *flight)) &&
               hsa.signal_create(1, 0, NULL, SIGNAL_WITHOUT_INTERRUPTS, &flight->signal) != 0) {
        free(flight);
        return NULL;
    }
    return flight;
}

void time_packet(struct timer *timer, struct packet *packet, struct ticket ticket)
{
    struct flight *flight;
    pthread_mutex_lock(&lock);
    if (!stopped && packet->signal && (flight = malloc(sizeof *flight))) {
        *flight = (struct flight){runtime_own, packet->signal, timer->agent, ticket};
        STORE(runtime_own, flight);
    } else if (!stopped && !packet->signal) {
        collect_lent(timer);
        if ((flight = take_spare())) {
            *flight = (struct flight){NULL, flight->signal, timer->agent, ticket};
            packet->signal = flight->signal;
            *timer->end = flight;
            timer->end = &flight->next;
        }
    }
    pthread_mutex_unlock(&lock);
}

void signal_is_reused(word signal)
{
    if (!LOAD(runtime_own))
        return;
    pthread_mutex_lock(&lock);
    if (!stopped)
        collect_runtime_own(signal);
    pthread_mutex_unlock(&lock);
}

void collect_times(void)
{
    pthread_mutex_lock(&lock);
    if (!stopped) {
        for (struct timer *timer = timers; timer; timer = timer->next)
            collect_lent(timer);
        collect_runtime_own(0);
    }
    pthread_mutex_unlock(&lock);
}

/* A program may shut ROCr down and start it again, which leaves none of the old signals. */
void start_timing(void)
{
    pthread_mutex_lock(&lock);
    timers = NULL;
    spares = runtime_own = NULL;
    stopped = false;
    pthread_mutex_unlock(&lock);
}

/* The lists may be half changed, so they are not looked at again. */
void abandon_timing(void)
{
    struct timespec long_ago = {0};
    int status = pthread_mutex_timedlock(&lock, &long_ago);
    if (status == EDEADLK) /* this thread holds it */
        stopped = true;
    if (status == EDEADLK || status == 0)
        pthread_mutex_unlock(&lock);
}

/* ROCr may be gone after this. */
void stop_timing(void)
{
    collect_times();
    pthread_mutex_lock(&lock);
    for (struct flight *flight; !stopped && (flight = spares); free(flight)) {
        spares = flight->next;
        hsa.signal_destroy(flight->signal);
    }
    stopped = true;
    pthread_mutex_unlock(&lock);
}
