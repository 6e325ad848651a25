// Each kind of ROCTx marker, round a kernel.
// options: -lroctx64
#include "common.h"

#include <roctracer/roctx.h>

__global__ void tick(int* counter) { ++*counter; }

int main() {
    roctx_range_id_t run = roctxRangeStartA("run");
    roctxRangePushA("step 1");
    roctxRangePushA("two\nlines");
    tick<<<1, 1>>>(device_array<int>(1));
    roctxRangePop();
    roctxMarkA("loss=0.5");
    roctxRangePop();
    CHECK(hipDeviceSynchronize());
    roctxRangeStop(run);
}
