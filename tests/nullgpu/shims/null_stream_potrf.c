/* Gives rocsolver_dpotrf the kind of defect that it had before ROCm 5.3: it clears a result with hipMemset, which
 * runs on the null stream whatever stream the handle has. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

int hipMemset(void *memory, int value, size_t bytes);

int rocsolver_dpotrf(void *handle, int triangle, int order, double *matrix, int stride, int *info)
{
    __typeof__(rocsolver_dpotrf) *real = dlsym(RTLD_NEXT, "rocsolver_dpotrf");
    hipMemset(info, 0, sizeof *info);
    return real(handle, triangle, order, matrix, stride, info);
}
