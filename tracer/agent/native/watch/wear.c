/* A fault costs microseconds, and a loop can make millions. This says when to stop looking.
 *
 * There are spare faults, which time replenishes. While some are left, a page is followed closely if the host may use
 * one part of it and not another, and every other page gets one look. Without them, only the first few are taken. */
#include "../host.h"

enum { FIRST_OF_PAGE = 16, FIRST_OF_GUARD = 512, SMALL_GUARD_BYTES = 16 * PAGE_BYTES, LINE_BYTES = 64 };
enum { MOST_SPARE = 100000, NS_FOR_SPARE = 200000 };

static bool take_spare(void)
{
    static word spent_until;
    word now = now_ns() / NS_FOR_SPARE + MOST_SPARE;
    if (spent_until < now - MOST_SPARE)
        spent_until = now - MOST_SPARE;
    return spent_until < now && ++spent_until;
}

static bool is_divided(const struct claim *claim, word page)
{
    return claim->hull.end - claim->hull.start <= SMALL_GUARD_BYTES || claim->hull.start > page ||
           claim->hull.end < page + PAGE_BYTES;
}

/* The guards that are spent go. */
static word faults_allowed(word page, bool *has_dropped)
{
    bool has_spare = take_spare();
    word allowed = 1;
    for (struct guard *guard = guards + guard_count; guard-- > guards;) {
        if (guard->is_sampled || !overlap(pages_of(guard->claim.hull), byte_at(page)))
            continue;
        bool is_fresh = ++guard->faults <= FIRST_OF_GUARD;
        word own = has_spare && is_divided(&guard->claim, page) ? PAGE_BYTES : is_fresh ? FIRST_OF_PAGE : 1;
        allowed = own > allowed ? own : allowed;
        if (!is_fresh && !has_spare)
            drop_guard(guard), *has_dropped = true;
    }
    return allowed;
}

struct wear wear_by(word address)
{
    static struct { word page, tick, faults, address, repeats; } recent[64];
    word page = pages_of(byte_at(address)).start;
    __typeof__(*recent) *own = &recent[page / PAGE_BYTES % COUNT(recent)];
    if (own->page != page || own->tick != last_tick)
        *own = (__typeof__(*own)){.page = page, .tick = last_tick};
    own->repeats = own->address == address ? own->repeats + 1 : 0;
    struct wear wear = {.is_spinning = own->repeats >= FIRST_OF_PAGE};
    wear.stays_open = ++own->faults >= faults_allowed(page, &wear.has_dropped_guard) || wear.is_spinning;
    wear.is_like_last = own->faults > FIRST_OF_PAGE && own->repeats != 1 && own->address / LINE_BYTES == address / LINE_BYTES;
    own->address = address;
    return wear;
}
