/* Addresses in the program's code. Each is described once, as a module and an offset; the launcher finds its line. */
#include "agent.h"

#include <execinfo.h>
#include <string.h>

static bool is_rocm_module(const char *path)
{
    static const char *const libraries[] = {
        "libamdhip64", "librocblas", "librocsolver", "librocsparse", "librocfft", "librocrand", "libhipblas",
        "libhipsolver", "libhipsparse", "libhipfft", "libhiprand", "libMIOpen", "librccl", "libhipscope"};
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    for (size_t i = 0; i < COUNT(libraries); i++)
        if (strncmp(name, libraries[i], strlen(libraries[i])) == 0)
            return true;
    return false;
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map owners;
static char rocm, program;

static void forget_sites(void)
{
    owners = (struct map){0};
    pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void prepare(void) { pthread_atfork(NULL, NULL, forget_sites); }

static char *owner_of(word address)
{
    pthread_mutex_lock(&lock);
    char *owner = map_get(&owners, address);
    pthread_mutex_unlock(&lock);
    return owner;
}

static void set_owner(word address, char *owner)
{
    pthread_mutex_lock(&lock);
    map_put(&owners, address, owner);
    pthread_mutex_unlock(&lock);
}

/* Describes an address of the program when it first comes up. */
static bool is_in_program(word address)
{
    char *owner = owner_of(address);
    if (!owner) {
        struct module module = module_at(address);
        owner = module.path && is_rocm_module(module.path) ? &rocm : &program;
        if (owner == &program && module.path)
            record("code at=%lx offset=%lx text=%s", address, address - module.bias, module.path);
        set_owner(address, owner);
    }
    return owner == &program;
}

static word python_site(void)
{
    char file[1024];
    struct python_place place = python_place();
    if (place.file && !owner_of(place.address)) {
        record("line at=%lx text=%s:%d", place.address, one_line(place.file, file, sizeof file), python_line(place));
        set_owner(place.address, &program);
    }
    return place.address;
}

/* One is taken off, because a return address may lie on the line after its call. */
word call_site(word return_address)
{
    word in_python = python_site();
    if (in_python)
        return in_python;
    if (is_in_program(return_address - 1))
        return return_address - 1;
    void *frames[32];
    for (int count = backtrace(frames, COUNT(frames)), i = 0; i < count; i++)
        if (is_in_program((word)frames[i] - 1))
            return (word)frames[i] - 1;
    return 0;
}
