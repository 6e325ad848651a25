"""The failure that is the input's or the user's to mend."""

import os
import re

OUT_OF_MEMORY = (
    "Ran out of memory. Check fewer files at a time, or a shorter run, or use a machine or a limit with more."
)
# How Python, the loader and polars say that they could not get memory for a thread, a library or a mapping.
_REFUSALS = re.compile(r"can't start new thread|failed to map segment|Cannot allocate memory|spawn (?:a )?thread")


class HipscopeError(Exception):
    """hipscope could not do what was asked. The message names the cause and the next step."""


class NothingRecognised(HipscopeError):
    """The input could be read, and holds nothing from ROCm or a profiler."""


def is_debugging() -> bool:
    """Whether an internal error is to show its traceback."""
    return bool(os.environ.get("HIPSCOPE_TRACEBACK"))


def is_lack_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(_REFUSALS.search(str(error)))
