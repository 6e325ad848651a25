"""The ranges whose values a step's plan asks for, and the plan's bytes. native/values.h has the same layouts."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from hipscope.tracer.rocm.code.spans import Strided
from hipscope.tracer.rocm.elements import FLOAT_BYTES
from hipscope.tracer.tables.values import Outcome, RangeBasis, Use

_PLAN = struct.Struct("<III4xQ16s")
_RANGE = struct.Struct("<QQQQB??93s")
_WATCH, _PASS, _COLLECTIVE = range(3)
_ELEMENTS = {name: number for number, name in enumerate(FLOAT_BYTES, 1)}


class Range(NamedTuple):
    place: Strided
    use: Use | None
    basis: RangeBasis
    is_sure: bool
    element: str | None = None
    pointer: str = ""
    """The fields of its line that say which of a kernel's pointers it belongs to."""

    @property
    def end(self) -> int:
        return self.place.address + (self.place.rows - 1) * self.place.stride_bytes + self.place.size_bytes

    def covers(self, other: "Range") -> bool:
        is_around = self.place.rows == 1 and self.place.address <= other.place.address and other.end <= self.end
        return is_around or self.place == other.place

    def __bytes__(self) -> bytes:
        """What a kernel writes is taken before it too, since some of that may stay."""
        is_whole = all(number % FLOAT_BYTES.get(self.element or "", 1) == 0 for number in self.place._replace(rows=0))
        element = self.element if is_whole else None
        fields = {"direction": self.use, "basis": self.basis, "sure": int(self.is_sure), "type": element}
        label = " ".join(f"{name}={value}" for name, value in fields.items() if value is not None) + self.pointer
        before = self.use is not Use.WRITE or self.basis is not RangeBasis.CALL
        number = _ELEMENTS.get(element or "", 0)
        return _RANGE.pack(*self.place, number, before, self.use is not Use.READ, label.encode()[:92])


class Work(NamedTuple):
    """What a step touches."""

    outcome: Outcome
    ranges: Sequence[Range] = ()


def packed_plan(work: Work | None, resets: int, patience_s: float) -> bytes:
    """None is no step: a stream capture takes the call."""
    outcome, ranges = work or ("", ())
    verdict = _COLLECTIVE if outcome is Outcome.COLLECTIVE else _WATCH if ranges else _PASS
    head = _PLAN.pack(verdict, len(ranges), resets, int(patience_s * 1e9), outcome.encode())
    return head + b"".join(map(bytes, ranges))
