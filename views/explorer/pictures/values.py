"""One buffer's values through time, and the values around one step."""

import math

import polars as pl

from hipscope.tracer.browse.values import columns, history, operands
from hipscope.tracer.model.objects import naming
from hipscope.tracer.rocm.calls import Action
from hipscope.views.explorer.ink import Line, joined, pad, sparkline
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.widgets.sheet import Drawing, Page
from hipscope.views.explorer.widgets.table import RowValues
from hipscope.views.explorer.wording import cited

_MOST_STEPS, _STEPS_BEFORE = 40, 8
_MOST_OPERANDS = 12
_MOST_COLUMNS, _WIDEST_COLUMN = 240, 3
_LABEL, _NUMBER, _STATE = 8, 10, 15
_WIDEST_NAME, _ROOM_FOR_EXTREMES = 30, 72


def through_time(snapshot: Snapshot, process: int, buffer: int | None, event: int) -> Drawing | None:
    """The steps around `event` are listed. None if no values of the buffer were taken."""
    states = history(snapshot.run, process, buffer)
    if states.is_empty():
        return None
    at = min(int(states["event"].search_sorted(event)), len(states) - 1)
    first = max(at - _STEPS_BEFORE, 0)
    listed, stretches = states.slice(first, _MOST_STEPS).to_dicts(), columns(states, _MOST_COLUMNS)
    earlier, later = (
        states.row(min(max(to, 0), len(states) - 1), named=True) for to in (first - 1, first + len(listed))
    )
    first_nan = next(iter(states.filter(pl.col("nans") > 0).head(1).to_dicts()), None)

    def go(row: RowValues) -> Link:
        return Link("memory", row["event"], buffer=buffer)

    def draw(page: Page) -> None:
        page.heading(f"Values of buf {buffer} through {naming.counted(len(states), 'step')}")
        _chart(page, stretches, (at + 0.5) / len(states))
        if first_nan and first_nan not in listed:
            page.add((f"  The first NaN is at launch {first_nan['launch']:,}", "error"), link=go(first_nan))
        _head(page, "launch")
        if first:
            page.add((f"  {first:,} earlier", "link"), link=go(earlier))
        for row in listed:
            label = naming.kernel_in(snapshot.run, row["name"])
            number = f"{row['launch']:,}" if row["action"] in (Action.LAUNCH, Action.LAUNCH_GRAPH) else ""
            start = [cited(snapshot, row["event"]), (pad(number, _LABEL - 2, right=True) + " ", "dim")]
            page.add(*start, *_cells(page, label, row, row["event"] == event), link=Link("events", row["event"]))
        if rest := len(states) - first - len(listed):
            page.add((f"  {rest:,} later", "link"), link=go(later))

    return draw


def around_step(snapshot: Snapshot, event: int) -> Drawing:
    rows = operands(snapshot.run, event)
    rows = rows.sort(pl.col("nans", "infinities").fill_null(0) == 0, maintain_order=True).head(_MOST_OPERANDS)
    listed = rows.sort("is_output", "buffer").to_dicts()

    def draw(page: Page) -> None:
        if listed:
            page.heading("Values around this step")
            _head(page, "")
        for row in listed:
            cells = _cells(page, f"buf {row['buffer']} {row['type'] or ''}", row, is_chosen=False)
            page.add((" " * _LABEL, ""), *cells, link=Link("memory", event, buffer=row["buffer"]))

    return draw


def _chart(page: Page, stretches: pl.DataFrame, now: float) -> None:
    """The norm, on a scale of logarithms, over a row of marks."""
    room = max(page.width - _LABEL, 1)
    rows, width = columns(stretches, room).to_dicts(), min(max(room // len(stretches), 1), _WIDEST_COLUMN)
    norms = [row["norm"] if 0 < (row["norm"] or 0) < math.inf else 0 for row in rows for _ in range(width)]
    if least := min(filter(None, norms), default=0):
        heights = [norm and 1 + math.log(norm) - math.log(least) for norm in norms]
        for label, text in zip((f"{max(norms):.2g}", "norm", f"{least:.2g}"), sparkline(heights, 3), strict=True):
            page.add((pad(label, _LABEL), "dim"), (text, "link"))
    marks = [_mark(row) for row in rows for _ in range(width)]
    page.add((" " * _LABEL, ""), *marks)
    page.add((" " * (_LABEL + int(now * len(marks))), ""), ("▲", "bold"))


def _mark(row: RowValues) -> tuple[str, str]:
    return ("N", "error bold") if row["nans"] else ("∞", "warning") if row["infinities"] else ("·", "faint")


def _statistics(page: Page) -> dict[str, str]:
    extremes = {"minimum": "least", "maximum": "greatest"} if page.width >= _ROOM_FOR_EXTREMES else {}
    return {**extremes, "norm": "norm"}


def _name_width(page: Page) -> int:
    return min(max(page.width - _LABEL - 7 - _NUMBER * len(_statistics(page)) - _STATE, 10), _WIDEST_NAME)


def _head(page: Page, first: str) -> None:
    titles = "".join(pad(title, _NUMBER, right=True) for title in _statistics(page).values())
    page.add((pad(f" {first}", _LABEL + _name_width(page) + 7) + titles, "dim"))


def _cells(page: Page, label: str, row: RowValues, is_chosen: bool) -> Line:
    verb = "keeps" if row["is_unchanged"] else "writes" if row["is_output"] else "reads"
    line = [(pad(label, _name_width(page), middle=True), "link bold" if is_chosen else "link")]
    line.append((f" {verb:<6}", "warning" if verb == "writes" else ""))
    if not row["has_statistics"]:
        return [*line, (f"  digest {row['digest'][:8]}" if row["digest"] else "", "dim")]
    numbers = ("" if row[name] is None else f"{row[name]:.3g}" for name in _statistics(page))
    counts = [
        (f"{row['nans']:,} NaN" if row["nans"] else "", "error bold"),
        (f"{row['infinities']:,} ∞" if row["infinities"] else "", "warning"),
        (naming.counted(row["zeros"], "zero") if row["zeros"] else "", "dim"),
    ]
    return [*line, ("".join(pad(text, _NUMBER, right=True) for text in numbers) + "  ", ""), *joined(counts, " ")]
