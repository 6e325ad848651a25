/* A process starts with the runtime's full log switched on, so one that the hooks never reach is still recorded.
 * If a hook is reached before the runtime has read its settings, the log is turned down to its errors. */
#include "agent.h"

#include <ctype.h>
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LEVEL "AMD_LOG_LEVEL="

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static enum { UNDECIDED, RECORDS, LOG } source;
static const char *why_log;
static bool has_started;
THREAD_LOCAL bool is_programs_thread;
word background_lines;

/* The runtime reads `environ` itself. The pointer is swapped, since a string given to putenv may be read-only. */
static void set_level(char *setting)
{
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, LEVEL, strlen(LEVEL)) == 0)
            *entry = setting;
}

/* Its parent may have turned it down. */
__attribute__((constructor)) static void prepare(void)
{
    if (source == UNDECIDED && recording_folder())
        set_level(LEVEL "5");
}

/* Each is named, so that the launcher can have it hooked next time. */
static bool has_unknown_functions(word runtime_address)
{
    Dl_info found;
    struct link_map *module;
    const char *names = NULL;
    word size = 0;
    bool has_any = false;
    if (!dladdr1((void *)runtime_address, &found, (void **)&module, RTLD_DL_LINKMAP))
        return true;
    for (const ElfW(Dyn) *entry = module->l_ld; entry->d_tag; entry++)
        if (entry->d_tag == DT_STRTAB)
            names = (const char *)entry->d_un.d_ptr;
        else if (entry->d_tag == DT_STRSZ)
            size = entry->d_un.d_val;
    void *library = dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    for (const char *name = names; library && name < names + size; name += strlen(name) + 1)
        if (strncmp(name, "hip", 3) == 0 && isupper(name[3]) && !hook_named(name) && real_dlsym()(library, name)) {
            record_fact("unknown name=%s", name);
            has_any = true;
        }
    return has_any;
}

/* Only its log shows how a launch of those releases crashes. */
static bool is_before_5_7(word runtime_address)
{
    char path[PATH_MAX];
    const char *name = realpath(module_at(runtime_address).path ?: "", path) ? strrchr(path, '/') + 1 : "";
    return strstr(name, "amdhip64") && !next_symbol("hipGetDevicePropertiesR0600") &&
           strverscmp(name, "libamdhip64.so.5.7") < 0;
}

static const char *reason_for_log(word runtime_address)
{
    const char *direct = getenv("AMD_DIRECT_DISPATCH");
    if (direct && (strcmp(direct, "0") == 0 || strcmp(direct, "false") == 0))
        return "AMD_DIRECT_DISPATCH is off";
    if (is_before_5_7(runtime_address))
        return "the runtime is older than ROCm 5.7";
    return has_unknown_functions(runtime_address) ? "the runtime has functions that are new to hipscope" : NULL;
}

bool records_hip_calls(void)
{
    word runtime_address = LOAD(source) == UNDECIDED && recording_folder() ? (word)next_symbol("hipMalloc") : 0;
    if (runtime_address) {
        const char *reason = reason_for_log(runtime_address); /* it takes the loader's lock */
        pthread_mutex_lock(&lock);
        if (source == UNDECIDED) {
            why_log = reason;
            set_level(reason ? LEVEL "5" : LEVEL "2");
            STORE(source, reason ? LOG : RECORDS);
        }
        pthread_mutex_unlock(&lock);
    }
    return LOAD(source) == RECORDS;
}

bool runtime_logs_calls(void) { return LOAD(source) == LOG; }

/* It has read its settings by now. */
void runtime_opens_log(word runtime_address)
{
    const char *reason = LOAD(source) == UNDECIDED ? reason_for_log(runtime_address) : NULL;
    pthread_mutex_lock(&lock);
    if (source == UNDECIDED) {
        why_log = reason ?: "the runtime is linked statically, or was reached without the preloaded library";
        STORE(source, LOG);
    }
    bool is_first = !has_started;
    STORE(has_started, true);
    pthread_mutex_unlock(&lock);
    if (!is_first)
        return;
    record_fact("runtime text=%s", module_at(runtime_address).path ?: "");
    if (why_log)
        record_fact("fallback text=%s", why_log);
}

/* ---- What the log would have said of the runtime and its devices. ---- */

int hipRuntimeGetVersion(int *version), hipGetDeviceCount(int *count);
int hipGetDeviceProperties(void *properties, int device), hipGetDevicePropertiesR0600(void *properties, int device);

#define FIELD(type, offset) (*(type *)(properties + (offset)))

static void describe_device(int device)
{
    static const struct offsets { int arch, units, memory, threads, shared; } /* in hipDeviceProp_t */
        before_6 = {396, 336, 256, 280, 264}, from_6 = {1160, 388, 288, 320, 296};
    const struct offsets *at = NEXT(hipGetDevicePropertiesR0600) ? &from_6 : &before_6;
    char *properties = calloc(1, 4096), name[256];
    if (properties && (NEXT(hipGetDevicePropertiesR0600) ?: NEXT(hipGetDeviceProperties))(properties, device) == 0)
        record_fact("device number=%d arch=%.*s compute_units=%d memory_bytes=%lu max_threads_per_block=%d "
                    "max_shared_bytes=%lu text=%s",
                    device, (int)strcspn(properties + at->arch, ":"), properties + at->arch, FIELD(int, at->units),
                    FIELD(word, at->memory), FIELD(int, at->threads), FIELD(word, at->shared),
                    one_line(properties, name, sizeof name));
    free(properties);
}

/* Before ROCm 7 these calls clear the thread's last error, which is why one must just have succeeded. */
bool describe_runtime(void)
{
    static bool is_described;
    int version, count;
    if (!LOAD(has_started) || __atomic_exchange_n(&is_described, true, __ATOMIC_ACQ_REL))
        return LOAD(has_started);
    if (NEXT(hipRuntimeGetVersion)(&version) == 0)
        record_fact("version text=%d.%d.%d", version / 10000000, version / 100000 % 100, version % 100000);
    if (NEXT(hipGetDeviceCount)(&count) == 0)
        for (int device = 0; device < count; device++)
            describe_device(device);
    return true;
}
