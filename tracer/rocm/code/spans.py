"""Exact sets of bytes. The columns of two submatrices interleave, so a first and a last byte would not do."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

_END_OF_MEMORY = 2**63 - 1


class Strided(NamedTuple):
    """Ranges of one size, evenly spaced."""

    address: int
    size_bytes: int
    rows: int = 1
    stride_bytes: int = 0


@dataclass(frozen=True, eq=False, slots=True)
class Spans:
    """Sorted ranges that neither overlap nor touch."""

    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    NONE: ClassVar["Spans"]

    @staticmethod
    def of(starts: NDArray[np.int64], ends: NDArray[np.int64]) -> "Spans":
        """The union of any ranges that are not empty."""
        if not len(starts):
            return Spans.NONE
        starts, ends = np.sort(starts), np.sort(ends)
        gaps = np.flatnonzero(starts[1:] > ends[:-1])
        return Spans(np.concatenate([starts[:1], starts[gaps + 1]]), np.concatenate([ends[gaps], ends[-1:]]))

    @staticmethod
    def between(start: int, end: int) -> "Spans":
        return Spans(np.array([start]), np.array([end])) if start < end else Spans.NONE

    @staticmethod
    def repeated(start: int, size_bytes: int, *repeats: tuple[int, int]) -> "Spans":
        """A range, repeated by each count and stride in turn."""
        starts = np.array([start])
        for count, stride_bytes in repeats:
            if count and 0 <= stride_bytes <= size_bytes and len(starts) == 1:
                size_bytes += (count - 1) * stride_bytes
            else:
                starts = np.add.outer(np.arange(count) * stride_bytes, starts).ravel()
        return Spans.of(starts, starts + size_bytes) if size_bytes > 0 else Spans.NONE

    @staticmethod
    def union(sets: Iterable["Spans"]) -> "Spans":
        parts = [one for one in sets if one]
        if len(parts) < 2:
            return parts[0] if parts else Spans.NONE
        return Spans.of(np.concatenate([one.starts for one in parts]), np.concatenate([one.ends for one in parts]))

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self.starts.tolist(), self.ends.tolist(), strict=True)

    @property
    def first(self) -> int:
        return int(self.starts[0])

    @property
    def end(self) -> int:
        return int(self.ends[-1])

    @property
    def size_bytes(self) -> int:
        return int((self.ends - self.starts).sum())

    def __or__(self, other: "Spans") -> "Spans":
        return Spans.union([self, other])

    def __and__(self, other: "Spans") -> "Spans":
        if not self or not other or self.end <= other.first or other.end <= self.first:
            return Spans.NONE
        few, many = sorted((self, other), key=len)
        firsts = np.searchsorted(many.ends, few.starts, "right")
        counts = np.searchsorted(many.starts, few.ends) - firsts
        mine = np.repeat(np.arange(len(few)), counts)
        theirs = np.arange(len(mine)) + np.repeat(firsts - (np.cumsum(counts) - counts), counts)
        return Spans(np.maximum(few.starts[mine], many.starts[theirs]), np.minimum(few.ends[mine], many.ends[theirs]))

    def __sub__(self, other: "Spans") -> "Spans":
        if not self or not other:
            return self
        return self & Spans(np.append(-1, other.ends), np.append(other.starts, _END_OF_MEMORY))

    def within(self, start: int, end: int) -> "Spans":
        return self if not self or (start <= self.first and self.end <= end) else self & Spans.between(start, end)

    def strided(self) -> Iterator[Strided]:
        """The same bytes, in few pieces if they are regular."""
        sizes, steps = self.ends - self.starts, np.diff(self.starts)
        new_size = np.append(np.flatnonzero(sizes[1:] != sizes[:-1]) + 1, len(self))
        new_step = np.append(np.flatnonzero(steps[1:] != steps[:-1]) + 2, len(self))
        first = 0
        while first < len(self):
            end = int(new_size[np.searchsorted(new_size, first, "right")])
            if end > first + 2:
                end = min(end, int(new_step[np.searchsorted(new_step, first + 1, "right")]))
            yield Strided(
                int(self.starts[first]), int(sizes[first]), end - first, int(steps[first]) if end > first + 1 else 0
            )
            first = end


Spans.NONE = Spans(np.zeros(0, np.int64), np.zeros(0, np.int64))
