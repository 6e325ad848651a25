// Three ways to lose the order between two streams, each with its repair.
//   memset:   hipMemset returns before it has run, and a kernel on a non-blocking stream uses the buffer.
//   handover: a consumer reads what a producer writes, with no wait.
//   rerecord: the event is recorded again, on an idle stream, before the consumer waits for it.
//   missing_waits memset|handover|rerecord ok|bug
#include "common.h"

__global__ void produce(float* values) { values[threadIdx.x] += 1; }
__global__ void consume(float* total, const float* values) { atomicAdd(total, values[threadIdx.x]); }

int main(int argc, char** argv) {
    Arguments arguments{argc, argv};
    auto kind = arguments.choice(1, {"memset", "handover", "rerecord"});
    bool bug = arguments.choice(2, {"ok", "bug"}) == "bug";
    hipStream_t producer = new_stream(), consumer = new_stream(), idle = new_stream();
    hipEvent_t event = new_event();
    float *values = device_array<float>(1 << 20), *total = device_array<float>(1);

    if (kind == "memset" && bug) CHECK(hipMemset(values, 0, 4 << 20));
    else CHECK(hipMemsetAsync(values, 0, 4 << 20, producer));
    produce<<<1, 256, 0, producer>>>(values);
    CHECK(hipEventRecord(event, producer));
    if (kind == "rerecord" && bug) CHECK(hipEventRecord(event, idle));
    if (kind != "handover" || !bug) CHECK(hipStreamWaitEvent(consumer, event, 0));
    consume<<<1, 256, 0, consumer>>>(total, values);
    CHECK(hipDeviceSynchronize());
}
