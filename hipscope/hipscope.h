/* Tells `hipscope record` of an allocator's blocks, and names buffers. When the program is not being recorded, these
 * do nothing. Copy this file into your project. It is C99 and C++, and before glibc 2.34 it needs -ldl.
 *
 *   hipscope_take_block(address, size_bytes, stream, allocator)   after the allocator has handed the block out
 *   hipscope_drop_block(address)                                  before it can hand it out again
 *   hipscope_name_buffer(address, name)                           of the block, or else HIP's buffer, that holds it
 */
#ifndef HIPSCOPE_H
#define HIPSCOPE_H

#include <dlfcn.h>
#include <stddef.h>

typedef void hipscope_declarer(int, const void *, size_t, const void *, const char *, const char *);

static inline void hipscope_ignore(int action, const void *address, size_t size_bytes, const void *stream,
                                   const char *allocator, const char *name)
{
    (void)action, (void)address, (void)size_bytes, (void)stream, (void)allocator, (void)name;
}

static inline hipscope_declarer *hipscope_recorder(void)
{
    static hipscope_declarer *known;
    hipscope_declarer *found = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (!found) {
        found = __extension__(hipscope_declarer *) dlsym(NULL, "hipscope_declare");
        if (!found)
            dlerror(), found = hipscope_ignore;
        __atomic_store_n(&known, found, __ATOMIC_RELAXED);
    }
    return found;
}

#define hipscope_take_block(address, size_bytes, stream, allocator) \
    hipscope_recorder()(0, address, size_bytes, stream, allocator, NULL)
#define hipscope_drop_block(address) hipscope_recorder()(1, address, 0, NULL, NULL, NULL)
#define hipscope_name_buffer(address, name) hipscope_recorder()(3, address, 0, NULL, NULL, name)

#endif
