"""Looks events up by id, in whichever table they are."""

from collections.abc import Collection
from typing import Any

import polars as pl

from hipscope.tracer.base.frames import collect_rare
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.tables.events import CALLS, COPIES, DISPATCHES, GRAPH_NODES, MARKERS, MEMORY_EVENTS, MESSAGES

Row = dict[str, Any]
END_OF_RUN = 2**62
"""An id after every event's."""


def end_of(process: int) -> int:
    """An id that stands for the end of a process, which is no event, so that a finding can explain it."""
    return -1 - process


def first_row(rows: pl.DataFrame) -> Row | None:
    return rows.row(0, named=True) if len(rows) else None


def find_event(run: Run, event: int | None) -> Row:
    """As `find_events`. Empty if there is no such event."""
    return {} if event is None else find_events(run, [event]).get(event, {})


def find_events(run: Run, ids: Collection[int]) -> dict[int, Row]:
    """The recorded columns of each event, plus `table`. It scans the tables, so ask for many ids at once."""
    found = _found(run)
    for table in (DISPATCHES, CALLS, MESSAGES, GRAPH_NODES, COPIES, MARKERS, MEMORY_EVENTS):
        missing = [event for event in ids if event not in found]
        if missing and run.has(table):
            rows = collect_rare(run.recorded(table), pl.col("id").is_in(missing))
            found |= {row["id"]: row | {"table": table.name} for row in rows.iter_rows(named=True)}
    return {event: dict(found[event]) for event in ids if event in found}


@per_run
def _found(_run: Run) -> dict[int, Row]:
    """A finding's events are asked for several times, as it is worded and quoted."""
    return {}
