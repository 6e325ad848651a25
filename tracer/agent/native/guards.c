/* A guard lasts from a call until the host has waited for its work. It protects the pages of its range if that is
 * allowed, and else keeps a few words of an upload's source to compare later. They are never recorded. */
#include "host.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_GUARDS = IS_WATCHING ? 1024 : 64 };

struct guard guards[MOST_GUARDS];
size_t guard_count;
static bool has_overflowed;

bool holds(const struct claim *claim, word address)
{
    return overlap(claim->hull, byte_at(address)) && (address - claim->hull.start) % claim->pitch < claim->row_bytes;
}

/* ---- Samples. They go from the start of the first row to the end of the last. ---- */

static size_t sample_bytes(const struct claim *claim)
{
    return claim->row_bytes < sizeof(word) ? claim->row_bytes : sizeof(word);
}

static word sample_address(const struct claim *claim, word index)
{
    word last_row = (claim->hull.end - claim->hull.start - claim->row_bytes) / claim->pitch;
    word row = last_row * index / (SAMPLES - 1), column = (claim->row_bytes - sample_bytes(claim)) * index / (SAMPLES - 1);
    return claim->hull.start + row * claim->pitch + column;
}

static word sample(const struct claim *claim, word index)
{
    word value = 0;
    memcpy(&value, (const void *)sample_address(claim, index), sample_bytes(claim));
    return value;
}

/* A program can unmap memory that it has registered. */
static bool is_mapped(struct range hull)
{
    const struct region *region = region_at(hull.start);
    return region && (region->kind == PINNED ||
                      (is_readable(hull.start & -sizeof(word)) && is_readable((hull.end - 1) & -sizeof(word))));
}

bool has_changed(const struct guard *guard, word *address)
{
    if (!guard->is_sampled || !is_mapped(guard->claim.hull))
        return false;
    for (word index = 0; index < SAMPLES; index++) {
        word difference = sample(&guard->claim, index) ^ guard->samples[index];
        if (difference) {
            *address = sample_address(&guard->claim, index) + __builtin_ctzl(difference) / 8;
            return true;
        }
    }
    return false;
}

/* ---- The guards. ---- */

void drop_guard(struct guard *guard)
{
    struct guard dropped = *guard;
    *guard = guards[guard_count - 1];
    STORE(guard_count, guard_count - 1);
    guards[guard_count].samples = dropped.samples; /* to be used again */
    if (!dropped.is_sampled)
        protect(dropped.claim.hull);
}

static bool are_equal(const struct claim *one, const struct claim *other)
{
    return one->hull.start == other->hull.start && one->hull.end == other->hull.end && one->use == other->use &&
           one->row_bytes == other->row_bytes && one->pitch == other->pitch;
}

/* Later work on a stream stands for earlier work with the same range. The oldest guard makes room. */
static struct guard *place_for(const struct claim *claim, struct turn turn)
{
    struct guard *oldest = guards;
    for (struct guard *guard = guards; guard < guards + guard_count; guard++) {
        if (guard->turn.lane == turn.lane && are_equal(&guard->claim, claim))
            return guard;
        oldest = guard->turn.tick < oldest->turn.tick ? guard : oldest;
    }
    if (guard_count == MOST_GUARDS) {
        has_overflowed |= !oldest->is_sampled;
        drop_guard(oldest);
    }
    return guards + guard_count;
}

/* The driver follows the page tables for registered memory, and the GPU would fault on a protected page of it.
 * Reading managed memory could move its pages. */
void add_guard(struct claim claim, struct turn turn)
{
    const struct region *region = region_at(claim.hull.start);
    if (!region || claim.hull.end > region->range.end || claim.hull.end <= claim.hull.start)
        return;
    bool is_sampled = !IS_WATCHING || region->kind == REGISTERED;
    if (is_sampled && (claim.use != UPLOAD || region->kind == MANAGED || !is_mapped(claim.hull)))
        return;
    struct guard *guard = place_for(&claim, turn);
    bool is_new = guard == guards + guard_count, is_protected = !is_new && !guard->faults;
    if (is_sampled && !guard->samples && !(guard->samples = malloc(SAMPLES * sizeof(word))))
        return;
    *guard = (struct guard){claim, turn, is_sampled, .samples = guard->samples};
    STORE(guard_count, guard_count + is_new);
    for (word index = 0; is_sampled && index < SAMPLES; index++)
        guard->samples[index] = sample(&claim, index);
    if (!is_sampled && !is_protected)
        protect(claim.hull);
}

bool take_overflow(void) { return __atomic_exchange_n(&has_overflowed, false, __ATOMIC_RELAXED); }
