/* The lines of Python that a call comes from. Callers release the GIL, and taking it could deadlock, so the
 * interpreter's frames are read directly. They are this thread's own, and stand still while it is here. */
#include "agent.h"

#include <string.h>

#define FIELD(object, offset) (*(char **)((object) + (offset)))

extern const word Py_Version WEAK; /* from Python 3.11 */
extern char PyCode_Type[] WEAK;
int Py_IsInitialized(void) WEAK;
char *PyGILState_GetThisThreadState(void) WEAK;
int PyCode_Addr2Line(const void *code, int offset) WEAK;

/* Byte offsets, from each version's internal headers. */
static const struct offsets {
    word version;
    int c_frame;                      /* in PyThreadState; 0 if `frame` is there itself */
    int frame;                        /* in that, or in _PyCFrame */
    int code, previous, instruction; /* in _PyInterpreterFrame */
    int bytecode;                     /* in PyCodeObject */
    int characters;                   /* in PyASCIIObject */
} versions[] = {
    {0x30b, 56, 8, 32, 48, 56, 184, 48},
    {0x30c, 56, 0, 0, 8, 56, 192, 40},
    {0x30d, 0, 72, 0, 8, 56, 200, 40},
    {0x30e, 0, 72, 0, 8, 56, 208, 40},
};
enum { OBJECT_TYPE = 8, CODE_FILE = 112, CODE_NAME = 128, STRING_STATE = 32, COMPACT_ASCII = 0x60, REFERENCE_TAGS = 3 };

static const struct offsets *running_version(void)
{
    for (size_t i = 0; &Py_Version && PyCode_Addr2Line && PyGILState_GetThisThreadState && i < COUNT(versions); i++)
        if (versions[i].version == Py_Version >> 16)
            return &versions[i];
    return NULL;
}

/* An interpreter that ends frees the frames of its daemon threads, which may still be making calls. */
const void *innermost_python_frame(void)
{
    const struct offsets *at = running_version();
    const char *frame = at && Py_IsInitialized() ? PyGILState_GetThisThreadState() : NULL;
    if (frame && at->c_frame)
        frame = FIELD(frame, at->c_frame);
    return frame ? FIELD(frame, at->frame) : NULL;
}

/* The check of the type also turns away the free-threaded builds, whose objects have a longer header. */
static const char *code_of(const char *frame, const struct offsets *at)
{
    const char *code = (const char *)((word)FIELD(frame, at->code) & ~(word)REFERENCE_TAGS);
    return code && FIELD(code, OBJECT_TYPE) == PyCode_Type ? code : NULL;
}

/* Code is freed, and other code takes its address. */
static word key_of(const char *frame, const char *code, const struct offsets *at)
{
    return (word)FIELD(frame, at->instruction) + ((word)FIELD(code, CODE_FILE) << 20) +
           ((word)FIELD(code, CODE_NAME) << 40);
}

word python_digest(const void *innermost)
{
    const struct offsets *at = innermost ? running_version() : NULL;
    word hash = 1;
    for (const char *frame = innermost, *code; frame; frame = FIELD(frame, at->previous))
        if ((code = code_of(frame, at)))
            hash = mixed(hash, key_of(frame, code, at));
    return hash;
}

static const char *ascii(const char *string, const struct offsets *at)
{
    return (string[STRING_STATE] & COMPACT_ASCII) == COMPACT_ASCII ? string + at->characters : NULL;
}

struct python_frame next_python_frame(const void **next)
{
    const struct offsets *at = running_version();
    for (const char *frame; (frame = *next);) {
        const char *code = code_of(frame, at), *file = code ? ascii(FIELD(code, CODE_FILE), at) : NULL;
        *next = FIELD(frame, at->previous);
        if (file && strcmp(file, "<shim>") != 0 && !strstr(file, "/tracer/agent/hooks/"))
            return (struct python_frame){key_of(frame, code, at) | 1ul << 63, file, ascii(FIELD(code, CODE_NAME), at),
                                         PyCode_Addr2Line(code, FIELD(frame, at->instruction) - code - at->bytecode)};
    }
    return (struct python_frame){0};
}

bool is_interpreter(word address)
{
    return innermost_python_frame() && module_at(address).path == module_at((word)PyCode_Type).path;
}
