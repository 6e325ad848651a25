/* A disk that is full once a file reaches 1 MiB, for writers that use pwrite, as the agent does. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CAPACITY = 1 << 20 };

ssize_t pwrite(int file, const void *data, size_t size, off_t offset)
{
    if (offset >= CAPACITY) {
        errno = ENOSPC;
        return -1;
    }
    return syscall(SYS_pwrite64, file, data, size < CAPACITY - offset ? size : CAPACITY - offset, offset);
}
