/* Every hooked function goes through `forward`, which needs no signature: it passes on all argument registers and
 * enough of the stack for the longest, rocblas_gemm_strided_batched_ex. */
#include "agent.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct hook *hook_named(const char *name)
{
    for (struct hook *hook = __start_hooks; hook < __stop_hooks; hook++)
        if (*hook->name == *name && strcmp(hook->name, name) == 0)
            return hook;
    return NULL;
}

void *real_function(struct hook *hook)
{
    void *real = LOAD(hook->real);
    if (!real && (real = next_symbol(hook->name))) {
        dlopen(module_at((word)real).path, RTLD_LAZY | RTLD_NOLOAD); /* or the program could unload what is kept here */
        STORE(hook->real, real);
    }
    return real;
}

/* ---- The call. A stub leaves its hook in r11, the one register that no call uses. ---- */

static THREAD_LOCAL struct hook *entered_hook __attribute__((used));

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
bool is_readable(word address)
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
    struct call call = {.hook = hook, .args = args, .return_slot = RETURN_SLOT};
    if (hook->before)
        hook->before(&call);
    errno = error;
    real = call.instead ?: real;
    call.result = real(a, b, c, d, e, f, x0, x1, x2, x3, x4, x5, x6, x7, *(struct stack_words *)(args + 6));
    error = errno;
    if (hook->after)
        hook->after(&call);
    errno = error;
    return call.result;
}
