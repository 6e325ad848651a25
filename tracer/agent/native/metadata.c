/* Where each kernel's arguments lie. Only the MessagePack note of its code object says, and without it the padding
 * and the hidden arguments, which hold stale bytes of the heap, could not be left out of the recording. */
#include "agent.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

enum { NT_AMDGPU_METADATA = 32, MOST_ARGUMENTS = 1024 };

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

size_t name_length(const char *symbol)
{
    size_t length = strlen(symbol);
    return length > 3 && strcmp(symbol + length - 3, ".kd") == 0 ? length - 3 : length;
}

static char *take_text(struct cursor *cursor)
{
    struct item item = take(cursor);
    return item.type == STRING ? strndup(item.text, item.value) : NULL;
}

static void read_argument(struct cursor *cursor, struct kernel *kernel)
{
    struct argument argument = {0};
    struct item kind = {0};
    for (word keys = take_count(cursor, MAP); keys--;) {
        struct item key = take(cursor);
        if (is(key, ".offset"))
            argument.offset = take_count(cursor, NUMBER);
        else if (is(key, ".size"))
            argument.size = take_count(cursor, NUMBER);
        else if (is(key, ".name") && !argument.name)
            argument.name = take_text(cursor);
        else if (is(key, ".value_kind"))
            kind = take(cursor);
        else
            skip(cursor);
    }
    argument.is_pointer = is(kind, "global_buffer");
    word end = (word)argument.offset + argument.size;
    if (starts_with(kind, "hidden_") || end > LARGEST_BLOCK || kernel->count == MOST_ARGUMENTS) {
        free(argument.name);
        return;
    }
    kernel->arguments[kernel->count++] = argument;
    kernel->block_bytes = end > kernel->block_bytes ? end : kernel->block_bytes;
}

static void read_arguments(struct cursor *cursor, struct kernel *kernel)
{
    word count = take_count(cursor, ARRAY);
    kernel->arguments = calloc(count + 1, sizeof *kernel->arguments);
    while (kernel->arguments && count--)
        read_argument(cursor, kernel);
}

static void read_kernel(struct cursor *cursor, struct kernel **found)
{
    struct kernel read = {.next = *found}, *kernel;
    for (word keys = take_count(cursor, MAP); keys--;) {
        struct item key = take(cursor);
        if (is(key, ".symbol") && !read.symbol)
            read.symbol = take_text(cursor);
        else if (is(key, ".args") && !read.arguments)
            read_arguments(cursor, &read);
        else
            skip(cursor);
    }
    if (read.symbol && (kernel = malloc(sizeof *kernel))) {
        read.symbol[name_length(read.symbol)] = 0;
        *kernel = read;
        *found = kernel;
    }
}

static void read_metadata(struct cursor cursor, struct kernel **found)
{
    for (word keys = take_count(&cursor, MAP); keys--;)
        if (is(take(&cursor), "amdhsa.kernels"))
            for (word kernels = take_count(&cursor, ARRAY); kernels--;)
                read_kernel(&cursor, found);
        else
            skip(&cursor);
}

static word padded(word size) { return (size + 3) & ~3ul; }

static void read_notes(const uint8_t *notes, word size, struct kernel **found)
{
    for (word at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
        Elf64_Nhdr note;
        memcpy(&note, notes + at, sizeof note);
        at += sizeof note + padded(note.n_namesz);
        if (note.n_type == NT_AMDGPU_METADATA && at + note.n_descsz <= size)
            read_metadata((struct cursor){notes + at, notes + at + note.n_descsz}, found);
        at += padded(note.n_descsz);
    }
}

struct kernel *kernels_in(const void *elf, size_t size)
{
    struct kernel *found = NULL;
    const Elf64_Ehdr *header = elf;
    if (!elf || size < sizeof *header || memcmp(elf, ELFMAG, SELFMAG) != 0 || header->e_phoff > size ||
        header->e_phnum * sizeof(Elf64_Phdr) > size - header->e_phoff)
        return NULL;
    const Elf64_Phdr *segments = (const void *)((const uint8_t *)elf + header->e_phoff);
    for (const Elf64_Phdr *segment = segments; segment < segments + header->e_phnum; segment++)
        if (segment->p_type == PT_NOTE && segment->p_offset <= size && segment->p_filesz <= size - segment->p_offset)
            read_notes((const uint8_t *)elf + segment->p_offset, segment->p_filesz, &found);
    return found;
}
