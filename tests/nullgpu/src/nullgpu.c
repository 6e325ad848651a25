/* The interposed entry points. Everything that is not about the GPU goes to libc untouched. */
#include "nullgpu.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NEXT(function) ({ \
    static __typeof__(function) *next; \
    if (!next) next = dlsym(RTLD_NEXT, #function); \
    next; })

uint64_t now_ns(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000ull + t.tv_nsec;
}

long env_number(const char *name, long fallback)
{
    const char *text = getenv(name);
    return text && *text ? strtol(text, NULL, 0) : fallback;
}

void debug(const char *format, ...)
{
    if (!env_number("NULLGPU_DEBUG", 0))
        return;
    va_list ap;
    va_start(ap, format);
    dprintf(2, "nullgpu: ");
    vdprintf(2, format, ap);
    dprintf(2, "\n");
    va_end(ap);
}

void *map_anonymous(void *address, size_t length, bool fixed)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (fixed ? MAP_FIXED : 0);
    return (void *)syscall(SYS_mmap, address, length, PROT_READ | PROT_WRITE, flags, -1, 0);
}

/* ---- The topology tree: sysfs paths lead into the folder named by NULLGPU_TOPOLOGY. ---- */

static const char *redirect(const char *path, char buffer[PATH_MAX])
{
    static const char *const roots[] = {"/sys/devices/virtual/kfd/kfd/topology",
                                        "/sys/class/kfd/kfd/topology"};
    if (!path || strncmp(path, "/sys/", 5) != 0)
        return path;
    const char *folder = getenv("NULLGPU_TOPOLOGY");
    for (size_t i = 0; folder && i < sizeof roots / sizeof *roots; i++)
        if (strncmp(path, roots[i], strlen(roots[i])) == 0) {
            snprintf(buffer, PATH_MAX, "%s%s", folder, path + strlen(roots[i]));
            return buffer;
        }
    if (folder && strcmp(path, "/sys/module/amdgpu/initstate") == 0) {
        snprintf(buffer, PATH_MAX, "%s/initstate", folder);
        return buffer;
    }
    return path;
}

/* Reads the first line of a file of the topology; the format's %d is the GPU's node number. */
static bool topology_line(const char *file_format, int gpu, char *line, int capacity)
{
    char file[128], path[PATH_MAX];
    const char *folder = getenv("NULLGPU_TOPOLOGY");
    snprintf(file, sizeof file, file_format, gpu + 1);
    snprintf(path, sizeof path, "%s/%s", folder ? folder : "", file);
    FILE *stream = folder ? fopen(path, "r") : NULL;
    if (!stream)
        return false;
    bool read = fgets(line, capacity, stream) != NULL;
    fclose(stream);
    if (read)
        line[strcspn(line, "\n")] = 0;
    return read;
}

uint64_t topology_number(const char *file_format, int gpu)
{
    char line[32];
    return topology_line(file_format, gpu, line, sizeof line) ? strtoull(line, NULL, 10) : 0;
}

bool small_bar(void) { return topology_number("nodes/%d/nullgpu_small_bar", 0); }

EXPORT FILE *fopen(const char *path, const char *mode)
{
    char buffer[PATH_MAX];
    return NEXT(fopen)(redirect(path, buffer), mode);
}

EXPORT FILE *fopen64(const char *path, const char *mode)
{
    char buffer[PATH_MAX];
    return NEXT(fopen64)(redirect(path, buffer), mode);
}

EXPORT DIR *opendir(const char *path)
{
    char buffer[PATH_MAX];
    return NEXT(opendir)(redirect(path, buffer));
}

EXPORT int stat(const char *path, struct stat *status)
{
    char buffer[PATH_MAX];
    return fstatat(AT_FDCWD, redirect(path, buffer), status, 0);
}

/* ---- Device nodes: each is an empty memfd, recognised later by its inode. ---- */

enum { KFD_NODE = MAX_GPUS, NOT_OURS = -1 }; /* 0..MAX_GPUS-1 are the render nodes */
static struct { int fd; dev_t device; ino_t inode; } nodes[MAX_GPUS + 1];
static bool any_node_open;

static int node_of_path(const char *path)
{
    int minor;
    if (!path || strncmp(path, "/dev/", 5) != 0 || !getenv("NULLGPU_TOPOLOGY"))
        return NOT_OURS;
    if (strcmp(path, "/dev/kfd") == 0)
        return KFD_NODE;
    if (sscanf(path, "/dev/dri/renderD%d", &minor) != 1)
        return NOT_OURS;
    int gpu = minor - FIRST_RENDER_MINOR;
    bool exists = gpu >= 0 && gpu < MAX_GPUS && topology_number("nodes/%d/gpu_id", gpu);
    return exists ? gpu : NOT_OURS;
}

static int node_of_fd(int fd)
{
    struct stat status;
    if (!any_node_open || fd < 0 || fstat(fd, &status) != 0)
        return NOT_OURS;
    for (int node = 0; node <= KFD_NODE; node++)
        if (nodes[node].inode == status.st_ino && nodes[node].device == status.st_dev)
            return node;
    return NOT_OURS;
}

static int open_node(int node)
{
    if (!nodes[node].inode) {
        struct stat status;
        int fd = memfd_create(node == KFD_NODE ? "nullgpu-kfd" : "nullgpu-render", MFD_CLOEXEC);
        if (fd < 0 || fstat(fd, &status) != 0)
            return -1;
        nodes[node].fd = fd;
        nodes[node].device = status.st_dev;
        nodes[node].inode = status.st_ino;
        any_node_open = true;
    }
    return fcntl(nodes[node].fd, F_DUPFD_CLOEXEC, 3);
}

#define DEFINE_OPEN(name) \
    EXPORT int name(const char *path, int flags, ...) \
    { \
        char buffer[PATH_MAX]; \
        va_list ap; \
        va_start(ap, flags); \
        mode_t mode = __OPEN_NEEDS_MODE(flags) ? va_arg(ap, mode_t) : 0; \
        va_end(ap); \
        int node = node_of_path(path); \
        return node != NOT_OURS ? open_node(node) : NEXT(name)(redirect(path, buffer), flags, mode); \
    }
DEFINE_OPEN(open)
DEFINE_OPEN(open64)

EXPORT int ioctl(int fd, unsigned long request, ...)
{
    va_list ap;
    va_start(ap, request);
    void *argument = va_arg(ap, void *);
    va_end(ap);
    if (_IOC_TYPE(request) != 'K' || node_of_fd(fd) != KFD_NODE)
        return NEXT(ioctl)(fd, request, argument);
    int result = kfd_ioctl(_IOC_NR(request), argument);
    if (result == 0)
        return 0;
    errno = -result;
    return -1;
}

/* VRAM, doorbells and register pages all become lazily committed host memory. */
EXPORT void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    if (!(flags & MAP_ANONYMOUS) && node_of_fd(fd) != NOT_OURS) {
        void *mapped = map_anonymous(address, length, flags & MAP_FIXED);
        if (protection == PROT_NONE && small_bar())
            mprotect(mapped, length, PROT_NONE);
        return mapped;
    }
    return (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
}
EXPORT void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));

/* ---- libdrm and libdrm_amdgpu: a device handle is a pointer into `devices`. ---- */

static struct device { int fd; char name[64]; } devices[MAX_GPUS];

struct gpu_info_head { /* the leading fields of libdrm's struct amdgpu_gpu_info */
    uint32_t asic_id, chip_rev, chip_external_rev, family_id;
    uint64_t ids_flags, max_engine_clk, max_memory_clk;
    uint32_t shader_layout[8], gpu_counter_khz;
};

EXPORT int drmOpenRender(int minor)
{
    char path[32];
    snprintf(path, sizeof path, "/dev/dri/renderD%d", minor);
    return open(path, O_RDWR | O_CLOEXEC);
}

EXPORT int drmClose(int fd) { return close(fd); }

EXPORT int amdgpu_device_initialize(int fd, uint32_t *major, uint32_t *minor, struct device **handle)
{
    int gpu = node_of_fd(fd);
    if (gpu == NOT_OURS || gpu == KFD_NODE)
        return -ENODEV;
    struct device *device = &devices[gpu];
    if (!device->fd)
        device->fd = open_node(gpu);
    topology_line("nodes/%d/nullgpu_product", gpu, device->name, sizeof device->name);
    *major = 3;
    *minor = 57;
    *handle = device;
    return 0;
}

EXPORT int amdgpu_device_deinitialize(struct device *device) { return 0; }
EXPORT int amdgpu_device_get_fd(struct device *device) { return device->fd; }
EXPORT const char *amdgpu_get_marketing_name(struct device *device) { return device->name; }

EXPORT int amdgpu_query_gpu_info(struct device *device, struct gpu_info_head *info)
{
    enum { FAMILY_AI = 141 };
    *info = (struct gpu_info_head){.family_id = FAMILY_AI,
                                   .gpu_counter_khz = 1000000 / NS_PER_GPU_TICK};
    return 0;
}

/* ---- ROCm SMI: hipblaslt-bench insists on finding its device there. ---- */

EXPORT int rsmi_init(uint64_t flags) { return 0; }

EXPORT int rsmi_num_monitor_devices(uint32_t *count)
{
    for (*count = 0; topology_number("nodes/%d/gpu_id", *count);)
        ++*count;
    return 0;
}

EXPORT int rsmi_dev_pci_id_get(uint32_t gpu, uint64_t *location)
{
    *location = topology_number("nodes/%d/nullgpu_pci", gpu);
    return 0;
}

EXPORT int rsmi_dev_metrics_xcd_counter_get(uint32_t gpu, uint16_t *count)
{
    *count = 1;
    return 0;
}
