"""Collectives in rows and ranks in columns, with the step where they part."""

from collections.abc import Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

from hipscope.tracer.base.findings import Finding
from hipscope.tracer.browse.collectives import RankGrid
from hipscope.tracer.model.ranks.communicators import Call
from hipscope.tracer.rules.common.collectives import spell_call
from hipscope.tracer.tables.collectives import State
from hipscope.views.explorer.ink import Line, Span, joined, pad
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.widgets.columns import Column, heading, laid_out, row_line
from hipscope.views.explorer.widgets.sheet import Drawing, Page

_NARROWEST, _WIDEST = 15, 34
_NOUNS = {"operation": "collective", "datatype": "type"}


class _Step(NamedTuple):
    row: int
    calls: dict[int, Call]


def grid_of(grids: Sequence[RankGrid], finding: Finding | None) -> int:
    """The one that the finding quotes a call of, or else the first."""
    quoted = {(item.file, item.line) for item in finding.evidence} if finding else set()
    return next((at for at, grid in enumerate(grids) if quoted & set(map(grid.place_of, grid.parting_calls))), 0)


def headings(grid: RankGrid, width: int) -> list[Line]:
    layout = _layout(grid, width)
    hidden = (grid.communicator.size or len(grid.communicator.by_rank)) - sum(map(len, grid.columns[: len(layout) - 2]))
    more = f"{hidden:,} more ranks are out of sight" if len(layout) - 2 < len(grid.columns) and hidden > 0 else ""
    return [joined([_verdict(grid), (more, "dim")]), heading(layout)]


def lines(grid: RankGrid, start: int, stop: int, width: int) -> list[Line]:
    layout = _layout(grid, width)
    return [row_line(layout, _Step(row, calls)) for row, calls in enumerate(grid.rows(start, stop), start)]


def around_parting(snapshot: Snapshot, grid: RankGrid) -> Drawing:
    parting = grid.parting or 0

    def draw(page: Page) -> None:
        page.add((grid.communicator.title, "dim"))
        page.extend(headings(grid, page.width))
        room = max(page.height // 2, 3)
        start = max(min(parting - room * 2 // 3, len(grid) - room), 0)
        page.extend(lines(grid, start, min(start + room, len(grid)), page.width))
        page.gap()
        step(snapshot, grid, parting)(page)

    return draw


def step(snapshot: Snapshot, grid: RankGrid, row: int) -> Drawing:
    """Each column's call in full."""
    (calls,) = grid.rows(row, row + 1)

    def draw(page: Page) -> None:
        names = [grid.communicator.spell(ranks) for ranks in grid.columns]
        width = min(max(map(len, names)), 24) + 2
        for name, (rank, *_) in zip(names, grid.columns, strict=True):
            text, role = _cell(grid, rank, _Step(row, calls), page.width)
            if call := calls.get(rank):
                state = f", {call['state']}" if call["state"] else ""
                site = call["site"] and PurePosixPath(call["site"]).name
                told = spell_call(grid.communicator, call | {"site": site}) + state
                page.add((pad(name, width), "link"), (told, role), link=link_to(snapshot, grid, call))
            elif text:
                page.add((pad(name, width), ""), (text, role))

    return draw


def link_to(snapshot: Snapshot, grid: RankGrid, call: Call) -> Link | None:
    """The call of a rank that is not loaded leads to that rank."""
    seat, line = grid.communicator.seats[call["seat"]], call["line"]
    if seat.process in snapshot.elsewhere:
        return Link("ranks", process=seat.process)
    source = seat.member.source
    return Link("events", call["call"]) if call["call"] else Link("log", line=(source, line)) if line else None


def _verdict(grid: RankGrid) -> Span:
    if grid.parting is None:
        return "No step is seen where the ranks part", "dim"
    where = _label(grid.rows(grid.parting, grid.parting + 1)[0])
    if grid.aspect:
        return f"✖ The ranks differ in the {_NOUNS.get(grid.aspect, grid.aspect)} of step {where}", "error bold"
    return f"✖ Not every rank gets through step {where}", "error bold"


def _layout(grid: RankGrid, width: int) -> list[tuple[Column[_Step], int]]:
    cells = min(max((width - 14) // len(grid.columns) - 2, _NARROWEST), _WIDEST)
    columns: list[Column[_Step]] = [
        Column("", 1, lambda one, _: ("✖" * (one.row == grid.parting), "error")),
        Column("step", 9, lambda one, _: (_label(one.calls), "dim"), right=True),
        *(Column(grid.communicator.spell(ranks), cells, partial(_cell, grid, ranks[0])) for ranks in grid.columns),
    ]
    return laid_out(columns, width)


def _label(calls: dict[int, Call]) -> str:
    for call in calls.values():
        return f"{call['step']:,}" if call["sender"] is None else f"{call['sender']}→{call['receiver']} {call['step']}"
    return ""


def _cell(grid: RankGrid, rank: int, one: _Step, width: int) -> Span:
    is_parting, is_past = one.row == grid.parting, grid.parting is not None and one.row > grid.parting
    if (call := one.calls.get(rank)) is None:
        if is_parting and rank in grid.absent:
            return "✖ never called", "error bold"
        is_transfer = any(other["sender"] is not None for other in one.calls.values())
        return "" if is_transfer else "·" if grid.communicator.reached(rank) is not None else "? no input", "faint"
    parts = {name: call[name] for name in ("operation", "count", "datatype", "reduction")}
    parts |= {"root": None if call["root"] is None or call["sender"] is not None else f"root {call['root']}"}
    words = {name: f"{part:,}" if name == "count" else part for name, part in parts.items() if part is not None}
    if is_parting and grid.aspect in words and len(" ".join(words.values())) + 2 > width:
        words = {grid.aspect: words[grid.aspect]} | words  # so that it is not what gets cut
    text = " ".join(words.values()) or call["name"] or "?"
    if is_parting and rank in grid.odd:
        return f"≠ {text}", "error bold"
    if (is_parting and not grid.aspect) or call["state"] in (State.PENDING, State.TIMED_OUT):
        return f"⋯ {text}", "warning bold" if is_parting else "dim"
    return text, "bold" if is_parting else "dim" if is_past else ""
