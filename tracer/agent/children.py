"""Finds the processes that a recorded program has left in the background."""

import os
import time
from contextlib import suppress
from pathlib import Path

from hipscope.tracer.agent.variables import RUNTIME_LOG

_PATIENCE_S = 0.5
"""A helper such as Python's resource tracker ends just after its parent."""


def left_running(folder: Path) -> list[int]:
    """Their pids. They are known by a variable that they have inherited."""
    mark = os.fsencode(f"AMD_LOG_LEVEL_FILE={folder / RUNTIME_LOG}\0")
    pids = [int(process.name) for process in Path("/proc").glob("[0-9]*")]
    deadline = time.monotonic() + _PATIENCE_S
    while (pids := [pid for pid in pids if mark in _environment(pid)]) and time.monotonic() < deadline:
        time.sleep(_PATIENCE_S / 10)
    return sorted(pids)


def _environment(pid: int) -> bytes:
    with suppress(OSError):
        return Path(f"/proc/{pid}/environ").read_bytes()
    return b""
