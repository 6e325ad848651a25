"""One rocBLAS handle on two streams, through hip-python and ctypes, which load ROCm late and with RTLD_LOCAL.

python_streams.py bug|ok
"""

import ctypes
import sys
from pathlib import Path

from hip import hip

LENGTH = 1 << 20
DEVICE_POINTER_MODE = 1


def check(result):
    status, *values = result if isinstance(result, tuple) else (result,)
    if status != 0:
        sys.exit(f"a call gave {status}")
    return values[0] if values else None


def pointer(value) -> ctypes.c_void_p:
    return ctypes.c_void_p(int(value))


def main(mode: str) -> None:
    streams = [check(hip.hipStreamCreateWithFlags(hip.hipStreamNonBlocking)) for _ in range(2)]
    runtime = next(word for word in Path("/proc/self/maps").read_text().split() if "libamdhip64" in word)
    rocblas = ctypes.CDLL(Path(runtime).with_name("librocblas.so"))
    handle = ctypes.c_void_p()
    check(rocblas.rocblas_create_handle(ctypes.byref(handle)))
    check(rocblas.rocblas_set_pointer_mode(handle, DEVICE_POINTER_MODE))
    print(f"handle={handle.value:#x}")
    operands = [[check(hip.hipMalloc(size)) for size in (4 * LENGTH, 4)] for _ in streams]
    for stream, (vector, result) in zip(streams, operands, strict=True):
        check(rocblas.rocblas_set_stream(handle, pointer(stream)))
        check(rocblas.rocblas_snrm2(handle, LENGTH, pointer(vector), 1, pointer(result)))
        if mode == "ok":
            check(hip.hipStreamSynchronize(stream))
    check(hip.hipDeviceSynchronize())
    check(rocblas.rocblas_destroy_handle(handle))


if __name__ == "__main__":
    main(sys.argv[1])
