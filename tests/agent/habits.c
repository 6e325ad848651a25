/* Things that correct programs do, and that a preloaded library can break. Each ends with status 0 if it worked.
 * The arguments are a habit's name and the path of the stand-in for rocBLAS. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { PAGE = 4096, MANY_CALLS = 20000 };

static const char *stand_in;
static void *library;
static int (*sgemm)(long handle);

static void load(void)
{
    library = dlopen(stand_in, RTLD_NOW | RTLD_GLOBAL);
    sgemm = dlsym(RTLD_DEFAULT, "rocblas_sgemm");
}

static void *call_often(void *unused)
{
    for (int i = 0; i < MANY_CALLS; i++)
        sgemm(1);
    return unused;
}

/* As `std::cerr << "Failed: " << dlerror() << std::endl` does. */
static int print_dlerror(void)
{
    dlopen("libnothing.so", RTLD_NOW);
    fwrite("Failed: ", 1, 8, stderr);
    putc(' ', stderr);
    fopen("/nothing", "r");
    return dlerror() == NULL;
}

static int reload(void)
{
    Dl_info old;
    load();
    dladdr(dlsym(library, "call_for_ever"), &old);
    sgemm(1);
    dlclose(library);
    mmap(old.dli_fbase, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); /* so that it comes back elsewhere */
    load();
    return sgemm(1);
}

static int limit_file_size(void)
{
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 19, 1 << 19});
    load();
    call_often(NULL);
    return 0;
}

/* A stack with nothing readable on either side. */
static stack_t fenced_stack(size_t size)
{
    char *memory = mmap(NULL, size + 3 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory + PAGE, size, PROT_READ | PROT_WRITE);
    return (stack_t){.ss_sp = memory + PAGE, .ss_size = size};
}

static void call_once(void) { sgemm(1); }

static int call_in_fiber(void)
{
    ucontext_t home, fiber;
    load();
    getcontext(&fiber);
    fiber.uc_stack = fenced_stack(64 * PAGE);
    fiber.uc_link = &home;
    makecontext(&fiber, call_once, 0);
    return swapcontext(&home, &fiber);
}

static sigjmp_buf recovery;
static int was_on_signal_stack;

static void recover(int number)
{
    stack_t now;
    sigaltstack(NULL, &now);
    was_on_signal_stack = now.ss_flags & SS_ONSTACK;
    siglongjmp(recovery, number);
}

static int fault(int flags, size_t spare_bytes)
{
    stack_t stack = fenced_stack(getauxval(AT_MINSIGSTKSZ) + spare_bytes);
    sigaltstack(&stack, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = recover, .sa_flags = flags}, NULL);
    load();
    sgemm(1);
    if (!sigsetjmp(recovery, 1))
        *(volatile char *)8 = 0;
    return !was_on_signal_stack != !flags;
}

static int fault_on_own_stack(void) { return fault(0, 16 * PAGE); }

static int fault_on_small_stacks(void)
{
    int status = 0;
    for (size_t spare_bytes = PAGE; !status && spare_bytes < 16 * PAGE; spare_bytes += PAGE)
        if (fork() == 0)
            _exit(fault(SA_ONSTACK, spare_bytes));
        else
            wait(&status);
    return status != 0;
}

static sem_t is_in_loader;

static int stay_in_loader(struct dl_phdr_info *module, size_t size, void *data)
{
    sem_post(&is_in_loader);
    return pause();
}

static void *list_modules(void *unused) { return dl_iterate_phdr(stay_in_loader, NULL), unused; }

/* The child inherits the loader's lock from a thread that it does not have. */
static int print_after_fork(void)
{
    pthread_t thread;
    int status;
    sem_init(&is_in_loader, 0, 0);
    pthread_create(&thread, NULL, list_modules, NULL);
    sem_wait(&is_in_loader);
    if (fork() == 0) {
        alarm(10);
        _exit(fprintf(stderr, "child %d\n", 1) < 0);
    }
    wait(&status);
    _exit(status != 0);
}

/* The library writes its log with this, so a signal can be made to come just then. */
static int interrupts_write;

ssize_t pwrite(int file, const void *data, size_t size, off_t offset)
{
    if (gettid() == getpid() && interrupts_write && interrupts_write--)
        raise(SIGTERM);
    return syscall(SYS_pwrite64, file, data, size, offset);
}

static void join_worker(void)
{
    pthread_t worker;
    pthread_create(&worker, NULL, call_often, NULL);
    pthread_join(worker, NULL);
}

static void leave(int number) { exit(0); }

static int exit_in_handler(void)
{
    alarm(10);
    load();
    signal(SIGTERM, leave);
    atexit(join_worker);
    interrupts_write = 1;
    call_often(NULL);
    return 0;
}

int main(int count, char **arguments)
{
#define HABIT(name) \
    if (strcmp(arguments[1], #name) == 0) \
        return name();
    stand_in = arguments[2];
    HABIT(print_dlerror) HABIT(reload) HABIT(limit_file_size) HABIT(call_in_fiber) HABIT(fault_on_own_stack)
    HABIT(fault_on_small_stacks) HABIT(print_after_fork) HABIT(exit_in_handler)
    return 2;
}
