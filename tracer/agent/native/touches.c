/* The host's own accesses, as records. */
#include "host.h"

void record_touch(enum way way, struct touch touch)
{
    emit(HEAD(TOUCH, way), &touch, sizeof touch, way == WATCHES ? SURVIVING : PASSING);
}
