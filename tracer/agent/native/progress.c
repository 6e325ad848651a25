/* A small vector clock for each stream and event. Where it is wrong it takes work for awaited too early, which ends a
 * guard: all devices share a null stream, and streams share a lane once there are too many. */
#include "host.h"

#include <stdlib.h>

enum { LANES = 64 };

struct clock {
    word ticks[LANES], lane;
    bool is_blocking;
};

static struct clock null_clock, blocking_clock; /* the second follows every blocking stream */
static struct map clocks;
word last_tick;

static struct clock *clock_of(word handle)
{
    struct clock *clock = handle ? map_get(&clocks, handle) : &null_clock;
    if (!clock && (clock = calloc(1, sizeof *clock)))
        map_put(&clocks, handle, clock);
    return clock ?: &null_clock;
}

static void join(struct clock *clock, const struct clock *earlier)
{
    for (int lane = 0; lane < LANES; lane++)
        if (clock->ticks[lane] < earlier->ticks[lane])
            clock->ticks[lane] = earlier->ticks[lane];
}

void forget_handle(word handle)
{
    free(map_get(&clocks, handle));
    map_put(&clocks, handle, NULL);
}

void note_stream(word stream, bool is_blocking)
{
    forget_handle(stream);
    clock_of(stream)->is_blocking = is_blocking;
}

struct turn take_turn(word stream)
{
    static word lanes_given;
    struct clock *clock = clock_of(stream);
    if (stream && !clock->lane)
        clock->lane = lanes_given++ % (LANES - 1) + 1;
    if (!stream || clock->is_blocking)
        join(clock, stream ? &null_clock : &blocking_clock);
    clock->ticks[clock->lane] = ++last_tick;
    if (clock->is_blocking)
        join(&blocking_clock, clock);
    return (struct turn){clock->lane, last_tick};
}

void follow(word handle, word earlier_handle) { join(clock_of(handle), clock_of(earlier_handle)); }

bool is_covered(struct turn turn, word handle)
{
    const struct clock *clock = handle ? map_get(&clocks, handle) : &null_clock;
    return (clock && turn.tick <= clock->ticks[turn.lane]) || (!handle && turn.tick <= blocking_clock.ticks[turn.lane]);
}
