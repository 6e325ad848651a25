"""Lays out a table's columns in the width that there is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from hipscope.views.explorer.ink import Line, Span, fit, pad

R = TypeVar("R")
GAP = 2


@dataclass(frozen=True)
class Column(Generic[R]):
    title: str
    width: int
    cell: Callable[[R, int], str | Span | Line]
    """Given the row and the column's width."""
    right: bool = False
    grow: int = 0
    """The column's share of the spare width."""
    needs: int = 0
    """The least width of a table that shows this column."""
    sort: str | None = None


def laid_out(columns: Sequence[Column[R]], width: int) -> list[tuple[Column[R], int]]:
    """The columns that fit, each with its width. None is cut, as a cut number reads as another."""
    kept: list[Column[R]] = []
    spare = width + GAP
    for column in (column for column in columns if column.needs <= width):
        if kept and column.width + GAP > spare:
            break
        kept.append(column)
        spare = max(spare - column.width - GAP, 0)
    shares = sum(column.grow for column in kept) or 1
    return [(column, column.width + spare * column.grow // shares) for column in kept]


def heading(layout: Sequence[tuple[Column[R], int]], sorted_by: str | None = None, descending: bool = False) -> Line:
    line: Line = []
    for column, width in layout:
        arrow = ("▾" if descending else "▴") if sorted_by and column.sort == sorted_by else ""
        line.append((pad(column.title + arrow, width, right=column.right) + " " * GAP, "key" if arrow else "heading"))
    return _without_last_gap(line)


def row_line(layout: Sequence[tuple[Column[R], int]], row: R) -> Line:
    line: Line = []
    for column, width in layout:
        cell = column.cell(row, width)
        if isinstance(cell, list):
            line += fit(cell, width)
            line.append((" " * GAP, ""))
        else:
            text, role = (cell, "") if isinstance(cell, str) else cell
            line.append((pad(text, width, right=column.right) + " " * GAP, role))
    return _without_last_gap(line)


def _without_last_gap(line: Line) -> Line:
    return [*line[:-1], *((text[:-GAP], role) for text, role in line[-1:])]
