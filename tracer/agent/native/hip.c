/* The HIP runtime logs its own calls. This adds where each was made, the handles and pointers that it does not
 * print, and the arguments that the program gave to each node of a graph. */
#include "agent.h"

#include <stdio.h>
#include <stdlib.h>

/* A call inside a library has the site of the library call. */
static void site(struct call *call)
{
    if (!library_depth)
        record("call name=%s at=%lx", call->hook->name, call_site(call->caller));
}

static void record_made(const struct call *call, int position)
{
    if (succeeded(call) && call->args[position])
        record("made name=%s handle=%lx", call->hook->name, *(word *)call->args[position]);
}

static void made(struct call *call) { record_made(call, 0); }

/* ---- The arguments of a graph's kernels. They are read once the runtime has shown that they can be. ---- */

static int captures_under_way;

static void began_capture(struct call *call)
{
    if (succeeded(call))
        __atomic_add_fetch(&captures_under_way, 1, __ATOMIC_RELAXED);
}

static void ended_capture(struct call *call)
{
    if (succeeded(call))
        __atomic_sub_fetch(&captures_under_way, 1, __ATOMIC_RELAXED);
    record_made(call, 1);
}

const char *hipKernelNameRef(word function);
const char *hipKernelNameRefByPtr(word host_function, word stream);

/* A compiled kernel is named by an address in its module, and a loaded one by a handle on the heap. */
static const char *kernel_name(word function)
{
    if (module_at(function).path)
        return NEXT(hipKernelNameRefByPtr) ? NEXT(hipKernelNameRefByPtr)(function, 0) : NULL;
    return NEXT(hipKernelNameRef) ? NEXT(hipKernelNameRef)(function) : NULL;
}

static char *given_arguments(const struct kernel *kernel, void *const *values, void *const *extra)
{
    enum { BUFFER_POINTER = 1, BUFFER_SIZE = 2 };
    if (!kernel)
        return NULL;
    if (values || !kernel->count)
        return describe_arguments(kernel, values, NULL, 0);
    if (extra && (word)extra[0] == BUFFER_POINTER && (word)extra[2] == BUFFER_SIZE)
        return describe_arguments(kernel, NULL, extra[1], *(size_t *)extra[3]);
    return NULL;
}

static void record_node(const struct call *call, word node, word function, void *const *values, void *const *extra)
{
    const char *name = kernel_name(function);
    const struct kernel *kernel = name ? kernel_named(name) : NULL;
    char *head, *arguments = given_arguments(kernel, values, extra);
    if (asprintf(&head, "node name=%s handle=%lx symbol=%s code=%016lx", call->hook->name, node, name ? name : "",
                 kernel && !kernel->next ? kernel->code : 0) > 0) {
        record_arguments(head, arguments);
        free(head);
    }
    free(arguments);
}

/* Asking whether the stream is capturing would add a call to the log. The reader knows, and drops the others. */
static void record_launch(const struct call *call, word values, word extra)
{
    if (succeeded(call) && LOAD(captures_under_way))
        record_node(call, 0, call->args[0], (void *const *)values, (void *const *)extra);
}

/* A dim3 takes two registers. */
static void launched(struct call *call) { record_launch(call, call->args[5], 0); }
static void launched_from_module(struct call *call) { record_launch(call, call->args[9], call->args[10]); }

struct node_parameters { /* hipKernelNodeParams */
    uint32_t block[3];
    void *const *extra;
    word function;
    uint32_t grid[3];
    void *const *values;
};

static void record_parameters(const struct call *call, word node, int position)
{
    const struct node_parameters *given = (const void *)call->args[position];
    record_node(call, node, given->function, given->values, given->extra);
}

static void added_kernel(struct call *call)
{
    made(call);
    if (succeeded(call))
        record_parameters(call, *(word *)call->args[0], 4);
}

static void changed_kernel(struct call *call)
{
    if (succeeded(call))
        record_parameters(call, call->args[0], 1);
}

static void changed_exec_kernel(struct call *call)
{
    if (succeeded(call))
        record_parameters(call, call->args[1], 2);
}

/* ---- kernel<<<...>>> pushes its configuration where it is written, and launches from a generated stub. ---- */

static THREAD_LOCAL word configured_at;

static void configure(struct call *call) { configured_at = call->caller; }

static void launch_site(struct call *call)
{
    call->caller = configured_at ? configured_at : call->caller;
    configured_at = 0;
    site(call);
}

/* A program built for per-thread default streams calls the same functions with _spt added. */
#define BOTH(name, before, after) HOOK(name, before, after) HOOK(name##_spt, before, after)
#define SITE(name) BOTH(hip##name, site, NULL)
#define MAKES(name) BOTH(hip##name, site, made)

HOOK(__hipPushCallConfiguration, configure, NULL)
BOTH(hipLaunchKernel, launch_site, launched)
BOTH(hipExtLaunchKernel, site, launched)
BOTH(hipLaunchCooperativeKernel, site, launched)
HOOK(hipModuleLaunchKernel, site, launched_from_module)
HOOK(hipExtModuleLaunchKernel, site, launched_from_module)
HOOK(hipHccModuleLaunchKernel, site, launched_from_module)
SITE(ModuleLaunchCooperativeKernel) SITE(LaunchKernelExC) SITE(DrvLaunchKernelEx) SITE(LaunchHostFunc)

BOTH(hipStreamBeginCapture, site, began_capture)
HOOK(hipStreamBeginCaptureToGraph, site, began_capture)
BOTH(hipStreamEndCapture, site, ended_capture)
HOOK(hipGraphAddKernelNode, site, added_kernel)
HOOK(hipGraphKernelNodeSetParams, site, changed_kernel)
HOOK(hipGraphExecKernelNodeSetParams, site, changed_exec_kernel)
MAKES(GraphCreate) MAKES(GraphClone) MAKES(GraphInstantiate) MAKES(GraphInstantiateWithFlags)
MAKES(GraphInstantiateWithParams) MAKES(GraphAddNode) MAKES(GraphAddMemcpyNode) MAKES(GraphAddMemcpyNode1D)
MAKES(GraphAddMemsetNode) MAKES(GraphAddHostNode) MAKES(GraphAddEmptyNode) MAKES(GraphAddChildGraphNode)
SITE(GraphLaunch) SITE(GraphExecUpdate) SITE(GraphDestroy) SITE(GraphExecDestroy)

MAKES(MallocAsync) MAKES(MallocFromPoolAsync) MAKES(MemAddressReserve) MAKES(IpcOpenMemHandle)
SITE(Malloc) SITE(MallocManaged) SITE(MallocPitch) SITE(ExtMallocWithFlags) SITE(HostMalloc) SITE(HostAlloc)
SITE(HostRegister) SITE(HostUnregister) SITE(Free) SITE(FreeAsync) SITE(HostFree) SITE(FreeHost)
SITE(Memcpy) SITE(MemcpyAsync) SITE(MemcpyWithStream) SITE(Memcpy2D) SITE(Memcpy2DAsync) SITE(Memcpy3D)
SITE(Memcpy3DAsync) SITE(MemcpyHtoD) SITE(MemcpyHtoDAsync) SITE(MemcpyDtoH) SITE(MemcpyDtoHAsync) SITE(MemcpyDtoD)
SITE(MemcpyDtoDAsync) SITE(MemcpyPeer) SITE(MemcpyPeerAsync) SITE(MemcpyToSymbol) SITE(MemcpyToSymbolAsync)
SITE(MemcpyFromSymbol) SITE(MemcpyFromSymbolAsync) SITE(MemPrefetchAsync)
SITE(Memset) SITE(MemsetAsync) SITE(Memset2D) SITE(Memset2DAsync) SITE(MemsetD8) SITE(MemsetD8Async)
SITE(MemsetD16) SITE(MemsetD16Async) SITE(MemsetD32) SITE(MemsetD32Async)

SITE(StreamCreate) SITE(StreamCreateWithFlags) SITE(StreamCreateWithPriority) SITE(ExtStreamCreateWithCUMask)
SITE(StreamDestroy) SITE(StreamSynchronize) SITE(StreamQuery) SITE(StreamWaitEvent) SITE(StreamAddCallback)
SITE(EventCreate) SITE(EventCreateWithFlags) SITE(EventDestroy) SITE(EventRecord) SITE(EventRecordWithFlags)
SITE(EventSynchronize) SITE(EventQuery) SITE(EventElapsedTime) SITE(DeviceSynchronize) SITE(DeviceReset)
SITE(Init) SITE(SetDevice) SITE(GetDeviceCount) SITE(ModuleLoad) SITE(ModuleLoadData) SITE(ModuleGetFunction)
