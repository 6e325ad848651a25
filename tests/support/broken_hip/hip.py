"""Stands in for hip-python: two GPUs in host memory, with the defect that the variable DEFECT names."""

import ctypes
import os
import time
from enum import IntEnum

Status = IntEnum("Status", ["hipSuccess", "hipErrorInvalidValue"], start=0)
DEFECT = os.environ["DEFECT"]


class Runtime:
    hipHostMallocPortable = 1

    def __init__(self):
        self.buffers = []
        self.is_direct = False

    def __getattr__(self, name):
        return lambda *arguments: self.call(name, *arguments)

    def call(self, name, *arguments):
        match name, arguments:
            case "hipGetDeviceCount" | "hipDeviceCanAccessPeer", _:
                return Status.hipSuccess, 2
            case "hipMalloc" | "hipHostMalloc", (size, *_):
                self.buffers.append(ctypes.create_string_buffer(size))
                return Status.hipSuccess, ctypes.addressof(self.buffers[-1])
            case "hipDeviceEnablePeerAccess" | "hipDeviceDisablePeerAccess", _:
                self.is_direct = "Enable" in name
            case "hipMemset", _:
                time.sleep(600 * (DEFECT == "hangs"))
                ctypes.memset(*arguments)
            case "hipMemcpyHtoD" | "hipMemcpyDtoH", _:
                ctypes.memmove(*arguments)
            case "hipMemcpyPeer", (target, _, source, _, size):
                return (self.copy_to_peer(target, source, size),)
        return (Status.hipSuccess,)

    def copy_to_peer(self, target, source, size):
        if DEFECT == "crashes":
            os._exit(139)
        if not (DEFECT == "drops direct writes" and self.is_direct):
            ctypes.memmove(target, source, size)
        if DEFECT == "flips a late byte" and size > 1 << 20:
            ctypes.c_uint8.from_address(target + size - 1).value ^= 1
        return Status.hipErrorInvalidValue if DEFECT == "refuses" else Status.hipSuccess


hip = Runtime()
