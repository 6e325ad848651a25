/* Three kinds of text reach the sink through libc: the runtime's log, Tensile's dump, and what ROCm says on
 * stderr before it aborts. The program's own output passes untouched. */
#undef _FORTIFY_SOURCE /* it makes macros of the functions defined here */
#include "host.h"

#include <execinfo.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CALLER ((word)__builtin_return_address(0))
#define STARTS_WITH(text, length, start) ((length) >= strlen(start) && memcmp(text, start, strlen(start)) == 0)

#define FROM_LIBC(function) static __typeof__(function) *libc_##function(void) { return NEXT(function); }
FROM_LIBC(fopen) FROM_LIBC(fopen64) FROM_LIBC(fwrite) FROM_LIBC(putc)

/* Found at the start. A look-up frees the text of dlerror, which may be just what the program is printing. */
__attribute__((constructor)) static void find_libc(void) { libc_fopen(), libc_fopen64(), libc_fwrite(), libc_putc(); }

/* ---- The runtime's log. ---- */

static ssize_t write_runtime_log(void *is_compilers, const char *lines, size_t length)
{
    if (is_compilers && !STARTS_WITH(lines, length, ":1:") && !STARTS_WITH(lines, length, ":0:"))
        return length;
    flush_tensile_dump();
    write_lines(lines, length);
    STORE(background_lines, background_lines + !is_programs_thread);
    if (STARTS_WITH(lines, length, ":0:")) /* level 0 goes to stderr when logging is off */
        dprintf(STDERR_FILENO, "%.*s", (int)length, lines);
    return length;
}

/* From 6.4 the runtime empties a log that has grown past 2 GiB. This one always seems empty. */
static int seek_runtime_log(void *unused, off64_t *position, int whence)
{
    (void)unused, (void)whence;
    *position = 0;
    return 0;
}

/* `FOLDER/runtime_PID`. Up to ROCm 5.3 it has no pid. */
static bool is_runtime_log(const char *path, const char *mode)
{
    const char *folder = recording_folder();
    if (!folder || !path || *mode == 'r' || strncmp(path, folder, strlen(folder)) != 0)
        return false;
    char name[32];
    snprintf(name, sizeof name, "/runtime_%d", getpid());
    return strcmp(path + strlen(folder), name) == 0 || strcmp(path + strlen(folder), "/runtime") == 0;
}

static FILE *open_runtime_log(word caller)
{
    /* hiprtc has a log of its own, which it opens in every call. Only its errors are kept, and not the source. */
    void *is_compilers = strstr(module_at(caller).path ?: "", "libhiprtc");
    cookie_io_functions_t functions = {.write = write_runtime_log, .seek = seek_runtime_log};
    FILE *log = fopencookie(is_compilers, "w", functions);
    if (log)
        setvbuf(log, NULL, _IOLBF, 0);
    if (!is_compilers)
        runtime_opens_log(caller);
    return log;
}

EXPORT FILE *fopen(const char *path, const char *mode)
{
    return is_runtime_log(path, mode) ? open_runtime_log(CALLER) : libc_fopen()(path, mode);
}

EXPORT FILE *fopen64(const char *path, const char *mode)
{
    return is_runtime_log(path, mode) ? open_runtime_log(CALLER) : libc_fopen64()(path, mode);
}

/* ---- Tensile's dump, which it prints to std::cout. ---- */

enum { DUMP_BYTES = 32 << 10 };

static bool cout_bypasses_stdout, tensile_is_loaded, dump_is_ours;
static pthread_key_t dump_key;
static THREAD_LOCAL struct dump { size_t length; char text[DUMP_BYTES]; } *dump;

static void free_dump(void *unused)
{
    (void)unused;
    flush_tensile_dump();
    free(dump);
    dump = NULL;
}

__attribute__((constructor)) static void prepare(void) { pthread_key_create(&dump_key, free_dump); }

static bool has_tensile(word address)
{
    const char *path = module_at(address).path;
    return path && (strstr(path, "librocblas") || strstr(path, "libhipblaslt"));
}

static char *find_variable(const char *name)
{
    size_t length = strlen(name);
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

/* The dump is switched on here, not in the environment, so only where it can be kept off the terminal. */
EXPORT char *getenv(const char *name)
{
    char *value = find_variable(name);
    if (strcmp(name, "TENSILE_DB") != 0 || !recording_folder() || cout_bypasses_stdout || !has_tensile(CALLER))
        return value;
    tensile_is_loaded = true;
    dump_is_ours = !value;
    return value ? value : "0x40";
}

/* std::ios_base::sync_with_stdio */
EXPORT bool _ZNSt8ios_base15sync_with_stdioEb(bool synchronised)
{
    cout_bypasses_stdout |= !synchronised;
    return NEXT(_ZNSt8ios_base15sync_with_stdioEb)(synchronised);
}

static bool tensile_is_printing(void)
{
    if (dump && dump->length && dump->text[dump->length - 1] != '\n')
        return true;
    void *frames[10];
    for (int count = backtrace(frames, COUNT(frames)); count-- > 0;)
        if (has_tensile((word)frames[count]))
            return true;
    return false;
}

/* A block is held until the launch that follows it, so that the blocks of two threads do not mix. */
void flush_tensile_dump(void)
{
    const char *last = dump ? memrchr(dump->text, '\n', dump->length) : NULL;
    if (!last)
        return;
    size_t whole_lines = last + 1 - dump->text;
    write_lines(dump->text, whole_lines);
    memmove(dump->text, last + 1, dump->length -= whole_lines);
}

/* Says whether the text is to stay off the stream. A dump that the user asked for is only copied. */
static bool take_tensile_text(FILE *stream, const char *text, size_t length)
{
    if (stream != stdout || !tensile_is_loaded || !tensile_is_printing())
        return false;
    if (!dump && (dump = calloc(1, sizeof *dump)))
        pthread_setspecific(dump_key, dump);
    if (dump && length > DUMP_BYTES - dump->length)
        flush_tensile_dump();
    if (dump && length > DUMP_BYTES - dump->length)
        dump->length = 0; /* a line that long is no part of a launch */
    else if (dump) {
        memcpy(dump->text + dump->length, text, length);
        dump->length += length;
    }
    return dump_is_ours;
}

EXPORT int putc(int character, FILE *stream)
{
    char byte = character;
    return take_tensile_text(stream, &byte, 1) ? (unsigned char)byte : libc_putc()(character, stream);
}

/* ---- Last words. They are copied, and still reach stderr. ---- */

EXPORT size_t fwrite(const void *data, size_t size, size_t count, FILE *stream)
{
    size_t length = size * count;
    if (take_tensile_text(stream, data, length))
        return count;
    bool is_guarded = lend((struct range){(word)data, (word)data + length}, (word)RETURN_SLOT);
    if (memmem(data, length < 16 ? length : 16, "rocBLAS error", 13) && has_tensile(CALLER))
        write_lines(data, length);
    size_t done = libc_fwrite()(data, size, count, stream);
    end_system_call(READS, (word)data, done * size, is_guarded, RETURN_SLOT);
    return done;
}

/* ROCr reports a GPU fault on stderr, and never in the runtime's log. */
static void copy_from_rocr(FILE *stream, word caller, const char *format, va_list values)
{
    const char *path = stream == stderr && recording_folder() ? module_at(caller).path : NULL;
    if (!path || !strstr(path, "libhsa-runtime"))
        return;
    char text[1024];
    va_list copy;
    va_copy(copy, values);
    vsnprintf(text, sizeof text, format, copy);
    va_end(copy);
    write_lines(text, strlen(text));
}

EXPORT int fprintf(FILE *stream, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    copy_from_rocr(stream, CALLER, format, values);
    int result = vfprintf(stream, format, values);
    va_end(values);
    return result;
}

EXPORT int __vfprintf_chk(FILE *stream, int flag, const char *format, va_list values);

EXPORT int __fprintf_chk(FILE *stream, int flag, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    copy_from_rocr(stream, CALLER, format, values);
    int result = __vfprintf_chk(stream, flag, format, values);
    va_end(values);
    return result;
}
