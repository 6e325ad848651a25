/* The recording's folder, and the room that its processes have left. */
#include "agent.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static word last_bytes;

/* Read once: programs clear their environment, and some write their title over it. */
const char *recording_folder(void)
{
    static char folder[PATH_MAX - NAME_MAX];
    if (!*folder) {
        const char *named = getenv("HIPSCOPE_FOLDER"), *last = getenv("HIPSCOPE_KEEP_LAST");
        if (!named || !*named || strlen(named) >= sizeof folder)
            return NULL;
        last_bytes = last ? atol(last) : 0;
        strcpy(folder, named);
    }
    return folder;
}

__attribute__((constructor)) static void prepare(void) { recording_folder(); }

word keep_last_bytes(void) { return last_bytes; }

word now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ul + time.tv_nsec;
}

/* A write past `ulimit -f` would end the program with SIGXFSZ. */
bool may_grow_to(word size_bytes)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size_bytes <= limit.rlim_cur;
}

/* The space is claimed first, or a full disk would show as SIGBUS. The lock lasts as long as the mapping, and
 * tells readers that this process still writes. */
void *map_file(const char *path, int flags, size_t size)
{
    int file = may_grow_to(size) ? open(path, O_RDWR | O_CLOEXEC | flags, 0666) : -1;
    if (file < 0)
        return NULL;
    flock(file, LOCK_EX | LOCK_NB);
    void *memory = posix_fallocate(file, 0, size) == 0 ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                                                       : MAP_FAILED;
    close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

static long *bytes_left(void)
{
    static long *shared, unlimited = LONG_MAX;
    if (!LOAD(shared)) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/.bytes-left", recording_folder());
        STORE(shared, map_file(path, 0, sizeof *shared) ?: &unlimited);
    }
    return shared;
}

bool claim_room(long size_bytes) { return __atomic_sub_fetch(bytes_left(), size_bytes, __ATOMIC_RELAXED) >= 0; }

/* Records come first, so a file gets at most half of the room that is left. Other processes may save the same one. */
void save_file(const char *name, const void *data, size_t size)
{
    char path[PATH_MAX], draft[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", recording_folder(), name);
    snprintf(draft, sizeof draft, "%s-%lu", path, now_ns());
    bool has_room = (long)size <= LOAD(*bytes_left()) / 2 && may_grow_to(size);
    int file = has_room && access(path, F_OK) != 0 ? open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
    if (file < 0)
        return;
    bool is_whole = write(file, data, size) == (ssize_t)size;
    if (close(file) == 0 && is_whole && rename(draft, path) == 0)
        claim_room(size);
    else
        unlink(draft);
}
