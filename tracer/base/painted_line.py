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

    def between(self, start: int, end: int) -> list[T]:
        """What is visible there. A range that another has cut in two comes twice."""
        values = self._values[bisect_right(self._edges, start) : bisect_left(self._edges, end) + 1]
        return [value for value in values if value is not None]

    def __getitem__(self, point: int) -> T | None:
        return self._values[bisect_right(self._edges, point)]
