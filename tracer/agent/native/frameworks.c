/* Starts the hooks of ../hooks in a Python that imports a framework. Each loads an extension module while it is being
 * imported, and Python finds a module's entry with dlsym. So neither the path nor `sitecustomize` is touched. */
#include "agent.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FILE_INPUT = 257, MOST_FAILURES = 8 };

int PyGILState_Check(void) WEAK;
void *PyImport_GetModuleDict(void) WEAK;
void *PyDict_GetItemString(void *dictionary, const char *key) WEAK;
void *Py_BuildValue(const char *format, ...) WEAK;
void *PyRun_StringFlags(const char *code, int start, void *globals, void *locals, void *flags) WEAK;
void PyErr_Clear(void) WEAK;
void Py_DecRef(void *object) WEAK;

static const char STARTER[] =
    "import sys\n"
    "package = sys.modules.setdefault('_hipscope_hooks', type(sys)('_hipscope_hooks'))\n"
    "package.__path__ = [folder]\n"
    "from _hipscope_hooks.start import hook_once_imported\n"
    "hook_once_imported(framework)\n";

static char *hooks_folder;
static char *failures[MOST_FAILURES];
static int opened_in; /* a sink_generation */

__attribute__((constructor)) static void prepare(void)
{
    const char *folder = getenv("HIPSCOPE_HOOKS");
    hooks_folder = folder && *folder ? strdup(folder) : NULL;
}

/* Whether this process has used ROCm. Until it has, a hook must not give it a file. */
EXPORT bool hipscope_is_recording(void) { return LOAD(opened_in) == sink_generation; }

/* Only under the GIL. */
EXPORT void hipscope_hook_failed(const char *text)
{
    char line[1024];
    size_t i = 0;
    while (i < MOST_FAILURES - 1 && failures[i])
        i++;
    STORE(failures[i], strdup(one_line(text, line, sizeof line)));
    if (hipscope_is_recording())
        record_fact("unhooked text=%s", line);
}

static void record_failures(void)
{
    STORE(opened_in, sink_generation);
    for (size_t i = 0; i < MOST_FAILURES && LOAD(failures[i]); i++)
        record_fact("unhooked text=%s", failures[i]);
}

WHEN_SINK_OPENS(record_failures)

static void start_hook(const char *framework)
{
    char text[128];
    void *globals = Py_BuildValue("{s:s,s:s}", "folder", hooks_folder, "framework", framework);
    void *result = globals ? PyRun_StringFlags(STARTER, FILE_INPUT, globals, globals, NULL) : NULL;
    if (!result) {
        PyErr_Clear();
        snprintf(text, sizeof text, "%s: this Python could not load hipscope's hooks", framework);
        hipscope_hook_failed(text);
    }
    Py_DecRef(result);
    Py_DecRef(globals);
}

void python_loads_extension(void)
{
    static const char *waiting[] = {"cupy", "jax", "torch", "triton"};
    if (!hooks_folder || !PyGILState_Check || !PyGILState_Check())
        return;
    for (size_t i = 0; i < COUNT(waiting); i++) {
        const char *framework = waiting[i];
        if (framework && PyDict_GetItemString(PyImport_GetModuleDict(), framework)) {
            waiting[i] = NULL;
            start_hook(framework);
        }
    }
}
