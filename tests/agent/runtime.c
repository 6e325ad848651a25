/* A stand-in for the HIP runtime and ROCr, for what the null GPU's releases do not do. */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct dim3 { uint32_t x, y, z; };
struct config { struct dim3 grid, block; size_t shared_bytes; void *stream; };
static struct cluster_packet {
    uint16_t header;
    uint8_t format, axes;
    uint16_t block[4];
    uint32_t count_x;
    uint16_t count_y, count_z;
    uint8_t size[4];
    uint64_t rest[5];
} ring[16];
static struct { uint64_t kind; void *ring; uint64_t doorbell, size, id; } queue = {0, ring, 77, 16, 1};
static FILE *log;
static long next_address = 0x7f0000000000;

uint64_t hsa_queue_add_write_index_screlease(void *queue, uint64_t count)
{
    static uint64_t index;
    return (index += count) - count;
}

void hsa_signal_store_screlease(uint64_t signal, uint64_t value) {}

static void enter(const char *name)
{
    char path[4096];
    snprintf(path, sizeof path, "%s_%d", getenv("AMD_LOG_LEVEL_FILE"), getpid());
    log = log ?: fopen(path, "a");
    if (atoi(getenv("AMD_LOG_LEVEL")) >= 3)
        fprintf(log, ":3:hip.cpp :1 : 1 us: %s (  )\n:3:hip.cpp :2 : 2 us: %s: Returned hipSuccess : \n", name, name);
}

#define CALL(name, parameters, body) int name parameters { enter(#name); body; return 0; }

CALL(hipRuntimeGetVersion, (int *version), *version = 71500000)
CALL(hipGetDeviceCount, (int *count), *count = 0)
CALL(hipGetDevicePropertiesR0600, (void), )
CALL(hipMalloc, (long *made, size_t size), *made = next_address += 1 << 20)
CALL(hipMallocPitch, (long *made, size_t *pitch), *made = next_address += 1 << 20; *pitch = 512)
CALL(hipFree, (void), )
CALL(hipMemset, (void), )
CALL(hipMemcpyBatchAsync, (void), )
CALL(hipDeviceSynchronize, (void), )
int hipGetDevice(int *device) { return !device; }
static int own_synchronize(void) __attribute__((alias("hipDeviceSynchronize")));
CALL(hipGetProcAddress, (const char *name, void **function), *function = own_synchronize)

int hipLaunchKernelExC(const struct config *config)
{
    enter("hipLaunchKernelExC");
    uint64_t index = hsa_queue_add_write_index_screlease(&queue, 1);
    ring[index % 16] = (struct cluster_packet){0, 3, 3, {config->block.x, 1, 1}, config->grid.x / 2, 3, 1, {2, 1, 1}};
    hsa_signal_store_screlease(queue.doorbell, index);
    return 0;
}

#ifdef IS_NEWER
CALL(hipFutureSynchronize, (void), )
#endif
