/* The line of Python that a call comes from. Callers release the GIL, and taking it could deadlock, so the
 * interpreter's frames are read directly. They are this thread's own, and stand still while it is here. */
#include "agent.h"

#include <string.h>

#define WEAK __attribute__((weak, visibility("default")))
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
enum { OBJECT_TYPE = 8, CODE_FILE = 112, STRING_STATE = 32, COMPACT_ASCII = 0x60, REFERENCE_TAGS = 3, MOST_FRAMES = 200 };

static const struct offsets *running_version(void)
{
    for (size_t i = 0; &Py_Version && PyCode_Addr2Line && PyGILState_GetThisThreadState && i < COUNT(versions); i++)
        if (versions[i].version == Py_Version >> 16)
            return &versions[i];
    return NULL;
}

/* The check of the type also turns away the free-threaded builds, whose objects have a longer header. */
static struct python_place place_of(const char *frame, const struct offsets *at)
{
    const char *code = (const char *)((word)FIELD(frame, at->code) & ~(word)REFERENCE_TAGS);
    if (!code || FIELD(code, OBJECT_TYPE) != PyCode_Type)
        return (struct python_place){0};
    const char *file = FIELD(code, CODE_FILE), *instruction = FIELD(frame, at->instruction);
    if ((file[STRING_STATE] & COMPACT_ASCII) != COMPACT_ASCII || strcmp(file + at->characters, "<shim>") == 0)
        return (struct python_place){0};
    return (struct python_place){(word)instruction, file + at->characters, code, instruction - code - at->bytecode};
}

static bool is_installed(const char *file)
{
    return strstr(file, "/lib/python3") || strstr(file, "/site-packages/") || strncmp(file, "<frozen", 7) == 0;
}

struct python_place python_place(void)
{
    const struct offsets *at = running_version();
    /* An interpreter that ends frees the frames of its daemon threads, which may still be making calls. */
    const char *frame = at && Py_IsInitialized() ? PyGILState_GetThisThreadState() : NULL;
    if (frame && at->c_frame)
        frame = FIELD(frame, at->c_frame);
    frame = frame ? FIELD(frame, at->frame) : NULL;
    struct python_place innermost = {0};
    for (int depth = 0; frame && depth < MOST_FRAMES; depth++, frame = FIELD(frame, at->previous)) {
        struct python_place place = place_of(frame, at);
        /* The outermost frame may be only the script that pip wrote to start a package. */
        if (place.file && !is_installed(place.file) && !strstr(place.file, "/bin/"))
            return place;
        innermost = innermost.file ? innermost : place;
    }
    return innermost;
}

int python_line(struct python_place place) { return PyCode_Addr2Line(place.code, place.offset); }
