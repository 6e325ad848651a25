/* The parts of ../hooks/cupy.py that run for every array. In Python they would double the cost of a small operation.
 * They use Python's stable ABI alone, and run under the GIL. */
#include "agent.h"

typedef void object;
struct method { const char *name; void *function; int flags; const char *doc; };
enum { TUPLE_AND_DICTIONARY = 0x3, ONE_OBJECT = 0x8, VECTOR_AND_NAMES = 0x82 };

extern char _Py_NoneStruct[] WEAK;
extern object *PyExc_Exception WEAK;
object *PyCFunction_NewEx(const struct method *, object *self, object *module) WEAK;
object *PyObject_Call(object *, object *arguments, object *named) WEAK;
object *PyObject_CallFunctionObjArgs(object *, ...) WEAK;
object *PyObject_GetAttr(object *, object *name) WEAK;
int PyObject_SetAttrString(object *, const char *name, object *value) WEAK;
object *PyTuple_GetItem(object *, long index) WEAK;
object *PyUnicode_InternFromString(const char *) WEAK;
int PyUnicode_CompareWithASCIIString(object *, const char *) WEAK;
object *PyWeakref_NewRef(object *, object *callback) WEAK;
const char *PyBytes_AsString(object *) WEAK;
word PyLong_AsUnsignedLong(object *) WEAK;
void *PyThreadState_Get(void) WEAK;
word PyThreadState_GetID(void *) WEAK;
object *PyErr_Occurred(void) WEAK;
int PyErr_ExceptionMatches(object *) WEAK;
void PyErr_Fetch(object **type, object **error, object **traceback) WEAK;
void PyErr_NormalizeException(object **type, object **error, object **traceback) WEAK;
void Py_IncRef(object *) WEAK;
void Py_DecRef(object *) WEAK;

#define NONE ((object *)_Py_NoneStruct)
#define OWNED __attribute__((cleanup(release))) object
#define CALLED(...) PyObject_CallFunctionObjArgs(__VA_ARGS__, NULL)
#define INTERNED(text) ({ static object *name; name ?: (name = PyUnicode_InternFromString(text)); })
/* None has no attributes here, and a failure is passed on. */
#define GET(owner, attribute) (owner == NONE ? nothing() : owner ? PyObject_GetAttr(owner, INTERNED(attribute)) : NULL)

static object *enrol, *make, *current_stream, *describe, *stop; /* attributes of the hook */
static THREAD_LOCAL object *newest; /* a weak reference to the latest array that this thread began to make */

static void release(object **reference) { Py_DecRef(*reference); }
static object *nothing(void) { return Py_IncRef(NONE), NONE; }

/* An interrupt is the program's. Any other error ends the hook, and the program goes on. */
static object *outcome(void)
{
    if (!PyErr_Occurred())
        return nothing();
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return NULL;
    OWNED *type = NULL;
    OWNED *error = NULL;
    OWNED *traceback = NULL;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    return CALLED(stop, error);
}

/* CuPy passes every argument by name. Looking past the last name raises. */
static word number_named(object *const *values, object *names, const char *wanted)
{
    object *name;
    for (long i = 0; (name = PyTuple_GetItem(names, i)); i++)
        if (PyUnicode_CompareWithASCIIString(name, wanted) == 0)
            return PyLong_AsUnsignedLong(values[i]);
    return 0;
}

/* Of the thread's newest array, if that has its type but no memory yet. Else None. */
static object *description(void)
{
    OWNED *array = newest ? CALLED(newest) : nothing();
    OWNED *data = GET(array, "data");
    OWNED *dtype = data == NONE ? GET(array, "dtype") : data ? nothing() : NULL;
    if (!dtype || dtype == NONE)
        return dtype ? nothing() : NULL;
    OWNED *shape = GET(array, "shape");
    return shape ? CALLED(describe, dtype, shape) : NULL;
}

static object *take(object *self, object *const *values, long unnamed, object *names)
{
    (void)self;
    word address = number_named(values + unnamed, names, "mem_ptr");
    word size = number_named(values + unnamed, names, "size");
    OWNED *text = PyErr_Occurred() ? NULL : description();
    OWNED *stream = text ? CALLED(current_stream) : NULL;
    OWNED *handle = GET(stream, "ptr");
    word stream_address = handle ? PyLong_AsUnsignedLong(handle) : 0;
    if (!PyErr_Occurred())
        hipscope_declare_from_python(TAKE, address, size, stream_address, "CuPy",
                                     text == NONE ? NULL : PyBytes_AsString(text));
    return outcome();
}

static object *drop(object *self, object *const *values, long unnamed, object *names)
{
    (void)self;
    word address = number_named(values + unnamed, names, "mem_ptr");
    if (!PyErr_Occurred())
        hipscope_declare_from_python(DROP, address, 0, 0, NULL, NULL);
    return outcome();
}

/* A thread that Python did not start gets a new state, without our hook, each time that it enters Python. */
static object *note_array(object *self, object *array)
{
    static THREAD_LOCAL word enrolled;
    word state = PyThreadState_GetID(PyThreadState_Get());
    if (state != enrolled)
        enrolled = state, Py_DecRef(CALLED(enrol));
    Py_DecRef(newest);
    newest = PyErr_Occurred() ? NULL : PyWeakref_NewRef(array, NULL);
    return (void)self, outcome();
}

static object *new_array(object *self, object *arguments, object *named)
{
    OWNED *array = PyObject_Call(make, arguments, named);
    OWNED *noted = array ? note_array(self, array) : NULL;
    return noted ? Py_IncRef(array), array : NULL;
}

/* Gives the hook the methods below. */
EXPORT void hipscope_equip_cupy_hook(object *hook)
{
    static const struct method methods[] = {
        {"alloc_preprocess", nothing, VECTOR_AND_NAMES, NULL},  {"alloc_postprocess", nothing, VECTOR_AND_NAMES, NULL},
        {"malloc_preprocess", nothing, VECTOR_AND_NAMES, NULL}, {"malloc_postprocess", take, VECTOR_AND_NAMES, NULL},
        {"free_preprocess", drop, VECTOR_AND_NAMES, NULL},      {"free_postprocess", nothing, VECTOR_AND_NAMES, NULL},
        {"new_array", new_array, TUPLE_AND_DICTIONARY, NULL},   {"note_array", note_array, ONE_OBJECT, NULL}};
    enrol = GET(hook, "enrol"), make = GET(hook, "make"), current_stream = GET(hook, "current_stream");
    describe = GET(hook, "describe"), stop = GET(hook, "stop");
    for (size_t i = 0; i < COUNT(methods); i++) {
        OWNED *method = PyCFunction_NewEx(&methods[i], NULL, NULL);
        PyObject_SetAttrString(hook, methods[i].name, method);
    }
}
