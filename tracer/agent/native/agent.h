/* The library that `hipscope record` preloads. It needs libc alone, and is for x86-64 Linux, as ROCm is.
 *
 * Each file uses only those above it. A test forbids cycles.
 *
 *   map.c, modules.c   a hash table; which module holds an address or defines a name
 *   sink.c      the process's log file, which the runtime and this library share
 *   stdio.c     takes the runtime's log, Tensile's dump and ROCm's last words into the sink
 *   python.c, sites.c   places in the program's Python and native code
 *   hooks.c     stands between the program and any ROCm function
 *   metadata.c, kernels.c   where a kernel's arguments lie; which kernel of which code object an address is
 *   timing.c, hsa.c     when packets ran; packets on their way to the GPU
 *   process.c   how the process started and ended, and its crash
 *   blas.c, hip.c, roctx.c   which functions, and what is recorded of each
 *   sdk.c       the rocprofiler-sdk tool
 *   dlsym.c     gives the hooks to those who look a function up
 *
 * A record is one line: `hipscope PID THREAD NANOSECONDS KIND key=value ...`. tracer/readers/agent.py lists them.
 * Nothing here waits for the GPU or orders its work, which would hide the races that hipscope looks for.
 */
#pragma once
#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden")))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)

typedef unsigned long word;

/* modules.c */
struct module { const char *path; word bias; };
struct module module_at(word address); /* its path is NULL outside any module */
typedef void *symbol_finder(void *library, const char *name);
symbol_finder *real_dlsym(void);
void *next_symbol(const char *name); /* the definition that this library hides, or NULL */

#define NEXT(function) ({ \
    static __typeof__(function) *next; \
    if (!next) next = next_symbol(#function); \
    next; })

/* sink.c */
const char *recording_folder(void); /* NULL if this process is not being recorded */
word now_ns(void);
void sink_write(const char *lines, size_t length);
void record(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Written at once, and even past the size limit: for how the process ends. */
void record_last(const char *format, ...) __attribute__((format(printf, 1, 2)));
void record_arguments(const char *head, const char *arguments); /* for a record of any length */
void sink_write_through(void);
void abandon_write(void); /* by a thread that a signal handler took out of one, and that will not go back */
void sink_flush(void);
void save_file(const char *name, const void *data, size_t size); /* in the folder, if there is room to spare */
const char *one_line(const char *text, char *buffer, size_t capacity);
extern THREAD_LOCAL bool is_programs_thread; /* it has called a hook, so it is not one of the runtime's own */
extern word background_writes;               /* by the others */

/* A constructor could not arrange this: those of ROCm's libraries run first, and may already write. */
#define WHEN_SINK_OPENS(function) \
    static void (*opener_##function)(void) __attribute__((used, section("openers"))) = function;

/* stdio.c */
void flush_tensile_dump(void);

/* hooks.c */
enum { FORWARDED_WORDS = 32 };
struct call;
struct hook {
    const char *name;
    void *stub, *real;
    void (*before)(struct call *), (*after)(struct call *);
};
struct call {
    const struct hook *hook;
    const word *args; /* in the order of the integer registers, then the stack */
    word caller, result;
};
static inline bool succeeded(const struct call *call) { return (int)call->result == 0; }
void *real_function(struct hook *hook); /* NULL if no library has it */

#define HOOK(name, before, after) \
    extern char stub_##name[] HIDDEN; \
    struct hook hook_##name __attribute__((used, section("hooks"), aligned(8))) = { \
        #name, stub_##name, NULL, before, after}; \
    __asm__(".pushsection .text\n.globl " #name ", stub_" #name "\n.hidden stub_" #name "\n" \
            ".type " #name ", @function\n" #name ":\nstub_" #name ":\n" \
            "lea hook_" #name "(%rip), %r11\njmp enter_hook\n.popsection");

/* blas.c */
extern THREAD_LOCAL int library_depth; /* how many library calls this thread is inside */

/* roctx.c. In the order of rocprofiler-sdk's numbers for them. */
enum marker { MARK, PUSH, POP, START, STOP };
extern THREAD_LOCAL bool in_marker_hook;
void record_marker(enum marker kind, const char *text, word range);

/* sites.c */
word call_site(word return_address); /* the program's own, if a ROCm library lies between */

/* python.c */
struct python_place {
    word address;     /* of the instruction */
    const char *file; /* NULL if this thread runs no Python */
    const void *code;
    int offset;
};
struct python_place python_place(void); /* the innermost outside installed packages, if there is one */
int python_line(struct python_place place);

/* map.c: from a key other than 0 to a pointer. Its user does the locking. */
struct map {
    struct map_slot { word key; void *value; } *slots;
    size_t capacity, count;
};
void *map_get(const struct map *map, word key);
void map_put(struct map *map, word key, void *value);
word digest(const void *data, size_t size); /* never 0 */

/* metadata.c */
enum { LARGEST_BLOCK = 32 << 10 };
struct kernel {
    struct kernel *next;
    char *symbol;
    word code;                   /* the digest of its code object */
    uint32_t count, block_bytes; /* of the program's own arguments */
    struct argument { uint32_t offset, size; word is_pointer; char *name; } *arguments;
};
struct kernel *kernels_in(const void *elf, size_t size); /* a list, by `next` */
size_t name_length(const char *symbol);                  /* without `.kd` */

/* kernels.c */
struct kernel *kernel_at(word kernel_object);
/* NULL if kernels with different arguments have the name. If several with the same have, it has a `next`. */
struct kernel *kernel_named(const char *symbol);
/* From a table of pointers to the values, or else from a packed block. The caller frees the text. */
char *describe_arguments(const struct kernel *kernel, void *const *values, const void *block, size_t block_size);

/* hsa.c */
struct packet { /* an AQL kernel dispatch packet. Every kind has its header and signal in these places */
    uint16_t header, setup, workgroup[3], reserved;
    uint32_t grid[3], private_bytes, group_bytes;
    word kernel_object, kernarg, reserved2, signal;
};
struct hsa_table;
extern struct hsa_functions {
    int (*system_info)(int attribute, void *value);
    int (*signal_create)(long value, uint32_t consumer_count, const void *consumers, word attributes, word *signal);
    int (*signal_destroy)(word signal);
    long (*signal_load)(word signal);
    void (*signal_store)(word signal, long value);
    int (*dispatch_time)(word agent, word signal, word ticks[2]);
} hsa;
void attach_to_hsa(struct hsa_table *table, bool under_sdk);
word take_packet_number(void); /* of the next dispatch that this thread is submitting */

/* sdk.c */
void *sdk_entry_point(void); /* NULL where the SDK is not to be used */

/* timing.c */
struct timer;
struct timer *new_timer(word agent);
void time_packet(struct timer *timer, struct packet *packet, word number);
void signal_is_reused(word signal);
void collect_times(void);
void start_timing(void);
void stop_timing(void);
void abandon_timing(void); /* as abandon_write */
