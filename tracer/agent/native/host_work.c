/* What each HIP call means for the guards: work makes them, and a wait ends those that it covers. */
#include "host.h"

#include <string.h>

enum { NON_BLOCKING = 1, DEVICE_TO_HOST = 2, DEVICE_TO_DEVICE = 3, BY_POINTERS = 4, MOST_CAPTURED = 64 };

static const struct range everything = {0, -1};
static struct claim captured[MOST_CAPTURED]; /* the latest copies of any graph: any replay may be of them */
static size_t captured_count;
static int open_captures;
static THREAD_LOCAL word current_stream;

static struct claim claim_of(const union host_work *work, bool is_source)
{
    word start = is_source ? work->src : work->dst, pitch = is_source ? work->spitch : work->dpitch;
    word rows = pitch >= work->size && pitch && work->rows ? work->rows : 1;
    struct range hull = {start, start + (rows - 1) * pitch + work->size};
    return (struct claim){hull, work->size, rows > 1 ? pitch : work->size, is_source ? UPLOAD : DOWNLOAD};
}

static bool is_pinned(word address) { return region_at(address) && region_at(address)->kind != MANAGED; }

/* As model/order/blocking.py has it, but device memory cannot be told from pageable. */
static bool waits_for_stream(enum effect effect, const union host_work *work)
{
    switch (effect) {
    case COPIES: return work->kind == DEVICE_TO_HOST ? !region_at(work->dst) : is_pinned(work->dst) && is_pinned(work->src);
    case COPIES_AND_WAITS:
        return work->kind == BY_POINTERS ? region_at(work->dst) || region_at(work->src) : work->kind != DEVICE_TO_DEVICE;
    case FILLS_AND_WAITS: return region_at(work->dst);
    default: return effect == AWAITS_STREAM;
    }
}

static bool is_ended_by(const struct guard *guard, enum effect effect, const union host_work *work)
{
    if (effect == AWAITS_EVENT)
        return (work->event && is_covered(guard->turn, work->event)) || (work->stop && is_covered(guard->turn, work->stop));
    if (effect == FREES ? work->dst != 0 : effect == AWAITS_ALL || effect == RESETS)
        return true;
    return waits_for_stream(effect, work) && is_covered(guard->turn, work->stream);
}

static void end_guards(enum effect effect, const union host_work *work)
{
    for (size_t index = guard_count; index--;)
        if (is_ended_by(&guards[index], effect, work))
            drop_guard(&guards[index]);
}

/* ---- Before a call. ---- */

/* Samples are compared at the last moment at which no wait covers them, and before their bytes go up again. */
static bool take_change(enum effect effect, const union host_work *work, word *address)
{
    struct range source = claim_of(work, true).hull;
    for (struct guard *guard = guards; guard < guards + guard_count; guard++)
        if (guard->is_sampled && (overlap(guard->claim.hull, source) || is_ended_by(guard, effect, work)) &&
            has_changed(guard, address))
            return drop_guard(guard), true;
    return false;
}

void before_host_work(enum effect effect, const union host_work *work)
{
    current_stream = work->stream;
    for (bool is_changed = effect != WORKS; is_changed && LOAD(guard_count) && lock_host();) {
        word address;
        is_changed = take_change(effect, work, &address);
        unlock_host();
        if (is_changed)
            record_touch(HAS_CHANGED, (struct touch){address, .size_bytes = 1});
    }
    if ((effect == FREES || effect == RESETS) && LOAD(region_count) && lock_host()) {
        end_guards(effect, work);
        const struct region *region = region_at(work->dst);
        if (effect == RESETS || (region && region->range.start == work->dst))
            remove_regions(effect == RESETS ? everything : region->range);
        unlock_host();
    }
}

/* ---- After it. ---- */

static void guard_move(const union host_work *work, struct turn turn)
{
    for (int is_source = 0; is_source < 2; is_source++) {
        struct claim claim = claim_of(work, is_source);
        if (IS_WATCHING && open_captures && region_at(claim.hull.start))
            captured[captured_count++ % MOST_CAPTURED] = claim;
        add_guard(claim, turn);
    }
}

static void follow_stream(enum effect effect, const union host_work *work)
{
    struct turn turn = take_turn(work->stream);
    word recorded = effect == RECORDS_EVENT ? work->event : work->stop;
    if (recorded)
        forget_handle(recorded), follow(recorded, work->stream);
    if (effect == WAITS_ON_STREAM && work->event)
        follow(work->stream, work->event);
    for (size_t index = 0; effect == REPLAYS && index < captured_count && index < MOST_CAPTURED; index++)
        add_guard(captured[index], turn);
    if (!waits_for_stream(effect, work))
        guard_move(work, turn);
}

static void apply(enum effect effect, const union host_work *work)
{
    word start = effect == REGISTERS ? work->dst : work->made;
    enum memory kind = effect == PINS ? PINNED : effect == MANAGES ? MANAGED : REGISTERED;
    switch (effect) {
    case PINS ... REGISTERS:
        if (work->size)
            add_region((struct region){{start, start + work->size}, kind});
        return;
    case FREES ... RESETS: return;
    case MAKES_STREAM: return note_stream(work->made, !(work->flags & NON_BLOCKING));
    case BEGINS_CAPTURE: open_captures++; return;
    case ENDS_CAPTURE: open_captures -= open_captures > 0; return;
    case WORKS ... WAITS_ON_STREAM: follow_stream(effect, work); break;
    default: break;
    }
    if (effect != WORKS)
        end_guards(effect, work);
}

void after_host_work(enum effect effect, const union host_work *work, bool has_succeeded)
{
    if (has_succeeded && effect >= PINS && effect <= REGISTERS)
        start_watching();
    bool is_idle = effect == WORKS ? !LOAD(guard_count) : effect > WORKS && effect <= AWAITS_ALL && !LOAD(region_count);
    if (!has_succeeded || is_idle || !lock_host())
        return;
    apply(effect, work);
    unlock_host();
    if (IS_WATCHING && take_overflow())
        record_touch(OVERLOOKS, (struct touch){0});
}

/* Any word of a kernel's arguments may be a pointer, also inside a struct. */
void guard_arguments(const uint8_t *block, size_t size)
{
    if (!IS_WATCHING || !LOAD(region_count) || !lock_host())
        return;
    for (word offset = 0, pointer; offset + sizeof pointer <= size; offset += sizeof pointer) {
        memcpy(&pointer, block + offset, sizeof pointer);
        const struct region *region = region_at(pointer);
        word size_bytes = region ? region->range.end - region->range.start : 0;
        if (region)
            add_guard((struct claim){region->range, size_bytes, size_bytes, KERNEL}, take_turn(current_stream));
    }
    unlock_host();
}
