"""A line of integers on which ranges are painted over each other."""

from bisect import bisect_left, bisect_right
from typing import Generic, TypeVar

T = TypeVar("T")


class PaintedLine(Generic[T]):
    """Holds only what is still visible, so painting the same range again and again costs nothing more."""

    def __init__(self) -> None:
        self._edges: list[int] = []
        self._values: list[T | None] = [None]
        """Before the first edge, and after each."""

    def paint(self, start: int, end: int, value: T) -> None:
        first, last = bisect_left(self._edges, start), bisect_right(self._edges, end)
        self._values[first + 1 : last + 1] = value, self._values[last]
        self._edges[first:last] = start, end

    def __getitem__(self, point: int) -> T | None:
        return self._values[bisect_right(self._edges, point)]
