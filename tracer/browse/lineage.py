"""Where bytes come from and where they go: the last writer and the next reader, in the order of issue."""

from dataclasses import dataclass

import polars as pl

from hipscope.tracer.browse.events import Event
from hipscope.tracer.browse.footprints import Touch, Toucher, accesses_of
from hipscope.tracer.browse.uses import uses
from hipscope.tracer.model.access.bounds import NO_END, Party, with_bounds
from hipscope.tracer.model.access.terms import ACCESS, Direction
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.code.spans import Spans


@dataclass(frozen=True)
class Lead:
    name: str
    """Of the pointer that it begins at. Empty for a whole buffer."""
    buffer: int
    address: int
    event: int | None
    """None if nothing wrote those bytes before, or reads them after."""
    is_sure: bool = True


def leads(run: Run, event: Event, *, forward: bool, pointer: int | None = None) -> list[Lead]:
    """From each of the event's pointers, or from one. Inputs lead back and outputs forward, if it has any."""
    toucher = Toucher(run)
    own = [row for row in accesses_of(run, event) if row["buffer"] and pointer in (None, row["address"])]
    touches = [toucher.study(access) for access in own]
    wanted = {touch: spans for touch in touches if (spans := _part(touch, writing=forward))}
    wanted = wanted or {touch: _part(touch, writing=not forward) for touch in touches}
    found = []
    for touch, spans in wanted.items():
        access = touch.access
        is_exact = touch.is_whole and not touch.is_blind
        other, is_sure = _nearest(run, toucher, access["process"], access["buffer"], access["event"], spans, forward)
        found.append(Lead(touch.name, access["buffer"], access["address"], other, is_sure and is_exact))
    return found


def lead_of_buffer(run: Run, process: int, buffer: int, event: int, *, forward: bool) -> Lead:
    other, is_sure = _nearest(run, Toucher(run), process, buffer, event, Spans.between(0, NO_END), forward)
    return Lead("", buffer, 0, other, is_sure)


def _part(touch: Touch, *, writing: bool) -> Spans:
    return touch.at_most(touch.written if writing else touch.read)


def _nearest(
    run: Run, toucher: Toucher, process: int, buffer: int, event: int, spans: Spans, forward: bool
) -> tuple[int | None, bool]:
    """The event, and whether it surely touches some of `spans`. Code can read through a pointer that it writes."""
    may_read = pl.col("is_kernel") | (pl.col("direction") == Direction.READ)
    beyond = (pl.col("event") > event) & may_read if forward else (pl.col("event") < event) & ACCESS.may_write
    rows = with_bounds(run, uses(run).filter(beyond, process=process, buffer=buffer))
    for access in (
        rows.sort("event", descending=not forward)
        .unique(Party._fields, keep="first", maintain_order=True)
        .iter_rows(named=True)
    ):
        if _part(toucher.glance(access), writing=not forward) & spans:
            touch = toucher.study(access, spans.first)
            if _part(touch, writing=not forward) & spans:
                return access["event"], bool((touch.read if forward else touch.written).sure & spans)
    return None, True
