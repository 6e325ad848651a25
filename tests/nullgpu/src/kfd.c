/* The /dev/kfd ioctls. Requests are told apart by number alone, because their argument
 * structures have grown at the end from release to release. */
#include "nullgpu.h"

#include <errno.h>
#include <linux/ioctl.h>
#include <linux/types.h>
#include <linux/kfd_ioctl.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

/* 1.11 predates event ages and the debugger interface, so the runtime asks for neither. */
enum { KFD_MAJOR = 1, KFD_MINOR = 11 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

int gpu_index(uint32_t gpu_id)
{
    for (int gpu = 0; gpu < MAX_GPUS; gpu++)
        if (topology_number("nodes/%d/gpu_id", gpu) == gpu_id)
            return gpu;
    return -1;
}

/* ---- Memory. A handle is the allocation's position in `allocations`, plus one. ---- */

static struct allocation {
    uint64_t gpu_address, host_address, size;
    uint32_t gpu_id;
    bool live, vram;
} *allocations;
static size_t allocation_count;

/* The newest record covering an address: it says whether the address is in use now. */
static struct allocation covering(uint64_t gpu_address)
{
    struct allocation found = {0};
    pthread_mutex_lock(&lock);
    for (size_t i = allocation_count; i-- > 0;)
        if (gpu_address - allocations[i].gpu_address < allocations[i].size) {
            found = allocations[i];
            break;
        }
    pthread_mutex_unlock(&lock);
    return found;
}

void *host_address(uint64_t gpu_address)
{
    struct allocation a = covering(gpu_address);
    return PTR(a.live ? a.host_address + (gpu_address - a.gpu_address) : gpu_address);
}

uint64_t allocation_base(uint64_t gpu_address)
{
    struct allocation a = covering(gpu_address);
    return a.live ? a.gpu_address : 0;
}

bool was_freed(uint64_t gpu_address)
{
    struct allocation a = covering(gpu_address);
    return a.vram && !a.live;
}

static uint64_t free_vram(uint32_t gpu_id)
{
    uint64_t bytes = topology_number("nodes/%d/nullgpu_vram", gpu_index(gpu_id));
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < allocation_count; i++)
        if (allocations[i].live && allocations[i].vram && allocations[i].gpu_id == gpu_id)
            bytes -= allocations[i].size;
    pthread_mutex_unlock(&lock);
    return bytes;
}

static int allocate(struct kfd_ioctl_alloc_memory_of_gpu_args *args)
{
    bool user_pages = args->flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR;
    struct allocation a = {
        .gpu_address = args->va_addr,
        .host_address = user_pages ? args->mmap_offset : args->va_addr,
        .size = args->size,
        .gpu_id = args->gpu_id,
        .live = true,
        .vram = args->flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM,
    };
    if (a.vram && a.size > free_vram(a.gpu_id))
        return -ENOMEM;
    /* Memory that the host may not touch is kept elsewhere, and its own address stays unmapped. */
    if (a.vram && small_bar() && !(args->flags & KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC))
        a.host_address = (uintptr_t)map_anonymous(NULL, a.size, false);
    else if (!user_pages && a.gpu_address)
        map_anonymous(PTR(a.gpu_address), a.size, true);

    pthread_mutex_lock(&lock);
    allocations = realloc(allocations, (allocation_count + 1) * sizeof *allocations);
    allocations[allocation_count++] = a;
    args->handle = allocation_count;
    pthread_mutex_unlock(&lock);
    if (!user_pages)
        args->mmap_offset = args->handle * PAGE;
    return 0;
}

static int release(uint64_t handle)
{
    pthread_mutex_lock(&lock);
    bool known = handle - 1 < allocation_count;
    if (known)
        allocations[handle - 1].live = false;
    pthread_mutex_unlock(&lock);
    return known ? 0 : -EINVAL;
}

static int describe_apertures(struct kfd_ioctl_get_process_apertures_new_args *args)
{
    struct kfd_process_device_apertures *out = PTR(args->kfd_process_device_apertures_ptr);
    uint32_t gpu = 0, gpu_id;
    for (; (gpu_id = topology_number("nodes/%d/gpu_id", gpu)); gpu++)
        if (gpu < args->num_of_nodes)
            out[gpu] = (struct kfd_process_device_apertures){
                .lds_base = 1ull << 48, .lds_limit = (1ull << 48) + UINT32_MAX,
                .scratch_base = 2ull << 48, .scratch_limit = (2ull << 48) + UINT32_MAX,
                .gpuvm_base = 1 << 24, .gpuvm_limit = (1ull << 47) - 1,
                .gpu_id = gpu_id};
    args->num_of_nodes = gpu;
    return 0;
}

/* Shared virtual memory is ordinary host memory: every range is accessible, and stays put. */
static int svm(struct kfd_ioctl_svm_args *args)
{
    for (uint32_t i = 0; args->op == KFD_IOCTL_SVM_OP_GET_ATTR && i < args->nattr; i++) {
        struct kfd_ioctl_svm_attribute *attribute = &args->attrs[i];
        if (attribute->type == KFD_IOCTL_SVM_ATTR_PREFERRED_LOC ||
            attribute->type == KFD_IOCTL_SVM_ATTR_PREFETCH_LOC)
            attribute->value = KFD_IOCTL_SVM_LOCATION_UNDEFINED;
        else if (attribute->type == KFD_IOCTL_SVM_ATTR_SET_FLAGS)
            attribute->value = KFD_IOCTL_SVM_FLAG_HOST_ACCESS | KFD_IOCTL_SVM_FLAG_COHERENT;
    }
    return 0;
}

/* ---- Events. Signal events own a slot of the event page; the others are numbered above. ---- */

enum { SIGNAL_EVENTS = KFD_SIGNAL_EVENT_LIMIT, ALL_EVENTS = SIGNAL_EVENTS + 64 };

struct waiter {
    struct waiter *next;
    struct kfd_event_data *wanted;
    uint32_t count;
    bool *fired;
    pthread_cond_t wake;
};

static struct event { bool used, signalled, auto_reset; uint32_t type, age; } events[ALL_EVENTS];
static struct waiter *waiters;
static struct kfd_hsa_memory_exception_data last_fault;

static int create_event(struct kfd_ioctl_create_event_args *args)
{
    bool has_slot = args->event_type == KFD_IOC_EVENT_SIGNAL ||
                    args->event_type == KFD_IOC_EVENT_DEBUG_EVENT;
    uint32_t id = has_slot ? 1 : SIGNAL_EVENTS, end = has_slot ? SIGNAL_EVENTS : ALL_EVENTS;
    pthread_mutex_lock(&lock);
    while (id < end && events[id].used)
        id++;
    if (id < end)
        events[id] = (struct event){true, false, args->auto_reset, args->event_type, events[id].age};
    pthread_mutex_unlock(&lock);
    args->event_id = args->event_trigger_data = args->event_slot_index = id;
    args->event_page_offset = has_slot ? 2ull << 62 : 0;
    return id < end ? 0 : -ENOMEM;
}

/* An auto-reset event stays signalled only when nobody was waiting for it. */
void raise_event(uint32_t id)
{
    if (id >= ALL_EVENTS)
        return;
    bool delivered = false;
    pthread_mutex_lock(&lock);
    for (struct waiter *w = waiters; w; w = w->next)
        for (uint32_t i = 0; i < w->count; i++)
            if (w->wanted[i].event_id == id && !w->fired[i]) {
                delivered = w->fired[i] = true;
                pthread_cond_signal(&w->wake);
            }
    events[id].age++;
    events[id].signalled = !(delivered && events[id].auto_reset);
    pthread_mutex_unlock(&lock);
}

void raise_memory_fault(int gpu, uint64_t gpu_address)
{
    last_fault = (struct kfd_hsa_memory_exception_data){
        .failure.NotPresent = 1,
        .va = gpu_address & -(uint64_t)PAGE,
        .gpu_id = topology_number("nodes/%d/gpu_id", gpu)};
    for (uint32_t id = SIGNAL_EVENTS; id < ALL_EVENTS; id++)
        if (events[id].used && events[id].type == KFD_IOC_EVENT_MEMORY)
            raise_event(id);
}

static bool satisfied(const struct waiter *w, bool need_all)
{
    uint32_t fired = 0;
    for (uint32_t i = 0; i < w->count; i++)
        fired += w->fired[i];
    return need_all ? fired == w->count : fired > 0;
}

/* From ROCm 6.4 two threads may sleep on one signal. If it comes while the second is on its way here, the first takes
 * the event. Today's driver wakes the second too, by the event's age, and so does this one. */
static int wait_events(struct kfd_ioctl_wait_events_args *args)
{
    static __thread uint32_t seen_ages[SIGNAL_EVENTS];
    struct waiter w = {.wanted = PTR(args->events_ptr), .count = args->num_events,
                       .wake = PTHREAD_COND_INITIALIZER};
    for (uint32_t i = 0; i < w.count; i++)
        if (w.wanted[i].event_id >= ALL_EVENTS)
            return -EINVAL;
    w.fired = calloc(w.count + 1, sizeof *w.fired);
    uint64_t end = now_ns() + args->timeout * 1000000ull;
    struct timespec deadline = {end / 1000000000, end % 1000000000};

    pthread_mutex_lock(&lock);
    for (uint32_t i = 0; i < w.count; i++) {
        uint32_t id = w.wanted[i].event_id;
        struct event *event = &events[id];
        w.fired[i] = event->signalled || (id < SIGNAL_EVENTS && event->age != seen_ages[id]);
        event->signalled &= !event->auto_reset;
    }
    w.next = waiters;
    waiters = &w;
    while (!satisfied(&w, args->wait_for_all) && args->timeout &&
           pthread_cond_clockwait(&w.wake, &lock, CLOCK_MONOTONIC, &deadline) != ETIMEDOUT) {}
    struct waiter **link = &waiters;
    while (*link != &w)
        link = &(*link)->next;
    *link = w.next;
    for (uint32_t i = 0; i < w.count; i++)
        if (w.wanted[i].event_id < SIGNAL_EVENTS)
            seen_ages[w.wanted[i].event_id] = events[w.wanted[i].event_id].age;
        else if (w.fired[i] && events[w.wanted[i].event_id].type == KFD_IOC_EVENT_MEMORY)
            w.wanted[i].memory_exception_data = last_fault;
    pthread_mutex_unlock(&lock);

    args->wait_result = satisfied(&w, args->wait_for_all) ? KFD_IOC_WAIT_RESULT_COMPLETE
                                                          : KFD_IOC_WAIT_RESULT_TIMEOUT;
    free(w.fired);
    return 0;
}

static int clear_event(uint32_t id, bool destroy)
{
    if (id >= ALL_EVENTS)
        return -EINVAL;
    pthread_mutex_lock(&lock);
    events[id].signalled = false;
    events[id].used &= !destroy;
    pthread_mutex_unlock(&lock);
    return 0;
}

/* ---- The rest. ---- */

static int create_queue(struct kfd_ioctl_create_queue_args *args)
{
    if (args->queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE_AQL)
        return -EINVAL; /* there are no SDMA engines: run with HSA_ENABLE_SDMA=0 */
    int id = queue_create(gpu_index(args->gpu_id), args->ring_base_address, args->ring_size,
                          args->read_pointer_address, args->write_pointer_address);
    if (id < 0)
        return -ENOMEM;
    args->queue_id = id;
    args->doorbell_offset = 3ull << 62 | id * sizeof(uint64_t);
    return 0;
}

static int read_clocks(struct kfd_ioctl_get_clock_counters_args *args)
{
    struct timespec boot;
    clock_gettime(CLOCK_BOOTTIME, &boot);
    args->cpu_clock_counter = now_ns();
    args->gpu_clock_counter = args->cpu_clock_counter / NS_PER_GPU_TICK;
    args->system_clock_counter = boot.tv_sec * 1000000000ull + boot.tv_nsec;
    args->system_clock_freq = 1000000000;
    return 0;
}

/* Only AMD's own driver has it. RCCL asks for a handle even for ranks of one process, which never open it. */
enum { IPC_EXPORT_HANDLE = 0x81 };

#define ON(request) case _IOC_NR(AMDKFD_IOC_##request)
#define ARGS(type) ((struct kfd_ioctl_##type##_args *)argument)

int kfd_ioctl(unsigned number, void *argument)
{
    switch (number) {
    ON(GET_VERSION):
        *ARGS(get_version) = (struct kfd_ioctl_get_version_args){KFD_MAJOR, KFD_MINOR};
        return 0;
    ON(GET_CLOCK_COUNTERS): return read_clocks(argument);
    ON(GET_PROCESS_APERTURES_NEW): return describe_apertures(argument);
    ON(ALLOC_MEMORY_OF_GPU): return allocate(argument);
    ON(FREE_MEMORY_OF_GPU): return release(ARGS(free_memory_of_gpu)->handle);
    ON(MAP_MEMORY_TO_GPU):
    ON(UNMAP_MEMORY_FROM_GPU):
        ARGS(map_memory_to_gpu)->n_success = ARGS(map_memory_to_gpu)->n_devices;
        return 0;
    ON(AVAILABLE_MEMORY):
        ARGS(get_available_memory)->available = free_vram(ARGS(get_available_memory)->gpu_id);
        return 0;
    ON(SVM): return svm(argument);
    ON(SET_XNACK_MODE):
        if (ARGS(set_xnack_mode)->xnack_enabled > 0)
            return -EPERM;
        ARGS(set_xnack_mode)->xnack_enabled = 0;
        return 0;
    ON(CREATE_QUEUE): return create_queue(argument);
    ON(UPDATE_QUEUE):
        queue_update(ARGS(update_queue)->queue_id, ARGS(update_queue)->queue_percentage & 0xff);
        return 0;
    ON(DESTROY_QUEUE):
        queue_destroy(ARGS(destroy_queue)->queue_id);
        return 0;
    ON(CREATE_EVENT): return create_event(argument);
    ON(DESTROY_EVENT): return clear_event(ARGS(destroy_event)->event_id, true);
    ON(RESET_EVENT): return clear_event(ARGS(reset_event)->event_id, false);
    ON(SET_EVENT):
        raise_event(ARGS(set_event)->event_id);
        return 0;
    ON(WAIT_EVENTS): return wait_events(argument);
    ON(GET_TILE_CONFIG):
        ARGS(get_tile_config)->num_tile_configs = ARGS(get_tile_config)->num_macro_tile_configs = 0;
        return 0;
    ON(ACQUIRE_VM):
    ON(SET_MEMORY_POLICY):
    ON(SET_SCRATCH_BACKING_VA):
    ON(SET_TRAP_HANDLER):
    ON(SET_CU_MASK):
    ON(ALLOC_QUEUE_GWS):
    case IPC_EXPORT_HANDLE:
        return 0;
    default:
        debug("unsupported ioctl 0x%02x", number);
        return -EINVAL;
    }
}
