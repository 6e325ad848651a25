/* Brings ranges of memory to the host, on the step's own stream. One half of a pinned area is tallied while the
 * other is filled. Every wait is a poll, which can be given up. */
#include "values.h"

#include <sched.h>
#include <string.h>
#include <time.h>

enum { HALF_BYTES = 2 << 20, MOST_PIECES = 32, ALIGNMENT = 64, EAGER_NS = 50000, NAP_NS = 20000 };
enum { NOT_READY = 600, PORTABLE = 1, DEFAULT_KIND = 4 };

int hipStreamQuery(word stream), hipHostMalloc(void *memory, size_t size, unsigned flags);
int hipMemcpyAsync(void *to, word from, size_t size, int kind, word stream);

bool await_stream(word stream, word patience_ns)
{
    int status;
    for (word start = now_ns(), waited; (status = NEXT(hipStreamQuery)(stream)) == NOT_READY;)
        if ((waited = now_ns() - start) >= patience_ns)
            break;
        else if (waited < EAGER_NS)
            sched_yield();
        else
            nanosleep(&(struct timespec){0, NAP_NS}, NULL);
    return status == 0;
}

struct piece { uint32_t range; word address, size_bytes, rows; uint8_t *copy; };
struct batch { int count; struct piece pieces[MOST_PIECES]; };
struct cursor { uint32_t range; word row, byte; };

/* Some whole rows, with what lies between them, or a part of one. The range alone decides, and so its digest. */
static struct piece piece_at(const struct range *range, struct cursor at)
{
    word address = range->address + at.row * range->stride_bytes + at.byte;
    struct piece piece = {at.range, address, range->size_bytes - at.byte, 1, NULL};
    if (piece.size_bytes > HALF_BYTES)
        piece.size_bytes = HALF_BYTES;
    else if (range->rows > 1 && range->size_bytes <= HALF_BYTES)
        piece.rows += (HALF_BYTES - piece.size_bytes) / range->stride_bytes;
    piece.rows = piece.rows < range->rows - at.row ? piece.rows : range->rows - at.row;
    return piece;
}

static bool start_batch(struct batch *batch, uint8_t *half, const struct plan *plan, enum moment moment,
                        struct cursor *at, word stream)
{
    word used = batch->count = 0;
    while (at->range < plan->count && batch->count < MOST_PIECES) {
        const struct range *range = &plan->ranges[at->range];
        if (!range->is_wanted[moment] || at->row == range->rows) {
            *at = (struct cursor){at->range + 1, 0, 0};
            continue;
        }
        struct piece piece = piece_at(range, *at);
        word size = (piece.rows - 1) * range->stride_bytes + piece.size_bytes;
        if (used + size > HALF_BYTES)
            break;
        if (NEXT(hipMemcpyAsync)(piece.copy = half + used, piece.address, size, DEFAULT_KIND, stream) != 0)
            return false;
        batch->pieces[batch->count++] = piece;
        used += (size + ALIGNMENT - 1) & -(word)ALIGNMENT;
        if ((at->byte += piece.size_bytes) == range->size_bytes)
            *at = (struct cursor){at->range, at->row + piece.rows, 0};
    }
    return true;
}

static void tally_piece(const struct piece *piece, const struct range *range, struct tally *tally)
{
    for (word row = 1; row < piece->rows; row++)
        memmove(piece->copy + row * piece->size_bytes, piece->copy + row * range->stride_bytes, piece->size_bytes);
    add_to_tally(tally, range->element, piece->copy, piece->rows * piece->size_bytes);
}

static bool tally_through(uint8_t *area, const struct plan *plan, enum moment moment, word stream,
                          struct tally (*tallies)[2])
{
    struct batch batches[2];
    struct cursor at = {0};
    batches[1].count = 0;
    for (int half = 0;; half = !half) {
        if (!start_batch(&batches[half], area + half * HALF_BYTES, plan, moment, &at, stream))
            return false;
        const struct batch *arrived = &batches[!half];
        for (const struct piece *piece = arrived->pieces; piece < arrived->pieces + arrived->count; piece++)
            tally_piece(piece, &plan->ranges[piece->range], &tallies[piece->range][moment]);
        if (!batches[half].count)
            return true;
        if (!await_stream(stream, plan->patience_ns))
            return false;
    }
}

/* An area that a copy may still reach is given up, and so is one that a reset has freed. */
bool tally_ranges(const struct plan *plan, enum moment moment, word stream, struct tally (*tallies)[2])
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint8_t *area;
    static uint32_t resets;
    pthread_mutex_lock(&lock);
    bool has_area = (area && resets == plan->resets) || NEXT(hipHostMalloc)(&area, 2 * HALF_BYTES, PORTABLE) == 0;
    bool is_done = has_area && tally_through(area, plan, moment, stream, tallies);
    area = is_done ? area : NULL;
    resets = plan->resets;
    pthread_mutex_unlock(&lock);
    return is_done;
}
