/* nullgpu: a stand-in for the amdgpu/KFD kernel driver, living inside one process.
 *
 *   nullgpu.c     the libc, libdrm and SMI entry points that are interposed
 *   kfd.c         the /dev/kfd ioctls: memory and events
 *   queues.c      the command processor that consumes AQL packets
 *   codeobject.c  kernel names and argument layouts, read from loaded code objects
 *   blit.c        host versions of the runtime's own copy and fill kernels
 */
#pragma once
#define _GNU_SOURCE
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define PTR(address) ((void *)(uintptr_t)(address))

enum { PAGE = 4096, MAX_GPUS = 8, FIRST_RENDER_MINOR = 128, NS_PER_GPU_TICK = 10 };

/* nullgpu.c */
uint64_t now_ns(void);
long env_number(const char *name, long fallback);
uint64_t topology_number(const char *file_format, int gpu);
bool small_bar(void); /* the host cannot reach VRAM */
void *map_anonymous(void *address, size_t length, bool fixed);
void debug(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* kfd.c */
int kfd_ioctl(unsigned number, void *argument); /* 0 or a negated errno */
int gpu_index(uint32_t gpu_id);
void *host_address(uint64_t gpu_address);
uint64_t allocation_base(uint64_t gpu_address); /* 0 when the driver did not allocate it */
bool was_freed(uint64_t gpu_address);
void raise_event(uint32_t event_id);
void raise_memory_fault(int gpu, uint64_t gpu_address);

/* queues.c */
int queue_create(int gpu, uint64_t ring, uint32_t ring_bytes, uint64_t read_index,
                 uint64_t write_index); /* the queue id, or -1 */
void queue_update(uint32_t id, bool active);
void queue_destroy(uint32_t id);

/* codeobject.c */
enum { MAX_ARGS = 96 };
struct kernel {
    char *name; /* NULL for code outside any ELF: ROCR's own copy and fill shaders */
    uint32_t kernarg_bytes;
    bool wants_heap; /* has a hidden_heap_v1 argument */
    int arg_count;   /* explicit arguments only */
    struct { uint32_t offset, size; bool is_pointer; } args[MAX_ARGS];
};
const struct kernel *kernel_at(uint64_t kernel_object);
uint64_t kernel_arg(const struct kernel *kernel, const uint8_t *kernarg, int index);

/* blit.c */
const char *rocr_shader_name(uint64_t kernel_object, uint32_t *kernarg_bytes);
void run_blit(const char *name, const struct kernel *kernel, const uint8_t *kernarg);
