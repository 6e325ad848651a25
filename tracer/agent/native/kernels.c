/* Where each kernel's arguments lie. Only the MessagePack note of its code object says, and without it the padding
 * and the hidden arguments, which hold stale bytes of the heap, could not be left out of the recording. */
#include "agent.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NT_AMDGPU_METADATA = 32, MOST_ARGUMENTS = 1024, LARGEST_BLOCK = 32 << 10 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map by_name, by_object;

/* ---- As much MessagePack as the note uses. Past the end, every item is OTHER. ---- */

struct cursor { const uint8_t *at, *end; };
struct item {
    enum { OTHER, NUMBER, STRING, ARRAY, MAP } type;
    word value; /* the number, the length or the count */
    const char *text;
};

static word take_bytes(struct cursor *cursor, int count)
{
    word value = 0;
    for (; count > 0 && cursor->at < cursor->end; count--)
        value = value << 8 | *cursor->at++;
    return value;
}

static struct item take_head(struct cursor *cursor)
{
    uint8_t tag = cursor->at < cursor->end ? *cursor->at++ : 0xc0;
    switch (tag) {
    case 0x00 ... 0x7f: return (struct item){NUMBER, tag, NULL};
    case 0x80 ... 0x8f: return (struct item){MAP, tag & 15, NULL};
    case 0x90 ... 0x9f: return (struct item){ARRAY, tag & 15, NULL};
    case 0xa0 ... 0xbf: return (struct item){STRING, tag & 31, NULL};
    case 0xca ... 0xd3: return (struct item){NUMBER, take_bytes(cursor, 1 << (tag & 3)), NULL};
    case 0xd9 ... 0xdb: return (struct item){STRING, take_bytes(cursor, 1 << (tag - 0xd9)), NULL};
    case 0xdc ... 0xdd: return (struct item){ARRAY, take_bytes(cursor, 2 << (tag & 1)), NULL};
    case 0xde ... 0xdf: return (struct item){MAP, take_bytes(cursor, 2 << (tag & 1)), NULL};
    default: return (struct item){OTHER, 0, NULL};
    }
}

static struct item take(struct cursor *cursor)
{
    struct item item = take_head(cursor);
    word left = cursor->end - cursor->at;
    if (item.type > NUMBER && item.value > left)
        item.value = left;
    if (item.type == STRING) {
        item.text = (const char *)cursor->at;
        cursor->at += item.value;
    }
    return item;
}

static word take_count(struct cursor *cursor, unsigned type)
{
    struct item item = take(cursor);
    return item.type == type ? item.value : 0;
}

static void skip(struct cursor *cursor)
{
    for (word left = 1; left && cursor->at < cursor->end; left--) {
        struct item item = take(cursor);
        left += item.type == ARRAY ? item.value : item.type == MAP ? 2 * item.value : 0;
    }
}

static bool starts_with(struct item item, const char *text)
{
    return item.type == STRING && item.value >= strlen(text) && memcmp(item.text, text, strlen(text)) == 0;
}

static bool is(struct item item, const char *text) { return item.value == strlen(text) && starts_with(item, text); }

/* ---- The note. ---- */

static word name_key(const char *name, size_t length)
{
    if (length > 3 && memcmp(name + length - 3, ".kd", 3) == 0)
        length -= 3;
    word hash = 0xcbf29ce484222325; /* FNV-1a */
    while (length--)
        hash = (hash ^ (uint8_t)*name++) * 0x100000001b3;
    return hash | 1;
}

static void read_argument(struct cursor *cursor, struct layout *layout)
{
    struct argument argument = {0};
    struct item kind = {0};
    for (word keys = take_count(cursor, MAP); keys--;) {
        struct item key = take(cursor);
        if (is(key, ".offset"))
            argument.offset = take_count(cursor, NUMBER);
        else if (is(key, ".size"))
            argument.size = take_count(cursor, NUMBER);
        else if (is(key, ".value_kind"))
            kind = take(cursor);
        else
            skip(cursor);
    }
    argument.is_pointer = is(kind, "global_buffer");
    if (!starts_with(kind, "hidden_") && (word)argument.offset + argument.size <= LARGEST_BLOCK)
        layout->arguments[layout->count++] = argument;
}

static struct layout *read_arguments(struct cursor *cursor)
{
    word count = take_count(cursor, ARRAY);
    struct layout *layout = calloc(1, sizeof *layout + count * sizeof(struct argument));
    while (layout && count--)
        read_argument(cursor, layout);
    return layout;
}

static void remember(word key, struct layout *layout)
{
    pthread_mutex_lock(&lock);
    struct layout *known = map_get(&by_name, key);
    if (known && known->count == layout->count &&
        memcmp(known->arguments, layout->arguments, layout->count * sizeof(struct argument)) == 0)
        free(layout);
    else {
        layout->ambiguous = known != NULL;
        map_put(&by_name, key, layout);
    }
    pthread_mutex_unlock(&lock);
}

static void read_kernel(struct cursor *cursor)
{
    struct layout *layout = NULL;
    struct item symbol = {0};
    for (word keys = take_count(cursor, MAP); keys--;) {
        struct item key = take(cursor);
        if (is(key, ".symbol"))
            symbol = take(cursor);
        else if (is(key, ".args") && !layout)
            layout = read_arguments(cursor);
        else
            skip(cursor);
    }
    layout = layout ? layout : calloc(1, sizeof *layout);
    if (layout && symbol.type == STRING && layout->count <= MOST_ARGUMENTS)
        remember(name_key(symbol.text, symbol.value), layout);
    else
        free(layout);
}

static void read_metadata(struct cursor cursor)
{
    for (word keys = take_count(&cursor, MAP); keys--;)
        if (is(take(&cursor), "amdhsa.kernels"))
            for (word kernels = take_count(&cursor, ARRAY); kernels--;)
                read_kernel(&cursor);
        else
            skip(&cursor);
}

static word padded(word size) { return (size + 3) & ~3ul; }

static void read_notes(const uint8_t *notes, word size)
{
    for (word at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
        Elf64_Nhdr note;
        memcpy(&note, notes + at, sizeof note);
        at += sizeof note + padded(note.n_namesz);
        if (note.n_type == NT_AMDGPU_METADATA && at + note.n_descsz <= size)
            read_metadata((struct cursor){notes + at, notes + at + note.n_descsz});
        at += padded(note.n_descsz);
    }
}

void learn_code_object(const void *elf, size_t size)
{
    const Elf64_Ehdr *header = elf;
    if (!elf || size < sizeof *header || memcmp(elf, ELFMAG, SELFMAG) != 0 || header->e_phoff > size ||
        header->e_phnum * sizeof(Elf64_Phdr) > size - header->e_phoff)
        return;
    const Elf64_Phdr *segments = (const void *)((const uint8_t *)elf + header->e_phoff);
    for (const Elf64_Phdr *segment = segments; segment < segments + header->e_phnum; segment++)
        if (segment->p_type == PT_NOTE && segment->p_offset <= size && segment->p_filesz <= size - segment->p_offset)
            read_notes((const uint8_t *)elf + segment->p_offset, segment->p_filesz);
}

/* ---- Look-ups. A layout is never freed. ---- */

static const struct layout *look_up(const struct map *map, word key)
{
    pthread_mutex_lock(&lock);
    const struct layout *layout = map_get(map, key);
    pthread_mutex_unlock(&lock);
    return layout;
}

const struct layout *layout_named(const char *name) { return look_up(&by_name, name_key(name, strlen(name))); }
const struct layout *layout_at(word kernel_object) { return look_up(&by_object, kernel_object); }

void learn_kernel_object(word kernel_object, const char *symbol)
{
    const struct layout *layout = layout_named(symbol);
    pthread_mutex_lock(&lock);
    map_put(&by_object, kernel_object, (void *)layout);
    pthread_mutex_unlock(&lock);
}

/* `OFFSET:BYTES` for each, with commas between, and `*` in place of the colon for a pointer. */
char *describe_arguments(const struct layout *layout, void *const *values, const void *block, size_t block_size)
{
    size_t capacity = 1;
    for (uint32_t i = 0; i < layout->count; i++)
        capacity += 2 * layout->arguments[i].size + sizeof ",32768:";
    char *text = calloc(1, capacity), *end = text;
    for (uint32_t i = 0; text && i < layout->count; i++) {
        struct argument argument = layout->arguments[i];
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
