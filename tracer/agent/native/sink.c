/* One log file per process. A system call per line would cost more than the launch it describes, so lines gather
 * in a small mapped file beside the log. That survives SIGKILL, and tracer/storage/pending.py recovers it. */
#include "agent.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { PENDING_BYTES = 128 << 10, LAST_WORDS_BYTES = 32 << 10, RECORD_BYTES = 2048 };

struct pending {
    word log_offset, length; /* `text` belongs at this offset of the log */
    char text[PENDING_BYTES + LAST_WORDS_BYTES];
};

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP; /* only its owner can unlock it */
static THREAD_LOCAL bool holds_lock;
static enum { UNOPENED, OPEN, CUT, FAILED } state;
static bool write_through;
static char log_path[PATH_MAX];
static struct pending *pending;
static long *bytes_left; /* shared by all processes of the run; NULL without a limit */
static int pid;
word background_writes;
THREAD_LOCAL bool is_programs_thread;
extern void (*__start_openers[])(void) HIDDEN, (*__stop_openers[])(void) HIDDEN;

/* Read once: programs clear their environment, and some write their title over it. */
const char *recording_folder(void)
{
    static char folder[PATH_MAX - NAME_MAX];
    if (!*folder) {
        const char *named = getenv("HIPSCOPE_FOLDER");
        if (!named || !*named || strlen(named) >= sizeof folder)
            return NULL;
        strcpy(folder, named);
    }
    return folder;
}

word now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ul + time.tv_nsec;
}

const char *one_line(const char *text, char *buffer, size_t capacity)
{
    size_t length = 0;
    for (; text && text[length] && length + 1 < capacity; length++)
        buffer[length] = (unsigned char)text[length] < ' ' ? ' ' : text[length];
    buffer[length] = 0;
    return buffer;
}

static void take_lock(void)
{
    holds_lock = true;
    pthread_mutex_lock(&lock);
}

static void release_lock(void)
{
    pthread_mutex_unlock(&lock);
    holds_lock = false;
}

/* A write that was broken off is made again, to the same place in the log. */
void abandon_write(void) { release_lock(); }

static size_t prefix(char *line, size_t capacity)
{
    return snprintf(line, capacity, "hipscope %d %lx %lu ", pid ? pid : getpid(), (word)pthread_self(), now_ns());
}

static void append(const char *text, size_t length)
{
    if (length <= sizeof pending->text - pending->length) {
        memcpy(pending->text + pending->length, text, length);
        STORE(pending->length, pending->length + length);
    }
}

/* A write past `ulimit -f` would end the program with SIGXFSZ. */
static bool may_grow_to(word size_bytes)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size_bytes <= limit.rlim_cur;
}

/* The file is not kept open: a program may close descriptors it does not know, and reuse their numbers. */
static int write_pending(void)
{
    if (!may_grow_to(pending->log_offset + pending->length))
        return EFBIG;
    int file = open(log_path, O_WRONLY | O_CLOEXEC), error = file < 0 ? errno : 0;
    for (size_t done = 0; !error && done < pending->length;) {
        ssize_t written = pwrite(file, pending->text + done, pending->length - done, pending->log_offset + done);
        if (written >= 0)
            done += written;
        else if (errno != EINTR)
            error = errno;
    }
    if (file >= 0) {
        if (error && ftruncate(file, pending->log_offset) != 0)
            error = errno;
        close(file);
    }
    if (!error) {
        word end = pending->log_offset + pending->length;
        STORE(pending->length, 0);
        STORE(pending->log_offset, end);
    }
    return error;
}

/* What the log has so far stays true: it loses its end, never a piece in the middle. */
static void cut(const char *reason)
{
    char line[256];
    size_t length = prefix(line, sizeof line);
    length += snprintf(line + length, sizeof line - length, "cut text=%s\n", reason);
    append(line, length);
    state = CUT;
}

static void flush(void)
{
    int error = pending && pending->length ? write_pending() : 0;
    if (error && state == OPEN)
        cut(strerror(error));
}

void sink_flush(void)
{
    take_lock();
    flush();
    release_lock();
}

/* The space is claimed first, or a full disk would show as SIGBUS. The lock lasts as long as the mapping, and
 * tells the launcher that this process still writes. */
static void *map_file(const char *path, int flags, size_t size)
{
    int file = open(path, O_RDWR | O_CLOEXEC | flags, 0666);
    if (file < 0)
        return NULL;
    flock(file, LOCK_EX | LOCK_NB);
    void *memory = posix_fallocate(file, 0, size) == 0 ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                                                       : MAP_FAILED;
    close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

/* A pid comes round again after exec, and on another node. */
static bool create_log(const char *folder)
{
    for (int attempt = 0;; attempt++) {
        snprintf(log_path, sizeof log_path, attempt ? "%s/hip_%d-%d.log" : "%s/hip_%d.log", folder, pid, attempt);
        int file = open(log_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (file >= 0 || errno != EEXIST)
            return file >= 0 && close(file) == 0;
    }
}

static bool open_files(const char *folder)
{
    char path[PATH_MAX + 16];
    pid = getpid();
    if (!may_grow_to(sizeof *pending) || !create_log(folder))
        return false;
    snprintf(path, sizeof path, "%s/.%s.pending", folder, strrchr(log_path, '/') + 1);
    pending = map_file(path, O_CREAT, sizeof *pending);
    snprintf(path, sizeof path, "%s/.bytes-left", folder);
    bytes_left = bytes_left ? bytes_left : map_file(path, 0, sizeof *bytes_left);
    if (bytes_left)
        __atomic_sub_fetch(bytes_left, sizeof *pending, __ATOMIC_RELAXED);
    return pending != NULL;
}

static void open_sink(void)
{
    take_lock();
    bool first = state == UNOPENED, opened = first && recording_folder() && open_files(recording_folder());
    if (first)
        STORE(state, opened ? OPEN : FAILED);
    release_lock();
    for (void (**step)(void) = __start_openers; opened && step < __stop_openers; step++)
        (*step)();
}

static void forget_parent(void)
{
    if (pending)
        munmap(pending, sizeof *pending);
    pending = NULL;
    pid = 0;
    state = UNOPENED;
    write_through = false;
    lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void prepare(void)
{
    recording_folder();
    pthread_atfork(NULL, NULL, forget_parent);
}

/* Records come first, so a file gets at most half of the room that is left. Other processes may save the same one. */
void save_file(const char *name, const void *data, size_t size)
{
    char path[PATH_MAX], draft[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/%s", recording_folder(), name);
    snprintf(draft, sizeof draft, "%s-%lu", path, now_ns());
    bool has_room = bytes_left && (long)size <= LOAD(*bytes_left) / 2 && may_grow_to(size);
    int file = has_room && access(path, F_OK) != 0 ? open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
    if (file < 0)
        return;
    bool is_whole = write(file, data, size) == (ssize_t)size;
    if (close(file) == 0 && is_whole && rename(draft, path) == 0)
        __atomic_sub_fetch(bytes_left, size, __ATOMIC_RELAXED);
    else
        unlink(draft);
}

static void write_locked(const char *lines, size_t length, bool last)
{
    if (state == OPEN && pending->length + length > PENDING_BYTES)
        flush();
    if (state == OPEN && !last && bytes_left && __atomic_sub_fetch(bytes_left, length, __ATOMIC_RELAXED) < 0)
        cut("--max-size was reached");
    if (state == OPEN || (state == CUT && last))
        append(lines, length);
    if (last || write_through)
        flush();
}

static void write_lines(const char *lines, size_t length, bool last)
{
    if (holds_lock) /* a signal handler has interrupted this very function */
        return;
    int error = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (LOAD(state) == UNOPENED)
        open_sink();
    take_lock();
    write_locked(lines, length, last);
    STORE(background_writes, background_writes + !is_programs_thread);
    release_lock();
    pthread_setcancelstate(cancel_state, NULL);
    errno = error;
}

void sink_write(const char *lines, size_t length) { write_lines(lines, length, false); }

void sink_write_through(void) { write_through = true; }

static void write_record(const char *format, va_list values, bool last)
{
    char line[RECORD_BYTES];
    size_t length = prefix(line, sizeof line);
    length += vsnprintf(line + length, sizeof line - length, format, values);
    length = length < sizeof line ? length : sizeof line - 1;
    line[length++] = '\n';
    write_lines(line, length, last);
}

void record(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    write_record(format, values, false);
    va_end(values);
}

void record_last(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    write_record(format, values, true);
    va_end(values);
}

void record_arguments(const char *head, const char *arguments)
{
    char start[128], *line;
    prefix(start, sizeof start);
    int length = asprintf(&line, "%s%s%s%s\n", start, head, arguments ? " args=" : "", arguments ? arguments : "");
    if (length > 0) {
        sink_write(line, length);
        free(line);
    }
}
