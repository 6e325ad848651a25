"""Whether an address is where a 32-bit index lands when it wraps."""

from dataclasses import dataclass

from hipscope.tracer.model.failures.faults import PAGE_BYTES

_ELEMENT_BYTES = (1, 2, 4, 8, 16)
_MOST_BELOW_ZERO = 1 << 16  # further down, the span is wide enough for a wild pointer to hit by chance


@dataclass(frozen=True)
class Wrap:
    meant: int
    """The index that the kernel should have had: 2^31 or more, or below zero."""
    element_bytes: int

    @property
    def is_signed(self) -> bool:
        return self.meant > 0


def wrap_leading_to(page_offset: int, room_bytes: int) -> Wrap | None:
    """`page_offset` is from a pointer to the page of a fault, and `room_bytes` from the pointer to its buffer's end.

    The narrowest element that fits is taken, since the indices just past the limit are the first to fault.
    """
    for element_bytes in _ELEMENT_BYTES:
        first, last = -(-page_offset // element_bytes), (page_offset + PAGE_BYTES - 1) // element_bytes
        if -(2**31) <= last < 0 and (meant := max(first, -(2**31)) + 2**32) * element_bytes < room_bytes:
            return Wrap(meant, element_bytes)
        if 2**32 - _MOST_BELOW_ZERO <= first < 2**32 and page_offset >= room_bytes:
            return Wrap(min(last, 2**32 - 1) - 2**32, element_bytes)
    return None
