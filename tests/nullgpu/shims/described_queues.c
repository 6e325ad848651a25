/* Makes HIP ask for its queues through hsa_amd_queue_create, as it does in ROCm 10, and gives ROCr that function.
 * It is preloaded, and goes in HSA_TOOLS_LIB before the agent too. */
#include <stdbool.h>
#include <stdint.h>

enum { QUEUE_CREATE = 72, PACKET_BYTES = 64, NORMAL_PRIORITY = 1 };

struct description {
    uint16_t version, flags;
    uint8_t engine, reserved[3];
    uint32_t size_bytes, priority;
    void *on_error, *data, *queue;
    const uint32_t *unit_mask;
    uint32_t type, scratch_bytes, unit_count, more[9];
};

static int (*create)(uint64_t, uint32_t, uint32_t, void *, void *, uint32_t, uint32_t, void **);

bool OnLoad(char **table)
{
    create = *(void **)(table[2] + QUEUE_CREATE);
    return true;
}

int hsa_amd_queue_create(uint64_t agent, struct description *wanted, uint32_t count)
{
    return create(agent, wanted->size_bytes / PACKET_BYTES, wanted->type, wanted->on_error, wanted->data,
                  wanted->scratch_bytes, UINT32_MAX, &wanted->queue);
}

int hsa_queue_create(uint64_t agent, uint32_t size, uint32_t type, void *on_error, void *data, uint32_t scratch_bytes,
                     uint32_t shared_bytes, void **queue)
{
    struct description wanted = {.version = 1, .size_bytes = size * PACKET_BYTES, .priority = NORMAL_PRIORITY,
                                 .on_error = on_error, .data = data, .type = type, .scratch_bytes = scratch_bytes};
    int status = hsa_amd_queue_create(agent, &wanted, 1);
    *queue = wanted.queue;
    return status;
}
