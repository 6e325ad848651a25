/* Follows each code object that ROCr loads, to the kernel that a packet's address stands for. Names recur from one
 * code object to the next, so a name alone settles nothing. */
#include "agent.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SYMBOL_KERNEL_OBJECT = 22 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map by_name;    /* the latest of the kernels with a name, which leads to the others */
static struct map by_object;  /* a kernel is never freed */
static struct map by_handle;  /* of a reader or an executable, the digest of its code; of a symbol, its kernel */
static struct map by_function;
static struct map known_code; /* a set of digests */
static struct map announced;  /* by name, what a framework has said of the next kernel that is loaded */

static void *get(const struct map *map, word key)
{
    pthread_mutex_lock(&lock);
    void *value = map_get(map, key);
    pthread_mutex_unlock(&lock);
    return value;
}

static void put(struct map *map, word key, void *value)
{
    pthread_mutex_lock(&lock);
    map_put(map, key, value);
    pthread_mutex_unlock(&lock);
}

static struct kernel *namesakes(const char *symbol) { return get(&by_name, digest(symbol, name_length(symbol))); }

/* `names` are those of its first arguments, with blanks between them. Either text may be empty. */
EXPORT void hipscope_announce_kernel(const char *symbol, const char *operation, const char *names)
{
    char *text, line[1024];
    word key = digest(symbol, strlen(symbol));
    if (asprintf(&text, "%s\n%s", one_line(operation, line, sizeof line), names) < 0)
        return;
    pthread_mutex_lock(&lock);
    free(map_get(&announced, key));
    map_put(&announced, key, text);
    pthread_mutex_unlock(&lock);
}

static void apply_announcement(struct kernel *kernel, word key)
{
    char *rest = map_get(&announced, key);
    map_put(&announced, key, NULL);
    kernel->operation = strsep(&rest, "\n");
    for (uint32_t i = 0; i < kernel->count && rest && *rest; i++)
        kernel->arguments[i].name = strsep(&rest, " ");
}

static void learn_kernels(struct kernel *kernels, word code)
{
    pthread_mutex_lock(&lock);
    for (struct kernel *kernel; (kernel = kernels);) {
        word key = digest(kernel->symbol, strlen(kernel->symbol));
        kernels = kernel->next;
        kernel->code = code;
        apply_announcement(kernel, key);
        kernel->next = map_get(&by_name, key);
        map_put(&by_name, key, kernel);
    }
    map_put(&known_code, code, &known_code);
    pthread_mutex_unlock(&lock);
}

/* It is saved now, before any launch, because the program may free it once it is loaded. */
static void made_reader(struct call *call)
{
    const void *elf = (const void *)call->args[0];
    size_t size = call->args[1];
    if (!succeeded(call) || !recording_folder() || runtime_logs_calls())
        return;
    word code = digest(elf, size);
    if (!get(&known_code, code)) {
        char name[32];
        snprintf(name, sizeof name, ".code/%016lx", code);
        save_file(name, elf, size);
        learn_kernels(kernels_in(elf, size), code);
    }
    put(&by_handle, *(word *)call->args[2], (void *)code);
}

static void loaded_code(struct call *call) { put(&by_handle, call->args[0], get(&by_handle, call->args[2])); }

static void found_symbol(struct call *call)
{
    if (!succeeded(call))
        return;
    word code = (word)get(&by_handle, call->args[0]);
    struct kernel *kernel = namesakes((const char *)call->args[1]);
    while (kernel && kernel->code != code)
        kernel = kernel->next;
    put(&by_handle, *(word *)call->args[3], kernel);
}

static void described_symbol(struct call *call)
{
    if (succeeded(call) && (int)call->args[1] == SYMBOL_KERNEL_OBJECT)
        put(&by_object, *(word *)call->args[2], get(&by_handle, call->args[0]));
}

HOOK(hsa_code_object_reader_create_from_memory, NULL, made_reader)
HOOK(hsa_executable_load_agent_code_object, NULL, loaded_code)
HOOK(hsa_executable_get_symbol_by_name, NULL, found_symbol)
HOOK(hsa_executable_symbol_get_info, NULL, described_symbol)

struct kernel *kernel_at(word kernel_object) { return get(&by_object, kernel_object); }

static bool have_same_arguments(const struct kernel *one, const struct kernel *other)
{
    for (uint32_t i = 0; i < one->count && one->count == other->count; i++)
        if (memcmp(&one->arguments[i], &other->arguments[i], offsetof(struct argument, name)) != 0)
            return false;
    return one->count == other->count;
}

/* ---- The functions that a program launches by. A launch shows which kernel one is. ---- */

void bind_function(word function, struct kernel *kernel)
{
    if (LOAD(kernel->function) != function) {
        put(&by_function, function, kernel);
        STORE(kernel->function, function);
    }
}

/* Their handles may come back as other functions. */
static void unloaded_code(struct call *call)
{
    (void)call;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < by_function.capacity; i++)
        if (by_function.slots[i].value)
            STORE(((struct kernel *)by_function.slots[i].value)->function, 0);
    free(by_function.slots);
    by_function = (struct map){0};
    pthread_mutex_unlock(&lock);
}

HOOK(hsa_executable_destroy, NULL, unloaded_code)

const char *hipKernelNameRef(word function);
const char *hipKernelNameRefByPtr(word host_function, word stream);

/* A compiled kernel is named by an address in its module, and a loaded one by a handle on the heap. */
static const char *symbol_of(word function)
{
    if (module_at(function).path)
        return NEXT(hipKernelNameRefByPtr) ? NEXT(hipKernelNameRefByPtr)(function, 0) : NULL;
    return NEXT(hipKernelNameRef) ? NEXT(hipKernelNameRef)(function) : NULL;
}

/* If several kernels have the name, this stands for what they have in common. */
static struct kernel *kernel_named(const char *symbol)
{
    struct kernel *first = namesakes(symbol), *common;
    if (first && !first->next)
        return first;
    bool agree = first != NULL;
    for (const struct kernel *other = first; other; other = other->next)
        agree &= have_same_arguments(first, other);
    if ((common = calloc(1, sizeof *common)) && agree)
        *common = (struct kernel){.count = first->count, .block_bytes = first->block_bytes,
                                  .arguments = first->arguments};
    return common && (common->symbol = strdup(symbol)) ? common : NULL;
}

struct kernel *kernel_of(word function)
{
    struct kernel *kernel = get(&by_function, function);
    const char *symbol = kernel ? NULL : symbol_of(function);
    if (symbol && (kernel = kernel_named(symbol)))
        put(&by_function, function, kernel);
    return kernel;
}

/* ---- In the records. ---- */

static void define_kernel(const struct kernel *kernel, uint32_t number)
{
    char *arguments = NULL, name[128];
    size_t size;
    FILE *text = open_memstream(&arguments, &size);
    for (const struct argument *each = kernel->arguments; text && each < kernel->arguments + kernel->count; each++)
        fprintf(text, "\n%u %u %lu %s", each->offset, each->size, each->is_pointer,
                one_line(each->name, name, sizeof name));
    if (text && fclose(text) == 0)
        define("kernel\n%u\n%016lx\n%.*s%s", number, kernel->code, (int)strcspn(kernel->symbol, "\n"),
               kernel->symbol, arguments);
    free(arguments);
    if (kernel->operation && *kernel->operation)
        define("operation\n%u\n%s", number, kernel->operation);
}

/* Two threads may both define it, each with a number of its own. */
uint32_t kernel_number(struct kernel *kernel)
{
    static uint32_t count;
    uint32_t number = LOAD(kernel->number);
    if (!number) {
        define_kernel(kernel, number = __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED));
        STORE(kernel->number, number);
    }
    return number;
}
