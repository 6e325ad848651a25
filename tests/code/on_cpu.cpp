// Runs each thread of each launch on the CPU, and prints the launch and its bytes as a line of JSON.
// Compile it with -O0 -fsanitize=thread and link it without: the hooks below stand in for the sanitizer.
#include <stdio.h>
#include <stdlib.h>

#define UNWATCHED __attribute__((no_sanitize_thread))
enum { READ = 1, WRITE = 2, ATOMIC = 4, BUFFERS = 5, BUFFER_BYTES = 1 << 16, ALL_BYTES = BUFFERS * BUFFER_BYTES };
alignas(16) char memory[ALL_BYTES], seen[ALL_BYTES + 1];

UNWATCHED void note(int mode, void* address, long size) {
    for (unsigned long at = (char*)address - memory; size-- && at < ALL_BYTES; at++) seen[at] |= mode;
}
#define HOOKS(n) \
    UNWATCHED void __tsan_read##n(void* p) { note(READ, p, n); } \
    UNWATCHED void __tsan_write##n(void* p) { note(WRITE, p, n); }
extern "C" {
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
UNWATCHED void __tsan_read_range(void* p, long n) { note(READ, p, n); }
UNWATCHED void __tsan_write_range(void* p, long n) { note(WRITE, p, n); }
UNWATCHED void __tsan_init() {}
UNWATCHED void __tsan_func_entry(void*) {}
UNWATCHED void __tsan_func_exit(void*) {}
}

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
} threadIdx, blockIdx, blockDim, gridDim;
template <class T> void atomicAdd(T* p, T) { note(ATOMIC, p, sizeof *p); }
#define __global__
#define __device__
#define __shared__ static
#define __syncthreads()

UNWATCHED void fill() {
    for (int at = 0; at < ALL_BYTES; at++) memory[at] = at % 4 ? 0 : rand() % 6, seen[at] = 0;
}

UNWATCHED void print_spans(const char* name, int mode) {
    printf(", \"%s\": [0", name);
    for (long at = 0, was = 0; at <= ALL_BYTES; was = seen[at++] & mode)
        if ((seen[at] & mode) != was) printf(", %ld", (long)memory + at);
    printf("]");
}

template <class T> void print_argument(T value) {
    printf(", \"");
    for (unsigned at = 0; at < sizeof value; at++) printf("%02x", ((unsigned char*)&value)[at]);
    printf("\"");
}

#define EACH(i, n) for (i.z = 0; i.z < n.z; i.z++) for (i.y = 0; i.y < n.y; i.y++) for (i.x = 0; i.x < n.x; i.x++)
template <class... T> void run(const char* name, void (*kernel)(T...), dim3 grid, dim3 block, T... arguments) {
    fill();
    gridDim = grid, blockDim = block;
    EACH(blockIdx, gridDim) EACH(threadIdx, blockDim) kernel(arguments...);
    printf("{\"kernel\": \"%s\", \"groups\": [%u, %u, %u], ", name, grid.x, grid.y, grid.z);
    printf("\"block\": [%u, %u, %u], \"arguments\": [0", block.x, block.y, block.z);
    (print_argument(arguments), ...);
    printf("], \"memory\": [%ld, %ld]", (long)memory, (long)memory + ALL_BYTES);
    print_spans("READ", READ), print_spans("WRITE", WRITE), print_spans("ATOMIC", ATOMIC);
    puts("}");
}

#define B(k) ((float*)(memory + k * BUFFER_BYTES))
#define I(k) ((int*)B(k))
#define RUN(kernel, ...) run(#kernel, kernel, __VA_ARGS__)
#include "kernels.h"
#include "generated.h"

int main() { run_written(), run_generated(); }
