"""cupy_blocks.py bug|ok. A fault with CuPy's pool in each function, or its repair. `# NAME` marks a line for a test."""

import sys
import threading

import cupy as cp
import numpy as np
from cupy.cuda import nvtx

import hipscope

OK = sys.argv[1] == "ok"
N = 1 << 16
SOURCE = """extern "C" __global__ void NAME(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
}"""


def launch(name, x, y):
    cp.RawKernel(SOURCE.replace("NAME", name), name)((N // 256,), (256,), (x, y, np.int32(N)))


def overrun():
    cp.empty(4 * N, "f")  # which leaves the pool a buffer to split
    x = cp.ones(N, "f")
    y = cp.empty(N if OK else N // 2, "f")  # short
    counts = cp.zeros(N, "f")
    hipscope.name_buffer(counts, "counts")
    launch("overrun", x, y)


def kept_address():
    y, x = cp.empty(N, "f"), cp.ones(N, "f")
    address = np.uint64(x.data.ptr)
    if not OK:
        del x  # dropped
    launch("kept_address", address, y)


def never_written():
    cp.ones(N, "f")  # the block's last owner wrote it
    x = cp.zeros(N, "f") if OK else cp.empty(N, "f")
    launch("never_written", x, cp.empty(N, "f"))


def rebound_input():
    with cp.cuda.Stream(non_blocking=True) as stream:
        x, y = cp.ones(N, "f"), cp.empty(N, "f")
        cp.negative(x, out=y)
        stream.begin_capture()
        cp.negative(x, out=y)
        graph = stream.end_capture()
        if OK:
            x[...] = 2
        else:
            x = cp.full(N, 2, "f")  # rebound
        graph.launch(stream)
        stream.synchronize()


def in_a_thread():
    kept.append(cp.zeros((3, 1 << 20), "i2"))  # threaded


kept = []
thread = threading.Thread(target=in_a_thread)
thread.start()
thread.join()
for part in (overrun, kept_address, never_written, rebound_input):
    nvtx.RangePush(part.__name__)
    part()
    nvtx.RangePop()
    cp.cuda.Device().synchronize()
if not OK:
    cp.empty(1 << 40, "f")
