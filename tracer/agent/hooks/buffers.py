"""The public way for a program to declare its blocks and name its buffers. hipscope.h is the same for C."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from .recorder import DROP, NAME, TAKE, declarer, encoded


def take_block(address: int, size_bytes: int, stream: int = 0, allocator: str = "a pool") -> None:
    """Says that an allocator has handed out this part of a HIP buffer. It does nothing unless being recorded."""
    declarer()(TAKE, int(address), int(size_bytes), int(stream), encoded(allocator), None)


def drop_block(address: int) -> None:
    """Says that the block which begins there is given back. Call it before the allocator can hand it out again."""
    declarer()(DROP, int(address), 0, 0, None, None)


def name_buffer(buffer: Any, name: str) -> None:
    """Gives a tensor of PyTorch, an array of CuPy or the buffer at an address a name for the reports."""
    if hasattr(buffer, "data_ptr"):
        buffer = buffer.data_ptr()
    elif hasattr(getattr(buffer, "data", None), "ptr"):
        buffer = buffer.data.ptr
    elif not isinstance(buffer, Integral):
        raise TypeError(f"name_buffer takes a tensor, a CuPy array or an address, not {type(buffer).__name__}")
    declarer()(NAME, int(buffer), 0, 0, None, encoded(name))
