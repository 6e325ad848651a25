/* The blocks that an allocator carves out of HIP's buffers, as hipscope.h and the frameworks' hooks declare them. */
#include "agent.h"

enum { FRESH_BLOCKS = 8, ACTION_SHIFT = 60 };

struct block_record { word address, size, stream, allocator, text, stack; };

static THREAD_LOCAL word fresh[FRESH_BLOCKS];
static THREAD_LOCAL unsigned taken_count;

/* No key of a HIP object's survivor is a multiple of DEATH. */
static word survivor_key(word address, word action) { return address * DEATH + (action << ACTION_SHIFT); }

static void record_block(enum block_action action, struct block_record block)
{
    if (!sink_enter())
        return;
    struct survivor *kept = sink_append(HEAD(BLOCK, action), &block, sizeof block, action == DROP ? PASSING : SURVIVING);
    for (word each = TAKE; keep_last_bytes() && action <= DROP && each <= NAME; each++)
        name_survivor(survivor_key(block.address, each), NULL);
    if (kept && action != DISOWN)
        name_survivor(survivor_key(block.address, action), kept);
    sink_leave();
}

static void declare(const word *return_slot, enum block_action action, word address, word size, word stream,
                    const char *allocator, const char *text)
{
    if (!recording_folder() || action > DISOWN || (action != DISOWN && !address) || (action == TAKE && !size))
        return;
    if (action == TAKE)
        fresh[taken_count++ % FRESH_BLOCKS] = address;
    record_block(action, (struct block_record){address, size, stream, allocator ? text_number(allocator) : 0,
                                               text ? text_number(text) : 0,
                                               action <= DROP ? stack_of(return_slot, 0) : 0});
}

/* Programs hold copies of hipscope.h, so this signature and the numbers of the actions never change. */
EXPORT void hipscope_declare(int action, word address, word size, word stream, const char *allocator, const char *text)
{
    declare((word *)__builtin_frame_address(0) + 1, action, address, size, stream, allocator, text);
}

/* With a stack of Python's frames alone. */
EXPORT void hipscope_declare_from_python(int action, word address, word size, word stream, const char *allocator,
                                         const char *text)
{
    declare(NULL, action, address, size, stream, allocator, text);
}

/* True once, for a block that this thread has just taken. */
EXPORT bool hipscope_is_fresh(word address)
{
    for (int i = 0; address && i < FRESH_BLOCKS; i++)
        if (fresh[i] == address)
            return fresh[i] = 0, true;
    return false;
}
