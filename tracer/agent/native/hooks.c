/* Every hooked function goes through `forward`, which needs no signature: it passes on all argument registers and
 * enough of the stack for the longest, rocblas_gemm_strided_batched_ex. */
#include "agent.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096 };

extern struct hook __start_hooks[] __attribute__((visibility("hidden")));
extern struct hook __stop_hooks[] __attribute__((visibility("hidden")));

typedef void *symbol_finder(void *library, const char *name);

static symbol_finder *real_dlsym(void)
{
    static symbol_finder *real;
    if (!real)
        real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    return real;
}

/* ---- Finding the real function. ---- */

struct search {
    size_t skip;
    char *path;
};

static int take_module(struct dl_phdr_info *module, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    return search->skip-- == 0 && (search->path = strdup(module->dlpi_name));
}

/* A library opened with RTLD_LOCAL, as Python opens all of them, is out of RTLD_NEXT's reach. */
static void *find_in_any_module(const char *name)
{
    for (size_t index = 1;; index++) {
        struct search search = {index, NULL};
        if (!dl_iterate_phdr(take_module, &search))
            return NULL;
        void *library = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
        void *symbol = library ? real_dlsym()(library, name) : NULL;
        free(search.path);
        if (symbol && module_at((word)symbol).bias != module_at((word)next_symbol).bias)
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

static void *real_function(struct hook *hook)
{
    void *real = LOAD(hook->real);
    if (!real && (real = next_symbol(hook->name))) {
        dlopen(module_at((word)real).path, RTLD_LAZY | RTLD_NOLOAD); /* or the program could unload what is kept here */
        STORE(hook->real, real);
    }
    return real;
}

/* ---- The call. A stub leaves its hook in r11, the one register that no call uses. ---- */

THREAD_LOCAL struct hook *entered_hook __attribute__((used));

__asm__(".pushsection .text\n.globl enter_hook\n.hidden enter_hook\nenter_hook:\n"
        "mov entered_hook@gottpoff(%rip), %r10\n"
        "mov %r11, %fs:(%r10)\n"
        "jmp forward\n.popsection");

struct stack_words { word words[FORWARDED_WORDS - 6]; };
#define PARAMETERS \
    word a, word b, word c, word d, word e, word f, double x0, double x1, double x2, double x3, double x4, double x5, \
        double x6, double x7, struct stack_words stack
typedef word any_function(PARAMETERS);

/* The kernel reads the signal set before it objects to the first argument. */
static bool is_readable(word address)
{
    return syscall(SYS_rt_sigprocmask, -1, address, NULL, sizeof(word)) != 0 && errno != EFAULT;
}

/* Most calls have fewer words than are passed on, and a fiber's stack can end just above its first frame. */
static void copy_stack(word *copy, const struct stack_words *stack)
{
    word start = (word)stack, last_page = (start + sizeof *stack - 1) & -(word)PAGE_BYTES;
    if (last_page < start || is_readable(last_page))
        memcpy(copy, stack, sizeof *stack);
    else
        memcpy(copy, stack, last_page - start);
}

/* `stack` is never read as a whole, only through `copy_stack`. */
__attribute__((used)) word forward(PARAMETERS)
{
    struct hook *hook = entered_hook;
    int error = errno;
    any_function *real = real_function(hook);
    if (!real) {
        if (strncmp(hook->name, "roctx", 5) == 0) /* a program that linked ROCTx weakly has found the stub */
            return 0;
        dprintf(STDERR_FILENO, "symbol lookup error: undefined symbol: %s\n", hook->name);
        _exit(127);
    }
    word args[FORWARDED_WORDS] = {a, b, c, d, e, f};
    copy_stack(args + 6, &stack);
    struct call call = {hook, args, (word)__builtin_return_address(0), 0};
    flush_tensile_dump();
    if (hook->before)
        hook->before(&call);
    errno = error;
    call.result = real(a, b, c, d, e, f, x0, x1, x2, x3, x4, x5, x6, x7, *(struct stack_words *)(args + 6));
    error = errno;
    if (hook->after)
        hook->after(&call);
    errno = error;
    return call.result;
}

/* ---- dlsym, by which hip-python, ctypes, CuPy and JAX go round a preloaded library. ---- */

static struct hook *hook_named(const char *name)
{
    if (strncmp(name, "hip", 3) != 0 && strncmp(name, "roc", 3) != 0)
        return NULL;
    for (struct hook *hook = __start_hooks; hook < __stop_hooks; hook++)
        if (strcmp(hook->name, name) == 0)
            return hook;
    return NULL;
}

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
