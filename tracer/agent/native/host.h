/* What the host does with memory that the GPU may be using. Each file uses only those above it.
 *
 *   touches.c     records the host's accesses
 *   regions.c     the pinned and managed memory, and the one lock of all these files
 *   progress.c    how far the host has waited for each stream
 *   guards.c      the ranges that unawaited work has been given
 *   host_work.c   follows HIP's calls into those three
 *   mpi.c         MPI's transfers. It also uses calls.c
 *
 * watch/ is compiled in only for --watch-host, since it protects pages and stands in for functions of libc.
 *
 *   signals.c     shares SIGSEGV and SIGTRAP with the program
 *   pages.c       which pages are protected
 *   polls.c       whether a read is the test of a flag
 *   threads.c     which threads are the runtime's
 *   wear.c        how many faults to take
 *   faults.c      lets an access to a protected page through, and records it
 *   system_calls.c   the kernel would refuse such a page
 *
 * All this only chooses what to look at. Whether an access races is for the models to say, which know HIP's order better.
 */
#pragma once
#include "agent.h"

#include <signal.h>
#include <ucontext.h>

struct range { word start, end; };
static inline bool overlap(struct range one, struct range other) { return one.start < other.end && other.start < one.end; }
static inline struct range byte_at(word address) { return (struct range){address, address + 1}; }
static inline struct range pages_of(struct range range)
{
    return (struct range){range.start & -(word)PAGE_BYTES, (range.end + PAGE_BYTES - 1) & -(word)PAGE_BYTES};
}

/* touches.c. Never under the lock. tracer/tables/host.py says what each way means. */
enum way { READS = 1, WRITES, TESTS, READS_AGAIN, HAS_CHANGED, SENDS, RECEIVES, COMPLETES, WATCHES, OVERLOOKS, UPDATES };
struct touch {
    word address, size_bytes, request;
    uint32_t stack, has_holes;
};
void record_touch(enum way way, struct touch touch);

/* regions.c. The rest of these functions need the lock, unless they say otherwise. */
bool lock_host(void); /* false if a signal handler has interrupted its holder */
void unlock_host(void);
enum memory { PINNED, MANAGED, REGISTERED };
struct region { struct range range; enum memory kind; };
extern size_t region_count;
const struct region *region_at(word address);
void add_region(struct region region);
void remove_regions(struct range range);

/* progress.c. A handle is a stream or an event, and 0 is the null stream. */
struct turn { word lane, tick; };
extern word last_tick;
void note_stream(word stream, bool is_blocking);
struct turn take_turn(word stream);
void follow(word handle, word earlier_handle); /* what comes after the second comes after the first */
void forget_handle(word handle);
bool is_covered(struct turn turn, word handle); /* a wait for the handle is one for that turn */

/* guards.c */
enum { SAMPLES = 32 };
struct claim {
    struct range hull;
    word row_bytes, pitch;
    enum { UPLOAD, DOWNLOAD, KERNEL } use; /* of a kernel, only the region is known */
};
struct guard {
    struct claim claim;
    struct turn turn;
    bool is_sampled;          /* or else its pages are protected */
    uint32_t faults;
    word first_hit, *samples;
};
extern struct guard guards[];
extern size_t guard_count;
bool holds(const struct claim *claim, word address);
void add_guard(struct claim claim, struct turn turn);
void drop_guard(struct guard *guard); /* the last one takes its place */
bool has_changed(const struct guard *guard, word *address);
bool take_overflow(void); /* whether a protected guard had to make room since the last time */

/* host_work.c, which takes the lock. ../host_members.py gives each function its effect and says where these operands are. */
enum effect {
    PINS = 1, MANAGES, REGISTERS, FREES, RESETS,
    WORKS, COPIES, COPIES_AND_WAITS, FILLS, FILLS_AND_WAITS, REPLAYS, RECORDS_EVENT, WAITS_ON_STREAM,
    AWAITS_STREAM, AWAITS_EVENT, AWAITS_ALL, MAKES_STREAM, BEGINS_CAPTURE, ENDS_CAPTURE,
};
union host_work {
    struct { word stream, event, stop, flags, dst, src, size, rows, dpitch, spitch, kind, made; };
    word operands[HOST_OPERANDS]; /* all but the last */
};
void before_host_work(enum effect effect, const union host_work *work);
void after_host_work(enum effect effect, const union host_work *work, bool has_succeeded);
void guard_arguments(const uint8_t *block, size_t size);

/* mpi.c. Positions are as in `struct prototype`, and named as in rocm/mpi_calls.py. */
struct mpi_side {
    uint8_t buffer, count, type, peer, places;
    enum { ONCE, FOR_EACH_RANK, LISTED, OWN_OF_LIST } extent;
    enum { ANY_RANK, ROOT, NOT_ROOT } who;
};
struct mpi_function {
    enum { TRANSFERS, PREPARES, STARTS, WAITS, POLLS, RELEASES, HAS_UNKNOWN_BYTES } role;
    struct mpi_side sent, received;
    uint8_t root, communicator, request, given, handle, requests, flag, index, done, indices;
    bool has_long_counts;
};
void enter_mpi(struct call *call), leave_mpi(struct call *call);

#ifdef WATCH_HOST
enum { IS_WATCHING = true };

/* watch/signals.c */
typedef bool signal_taker(siginfo_t *info, ucontext_t *context); /* false if the signal is the program's */
void share_signals(signal_taker *take_fault, signal_taker *take_trap);

/* watch/pages.c */
void protect(struct range range); /* as the guards and loans now say */
void open_page(word address, bool for_writing);

/* These two take the lock. The pages stay open until the loan ends, for the kernel or another process to use.
 * It returns whether a guard has any of the bytes. */
bool lend(struct range range, word borrower);
void end_loans(word borrower);

/* watch/polls.c */
enum instruction { OTHER, MOVE_OR_COMPARISON, BRANCH, ATOMIC };
enum instruction instruction_at(word address);
bool is_python_test(const void *frame);

/* watch/threads.c */
bool is_runtime_at_work(void);

/* watch/wear.c. It is told of each fault. */
struct wear { bool stays_open, is_spinning, is_like_last, has_dropped_guard; };
struct wear wear_by(word address);

/* watch/faults.c. Not under the lock. A process that has no such memory keeps its signals. */
void start_watching(void);

/* watch/system_calls.c. After a call that had the range on loan, and used `done_bytes` of it. */
void end_system_call(enum way way, word address, long done_bytes, bool is_guarded, const word *return_slot);
#else
enum { IS_WATCHING = false };
static inline void start_watching(void) {}
static inline void protect(struct range range) { (void)range; }
static inline bool lend(struct range range, word borrower) { return (void)range, (void)borrower, false; }
static inline void end_loans(word borrower) { (void)borrower; }
#define end_system_call(way, address, done_bytes, is_guarded, return_slot) ((void)(is_guarded))
#endif
