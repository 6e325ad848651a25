// Faults that show only in a kernel's code, one after another, each with buffers and kernels of its own.
//   kernel_bytes bug|fixed
// options: -O2 -g
#include <cassert>

#include "common.h"

constexpr int N = 1000, BLOCK = 256, GROUPS = (N + BLOCK - 1) / BLOCK, SIDE = 256, TILE = 16;
static bool bug;
static hipStream_t one, other;

static __device__ int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

static float* zeros(size_t count) {
    float* array = device_array<float>(count);
    CHECK(hipMemset(array, 0, count * sizeof(float)));
    CHECK(hipDeviceSynchronize());
    return array;
}

static void download(const float* array, size_t count) {
    std::vector<float> host(count);
    CHECK(hipDeviceSynchronize());
    CHECK(hipMemcpy(host.data(), array, count * sizeof(float), hipMemcpyDeviceToHost));
}

struct Particles { int count; float *position, *speed; };
__global__ void move(Particles all) { if (thread() < all.count) all.position[thread()] += 1; }
__global__ void brake(Particles all) { if (thread() < all.count) all.speed[thread()] /= 2; }
__global__ void wrap(Particles all) { if (thread() < all.count) all.position[thread()] = -1; }  // wrap's store

static void members() {
    Particles all{N, zeros(N), zeros(N)};
    move<<<GROUPS, BLOCK, 0, one>>>(all);
    (bug ? wrap : brake)<<<GROUPS, BLOCK, 0, other>>>(all);
}

template <typename Body> __global__ void for_each(int count, Body body) { if (thread() < count) body(thread()); }

static void lambdas() {
    float *x = zeros(N), *y = zeros(N);
    for_each<<<GROUPS, BLOCK, 0, one>>>(N, [=] __device__(int i) { x[i] = i; });
    if (!bug) order_after(other, one, new_event());
    for_each<<<GROUPS, BLOCK, 0, other>>>(N, [=] __device__(int i) { y[i] = x[i]; });
}

__global__ void slice(float* all, int first, int end) { if (thread() >= first && thread() < end) all[thread()] += 1; }

static void slices() {
    float* all = zeros(N);
    slice<<<GROUPS, BLOCK, 0, one>>>(all, 0, bug ? 510 : 500);
    slice<<<GROUPS, BLOCK, 0, other>>>(all, 500, N);
}

__global__ void rows(float* matrix, int count) { if (threadIdx.x < count) matrix[blockIdx.x * SIDE + threadIdx.x] = 1; }

static void submatrices() {
    float* matrix = zeros(SIDE * SIDE);
    rows<<<SIDE, BLOCK, 0, one>>>(matrix, bug ? 129 : 128);
    rows<<<SIDE, BLOCK, 0, other>>>(matrix + 128, 128);
}

__global__ void tally(float* total) { atomicAdd(total, 1.f); }  // tally's atomic
__global__ void reset(float* total) { *total = 0; }

static void atomics() {
    float* total = zeros(1);
    tally<<<1, BLOCK, 0, one>>>(total);
    (bug ? reset : tally)<<<1, 1, 0, other>>>(total);
}

__global__ void blur(float* out, const float* in, int count, int margin) {
    if (thread() < count - margin) out[thread()] = in[thread()] + in[thread() + 1];  // blur's load
}

static void overrun() { blur<<<GROUPS, BLOCK>>>(zeros(N), zeros(N), N, bug ? 0 : 1); }

__global__ void shade(float* image, int side) {
    int x = thread(), y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < side && y < side) image[y * side + x] = x + y;
}

static void flat_grid() {
    float* image = device_array<float>(SIDE * SIDE);
    shade<<<dim3(SIDE / TILE, bug ? 1 : SIDE / TILE), dim3(TILE, TILE)>>>(image, SIDE);
    download(image, SIDE * SIDE);
}

__global__ void twice(float* out, const float* in, int count) { if (thread() < count) out[thread()] = 2 * in[thread()]; }

static void count_for_bytes() {
    float *in = device_array<float>(N), *out = device_array<float>(N);
    CHECK(hipMemset(in, 0, bug ? N : N * sizeof(float)));
    twice<<<GROUPS, BLOCK>>>(out, in, N);
    download(out, N);
}

__global__ void unpad(float* out, const float* in) { out[thread()] = in[blockIdx.x * SIDE + threadIdx.x]; }

static void count_for_width() {
    constexpr int width = 100, height = 50;
    float *in = device_array<float>(height * SIDE), *out = device_array<float>(height * width);
    CHECK(hipMemset2D(in, SIDE * sizeof(float), 0, bug ? width : width * sizeof(float), height));
    unpad<<<height, width>>>(out, in);
    download(out, height * width);
}

__global__ void count_into(float* bins, const float* values) { atomicAdd(bins + int(values[thread()]), 1.f); }

static void histogram() {
    float* bins = bug ? device_array<float>(BLOCK) : zeros(BLOCK);
    count_into<<<1, BLOCK>>>(bins, zeros(BLOCK));
    download(bins, BLOCK);
}

__global__ void paint(char* image, int side) {
    int x = thread(), y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < side && y < side) image[y * side + x] = 1;
}

static void large_narrow_grid() {
    constexpr int side = 6004, tiles = (side + TILE - 1) / TILE;
    char* image = device_array<char>(side * side);
    paint<<<dim3(bug ? side / TILE : tiles, tiles), dim3(TILE, TILE)>>>(image, side);
    download(reinterpret_cast<float*>(image), side);
}

__device__ float setting;
__global__ void configure() { setting = 2; }
__global__ void apply(float* out) { *out = setting; }

static void device_variable() {
    float* out = zeros(1);
    configure<<<1, 1, 0, one>>>();
    apply<<<1, 1, 0, bug ? other : one>>>(out);
}

__global__ void stop(Particles all) { if (thread() < all.count) all.speed[thread()] = 0; }

static void freed_member() {
    Particles all{N, zeros(N), zeros(N)};
    CHECK(hipFree(bug ? all.speed : all.position));
    stop<<<GROUPS, BLOCK>>>(all);
}

__global__ void chatty(float* all, int count) {
    if (thread() >= count) return;
    assert(all[thread()] >= 0);
    all[thread()] += 1;
    if (thread() == 0) printf("%f\n", all[0]);
}

static void printing_and_asserting() {
    float* all = zeros(N);
    chatty<<<GROUPS, BLOCK, 0, one>>>(all, N);
    chatty<<<GROUPS, BLOCK, 0, bug ? other : one>>>(all, N);
}

// These are correct in both modes. Their signatures and grids suggest otherwise.

__global__ void inspect(float* values) { if (values[thread()] > 1) __builtin_trap(); }
__global__ void lower_half(float* all) { if (thread() < 512) all[thread()] = 1; }
__global__ void clear(float* first, float* end) { if (first + thread() < end) first[thread()] = 0; }

static void misleading() {
    float *shared = zeros(1024), *halves = zeros(1024), *cleared = zeros(1024), *neighbour = zeros(1024);
    inspect<<<4, BLOCK, 0, one>>>(shared);
    inspect<<<4, BLOCK, 0, other>>>(shared);
    lower_half<<<4, BLOCK, 0, one>>>(halves);
    CHECK(hipMemsetAsync(halves + 512, 0, 512 * sizeof(float), other));
    clear<<<4, BLOCK, 0, one>>>(cleared, cleared + 1024);
    CHECK(hipMemsetAsync(neighbour, 0, 1024 * sizeof(float), other));
}

static void written_by_the_host() {
    float* given;
    CHECK(hipExtMallocWithFlags(reinterpret_cast<void**>(&given), N * sizeof(float), hipDeviceMallocFinegrained));
    memset(given, 0, N * sizeof(float));
    float* out = device_array<float>(N);
    blur<<<GROUPS, BLOCK>>>(out, given, N, 1);
    download(out, N - 1);
}

int main(int count, char** words) {
    bug = Arguments{count, words}.choice(1, {"bug", "fixed"}) == "bug";
    one = new_stream(), other = new_stream();
    for (auto step : {members, lambdas, slices, submatrices, atomics, overrun, flat_grid, count_for_bytes,
                      count_for_width, histogram, large_narrow_grid, device_variable, printing_and_asserting, misleading,
                      written_by_the_host, freed_member}) {
        step();
        CHECK(hipDeviceSynchronize());
    }
}
