/* Debian builds ROCr without the hook that offers its function table to librocprofiler-register. Named first in
 * HSA_TOOLS_LIB, this makes the same call, to the library in the folder NULLGPU_SDK. It also offers a ROCTx table of
 * its own, and opens a range through it. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef int offer(const char *name, uint32_t (*import)(void), uint32_t version, void **tables, uint64_t count,
                  uint64_t *id);

static uint32_t import(void) { return 10000; }
static int with_text(const char *text) { return (void)text, 0; }
static int without(void) { return 0; }

/* The start of roctxCoreApiTable_t. The control and naming tables are empty. */
static struct {
    uint64_t size;
    int (*mark)(const char *), (*push)(const char *), (*pop)(void);
} markers = {sizeof markers, with_text, with_text, without};
static uint64_t empty[2] = {sizeof(uint64_t), sizeof(uint64_t)};

bool OnLoad(void *table, uint64_t version, uint64_t failed_count, const char *const *failed_tools)
{
    char path[4096];
    uint64_t id;
    snprintf(path, sizeof path, "%s/librocprofiler-register.so.0", getenv("NULLGPU_SDK"));
    void *library = dlopen(path, RTLD_LAZY | RTLD_GLOBAL);
    offer *offer_tables = library ? dlsym(library, "rocprofiler_register_library_api_table") : NULL;
    if (!offer_tables) {
        fprintf(stderr, "nullgpu: %s\n", dlerror());
        abort();
    }
    offer_tables("hsa", import, 11500, &table, 1, &id);
    offer_tables("roctx", import, 10000, (void *[]){&markers, &empty[0], &empty[1]}, 3, &id);
    markers.push("seen by the SDK alone");
    markers.pop();
    return true;
}
