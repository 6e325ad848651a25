/* The modules of the process: which holds an address, and where a name is defined. */
#include "agent.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *program_path(void)
{
    static char path[PATH_MAX];
    return *path || readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? path : "program";
}

#ifdef DLFO_STRUCT_HAS_EH_DBASE
/* From glibc 2.35. It takes no lock, so it is safe in a signal handler and in a forked child. */
struct module module_at(word address)
{
    struct dl_find_object found;
    if (_dl_find_object((void *)address, &found) != 0)
        return (struct module){NULL, 0};
    const struct link_map *module = found.dlfo_link_map;
    return (struct module){*module->l_name ? module->l_name : program_path(), module->l_addr};
}
#else
struct search {
    word address;
    struct module found;
};

static int holds_address(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && search->address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            search->found = (struct module){*module->dlpi_name ? module->dlpi_name : program_path(), module->dlpi_addr};
            return 1;
        }
    }
    return 0;
}

struct module module_at(word address)
{
    struct search search = {address, {NULL, 0}};
    dl_iterate_phdr(holds_address, &search);
    return search.found;
}
#endif

bool is_own_code(word address) { return module_at(address).path == module_at((word)is_own_code).path; }

symbol_finder *real_dlsym(void)
{
    static symbol_finder *real;
    if (!real)
        real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    return real;
}

struct nth_module {
    size_t skip;
    char *path;
};

static int take_module(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct nth_module *search = data;
    return search->skip-- == 0 && (search->path = strdup(module->dlpi_name));
}

/* A library opened with RTLD_LOCAL, as Python opens all of them, is out of RTLD_NEXT's reach.
 * One that is preloaded ahead of this library is passed over: it would only call here again. */
static void *find_in_any_module(const char *name)
{
    bool is_behind = false;
    for (size_t index = 1;; index++) {
        struct nth_module search = {index, NULL};
        if (!dl_iterate_phdr(take_module, &search))
            return NULL;
        void *library = is_behind ? dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        void *symbol = library ? real_dlsym()(library, name) : NULL;
        is_behind |= strcmp(search.path, module_at((word)next_symbol).path) == 0;
        free(search.path);
        if (symbol && !is_own_code((word)symbol))
            return symbol; /* the library stays open, because the address is kept */
        if (library)
            dlclose(library);
    }
}

void *next_symbol(const char *name)
{
    void *symbol = real_dlsym()(RTLD_NEXT, name);
    if (!symbol && (symbol = find_in_any_module(name)))
        dlerror();
    return symbol;
}
