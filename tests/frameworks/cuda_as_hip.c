/* Lets hipscope record a CUDA program. Preloaded below its library, this sends each call of CUDA's runtime through the
 * HIP function of the same name and signature, and then on to CUDA. Kernels and their arguments do not show. */
#define _GNU_SOURCE
#include <dlfcn.h>

#define PARAMETERS long a, long b, long c, long d, long e, long f, long g, long h
#define ARGUMENTS a, b, c, d, e, f, g, h
#define AS(cuda, hip) \
    int hip(PARAMETERS) { return ((int (*)(PARAMETERS))dlsym(RTLD_NEXT, #cuda))(ARGUMENTS); } \
    int cuda(PARAMETERS) { return hip(ARGUMENTS); }
#define SAME(name) AS(cuda##name, hip##name)

SAME(Malloc) SAME(Free) SAME(HostAlloc) SAME(MemcpyAsync) SAME(MemsetAsync) SAME(LaunchKernel)
SAME(StreamCreateWithPriority) SAME(StreamCreateWithFlags) SAME(StreamWaitEvent) SAME(StreamSynchronize)
SAME(EventCreateWithFlags) SAME(EventRecord) SAME(EventRecordWithFlags) SAME(EventQuery) SAME(EventSynchronize)
SAME(EventDestroy) SAME(DeviceSynchronize) SAME(GetLastError)
SAME(StreamBeginCapture) SAME(StreamEndCapture) SAME(GraphInstantiateWithFlags) SAME(GraphLaunch)
SAME(GraphDestroy) SAME(GraphExecDestroy)
