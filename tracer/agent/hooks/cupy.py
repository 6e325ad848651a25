"""The blocks of CuPy's pools, with the shape and the type of the array that each is taken for."""

from __future__ import annotations

import threading
from functools import lru_cache
from typing import Any
from weakref import ref

from .recorder import DISOWN, DROP, TAKE, call_before, declarer, encoded, report_failure

VERSIONS = (13, 0), (15, 0)
_ALLOCATOR = b"CuPy"


def install(cupy: Any) -> None:
    pool = _Pool(cupy)
    pool.follow_new_arrays(cupy.ndarray)
    call_before(threading.Thread, "_bootstrap_inner", "cupy", lambda _thread: pool.thread.newest)


@lru_cache(maxsize=4096)
def _description(dtype: Any, shape: tuple[int, ...]) -> bytes:
    return encoded(f"{dtype.name}{list(shape)}")


class _Thread(threading.local):
    """CuPy keeps its hooks by thread. Each gets ours when it first looks here."""

    newest: Any = None
    """A weak reference to the latest array that it began to make."""

    def __init__(self, hooks_of_thread: Any, hook: object) -> None:
        hooks_of_thread()["hipscope"] = hook


class _Pool:
    """A `cupy.cuda.MemoryHook`. It runs for each array, so it calls as little as it can."""

    def __init__(self, cupy: Any) -> None:
        self._declare = declarer()
        self._current_stream = cupy.cuda.get_current_stream
        self.thread = _Thread(cupy.cuda.memory_hook.get_memory_hooks, self)

    alloc_preprocess = alloc_postprocess = malloc_preprocess = free_postprocess = dict  # the quickest way to do nothing

    def follow_new_arrays(self, ndarray: Any) -> None:
        """An array has its shape before it has memory. `_init` gives it both, or else the caller of `__new__` does."""
        thread, make, initialise = self.thread, ndarray.__new__, ndarray._init

        def new(*arguments: Any, **named: Any) -> Any:
            array = make(*arguments, **named)
            thread.newest = ref(array)
            return array

        def init(array: Any, *arguments: Any, **named: Any) -> Any:
            thread.newest = ref(array)
            return initialise(array, *arguments, **named)

        ref(make(ndarray, _no_init=True))  # so that what would fail in the program fails here
        ndarray.__new__, ndarray._init = staticmethod(new), init

    def malloc_postprocess(self, **block: int) -> None:
        try:
            array = self.thread.newest and self.thread.newest()
            is_its_own = array is not None and array.data is None and array.dtype is not None
            description = _description(array.dtype, array.shape) if is_its_own else None
            self._declare(TAKE, block["mem_ptr"], block["size"], self._current_stream().ptr, _ALLOCATOR, description)
        except Exception as error:
            self._stop(error)

    def free_preprocess(self, **block: int) -> None:
        try:
            self._declare(DROP, block["mem_ptr"], 0, 0, None, None)
        except Exception as error:
            self._stop(error)

    def _stop(self, error: Exception) -> None:
        """Some of the blocks would be worse than none."""
        vars(self).update(malloc_postprocess=dict, free_preprocess=dict)
        declarer()(DISOWN, 0, 0, 0, _ALLOCATOR, None)
        report_failure("cupy", error)
