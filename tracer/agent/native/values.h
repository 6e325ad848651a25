/* `record --values`, the one part of the library that waits for the GPU. It comes after calls.c in agent.h's order,
 * but for planner.c, which sink.c uses.
 *
 *   planner.c     asks the launcher, which can read machine code, what a step will touch: see ../values
 *   tallies.c     the digest and the statistics of some bytes
 *   downloads.c   waits for a stream, and brings ranges of memory to those
 *   steps.c       does so before and after each launch, copy and fill, and records the results
 */
#pragma once
#include "agent.h"

/* tallies.c. ../../rocm/elements.py has the types in the same order. */
enum element { OPAQUE, F64, F32, F16, BF16, F8, BF8, F8_FNUZ, BF8_FNUZ };
enum { PART_BYTES = 1024 };
struct tally {
    word digest, nans, infinities, zeros, finite;
    word size_bytes, first_nan_byte; /* among the bytes so far */
    double minimum, maximum, squares; /* of the finite ones */
    uint32_t *parts;                  /* NULL, or room for a digest of each PART_BYTES */
    word part_count;
};
double norm_of(const struct tally *tally);
void add_to_tally(struct tally *tally, enum element element, const uint8_t *data, size_t size);

/* planner.c. ../values/ranges.py has the same layouts. */
enum { CAPTURED = 29, INTENDED = 30, QUESTION = 31 }; /* kinds of record that only the planner gets */
enum moment { BEFORE, AFTER };
struct range {
    word address, size_bytes, rows, stride_bytes;
    uint8_t element, is_wanted[2]; /* by moment */
    char label[93];                /* its fields in the record */
};
struct plan {
    enum { WATCH, PASS, COLLECTIVE } verdict;
    uint32_t count, resets; /* of ranges; of hipDeviceReset so far */
    word patience_ns;
    char outcome[16];
    struct range ranges[];
};
bool has_planner(void);
void flush_to_planner(void);   /* only under the sink's lock */
struct plan *await_plan(void); /* to be freed. NULL if the launcher is gone */

/* downloads.c. Each is false if it has run out of patience, or the runtime has failed. */
bool await_stream(word stream, word patience_ns);
bool tally_ranges(const struct plan *plan, enum moment moment, word stream, struct tally (*tallies)[2]);
