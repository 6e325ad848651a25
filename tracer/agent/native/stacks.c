/* Call stacks. Unwinding costs as much as a launch, so each stack is unwound once, and known again by the return
 * addresses that still lie where they did. A frame is described once too; the launcher finds its name and line. */
#include "agent.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unwind.h>

enum { MOST_UNWOUND = 32, NATIVE_FRAMES = 8, OPERATOR_FRAMES = 2, PYTHON_FRAMES = 8, OWN_PYTHON_FRAMES = 4 };
enum { BUCKETS = 1 << 14, MOST_SIGHTINGS = 1 << 17 };

struct sighting {
    struct sighting *next;
    word key;
    uint32_t stack, count;
    struct link { const word *slot; word address; } links[];
};
struct stack {
    word site; /* the program's own line, if one is among the frames */
    size_t count;
    word frames[NATIVE_FRAMES + OPERATOR_FRAMES + PYTHON_FRAMES + OWN_PYTHON_FRAMES];
};

static struct sighting *buckets[BUCKETS]; /* read without a lock, and only ever added to */
static size_t sighting_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map described, numbers;
static struct map python_stacks; /* by number, those that have no other frames */

static void forget_stacks(void)
{
    if (sighting_count)
        memset(buckets, 0, sizeof buckets);
    described = numbers = python_stacks = (struct map){0};
    sighting_count = 0;
    pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void prepare(void) { pthread_atfork(NULL, NULL, forget_stacks); }

/* The number of a key, from 1. */
static word intern(struct map *map, word key, bool *is_new)
{
    pthread_mutex_lock(&lock);
    word number = (word)map_get(map, key);
    if ((*is_new = !number))
        map_put(map, key, (void *)(number = map->count + 1));
    pthread_mutex_unlock(&lock);
    return number;
}

static bool is_undescribed(word frame)
{
    bool is_new;
    return intern(&described, frame, &is_new), is_new;
}

/* ---- Native frames. ---- */

struct unwinding {
    const word *first_slot;
    word interrupted_at; /* until that frame has come */
    uint32_t count, own_count;
    struct link links[MOST_UNWOUND];
};

static bool is_in_rocm(word address)
{
    static const char *const libraries[] = {
        "libamdhip64", "librocblas", "librocsolver", "librocsparse", "librocfft", "librocrand", "libhipblas",
        "libhipsolver", "libhipsparse", "libhipfft", "libhiprand", "libMIOpen", "librccl", "libhipscope",
        "libmpi_mpifh", "libmpi_usempi", "libmpifort"} /* MPI's Fortran bindings are no site either */;
    const char *name = basename(module_at(address).path ?: "");
    for (size_t i = 0; i < COUNT(libraries); i++)
        if (strncmp(name, libraries[i], strlen(libraries[i])) == 0)
            return true;
    return false;
}

static bool is_in_libc(word address) { return strstr(module_at(address).path ?: "", "/libc.so"); }

static _Unwind_Reason_Code take_frame(struct _Unwind_Context *context, void *data)
{
    struct unwinding *unwinding = data;
    struct link link = {(const word *)_Unwind_GetCFA(context) - 1, _Unwind_GetIP(context)};
    bool is_interrupted = unwinding->interrupted_at && link.address == unwinding->interrupted_at;
    if (!is_interrupted && (unwinding->interrupted_at || link.slot < unwinding->first_slot))
        return _URC_NO_REASON;
    unwinding->interrupted_at = 0;
    if (!unwinding->first_slot && !unwinding->count && is_in_libc(link.address)) /* memcpy is not the site */
        return _URC_NO_REASON;
    if (!link.address || (!is_interrupted && *link.slot != link.address) || is_interpreter(link.address))
        return _URC_END_OF_STACK;
    unwinding->links[unwinding->count++] = link;
    unwinding->own_count += !is_in_rocm(link.address);
    return unwinding->count < MOST_UNWOUND && unwinding->own_count < NATIVE_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* One is taken off, because a return address may lie on the line after its call. */
static void add_native_frame(struct stack *stack, word return_address)
{
    word address = return_address - 1;
    struct module module = module_at(address);
    char path[1024];
    if (!module.path || is_in_rocm(address))
        return;
    if (is_undescribed(address))
        define("native\n%lu\n%lu\n%s", address, address - module.bias, one_line(module.path, path, sizeof path));
    stack->frames[stack->count++] = address;
}

/* ---- Python's frames. ---- */

/* The outermost frame may be only the script that pip wrote to start a package. */
static bool is_installed(const char *file)
{
    return strstr(file, "/lib/python3") || strstr(file, "/site-packages/") || strstr(file, "/bin/") ||
           strstr(file, "/torchinductor_") || strncmp(file, "<frozen", 7) == 0;
}

static void add_python_frame(struct stack *stack, struct python_frame frame)
{
    char file[1024], function[256];
    if (is_undescribed(frame.key))
        define("%s\n%lu\n%s:%d\n%s", is_installed(frame.file) ? "package" : "python", frame.key,
               one_line(frame.file, file, sizeof file), frame.line, one_line(frame.function, function, sizeof function));
    stack->frames[stack->count++] = frame.key;
}

/* Code that a package made with exec has a name such as `<string>`. So has a program given with -c. */
static void add_python_frames(struct stack *stack, const void *python)
{
    word innermost = 0, in_file = 0, in_string = 0;
    size_t depth = 0, far_count = 0;
    for (struct python_frame frame; (frame = next_python_frame(&python)).file; depth++) {
        bool is_own = !is_installed(frame.file);
        if (depth >= PYTHON_FRAMES && !(is_own && far_count++ < OWN_PYTHON_FRAMES))
            continue;
        add_python_frame(stack, frame);
        word *first = !is_own ? &innermost : *frame.file == '<' ? &in_string : &in_file;
        *first = *first ?: frame.key;
    }
    stack->site = in_file ?: in_string ?: innermost;
}

/* ---- A framework's operators, as frames between the native ones and Python's. Their hook owns the texts. ---- */

static THREAD_LOCAL struct operators {
    struct operator { word key; const char *name, *operands; } current, backward;
    uint32_t forward_stack; /* stands in for the Python frames of a backward pass */
} operators;

static struct operator operator_of(const char *name, const char *operands)
{
    word key = name ? mixed(digest(name, strlen(name)), operands ? digest(operands, strlen(operands)) : 0) : 0;
    return (struct operator){name ? key | 1ul << 63 : 0, name, operands};
}

/* A null name ends either. */
EXPORT void hipscope_set_operator(const char *name, const char *operands)
{
    operators.current = operator_of(name, operands);
}

EXPORT void hipscope_set_backward(const char *name, uint32_t forward_stack)
{
    operators.backward = operator_of(name, NULL);
    operators.forward_stack = forward_stack;
}

EXPORT uint32_t hipscope_python_stack(void)
{
    struct operators around = operators;
    operators = (struct operators){0};
    uint32_t stack = innermost_python_frame() ? stack_of(NULL, 0) : 0;
    operators = around;
    return stack;
}

static void add_operator_frame(struct stack *stack, const char *kind, struct operator operator)
{
    char name[256], operands[1024];
    if (!operator.key)
        return;
    if (is_undescribed(operator.key))
        define("%s\n%lu\n%s\n%s", kind, operator.key, one_line(operator.name, name, sizeof name),
               one_line(operator.operands, operands, sizeof operands));
    stack->frames[stack->count++] = operator.key;
}

static bool add_forward_frames(struct stack *stack)
{
    pthread_mutex_lock(&lock);
    const struct stack *forward = operators.forward_stack ? map_get(&python_stacks, operators.forward_stack) : NULL;
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; forward && i < forward->count; i++)
        stack->frames[stack->count++] = forward->frames[i];
    stack->site = forward ? forward->site : 0;
    return forward;
}

static void keep_python_stack(word number, const struct stack *stack)
{
    struct stack *copy = malloc(sizeof *copy);
    pthread_mutex_lock(&lock);
    map_put(&python_stacks, number, copy ? memcpy(copy, stack, sizeof *copy) : NULL);
    pthread_mutex_unlock(&lock);
}

/* ---- Whole stacks. ---- */

static uint32_t number_of(const struct unwinding *unwinding, word written_at, const void *python)
{
    struct stack stack = {0};
    for (uint32_t i = 0; i < unwinding->count && stack.count < NATIVE_FRAMES; i++)
        add_native_frame(&stack, i == 0 && written_at ? written_at : unwinding->links[i].address);
    add_operator_frame(&stack, "operator", operators.current);
    add_operator_frame(&stack, "backward", operators.backward);
    bool is_pythons = stack.count == 0, is_new;
    if (!add_forward_frames(&stack))
        add_python_frames(&stack, python);
    word number = intern(&numbers, digest(&stack, sizeof stack), &is_new);
    if (is_new && is_pythons)
        keep_python_stack(number, &stack);
    if (is_new) {
        char text[COUNT(stack.frames) * sizeof "\n18446744073709551615"] = "", *end = text;
        for (size_t i = 0; i < stack.count; i++)
            end += sprintf(end, "\n%lu", stack.frames[i]);
        define("stack\n%lu\n%lu%s", number, stack.site ?: stack.frames[0], text);
    }
    return number;
}

static uint32_t unwind(word key, const word *return_slot, word written_at, const void *python)
{
    struct unwinding unwinding = {.first_slot = return_slot};
    if (return_slot)
        _Unwind_Backtrace(take_frame, &unwinding);
    uint32_t stack = number_of(&unwinding, written_at, python);
    size_t size = unwinding.count * sizeof(struct link);
    pthread_mutex_lock(&lock);
    struct sighting *sighting = sighting_count < MOST_SIGHTINGS ? malloc(sizeof *sighting + size) : NULL;
    if (sighting) {
        *sighting = (struct sighting){buckets[key % BUCKETS], key, stack, unwinding.count};
        memcpy(sighting->links, unwinding.links, size);
        STORE(buckets[key % BUCKETS], sighting);
        sighting_count++;
    }
    pthread_mutex_unlock(&lock);
    return stack;
}

/* From the inside out, so that a slot is read only if the frame below it is known to be there. */
static bool is_current(const struct sighting *sighting)
{
    for (uint32_t i = 0; i < sighting->count; i++)
        if (*sighting->links[i].slot != sighting->links[i].address)
            return false;
    return true;
}

uint32_t stack_of(const word *return_slot, word written_at)
{
    const void *python = innermost_python_frame();
    word key = mixed(python_digest(python), operators.current.key);
    key = mixed(key, operators.backward.key + operators.forward_stack);
    if (return_slot)
        key = mixed(mixed(mixed(key, (word)return_slot), *return_slot), written_at);
    for (const struct sighting *sighting = LOAD(buckets[key % BUCKETS]); sighting; sighting = sighting->next)
        if (sighting->key == key && is_current(sighting))
            return sighting->stack;
    return unwind(key, return_slot, written_at, python);
}

uint32_t stack_of_interrupted(word next_instruction)
{
    struct unwinding unwinding = {.interrupted_at = next_instruction};
    _Unwind_Backtrace(take_frame, &unwinding);
    return number_of(&unwinding, 0, innermost_python_frame());
}
