/* From the address of a kernel descriptor to the kernel's name and argument layout.
 * The loader copies a code object's ELF header, notes and dynamic symbols into "VRAM" with the
 * code, so all of this is read from there, without asking the runtime. */
#include "nullgpu.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

/* ---- Just enough MessagePack to walk the AMDGPU metadata note. ---- */

struct item {
    enum { NUMBER, STRING, ARRAY, MAP, OTHER } type;
    uint64_t value; /* the number, or the length, or the count */
    const char *text;
};

static uint64_t big_endian(const uint8_t **cursor, int bytes)
{
    uint64_t value = 0;
    while (bytes--)
        value = value << 8 | *(*cursor)++;
    return value;
}

static struct item next_item(const uint8_t **cursor)
{
    uint8_t tag = *(*cursor)++;
    struct item item = {OTHER, 0, NULL};
    if (tag < 0x80) item = (struct item){NUMBER, tag};
    else if (tag < 0x90) item = (struct item){MAP, tag & 15};
    else if (tag < 0xa0) item = (struct item){ARRAY, tag & 15};
    else if (tag < 0xc0) item = (struct item){STRING, tag & 31};
    else if (tag == 0xca || tag == 0xcb) *cursor += 4 << (tag - 0xca);
    else if (tag >= 0xcc && tag <= 0xd3) item = (struct item){NUMBER, big_endian(cursor, 1 << (tag & 3))};
    else if (tag >= 0xd9 && tag <= 0xdb) item = (struct item){STRING, big_endian(cursor, 1 << (tag - 0xd9))};
    else if (tag == 0xdc || tag == 0xdd) item = (struct item){ARRAY, big_endian(cursor, 2 << (tag & 1))};
    else if (tag == 0xde || tag == 0xdf) item = (struct item){MAP, big_endian(cursor, 2 << (tag & 1))};
    if (item.type == STRING) {
        item.text = (const char *)*cursor;
        *cursor += item.value;
    }
    return item;
}

static void skip_value(const uint8_t **cursor)
{
    for (uint64_t pending = 1; pending; pending--) {
        struct item item = next_item(cursor);
        pending += item.type == ARRAY ? item.value : item.type == MAP ? 2 * item.value : 0;
    }
}

static bool is_text(struct item item, const char *text)
{
    return item.type == STRING && item.value == strlen(text) && !memcmp(item.text, text, item.value);
}

/* Where the value of `key` starts in the map at `cursor`, or NULL. */
static const uint8_t *member(const uint8_t *cursor, const char *key)
{
    struct item map = next_item(&cursor);
    for (uint64_t i = 0; map.type == MAP && i < map.value; i++) {
        if (is_text(next_item(&cursor), key))
            return cursor;
        skip_value(&cursor);
    }
    return NULL;
}

static struct item scalar(const uint8_t *map, const char *key)
{
    const uint8_t *cursor = member(map, key);
    return cursor ? next_item(&cursor) : (struct item){OTHER};
}

static void read_arguments(const uint8_t *entry, struct kernel *kernel)
{
    kernel->kernarg_bytes = scalar(entry, ".kernarg_segment_size").value;
    const uint8_t *arg = member(entry, ".args");
    for (uint64_t left = arg ? next_item(&arg).value : 0; left--; skip_value(&arg)) {
        struct item kind = scalar(arg, ".value_kind");
        kernel->wants_heap |= is_text(kind, "hidden_heap_v1");
        if ((kind.value > 7 && !memcmp(kind.text, "hidden_", 7)) || kernel->arg_count == MAX_ARGS)
            continue;
        __typeof__(kernel->args[0]) *slot = &kernel->args[kernel->arg_count++];
        slot->offset = scalar(arg, ".offset").value;
        slot->size = scalar(arg, ".size").value;
        slot->is_pointer = is_text(kind, "global_buffer");
    }
}

static bool read_metadata(const uint8_t *metadata, const char *symbol, struct kernel *kernel)
{
    const uint8_t *entry = member(metadata, "amdhsa.kernels");
    for (uint64_t left = entry ? next_item(&entry).value : 0; left--; skip_value(&entry))
        if (is_text(scalar(entry, ".symbol"), symbol)) {
            read_arguments(entry, kernel);
            return true;
        }
    return false;
}

/* ---- The loaded ELF image. ---- */

static uint64_t image_holding(uint64_t address)
{
    uint64_t floor = allocation_base(address);
    for (uint64_t page = address & -(uint64_t)PAGE; floor && page >= floor; page -= PAGE) {
        const Elf64_Ehdr *header = host_address(page);
        if (!memcmp(header->e_ident, ELFMAG, SELFMAG) && header->e_machine == EM_AMDGPU)
            return page;
    }
    return 0;
}

#define FOR_SEGMENTS(segment, image, kind) \
    for (const Elf64_Phdr *segment = (const void *)(image + ((const Elf64_Ehdr *)image)->e_phoff), \
                          *end = segment + ((const Elf64_Ehdr *)image)->e_phnum; \
         segment < end; segment++) \
        if (segment->p_type == kind)

static const char *symbol_at(const uint8_t *image, uint64_t offset)
{
    uint64_t tables[DT_SYMTAB + 1] = {0};
    FOR_SEGMENTS(segment, image, PT_DYNAMIC)
        for (const Elf64_Dyn *d = (const void *)(image + segment->p_vaddr); d->d_tag != DT_NULL; d++)
            if (d->d_tag <= DT_SYMTAB)
                tables[d->d_tag] = d->d_un.d_ptr;
    if (!tables[DT_SYMTAB] || !tables[DT_STRTAB])
        return NULL;
    /* The symbol table ends where the next table starts. */
    uint64_t table_end = tables[DT_HASH] > tables[DT_SYMTAB] ? tables[DT_HASH] : tables[DT_STRTAB];
    for (const Elf64_Sym *s = (const void *)(image + tables[DT_SYMTAB]);
         (const uint8_t *)(s + 1) <= image + table_end; s++)
        if (s->st_value == offset && ELF64_ST_TYPE(s->st_info) == STT_OBJECT)
            return (const char *)image + tables[DT_STRTAB] + s->st_name;
    return NULL;
}

static void read_notes(const uint8_t *image, const char *symbol, struct kernel *kernel)
{
    enum { NT_AMDGPU_METADATA = 32 };
    FOR_SEGMENTS(segment, image, PT_NOTE)
        for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= segment->p_filesz;) {
            const Elf64_Nhdr *note = (const void *)(image + segment->p_vaddr + at);
            uint64_t head = sizeof *note + ((note->n_namesz + 3) & ~3u);
            if (note->n_type == NT_AMDGPU_METADATA &&
                read_metadata((const uint8_t *)note + head, symbol, kernel))
                return;
            at += head + ((note->n_descsz + 3) & ~3u);
        }
}

/* Only the command processor calls this, so the cache needs no lock. */
const struct kernel *kernel_at(uint64_t kernel_object)
{
    static struct entry {
        uint64_t address, image;
        uint8_t descriptor[64]; /* notices another code object loaded at the same address */
        const char *symbol;
        struct kernel kernel;
    } *cache[4093];
    struct entry **slot = &cache[kernel_object / 64 % (sizeof cache / sizeof *cache)];
    struct entry *e = *slot ? *slot : (*slot = calloc(1, sizeof **slot));

    if (e->address == kernel_object && !memcmp(e->descriptor, host_address(kernel_object), 64) &&
        (!e->symbol || (allocation_base(e->image) &&
                        !strncmp(e->symbol, e->kernel.name, strlen(e->kernel.name)))))
        return &e->kernel;

    free(e->kernel.name);
    *e = (struct entry){.address = kernel_object};
    memcpy(e->descriptor, host_address(kernel_object), 64);
    e->image = image_holding(kernel_object);
    const uint8_t *image = host_address(e->image);
    if (e->image && (e->symbol = symbol_at(image, kernel_object - e->image))) {
        const char *suffix = strrchr(e->symbol, '.'); /* descriptors are named KERNEL.kd */
        e->kernel.name = strndup(e->symbol, suffix ? (size_t)(suffix - e->symbol) : strlen(e->symbol));
        read_notes(image, e->symbol, &e->kernel);
    }
    return &e->kernel;
}

uint64_t kernel_arg(const struct kernel *kernel, const uint8_t *kernarg, int index)
{
    uint64_t value = 0;
    uint32_t size = kernel->args[index].size;
    memcpy(&value, kernarg + kernel->args[index].offset, size < sizeof value ? size : sizeof value);
    return value;
}
