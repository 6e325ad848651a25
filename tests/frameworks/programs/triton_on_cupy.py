"""A Triton kernel, and what runs it on CuPy's arrays, since there is no PyTorch here."""

from types import SimpleNamespace

import cupy as cp
import triton
import triton.language as tl
from triton.backends.amd.driver import HIPDriver, HIPLauncher, HIPUtils


class Driver(HIPDriver):
    def __init__(self):
        self.utils, self.launcher_cls = HIPUtils(), HIPLauncher
        self.get_current_device, self.set_current_device = cp.cuda.runtime.getDevice, cp.cuda.runtime.setDevice
        self.get_current_stream = lambda _device: cp.cuda.get_current_stream().ptr


@triton.jit
def scale(source, stride, block: tl.constexpr, target, factor):
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(target + i, tl.load(source + i * stride) * factor)  # stores


def tensor(array):
    return SimpleNamespace(dtype=array.dtype, data_ptr=lambda: array.data.ptr)


triton.runtime.driver.set_active(Driver())
