"""The failure that is the input's or the user's to mend."""

import os


class HipscopeError(Exception):
    """hipscope could not do what was asked. The message names the cause and the next step."""


class NothingRecognised(HipscopeError):
    """The input could be read, and holds nothing from ROCm or a profiler."""


def is_debugging() -> bool:
    """Whether an internal error is to show its traceback."""
    return bool(os.environ.get("HIPSCOPE_TRACEBACK"))
