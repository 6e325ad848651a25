/* The memory that both the host and the GPU can reach, by address. */
#include "host.h"

#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static THREAD_LOCAL bool holds_lock;
static struct region *regions;
static size_t capacity;
size_t region_count;

bool lock_host(void)
{
    if (holds_lock)
        return false;
    holds_lock = true;
    pthread_mutex_lock(&lock);
    return true;
}

void unlock_host(void)
{
    pthread_mutex_unlock(&lock);
    holds_lock = false;
}

static void forget_holder(void) { lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER; }

__attribute__((constructor)) static void prepare(void) { pthread_atfork(NULL, NULL, forget_holder); }

static size_t first_ending_after(word address)
{
    size_t low = 0, high = region_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (regions[middle].range.end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

const struct region *region_at(word address)
{
    size_t index = first_ending_after(address);
    return index < region_count && regions[index].range.start <= address ? &regions[index] : NULL;
}

void remove_regions(struct range range)
{
    size_t first = first_ending_after(range.start), end = first;
    while (end < region_count && regions[end].range.start < range.end)
        end++;
    if (end > first)
        memmove(regions + first, regions + end, (region_count - end) * sizeof *regions);
    STORE(region_count, region_count - (end - first));
}

void add_region(struct region region)
{
    remove_regions(region.range);
    if (region_count == capacity) {
        struct region *larger = realloc(regions, (2 * capacity + 16) * sizeof *regions);
        if (!larger)
            return;
        regions = larger, capacity = 2 * capacity + 16;
    }
    size_t index = first_ending_after(region.range.start);
    memmove(regions + index + 1, regions + index, (region_count - index) * sizeof *regions);
    regions[index] = region;
    STORE(region_count, region_count + 1);
}
