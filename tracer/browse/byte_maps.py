"""Sets of bytes as cells, so that drawing them costs the same whatever their size."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntFlag, auto
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hipscope.tracer.rocm.code.spans import Spans

_MOST_ROWS, _MOST_COLUMNS = 1024, 960
_LEAST_SHARE = 1 / 16
"""Bytes that span less of their buffer are shown close up."""
_LEAST_SHARE_OF_MATRIX = 1 / 2
"""A screen has far fewer rows than columns."""
_Cells = NDArray[np.uint8]


class Mark(IntFlag):
    MAYBE = auto()
    READ = auto()
    WRITTEN = auto()
    FIRST = auto()
    SECOND = auto()
    """The sides of a race."""
    WRONG = auto()


class Area(NamedTuple):
    """A stretch of memory, folded into rows."""

    start: int
    rows: int
    row_bytes: int

    @property
    def end(self) -> int:
        return self.start + self.rows * self.row_bytes


@dataclass(frozen=True, eq=False)
class ByteMap:
    area: Area
    tracks: list[_Cells]
    """For each set of marks that it was given, the marks of each cell."""

    @staticmethod
    def of(bounds: range, tracks: Sequence[Mapping[Mark, Spans]], stride_bytes: int | None) -> "ByteMap":
        """`bounds` are the buffer's. The bytes' own stride comes before `stride_bytes`."""
        everything = [(mark, spans) for track in tracks for mark, spans in track.items() if spans]
        known = [spans for mark, spans in everything if mark is not Mark.MAYBE] or [spans for _, spans in everything]
        area = _area(bounds, known, stride_of(spans for _, spans in everything) or stride_bytes)
        return ByteMap(area, [_marked(area, track) for track in tracks])

    def overlaid(self, count: int, columns: int) -> dict[int, list[int]]:
        """All tracks in up to `count` bands of rows, by the first row of each."""
        cells = _narrowed(np.bitwise_or.reduce(self.tracks), columns)
        tops = _band_tops(cells, min(count, len(cells)))
        bands = np.bitwise_or.reduceat(cells, tops, 0).tolist()
        return {-(-top * self.area.rows // len(cells)): band for top, band in zip(tops, bands, strict=True)}

    def track(self, number: int, columns: int) -> list[int]:
        return list(np.bitwise_or.reduce(_narrowed(self.tracks[number], columns)).tolist())


def stride_of(sets: Iterable[Spans]) -> int | None:
    """The step between ranges that half of them keep, in the set that has the most."""
    for spans in sorted((spans for spans in sets if len(spans) > 2), key=len, reverse=True):
        steps, counts = np.unique(np.diff(spans.starts), return_counts=True)
        if 2 * counts.max() >= len(spans):
            return int(steps[counts.argmax()])
    return None


def _area(bounds: range, sets: Sequence[Spans], stride_bytes: int | None) -> Area:
    first, end = min(spans.first for spans in sets), max(spans.end for spans in sets)
    start, stop = bounds.start, bounds.stop
    if end - first < (_LEAST_SHARE_OF_MATRIX if stride_bytes else _LEAST_SHARE) * (stop - start):
        start, stop = max(first - (end - first) // 4, start), min(end + (end - first) // 4, stop)
    if not stride_bytes or stride_bytes < 0 or stop - start < 2 * stride_bytes:
        return Area(start, 1, stop - start)
    widest = max(sets, key=len)
    (head, tail), origin = next(iter(widest)), bounds.start
    if (head - origin) % stride_bytes + tail - head > stride_bytes > tail - head:  # the matrix begins further in
        origin = head
    start -= (start - origin) % stride_bytes
    return Area(start, -(-(stop - start) // stride_bytes), stride_bytes)


def _marked(area: Area, track: Mapping[Mark, Spans]) -> _Cells:
    cells = np.zeros((min(area.rows, _MOST_ROWS), min(area.row_bytes, _MOST_COLUMNS)), np.uint8)
    for mark, spans in track.items():
        cells[_covered(area, spans.within(area.start, area.end), *cells.shape)] |= np.uint8(mark)
    return cells


def _covered(area: Area, spans: Spans, height: int, width: int) -> NDArray[np.bool_]:
    """A range is up to three rectangles: the rest of its first row, whole rows, and the start of its last row."""
    (top, left), (bottom, right) = (np.divmod(at - area.start, area.row_bytes) for at in (spans.starts, spans.ends - 1))
    first, last, is_folded = np.zeros_like(top), np.full_like(top, area.row_bytes - 1), top < bottom
    rectangles = np.hstack(
        [
            np.array([top, top, left, np.where(is_folded, last, right)]),
            np.array([top + 1, bottom - 1, first, last])[:, top + 1 < bottom],
            np.array([bottom, bottom, first, right])[:, is_folded],
        ]
    )
    up, down = np.minimum(rectangles[:2] * float(height) // area.rows, height - 1).astype(np.int64)
    begin, end = np.minimum(rectangles[2:] * float(width) // area.row_bytes, width - 1).astype(np.int64)
    corners = np.zeros((height + 1, width + 1), np.int64)
    for y, x, sign in ((up, begin, 1), (up, end + 1, -1), (down + 1, begin, -1), (down + 1, end + 1, 1)):
        np.add.at(corners, (y, x), sign)
    return corners.cumsum(0).cumsum(1)[:height, :width] > 0


def _narrowed(cells: _Cells, columns: int) -> _Cells:
    """A cell has the marks of all that it stands for."""
    return np.bitwise_or.reduceat(cells, np.arange(columns) * cells.shape[1] // columns, 1)


def _band_tops(cells: _Cells, count: int) -> list[int]:
    """Bands begin where the picture changes, if it does so seldom, so that a thin block does not melt into the next."""
    is_new = (cells[1:] != cells[:-1]).any(axis=1)
    is_new[1:] &= ~(is_new[:-1] & (cells[1:-1] == cells[:-2] | cells[2:]).all(axis=1))  # a row that has some of both
    edges = [0, *(np.flatnonzero(is_new) + 1).tolist(), len(cells)]
    blocks = dict.fromkeys(pairwise(edges if len(edges) <= count + 1 else [0, len(cells)]), 1)
    for _ in range(count - len(blocks)):
        blocks[max(blocks, key=lambda block: (block[1] - block[0]) / blocks[block])] += 1
    return [top + band * (end - top) // bands for (top, end), bands in blocks.items() for band in range(bands)]
