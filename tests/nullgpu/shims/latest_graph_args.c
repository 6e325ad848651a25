/* Gives a healthy runtime the defect of HIP 5.0 to 5.2.1: at each launch of a graph, every kernel node gets the
 * arguments of the latest node with its kernel. Preloaded after the agent, it stands for the runtime, so the calls
 * that it makes for this are kept out of the log. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>

#define REAL(name, ...) ((int (*)())dlsym(RTLD_NEXT, #name))(__VA_ARGS__)

enum { MOST_NODES = 64, KERNEL_NODE = 0 };

static struct node {
    void *exec, *handle;
    struct { unsigned block[3]; void *extra, *function; unsigned grid[3]; void **values; unsigned shared; } given;
} nodes[MOST_NODES];
static int node_count;
static __thread int muted;

int vfprintf(FILE *stream, const char *format, va_list values)
{
    return muted ? 0 : REAL(vfprintf, stream, format, values);
}

int __vfprintf_chk(FILE *stream, int flag, const char *format, va_list values)
{
    return muted ? 0 : REAL(__vfprintf_chk, stream, flag, format, values);
}

int hipGraphInstantiate(void **exec, void *graph, void *failed_node, char *log, size_t log_size)
{
    int status = REAL(hipGraphInstantiate, exec, graph, failed_node, log, log_size), type;
    void *handles[MOST_NODES];
    size_t count = MOST_NODES;
    muted = 1;
    REAL(hipGraphGetNodes, graph, handles, &count);
    for (size_t i = 0; i < count && node_count < MOST_NODES; i++)
        if (REAL(hipGraphNodeGetType, handles[i], &type) == 0 && type == KERNEL_NODE) {
            struct node *node = &nodes[node_count++];
            *node = (struct node){*exec, handles[i]};
            REAL(hipGraphKernelNodeGetParams, handles[i], &node->given);
        }
    muted = 0;
    return status;
}

/* The nodes, and their copies of the arguments, are needed until the end. */
int hipGraphDestroy(void *graph) { return 0; }

int hipGraphLaunch(void *exec, void *stream)
{
    muted = 1;
    for (struct node *node = nodes; node < nodes + node_count; node++) {
        struct node changed = *node;
        for (struct node *later = node; later < nodes + node_count; later++)
            if (later->given.function == node->given.function)
                changed.given.values = later->given.values;
        if (node->exec == exec)
            REAL(hipGraphExecKernelNodeSetParams, exec, node->handle, &changed.given);
    }
    muted = 0;
    return REAL(hipGraphLaunch, exec, stream);
}
