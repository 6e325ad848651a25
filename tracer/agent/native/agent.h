/* The library that `hipscope record` preloads. It needs libc alone, and is for x86-64 Linux, as ROCm is.
 * Each file uses only those above it. A test forbids cycles.
 *
 *   map.c, modules.c   a hash table; which module holds an address or defines a name
 *   folder.c      the recording's folder, and the room that is left in it
 *   survivors.c   the records that outlast the cuts of --keep-last
 *   sink.c        the process's file of records;  text.c, the records that are text
 *   hooks.c       stands between the program and any function
 *   runtime.c     decides between records and the runtime's log
 *   stdio.c       takes that log, Tensile's dump and ROCm's last words into the sink
 *   python.c, stacks.c      where in the program a call comes from
 *   metadata.c, kernels.c   where a kernel's arguments lie; which kernel of which code object an address is
 *   timing.c, queues.c, roctx.c, sdk.c   GPU times, through ROCr's table or rocprofiler-sdk; markers
 *   host.h        lists the files that see the host's own accesses, and MPI's
 *   packets.c     kernels on their way to the GPU, and those given to a graph
 *   calls.c       records a call, as its prototype says. ../wrappers.py writes a hook for each
 *   blocks.c, frameworks.c   an allocator's blocks; starts the hooks for Python's frameworks
 *   cupy.c        the part of CuPy's hook that runs for every array
 *   rccl.c        RCCL's communicators and groups
 *   values.h      lists the files of `record --values`
 *   process.c     how the process started and ended, and its crash
 *   dlsym.c       gives the hooks to those who look a function up
 *
 * Without --values, nothing here waits for the GPU or orders its work, which would hide the races that hipscope looks for.
 */
#pragma once
#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden")))
#define WEAK __attribute__((weak, visibility("default")))
#define PRINTF __attribute__((format(printf, 1, 2)))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)
#define RETURN_SLOT ((word *)__builtin_frame_address(0) + 1)

typedef unsigned long word;
enum { PAGE_BYTES = 4096 };

/* A record is a head and a payload of whole words. tracer/storage/records.py has the same kinds. */
enum kind {
    TEXT = 1,   /* a line */
    DEFINITION, /* what a number in other records stands for: fields, a line each */
    CALL,       /* value: the function. Its stack in 4 bytes, then the operands of its prototype */
    RETURN,     /* value: the status. What it returned through pointers */
    DISPATCH,   /* value: the kernel. A `struct dispatch`, then its arguments */
    NODE,       /* value: the kernel. The node's handle, then the arguments that the program gave it */
    RAN,        /* time: the start on the GPU. A `struct ticket`, then the end */
    TOUCH,      /* value: the way. A `struct touch`, as in host.h */
    BLOCK = 12, /* value: a block_action. A `struct block_record` */
};
struct head {
    word time_ns : 59, kind : 5;
    uint32_t value : 24, depth : 8; /* the thread is inside `depth` calls */
    uint16_t thread, words;
};
struct ticket { uint32_t index, queue; }; /* names a packet */
struct dispatch {
    uint32_t index;
    uint16_t queue, block[3];
    uint32_t groups[3], shared_bytes, scratch_bytes;
};

/* map.c: from a key other than 0 to a pointer. Its user does the locking. */
struct map {
    struct map_slot { word key; void *value; } *slots;
    size_t capacity, count;
};
void *map_get(const struct map *map, word key);
void map_put(struct map *map, word key, void *value); /* NULL takes the key out */
word digest(const void *data, size_t size);           /* never 0 */
static inline word mixed(word hash, word piece)
{
    unsigned __int128 product = (unsigned __int128)(hash ^ piece) * 0x9e3779b97f4a7c15ul;
    return (product >> 64 ^ product) + hash;
}

/* modules.c */
struct module { const char *path; word bias; };
struct module module_at(word address); /* its path is NULL outside any module */
bool is_own_code(word address);
typedef void *symbol_finder(void *library, const char *name);
symbol_finder *real_dlsym(void);
void *next_symbol(const char *name); /* the definition that this library hides, or NULL */

#define NEXT(function) ({ \
    static __typeof__(function) *next; \
    if (!next) next = next_symbol(#function); \
    next; })

/* folder.c */
const char *recording_folder(void); /* NULL if this process is not being recorded */
word keep_last_bytes(void);         /* 0 if all is kept */
word now_ns(void);
bool may_grow_to(word size_bytes);
void *map_file(const char *path, int flags, size_t size);
bool claim_room(long size_bytes); /* false once --max-size is reached. A negative size gives room back */
void save_file(const char *name, const void *data, size_t size); /* if there is room to spare */

/* survivors.c. Only under the sink's lock. */
struct survivor {
    struct survivor *previous, *next, *partner; /* the call of a return */
    struct head head;
    word payload[];
};
extern struct survivor *oldest_survivor;
struct survivor *add_survivor(struct head head, const void *payload);
void drop_survivor(struct survivor *survivor);
void name_survivor(word key, struct survivor *survivor); /* drops the one that had the key. It may be NULL */
void forget_survivors(void);

/* planner.c. Only under the sink's lock. */
void copy_to_planner(struct head head, const void *payload, size_t size);

/* sink.c */
enum { LARGEST_RECORD = 48 << 10 };
enum keeping {
    PASSING,
    SURVIVING, /* also kept in memory, under --keep-last */
    LAST,      /* written at once, and even past the size limit: for how the process ends */
};
extern THREAD_LOCAL uint8_t call_depth;
extern int sink_generation; /* changes in a forked child, whose file has no definitions yet */
bool sink_enter(void);      /* if true, the lock is held until sink_leave */
void sink_leave(void);
struct survivor *sink_append(struct head head, const void *payload, size_t size, enum keeping keeping);
void emit(struct head head, const void *payload, size_t size, enum keeping keeping); /* all three in one */
void sink_flush(void);
void sink_write_through(void);
void abandon_write(void); /* by a thread that a signal handler took out of one, and that will not go back */
#define HEAD(its_kind, its_value) ((struct head){.time_ns = now_ns(), .kind = its_kind, .value = its_value})

/* A constructor could not arrange this: those of ROCm's libraries run first, and may already write. */
#define WHEN_SINK_OPENS(function) \
    static void (*opener_##function)(void) __attribute__((used, section("openers"))) = function;

/* text.c. What is rare is a line, `hipscope PID THREAD NANOSECONDS KIND key=value ...`: see readers/agent.py. */
void write_lines(const char *lines, size_t length);
void record(const char *format, ...) PRINTF;
void record_fact(const char *format, ...) PRINTF; /* SURVIVING */
void record_last(const char *format, ...) PRINTF; /* LAST */
void define(const char *format, ...) PRINTF;      /* see readers/recording/definitions.py */
word text_number(const char *text);               /* defines it, the first time */
const char *one_line(const char *text, char *buffer, size_t capacity);

/* hooks.c */
enum { FORWARDED_WORDS = 32 };
struct call;
struct hook {
    const char *name;
    void *stub;
    void (*before)(struct call *), (*after)(struct call *);
    const struct prototype *prototype;
    void *real;
    int defined_in; /* a sink_generation */
    word unrecorded_calls;
};
struct call {
    struct hook *hook;
    word *args;        /* in the order of the integer registers, then the stack */
    word *return_slot; /* where on the stack its return address lies */
    void *instead;     /* `before` may name another function to call */
    word result;
    enum { UNRECORDED, ROUTINE, RECORDED } state;
    struct survivor *survivor;
    struct step *step;
};
extern struct hook __start_hooks[] HIDDEN, __stop_hooks[] HIDDEN;
static inline bool succeeded(const struct call *call) { return (int)call->result == 0; }
static inline word argument(const struct call *call, int position) { return position ? call->args[position - 1] : 0; }
bool is_readable(word address); /* of a word */
struct hook *hook_named(const char *name);
void *real_function(struct hook *hook); /* NULL if no library has it */

/* Exports `function`. The rest initialises its `struct hook` from `before` on, and either function may be NULL. */
#define HOOK(function, ...) \
    extern char stub_##function[] HIDDEN; \
    struct hook hook_##function __attribute__((used, section("hooks"), aligned(8))) = { \
        .name = #function, stub_##function, __VA_ARGS__}; \
    __asm__(".pushsection .text\n.globl " #function ", stub_" #function "\n.hidden stub_" #function "\n" \
            ".type " #function ", @function\n" #function ":\nstub_" #function ":\n" \
            "lea hook_" #function "(%rip), %r11\njmp enter_hook\n.popsection");

/* runtime.c */
bool records_hip_calls(void); /* before each; the first settles it */
void runtime_opens_log(word runtime_address);
bool describe_runtime(void); /* after a call that succeeded. False if the runtime has yet to start */
extern THREAD_LOCAL bool is_programs_thread; /* it has called ROCm, so it is not one of the runtime's own */
extern word background_lines;                /* that the others have logged */
bool runtime_logs_calls(void);

/* stdio.c */
void flush_tensile_dump(void);

/* python.c. A frame stands still while its thread is in a call. */
struct python_frame {
    word key; /* of its instruction */
    const char *file, *function;
    int line;
};
const void *innermost_python_frame(void); /* NULL if this thread runs no Python */
word python_digest(const void *frame);    /* of it and its callers */
struct python_frame next_python_frame(const void **frame); /* without a file after the last */
bool is_interpreter(word address);

/* stacks.c. `written_at` is 0, or where a launch was written that comes from a generated stub. Without a
 * `return_slot` there are no native frames. */
uint32_t stack_of(const word *return_slot, word written_at);
uint32_t stack_of_interrupted(word next_instruction); /* in a signal handler */

/* metadata.c */
enum { LARGEST_BLOCK = 32 << 10 };
struct kernel {
    struct kernel *next;
    char *symbol;
    word code;                   /* the digest of its code object, or 0 if that is unknown */
    uint32_t count, block_bytes; /* of the program's own arguments */
    struct argument { uint32_t offset, size; word is_pointer; char *name; } *arguments;
    char *operation; /* of the framework, that it was compiled from */
    uint32_t number; /* in the records, from its first use */
    word function;   /* that the program last launched it by */
};
struct kernel *kernels_in(const void *elf, size_t size); /* a list, by `next` */
size_t name_length(const char *symbol);                  /* without `.kd` */

/* kernels.c */
struct kernel *kernel_at(word kernel_object);
void bind_function(word function, struct kernel *kernel);
struct kernel *kernel_of(word function); /* which the runtime has accepted */
uint32_t kernel_number(struct kernel *kernel);

/* timing.c */
struct packet { /* an AQL kernel dispatch packet. Every kind has its header and signal in these places */
    uint16_t header, setup, block[3], reserved;
    union {
        uint32_t items[3];
        struct { uint32_t count_x; uint16_t count_y, count_z; uint8_t size[3]; } clusters; /* in a vendor packet */
    };
    uint32_t scratch_bytes, shared_bytes;
    word kernel_object, kernarg, reserved2, signal;
};
struct hsa_queue { uint32_t type, features; struct packet *ring; word doorbell; uint32_t size, reserved; word id; };
extern struct hsa_functions {
    int (*system_info)(int attribute, void *value);
    int (*signal_create)(long value, uint32_t consumer_count, const void *consumers, word attributes, word *signal);
    int (*signal_destroy)(word signal);
    long (*signal_load)(word signal);
    void (*signal_store)(word signal, long value);
    int (*dispatch_time)(word agent, word signal, word ticks[2]);
} hsa;
struct timer;
struct timer *new_timer(word agent);
void time_packet(struct timer *timer, struct packet *packet, struct ticket ticket);
void record_times(struct ticket ticket, word start_ns, word end_ns);
void signal_is_reused(word signal);
void collect_times(void);
void start_timing(void);
void stop_timing(void);
void abandon_timing(void); /* as abandon_write */

/* queues.c */
bool is_dispatch(const struct packet *packet);
extern bool sdk_takes_times;

/* roctx.c. In the order of rocprofiler-sdk's numbers for them. */
enum marker { MARK, PUSH, POP, START, STOP };
extern THREAD_LOCAL bool in_marker_hook;
void record_marker(enum marker kind, const char *text, word range);

/* sdk.c */
void *sdk_entry_point(void);               /* NULL where the SDK is not to be used */
void announce_to_sdk(struct ticket ticket); /* a dispatch that this thread is about to ring the doorbell for */
void end_announcement(void);

/* packets.c */
struct launch { word function; void *const *values, *const *extra; };
extern THREAD_LOCAL bool is_in_hip_call;
void begin_hip_call(struct launch launch); /* with no function for any other call */
void end_hip_call(bool has_succeeded);
void record_node(word node, struct launch launch);
bool copy_given_arguments(uint8_t *block, const struct kernel *kernel, struct launch given);

/* calls.c. A position counts the words of `args` from 1, and 0 is none. */
struct operand {
    uint8_t position, size;
    int8_t offset; /* in what the word points to; or one of these */
};
enum { IN_PLACE = -1, AS_TEXT = -2, HOST_OPERANDS = 11 };
struct prototype {
    const char *domain, *roles;
    const struct operand *operands; /* up to one without a position */
    uint8_t made, pitch;            /* pointers to results */
    uint8_t function, values, extra, node_parameters, step;
    enum { ALWAYS, IF_FAILED, NEVER } is_recorded;
    enum { NO_CHANGE, BIRTH, SETTING, SECOND_SETTING, DEATH } life; /* of `object`, or else of what is made */
    uint8_t object;
    struct operand stream;       /* of a step */
    void (*also)(struct call *); /* after the call */
    uint8_t effect, host_operands[HOST_OPERANDS]; /* for host_work.c, by their numbers in `operands` */
    uint8_t unit_bytes, value_bytes;              /* what its size counts; its size if it takes none */
    const struct mpi_function *mpi;
};
enum { MOST_OPERAND_BYTES = 256 };
extern THREAD_LOCAL bool is_own_call; /* this library has called the runtime */
bool is_programs_call(struct call *call);
uint32_t function_number(struct hook *hook);
void copy_operand(uint8_t *copy, const struct call *call, struct operand operand);
size_t copy_operands(uint8_t *copy, const struct call *call);
struct launch launch_of(const struct call *call);
bool has_used_hip(void);
void enter_call(struct call *call), leave_call(struct call *call);
void configured(struct call *call), copied_batch(struct call *call), gave_function(struct call *call);
void read_last_error(struct call *call);

/* blocks.c. hipscope.h, ../hooks and readers/recording/blocks.py have the same numbers. */
enum block_action { TAKE, DROP, DESCRIBE, NAME, DISOWN };
EXPORT void hipscope_declare_from_python(int action, word address, word size, word stream, const char *allocator,
                                         const char *text);

/* frameworks.c */
void python_loads_extension(void);

/* rccl.c */
void enter_rccl(struct call *call), leave_rccl(struct call *call), enter_destruction(struct call *call);
void enter_group_start(struct call *call), enter_group_end(struct call *call);
void enter_collective(struct call *call), enter_transfer(struct call *call), enter_uneven_all_to_all(struct call *call);
void joined_by_id(struct call *call), joined_by_ids(struct call *call), joined_all(struct call *call);
void joined_by_split(struct call *call);

/* steps.c. They stand for enter_call and leave_call where a call is a launch, a copy, a fill or a replay. */
void enter_step(struct call *call), leave_step(struct call *call);
