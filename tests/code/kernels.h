// Kernels whose bytes are compared with those of the same source on the CPU. No parameter is const or __restrict__.
#define GID (blockIdx.x * blockDim.x + threadIdx.x)
#define KERNEL extern "C" __global__ void

struct View { float* data; long stride; int rows, columns; };
struct Many { float* p[4]; int n; };
struct __attribute__((packed)) Packed { int n; float *in, *out; };
struct Flags { char skip; bool twice; short step; };

KERNEL saxpy(int n, float a, float* x, float* y) { if (int i = GID; i < n) y[i] += a * x[i]; }
KERNEL unused(float* x, float* y, float* never) { y[GID] = x[GID]; }
KERNEL middle(float* y, int from, int to) { if (int i = GID; i >= from && i < to) y[i] = 2; }
KERNEL stride_loop(unsigned long n, float* x, float* y) {
    for (unsigned long i = GID; i < n; i += 1ul * gridDim.x * blockDim.x) y[i] = 2 * x[i];
}
KERNEL end_pointer(float* first, float* last) { for (float* p = first + GID; p < last; p += gridDim.x * blockDim.x) *p = 0; }
KERNEL by_struct(View in, View out) {
    int c = GID, r = blockIdx.y * blockDim.y + threadIdx.y;
    if (r < in.rows && c < in.columns) out.data[r * out.stride + c] = in.data[r * in.stride + c];
}
KERNEL packed(Packed p) { if (int i = GID; i < p.n) p.out[i] = p.in[i]; }
KERNEL struct_array(Many m, float* y) { if (int i = GID; i < m.n) y[blockIdx.y * m.n + i] = m.p[blockIdx.y][i]; }
KERNEL narrow(Flags f, char* out) { out[(GID + f.skip) * f.step * (1 + f.twice)] = 1; }
KERNEL cube(int w, int h, short* out) {
    int z = blockIdx.z * blockDim.z + threadIdx.z, y = blockIdx.y * blockDim.y + threadIdx.y;
    out[(z * h + y) * w + GID] = 1;
}
KERNEL transpose(int w, int h, float* in, float* out) {
    __shared__ float tile[16][17];
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
    if (x < w && y < h) tile[threadIdx.y][threadIdx.x] = in[y * w + x];
    __syncthreads();
    x = blockIdx.y * 16 + threadIdx.x, y = blockIdx.x * 16 + threadIdx.y;
    if (x < h && y < w) out[y * h + x] = tile[threadIdx.x][threadIdx.y];
}
KERNEL triangle(int n, int ld, double* a) { for (int j = 0; j <= int(GID) && int(GID) < n; j++) a[j * ld + GID] = 0; }
KERNEL stencil(int w, int h, float* in, float* out) {
    int x = GID, y = blockIdx.y * blockDim.y + threadIdx.y, i = y * w + x;
    if (x > 0 && y > 0 && x < w - 1 && y < h - 1) out[i] = in[i - 1] + in[i + 1] + in[i - w] + in[i + w];
}
KERNEL div_mod(int n, int w, int pitch, float* out) { if (int i = GID; i < n) out[i / w * pitch + i % w] = 1; }
KERNEL div_mod64(long n, long w, long pitch, float* out) { if (long i = GID; i < n) out[i / w * pitch + i % w] = 1; }
KERNEL tally(int n, int* x, int* sum) { if (int i = GID; i < n) atomicAdd(sum + i % 7, x[i]); }
KERNEL ping_pong(int flip, float* a, float* b) { (flip ? b : a)[GID] = (flip ? a : b)[GID]; }
KERNEL by_lane(float* a, float* b) {
    float* p = a;
    if (threadIdx.x % 3) p = b + threadIdx.x / 3;
    p[GID] = 1;
}
KERNEL optional(float* y, float* extra, int wanted) { y[GID] = 1; if (wanted) extra[GID] = 2; }
__device__ __attribute__((noinline)) void put(float* to, float* from, int i) { to[i] = from[i]; }
KERNEL calls(int n, float* x, float* y) { if (int i = GID; i < n) put(y, x, i); }

// In these, addresses or conditions depend on the contents of memory.
KERNEL data_gather(int n, int* index, float* x, float* y) { if (int i = GID; i < n) y[i] = x[index[i]]; }
KERNEL data_scatter(int n, int* index, float* x, float* y) { if (int i = GID; i < n) y[index[i]] = x[i]; }
KERNEL data_mask(int n, int* mask, float* y, float* z) { if (int i = GID; i < n) { if (mask[i] & 1) y[i] = 1; z[i] = 2; } }
KERNEL data_loop(int n, int* counts, float* x, float* y) {
    if (int i = GID; i < n) {
        float sum = 0;
        for (int j = 0; j < counts[i]; j++) sum += x[j];
        y[i] = sum;
    }
}
KERNEL data_exit(int* stop, float* y) { if (*stop & 1) return; y[GID] = 1; }
KERNEL data_table(float** rows, float* x) { rows[blockIdx.x][threadIdx.x] = x[threadIdx.x]; }

#ifdef RUN  // takes a kernel, its grid, its block and its arguments. B(k) is buffer k, and I(k) the same as integers.
void run_written() {
    const int n = 1000;
    dim3 tiles(5, 3), tile(16, 16);
    RUN(saxpy, 4, 256, n, 2.f, B(0), B(1));
    RUN(unused, 3, 96, B(0), B(1), B(2));
    RUN(middle, 4, 256, B(0), 300, 700);
    RUN(stride_loop, 6, 128, 3000ul, B(0), B(1));
    RUN(end_pointer, 6, 128, B(0), B(0) + 2000);
    RUN(by_struct, tiles, tile, View{B(0), 100, 40, 70}, View{B(1), 128, 40, 70});
    RUN(packed, 4, 256, Packed{n, B(0), B(1)});
    RUN(struct_array, dim3(4, 4), 256, Many{{B(0), B(1), B(2), B(3)}, n}, B(4));
    RUN(narrow, 2, 64, Flags{5, true, 3}, (char*)B(0));
    RUN(cube, dim3(2, 3, 2), dim3(8, 4, 3), 20, 13, (short*)B(0));
    RUN(transpose, tiles, tile, 70, 40, B(0), B(1));
    RUN(triangle, 2, 16, 20, 24, (double*)B(0));
    RUN(stencil, tiles, tile, 70, 40, B(0), B(1));
    RUN(div_mod, 4, 256, n, 37, 64, B(0));
    RUN(div_mod64, 4, 256, 1000l, 37l, 64l, B(0));
    RUN(tally, 4, 256, n, I(0), I(1));
    RUN(ping_pong, 4, 256, 1, B(0), B(1));
    RUN(by_lane, 4, 256, B(0), B(1));
    RUN(optional, 4, 256, B(0), B(1), 0);
    RUN(calls, 4, 256, n, B(0), B(1));
    RUN(data_gather, 4, 256, n, I(0), B(1), B(2));
    RUN(data_scatter, 4, 256, n, I(0), B(1), B(2));
    RUN(data_mask, 4, 256, n, I(0), B(1), B(2));
    RUN(data_loop, 4, 256, n, I(0), B(1), B(2));
    RUN(data_exit, 4, 256, I(0), B(1));
    static float* rows[] = {B(4), B(4) + 256};
    RUN(data_table, 2, 256, &rows[0], B(1));
}
#endif
