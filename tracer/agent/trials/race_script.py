"""Fills a buffer on one stream while another copies it. It is run as a script, with the runtime's path."""

import ctypes
import signal
import sys

_SIZE_BYTES = ctypes.c_size_t(1 << 20)
_NON_BLOCKING = 1
_DEVICE_TO_DEVICE = 3
_TIMEOUT_S = 60


def _race(hip: ctypes.CDLL) -> bool:
    source, target, filling, copying = (ctypes.c_void_p() for _ in range(4))
    return not (
        hip.hipMalloc(ctypes.byref(source), _SIZE_BYTES)
        or hip.hipMalloc(ctypes.byref(target), _SIZE_BYTES)
        or hip.hipStreamCreateWithFlags(ctypes.byref(filling), _NON_BLOCKING)
        or hip.hipStreamCreateWithFlags(ctypes.byref(copying), _NON_BLOCKING)
        or hip.hipMemsetAsync(source, 1, _SIZE_BYTES, filling)
        or hip.hipMemcpyAsync(target, source, _SIZE_BYTES, _DEVICE_TO_DEVICE, copying)
        or hip.hipDeviceSynchronize()
    )


if __name__ == "__main__":
    signal.alarm(_TIMEOUT_S)
    sys.exit(not _race(ctypes.CDLL(sys.argv[1])))
