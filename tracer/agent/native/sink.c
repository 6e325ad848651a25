/* One file of records per process, in one order across its threads. A system call for each would cost more than the
 * launch that it describes, so they gather in a small mapped file, which survives SIGKILL, and go on as a block.
 * tracer/storage/records.py reads both. */
#include "agent.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLOCK_BYTES = 64 << 10, LAST_WORDS_BYTES = 32 << 10, PIECES = 8 };

struct fill { uint32_t count, words; } __attribute__((aligned(8)));
struct block { /* its heads follow, and then their payloads */
    char magic[8];
    struct fill fill;
    uint32_t pid, holds_survivors;
    word checksum;
};
struct pending {
    word file_offset; /* where the block belongs */
    struct block block;
    struct head heads[BLOCK_BYTES / sizeof(struct head) + 256];
    word payloads[(BLOCK_BYTES + LAST_WORDS_BYTES) / sizeof(word)];
};

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP; /* only its owner can unlock it */
static THREAD_LOCAL bool holds_lock;
static enum { UNOPENED, OPEN, CUT, FAILED } state;
static bool write_through;
static char path[PATH_MAX];
static struct pending *pending;
static word block_bytes;
static word piece_bytes, piece_start, piece_count; /* under --keep-last */
static struct map thread_numbers;
static THREAD_LOCAL uint16_t thread_number;
THREAD_LOCAL uint8_t call_depth;
int sink_generation = 1;
extern void (*__start_openers[])(void) HIDDEN, (*__stop_openers[])(void) HIDDEN;

static word size_of(struct fill fill) { return fill.count * sizeof(struct head) + fill.words * sizeof(word); }

static void publish(struct fill fill) { __atomic_store(&pending->block.fill, &fill, __ATOMIC_RELEASE); }

/* Returns the copy of the payload. Zeros pad it to `head.words`. */
static word *add(struct head head, const void *payload, size_t size)
{
    struct fill fill = pending->block.fill;
    word *copy = pending->payloads + fill.words;
    if (fill.count == COUNT(pending->heads) || head.words > COUNT(pending->payloads) - fill.words)
        return NULL;
    pending->heads[fill.count] = head;
    if (head.words)
        copy[head.words - 1] = 0;
    memcpy(copy, payload, size);
    publish((struct fill){fill.count + 1, fill.words + head.words});
    return copy;
}

/* ---- The file. It is not kept open: a program may close descriptors that it does not know. ---- */

static word sum(const void *data, size_t size)
{
    word total = 0;
    for (const word __attribute__((may_alias)) *each = data; size; size -= sizeof *each)
        total += *each++;
    return total;
}

static int write_all(int file, const void *data, size_t size, word offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(file, (const char *)data + done, size - done, offset + done);
        if (written < 0 && errno != EINTR)
            return errno;
        done += written > 0 ? written : 0;
    }
    return 0;
}

static int write_block(void)
{
    struct block *block = &pending->block;
    size_t heads = block->fill.count * sizeof(struct head), payloads = block->fill.words * sizeof(word);
    word start = pending->file_offset, middle = start + sizeof *block + heads;
    if (!may_grow_to(middle + payloads))
        return EFBIG;
    int file = open(path, O_WRONLY | O_CLOEXEC);
    if (file < 0)
        return errno;
    block->checksum = sum(pending->heads, heads) + sum(pending->payloads, payloads);
    int error = write_all(file, block, middle - start, start) ?: write_all(file, pending->payloads, payloads, middle);
    if (error && ftruncate(file, start) != 0)
        error = errno;
    close(file);
    if (!error) {
        publish((struct fill){0});
        STORE(pending->file_offset, middle + payloads);
    }
    return error;
}

/* What the file has so far stays true: it loses its end, never a piece in the middle. */
static void cut(const char *reason)
{
    char line[256];
    size_t length = snprintf(line, sizeof line, "hipscope %u 0 %lu cut text=%s", pending->block.pid, now_ns(), reason);
    add((struct head){.kind = TEXT, .words = length / sizeof(word) + 1}, line, length);
    state = CUT;
}

static void write_pending(void)
{
    word size_bytes = sizeof pending->block + size_of(pending->block.fill);
    int error = pending->block.fill.count ? write_block() : 0;
    if (state == OPEN && (error || !claim_room(size_bytes)))
        cut(error ? strerror(error) : "--max-size was reached");
}

static int create(const char *name)
{
    int file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return file < 0 || close(file) != 0 ? errno : 0;
}

static const char *hidden_path(char *buffer, const char *suffix, word number)
{
    int length = sprintf(buffer, "%s/.%s.%s", recording_folder(), strrchr(path, '/') + 1, suffix);
    if (number)
        sprintf(buffer + length, "%lu", number);
    return buffer;
}

/* ---- --keep-last. The file is moved aside. A new one starts with the survivors, so any can be the first. ---- */

static void write_survivors(void)
{
    pending->block.holds_survivors = true;
    for (struct survivor *each = oldest_survivor; each && state == OPEN; each = each->next) {
        if (size_of(pending->block.fill) + each->head.words * sizeof(word) >= BLOCK_BYTES)
            write_pending();
        add(each->head, each->payload, each->head.words * sizeof(word));
    }
    write_pending();
    pending->block.holds_survivors = false;
}

static void start_piece(void)
{
    char piece[PATH_MAX];
    struct stat oldest;
    int error = rename(path, hidden_path(piece, "", piece_count + 1)) != 0 ? errno : create(path);
    if (error) {
        rename(piece, path);
        return cut(strerror(error));
    }
    STORE(pending->file_offset, 0);
    write_survivors();
    piece_start = pending->file_offset;
    if (++piece_count < PIECES)
        return;
    if (stat(hidden_path(piece, "", piece_count + 1 - PIECES), &oldest) == 0 && unlink(piece) == 0)
        claim_room(-oldest.st_size);
}

static void flush(void)
{
    if (!pending || !pending->block.fill.count)
        return;
    int error = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    write_pending();
    if (state == OPEN && piece_bytes && pending->file_offset - piece_start + block_bytes > piece_bytes)
        start_piece();
    pthread_setcancelstate(cancel_state, NULL);
    errno = error;
}

/* ---- Opening. ---- */

static bool open_files(void)
{
    char hidden[PATH_MAX];
    int error = EEXIST;
    for (int attempt = 0; error == EEXIST; attempt++) { /* a pid comes round again after exec, and on another node */
        const char *format = attempt ? "%s/hip_%d-%d.rec" : "%s/hip_%d.rec";
        snprintf(path, sizeof path, format, recording_folder(), getpid(), attempt);
        error = create(path);
    }
    if (error || !(pending = map_file(hidden_path(hidden, "pending", 0), O_CREAT, sizeof *pending)))
        return false;
    pending->block = (struct block){"\x89hsrec\n\1", .pid = getpid()};
    claim_room(sizeof *pending + BLOCK_BYTES); /* a block is counted only once it is written */
    piece_bytes = keep_last_bytes() / PIECES;
    block_bytes = piece_bytes && piece_bytes / 4 < BLOCK_BYTES ? piece_bytes / 4 : BLOCK_BYTES;
    return true;
}

static void take_lock(void)
{
    holds_lock = true;
    pthread_mutex_lock(&lock);
}

void sink_leave(void)
{
    pthread_mutex_unlock(&lock);
    holds_lock = false;
}

/* A write that was broken off is made again, to the same place in the file. */
void abandon_write(void) { sink_leave(); }

static void open_sink(void)
{
    int error = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    take_lock();
    bool first = state == UNOPENED, opened = first && recording_folder() && open_files();
    if (first)
        STORE(state, opened ? OPEN : FAILED);
    sink_leave();
    for (void (**step)(void) = __start_openers; opened && step < __stop_openers; step++)
        (*step)();
    pthread_setcancelstate(cancel_state, NULL);
    errno = error;
}

static void forget_parent(void)
{
    if (pending)
        munmap(pending, sizeof *pending);
    pending = NULL;
    state = UNOPENED;
    write_through = false;
    piece_start = piece_count = thread_number = 0;
    thread_numbers = (struct map){0};
    forget_survivors();
    sink_generation++;
    lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void prepare(void) { pthread_atfork(NULL, NULL, forget_parent); }

/* ---- Writing. ---- */

/* glibc uses the ids of ended threads again, so there are never many. */
static void number_thread(void)
{
    char text[64];
    if ((thread_number = (word)map_get(&thread_numbers, pthread_self())))
        return;
    thread_number = thread_numbers.count % UINT16_MAX + 1;
    map_put(&thread_numbers, pthread_self(), (void *)(word)thread_number);
    size_t length = sprintf(text, "thread\n%u\n%lu", thread_number, (word)pthread_self());
    sink_append(HEAD(DEFINITION, 0), text, length, SURVIVING);
}

bool sink_enter(void)
{
    if (holds_lock) /* a signal handler has interrupted a write */
        return false;
    if (LOAD(state) == UNOPENED)
        open_sink();
    take_lock();
    if (!thread_number)
        number_thread();
    return true;
}

struct survivor *sink_append(struct head head, const void *payload, size_t size, enum keeping keeping)
{
    size = size < LARGEST_RECORD ? size : LARGEST_RECORD;
    head.words = (size + sizeof(word) - 1) / sizeof(word);
    head.thread = thread_number;
    head.depth = call_depth;
    copy_to_planner(head, payload, size);
    if (state == OPEN && size_of(pending->block.fill) + sizeof head + size > block_bytes)
        flush();
    word *copy = state == OPEN || (state == CUT && keeping == LAST) ? add(head, payload, size) : NULL;
    struct survivor *survivor = copy && piece_bytes && keeping == SURVIVING ? add_survivor(head, copy) : NULL;
    if (keeping == LAST || write_through)
        flush();
    return survivor;
}

void emit(struct head head, const void *payload, size_t size, enum keeping keeping)
{
    if (sink_enter()) {
        sink_append(head, payload, size, keeping);
        sink_leave();
    }
}

void sink_flush(void)
{
    take_lock();
    flush();
    sink_leave();
}

void sink_write_through(void) { write_through = true; }
