// A program's own allocator declares its blocks. One is recycled under another stream, and a kernel overruns another.
//   own_pool bug|fixed
// options: -O2
#include "../../../hipscope/hipscope.h"
#include "common.h"

constexpr int N = 1024;

__global__ void fill(float* y, int count) { if (int(threadIdx.x) < count) y[threadIdx.x] = 1; }
__global__ void twice(const float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }

struct Stack {
    float* top = device_array<float>(4 * N);
    float* push(int count, hipStream_t stream) {
        hipscope_take_block(top, count * sizeof(float), stream, "Stack");
        return (top += count) - count;
    }
    void pop(float* block) { hipscope_drop_block(top = block); }
};

int main(int count, char** words) {
    bool bug = Arguments{count, words}.choice(1, {"bug", "fixed"}) == "bug";
    hipStream_t one = new_stream(), other = new_stream();
    hipEvent_t event = new_event();
    Stack stack;
    float *result = device_array<float>(N), *input = stack.push(N, one);
    hipscope_name_buffer(input, "input");
    hipscope_name_buffer(result, "result");
    fill<<<1, N, 0, one>>>(input, N);
    order_after(other, one, event);
    twice<<<1, N, 0, other>>>(input, result);
    if (!bug) order_after(one, other, event);
    stack.pop(input);
    CHECK(hipMemsetAsync(stack.push(N, one), 0, N * sizeof(float), one));
    CHECK(hipDeviceSynchronize());

    float *half = stack.push(N / 2, one), *next = stack.push(N, one);
    hipscope_name_buffer(next + 5, "next");
    fill<<<1, N, 0, one>>>(half, bug ? N : N / 2);
    CHECK(hipDeviceSynchronize());
}
