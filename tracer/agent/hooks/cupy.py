"""The blocks of CuPy's pools, with the shape and the type of the array that each is taken for."""

from __future__ import annotations

import ctypes
import threading
from functools import lru_cache
from typing import Any

from .recorder import DISOWN, call_before, declarer, encoded, function, report_failure

VERSIONS = (13, 0), (15, 0)


def install(cupy: Any) -> None:
    """An array has its shape before it has memory. `_init` gives it both, or else the caller of `__new__` does."""
    ndarray, initialise = cupy.ndarray, cupy.ndarray._init
    hook: Any = _Hook(cupy)

    def init(array: Any, *arguments: Any, **named: Any) -> Any:
        hook.note_array(array)
        return initialise(array, *arguments, **named)

    ndarray.__new__, ndarray._init = staticmethod(hook.new_array), init
    call_before(threading.Thread, "_bootstrap_inner", "cupy", lambda _thread: hook.enrol())
    hook.enrol()


class _Hook:
    """A `cupy.cuda.MemoryHook`. native/cupy.c gives it the methods that run for every array."""

    def __init__(self, cupy: Any) -> None:
        self.make, self.current_stream = cupy.ndarray.__new__, cupy.cuda.get_current_stream
        self.describe = lru_cache(maxsize=4096)(lambda dtype, shape: encoded(f"{dtype.name}{list(shape)}"))
        self._hooks_of_thread = cupy.cuda.memory_hook.get_memory_hooks
        function("hipscope_equip_cupy_hook", ctypes.py_object)(self)

    def enrol(self) -> None:
        """CuPy keeps its hooks by thread."""
        self._hooks_of_thread()["hipscope"] = self

    def stop(self, error: Exception) -> None:
        """Some of the blocks would be worse than none."""
        if vars(self)["malloc_postprocess"] is dict:
            return
        vars(self).update(malloc_postprocess=dict, free_preprocess=dict)
        declarer()(DISOWN, 0, 0, 0, b"CuPy", None)
        report_failure("cupy", error)
