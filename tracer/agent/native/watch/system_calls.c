/* The kernel does not fault on a protected page: the call fails. So the calls that move data borrow their buffers, and
 * what they moved is recorded as an access of the host's. */
#undef _FORTIFY_SOURCE
#include "../host.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#undef fread_unlocked
#undef fwrite_unlocked

void end_system_call(enum way way, word address, long done_bytes, bool is_guarded, const word *return_slot)
{
    int error = errno;
    end_loans((word)return_slot);
    if (is_guarded && done_bytes > 0)
        record_touch(way, (struct touch){address, done_bytes, .stack = stack_of(return_slot, 0)});
    errno = error;
}

/* The real one is found at the start, since a signal handler may be the first to call it. */
#define REAL(name) \
    static __typeof__(name) *real_##name(void) { return NEXT(name); } \
    __attribute__((constructor)) static void find_##name(void) { real_##name(); }

#define MOVES(type, name, way, size_bytes, unit_bytes, parameters, ...) \
    EXPORT type name parameters; \
    REAL(name) \
    type name parameters \
    { \
        bool is_guarded = lend((struct range){(word)data, (word)data + (size_bytes)}, (word)RETURN_SLOT); \
        type done = real_##name()(__VA_ARGS__); \
        end_system_call(way, (word)data, done * (unit_bytes), is_guarded, RETURN_SLOT); \
        return done; \
    }
#define BYTES(name, way, parameters, ...) MOVES(ssize_t, name, way, size, 1, parameters, __VA_ARGS__)
#define ITEMS(name, way, parameters, ...) MOVES(size_t, name, way, size * count, size, parameters, __VA_ARGS__)

BYTES(read, WRITES, (int file, void *data, size_t size), file, data, size)
BYTES(pread, WRITES, (int file, void *data, size_t size, off_t at), file, data, size, at)
BYTES(pread64, WRITES, (int file, void *data, size_t size, off_t at), file, data, size, at)
BYTES(recv, WRITES, (int file, void *data, size_t size, int flags), file, data, size, flags)
BYTES(recvfrom, WRITES, (int file, void *data, size_t size, int flags, __SOCKADDR_ARG from, socklen_t *length),
      file, data, size, flags, from, length)
BYTES(getrandom, WRITES, (void *data, size_t size, unsigned flags), data, size, flags)
BYTES(write, READS, (int file, const void *data, size_t size), file, data, size)
BYTES(pwrite, READS, (int file, const void *data, size_t size, off_t at), file, data, size, at)
BYTES(pwrite64, READS, (int file, const void *data, size_t size, off_t at), file, data, size, at)
BYTES(send, READS, (int file, const void *data, size_t size, int flags), file, data, size, flags)
BYTES(sendto, READS, (int file, const void *data, size_t size, int flags, __CONST_SOCKADDR_ARG to, socklen_t length),
      file, data, size, flags, to, length)
ITEMS(fread, WRITES, (void *data, size_t size, size_t count, FILE *file), data, size, count, file)
ITEMS(fread_unlocked, WRITES, (void *data, size_t size, size_t count, FILE *file), data, size, count, file)
ITEMS(fwrite_unlocked, READS, (const void *data, size_t size, size_t count, FILE *file), data, size, count, file)

/* As _FORTIFY_SOURCE spells them. */
BYTES(__read_chk, WRITES, (int file, void *data, size_t size, size_t room), file, data, size, room)
BYTES(__pread_chk, WRITES, (int file, void *data, size_t size, off_t at, size_t room), file, data, size, at, room)
BYTES(__pread64_chk, WRITES, (int file, void *data, size_t size, off_t at, size_t room), file, data, size, at, room)
BYTES(__recv_chk, WRITES, (int file, void *data, size_t size, size_t room, int flags), file, data, size, room, flags)
ITEMS(__fread_chk, WRITES, (void *data, size_t room, size_t size, size_t count, FILE *file), data, room, size, count, file)

/* ---- Several buffers at once. The first that a guard has is recorded. ---- */

struct piece { word address; long size_bytes, bytes_before; };

static struct piece lend_all(const struct iovec *buffers, size_t count, const word *return_slot)
{
    struct piece guarded = {0};
    for (size_t index = 0, before = 0; buffers && count <= IOV_MAX && index < count; before += buffers[index++].iov_len) {
        word start = (word)buffers[index].iov_base;
        if (lend((struct range){start, start + buffers[index].iov_len}, (word)return_slot) && !guarded.address)
            guarded = (struct piece){start, buffers[index].iov_len, before};
    }
    return guarded;
}

#define GATHERS(name, way, buffers, count, parameters, ...) \
    EXPORT ssize_t name parameters; \
    REAL(name) \
    ssize_t name parameters \
    { \
        struct piece piece = lend_all(buffers, count, RETURN_SLOT); \
        ssize_t done = real_##name()(__VA_ARGS__), own = done - piece.bytes_before; \
        end_system_call(way, piece.address, own < piece.size_bytes ? own : piece.size_bytes, piece.address, RETURN_SLOT); \
        return done; \
    }
#define VECTOR(name, way) GATHERS(name, way, all, count, (int file, const struct iovec *all, int count), file, all, count)
#define VECTOR_AT(name, way) \
    GATHERS(name, way, all, count, (int file, const struct iovec *all, int count, off_t at), file, all, count, at)
#define MESSAGE(name, way, type) \
    GATHERS(name, way, message ? message->msg_iov : NULL, message ? message->msg_iovlen : 0, \
            (int file, type *message, int flags), file, message, flags)

VECTOR(readv, WRITES)
VECTOR(writev, READS)
VECTOR_AT(preadv, WRITES)
VECTOR_AT(preadv64, WRITES)
VECTOR_AT(pwritev, READS)
VECTOR_AT(pwritev64, READS)
MESSAGE(recvmsg, WRITES, struct msghdr)
MESSAGE(sendmsg, READS, const struct msghdr)
