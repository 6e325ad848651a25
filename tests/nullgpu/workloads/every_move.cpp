// Makes each kind of copy and fill once, and prints what a reader of the log must find of it:
//   NAME STREAM DST SRC ROW_BYTES
// A dash stands for what the runtime does not log, or what is no plain memory.
#include "common.h"

#define MOVE(stream, dst, src, row_bytes, name, ...) \
    CHECK(name(__VA_ARGS__));                        \
    expect(#name, stream, dst, src, row_bytes)

constexpr size_t WIDTH = 64, PITCH = 256, ROWS = 4;
constexpr auto ANY = hipMemcpyDefault, UP = hipMemcpyHostToDevice, DOWN = hipMemcpyDeviceToHost;
void* const UNSEEN = reinterpret_cast<void*>(-1);
__device__ char symbol[WIDTH];

void expect(const char* name, const void* stream, const void* dst, const void* src, size_t row_bytes) {
    std::printf("%s", name);
    for (const void* address : {stream, dst, src})
        address == UNSEEN ? std::printf(" -") : std::printf(" %zu", reinterpret_cast<size_t>(address));
    row_bytes ? std::printf(" %zu\n", row_bytes) : std::printf(" -\n");
}

int main() {
    hipStream_t s = new_stream();
    char *a = device_array<char>(4096), *b = device_array<char>(4096), *host;
    CHECK(hipHostMalloc(&host, 4096));
    hipArray_t line, other_line, image, other_image;
    auto bytes = hipCreateChannelDesc<unsigned char>();
    for (auto array : {&line, &other_line}) CHECK(hipMallocArray(array, &bytes, WIDTH));
    for (auto array : {&image, &other_image}) CHECK(hipMallocArray(array, &bytes, WIDTH, ROWS));
    hipExtent extent = make_hipExtent(WIDTH, ROWS, 2);
    hipPitchedPtr cube, other_cube;
    for (auto each : {&cube, &other_cube}) CHECK(hipMalloc3D(each, extent));
    hipMemcpy3DParms volume = {};
    volume.srcPtr = cube, volume.dstPtr = other_cube, volume.extent = extent, volume.kind = ANY;
    hip_Memcpy2D plane = {};
    plane.srcMemoryType = plane.dstMemoryType = hipMemoryTypeDevice;
    plane.srcDevice = a, plane.dstDevice = b, plane.srcPitch = plane.dstPitch = PITCH;
    plane.WidthInBytes = WIDTH, plane.Height = ROWS;

    MOVE(0, a, b, WIDTH, hipMemcpy, a, b, WIDTH, ANY);
    MOVE(s, a, b, WIDTH, hipMemcpyWithStream, a, b, WIDTH, ANY, s);
    MOVE(s, a, host, WIDTH, hipMemcpyHtoDAsync, a, host, WIDTH, s);
    MOVE(s, a, b, WIDTH, hipMemcpyPeerAsync, a, 0, b, 0, WIDTH, s);
    MOVE(s, a, b, WIDTH, hipMemcpy2DAsync, a, PITCH, b, PITCH, WIDTH, ROWS, ANY, s);
    MOVE(0, UNSEEN, host, WIDTH, hipMemcpyToSymbol, symbol, host, WIDTH, 0, UP);
    MOVE(s, UNSEEN, host, WIDTH, hipMemcpyToSymbolAsync, symbol, host, WIDTH, 0, UP, s);
    MOVE(0, host, UNSEEN, WIDTH, hipMemcpyFromSymbol, host, symbol, WIDTH, 0, DOWN);
    MOVE(s, host, UNSEEN, WIDTH, hipMemcpyFromSymbolAsync, host, symbol, WIDTH, 0, DOWN, s);
    MOVE(0, UNSEEN, host, WIDTH, hipMemcpyToArray, line, 0, 0, host, WIDTH, UP);
    MOVE(0, host, UNSEEN, WIDTH, hipMemcpyFromArray, host, line, 0, 0, WIDTH, DOWN);
    MOVE(0, UNSEEN, host, WIDTH, hipMemcpyHtoA, line, 0, host, WIDTH);
    MOVE(0, host, UNSEEN, WIDTH, hipMemcpyAtoH, host, line, 0, WIDTH);
    MOVE(0, UNSEEN, host, WIDTH, hipMemcpy2DToArray, image, 0, 0, host, PITCH, WIDTH, ROWS, UP);
    MOVE(s, UNSEEN, host, WIDTH, hipMemcpy2DToArrayAsync, image, 0, 0, host, PITCH, WIDTH, ROWS, UP, s);
    MOVE(0, host, UNSEEN, WIDTH, hipMemcpy2DFromArray, host, PITCH, image, 0, 0, WIDTH, ROWS, DOWN);
    MOVE(s, host, UNSEEN, WIDTH, hipMemcpy2DFromArrayAsync, host, PITCH, image, 0, 0, WIDTH, ROWS, DOWN, s);
    MOVE(0, UNSEEN, UNSEEN, 0, hipMemcpy3D, &volume);
    MOVE(s, UNSEEN, UNSEEN, 0, hipMemcpy3DAsync, &volume, s);
    MOVE(0, UNSEEN, UNSEEN, 0, hipMemcpyParam2D, &plane);
    MOVE(UNSEEN, UNSEEN, UNSEEN, 0, hipMemcpyParam2DAsync, &plane, s);
    MOVE(s, a, UNSEEN, WIDTH, hipMemsetD8Async, a, ',', WIDTH, s);
    MOVE(s, a, UNSEEN, 2 * WIDTH, hipMemsetD16Async, a, 0, WIDTH, s);
    MOVE(s, a, UNSEEN, WIDTH, hipMemset2DAsync, a, PITCH, 0, WIDTH, ROWS, s);
    MOVE(0, cube.ptr, UNSEEN, WIDTH, hipMemset3D, cube, 0, extent);
    MOVE(s, cube.ptr, UNSEEN, WIDTH, hipMemset3DAsync, cube, 0, extent, s);
    MOVE(s, UNSEEN, UNSEEN, 0, hipMemPrefetchAsync, host, WIDTH, 0, s);
#if HIP_VERSION >= 60200000
    MOVE(0, a, UNSEEN, WIDTH, hipMemcpyAtoD, a, line, 0, WIDTH);
    MOVE(0, UNSEEN, a, WIDTH, hipMemcpyDtoA, line, 0, a, WIDTH);
    MOVE(0, UNSEEN, UNSEEN, WIDTH, hipMemcpyAtoA, line, 0, other_line, 0, WIDTH);
    MOVE(s, UNSEEN, host, WIDTH, hipMemcpyHtoAAsync, line, 0, host, WIDTH, s);
    MOVE(s, host, UNSEEN, WIDTH, hipMemcpyAtoHAsync, host, line, 0, WIDTH, s);
    MOVE(0, UNSEEN, UNSEEN, WIDTH, hipMemcpy2DArrayToArray, image, 0, 0, other_image, 0, 0, WIDTH, ROWS, ANY);
#endif
#if HIP_VERSION >= 70100000
    void *to = a, *from = b;
    size_t size = WIDTH, failed;
    hipMemcpy3DPeerParms peer = {};
    peer.srcPtr = cube, peer.dstPtr = other_cube, peer.extent = extent;
    hipMemcpy3DBatchOp copy = {};
    copy.src.type = copy.dst.type = hipMemcpyOperandTypePointer, copy.srcAccessOrder = hipMemcpySrcAccessOrderStream;
    copy.src.op.ptr.ptr = a, copy.dst.op.ptr.ptr = b, copy.extent = extent;
    MOVE(0, a, UNSEEN, WIDTH, hipMemsetD2D8, a, PITCH, 'x', WIDTH, ROWS);
    MOVE(s, a, UNSEEN, 2 * WIDTH, hipMemsetD2D16Async, a, PITCH, 0, WIDTH, ROWS, s);
    MOVE(s, a, UNSEEN, 4 * WIDTH, hipMemsetD2D32Async, a, PITCH, 0, WIDTH, ROWS, s);
    MOVE(s, UNSEEN, UNSEEN, 0, hipMemcpyBatchAsync, &to, &from, &size, 1, nullptr, nullptr, 0, &failed, s);
    MOVE(s, UNSEEN, UNSEEN, 0, hipMemcpy3DBatchAsync, 1, &copy, &failed, 0, s);
    MOVE(0, UNSEEN, UNSEEN, 0, hipMemcpy3DPeer, &peer);
    MOVE(s, UNSEEN, UNSEEN, 0, hipMemcpy3DPeerAsync, &peer, s);
    MOVE(s, UNSEEN, UNSEEN, 0, hipMemPrefetchAsync_v2, host, WIDTH, {hipMemLocationTypeDevice, 0}, 0, s);
#endif
    CHECK(hipDeviceSynchronize());
}
