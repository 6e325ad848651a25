/* The runtime's own accesses to a page are not the program's. Its threads also run host functions, each in its turn on
 * a stream, so what those touch says nothing of the host's waits either. */
#include "../host.h"

#include <errno.h>
#include <stdlib.h>

struct start { void *(*function)(void *), *argument; };

static THREAD_LOCAL bool is_runtimes_thread;

bool is_runtime_at_work(void) { return is_runtimes_thread || is_in_hip_call; }

static void *run_for_runtime(void *given)
{
    struct start start = *(struct start *)given;
    free(given);
    is_runtimes_thread = true;
    return start.function(start.argument);
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *), void *argument)
{
    if (!is_in_hip_call) /* a host function's are the program's */
        return NEXT(pthread_create)(thread, attributes, function, argument);
    struct start *start = malloc(sizeof *start);
    if (!start)
        return EAGAIN;
    *start = (struct start){function, argument};
    int error = NEXT(pthread_create)(thread, attributes, run_for_runtime, start);
    if (error)
        free(start);
    return error;
}
