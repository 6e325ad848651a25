/* Stands for a GPU-aware MPI, which moves a device buffer with HIP's own copies: here in the first MPI_Test after each
 * MPI_Irecv. The copy is of a word onto itself, so nothing changes. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

enum { DEVICE_TO_DEVICE = 3 };
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static void *arriving;

int MPI_Irecv(void *buffer, int count, void *type, int source, int tag, void *communicator, void *request)
{
    arriving = buffer;
    return REAL(MPI_Irecv)(buffer, count, type, source, tag, communicator, request);
}

int MPI_Test(void *request, int *flag, void *status)
{
    int (*copy)(void *, void *, size_t, int) = dlsym(RTLD_DEFAULT, "hipMemcpy");
    int (*wait)(void *) = dlsym(RTLD_DEFAULT, "hipStreamSynchronize");
    if (arriving)
        copy(arriving, arriving, 4, DEVICE_TO_DEVICE), wait(NULL);
    arriving = NULL;
    return REAL(MPI_Test)(request, flag, status);
}
