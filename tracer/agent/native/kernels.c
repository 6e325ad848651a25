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
static struct map known_code; /* a set of digests */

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

static void learn_kernels(struct kernel *kernels, word code)
{
    pthread_mutex_lock(&lock);
    for (struct kernel *kernel; (kernel = kernels);) {
        word key = digest(kernel->symbol, strlen(kernel->symbol));
        kernels = kernel->next;
        kernel->code = code;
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
    if (!succeeded(call) || !recording_folder())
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

struct kernel *kernel_named(const char *symbol)
{
    struct kernel *kernel = namesakes(symbol);
    for (const struct kernel *other = kernel; other; other = other->next)
        if (!have_same_arguments(kernel, other))
            return NULL;
    return kernel;
}

/* `OFFSET:BYTES` for each, with commas between, and `*` in place of the colon for a pointer. */
char *describe_arguments(const struct kernel *kernel, void *const *values, const void *block, size_t block_size)
{
    size_t capacity = 1;
    for (uint32_t i = 0; i < kernel->count; i++)
        capacity += 2 * kernel->arguments[i].size + sizeof ",32768:";
    char *text = calloc(1, capacity), *end = text;
    for (uint32_t i = 0; text && i < kernel->count; i++) {
        struct argument argument = kernel->arguments[i];
        if (!values && argument.offset + argument.size > block_size)
            break;
        const uint8_t *bytes = values ? values[i] : (const uint8_t *)block + argument.offset;
        end += sprintf(end, "%s%u%c", i ? "," : "", argument.offset, argument.is_pointer ? '*' : ':');
        for (uint32_t j = 0; bytes && j < argument.size; j++) {
            *end++ = "0123456789abcdef"[bytes[j] >> 4];
            *end++ = "0123456789abcdef"[bytes[j] & 15];
        }
    }
    return text;
}
