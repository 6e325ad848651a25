/* dlsym, by which hip-python, ctypes, CuPy and JAX go round a preloaded library. */
#include "agent.h"

#include <dlfcn.h>
#include <string.h>

static void *find_hooked_symbol(void *library, const char *name)
{
    struct hook *hook = hook_named(name);
    void *found = real_dlsym()(library, name);
    if (found == hook->stub && !real_function(hook)) { /* a probe must not find what only this library has */
        real_dlsym()(RTLD_NEXT, name);                  /* for dlerror */
        return NULL;
    }
    /* A second copy of the library is left alone: the hook leads to the first. */
    return found && real_function(hook) == found ? hook->stub : found;
}

static void *find_sdk_tool(void *library, const char *name)
{
    void *ours = sdk_entry_point();
    return ours ? ours : real_dlsym()(library, name);
}

__attribute__((used)) symbol_finder *choose_dlsym(void *library, const char *name)
{
    if (library != RTLD_DEFAULT && strncmp(name, "PyInit_", 7) == 0)
        python_loads_extension();
    if (library == RTLD_DEFAULT && strcmp(name, "rocprofiler_configure") == 0)
        return find_sdk_tool;
    return library != RTLD_NEXT && hook_named(name) ? find_hooked_symbol : real_dlsym();
}

/* dlsym looks at who called it, so it must be reached by a jump. */
__asm__(".pushsection .text\n.globl dlsym\n.type dlsym, @function\ndlsym:\n.cfi_startproc\n"
        "push %rdi\npush %rsi\npush %rax\n.cfi_adjust_cfa_offset 24\n"
        "call choose_dlsym\n"
        "pop %rsi\npop %rsi\npop %rdi\n.cfi_adjust_cfa_offset -24\n"
        "jmp *%rax\n.cfi_endproc\n.popsection");
