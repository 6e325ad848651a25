"""Where an event is in the order of its process: on which stream, and at which tick."""

from typing import NamedTuple

import polars as pl

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.model.calls.lookup import find_events, first_row
from hipscope.tracer.model.calls.operations import operations
from hipscope.tracer.model.objects.work import copies, dispatches
from hipscope.tracer.model.order.clocks import Point
from hipscope.tracer.model.order.waits import HOST
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.tables.host import TOUCHES

UNKNOWN_STREAM = -2
# They name a stream, but put nothing on it.
_ON_THE_HOST = (Action.SYNC_STREAM, Action.CREATE_STREAM, Action.DESTROY_STREAM)


class Position(NamedTuple):
    process: int
    point: Point
    """Its stream is `HOST` for what the host itself does, and `UNKNOWN_STREAM` for work that names none."""


def position_of(run: Run, event: int) -> Position:
    for table, tick in ((dispatches(run), pl.col("tick")), (copies(run), pl.coalesce("call", "id"))):
        for process, stream, at in table.filter(id=event).select("process", "stream", tick).iter_rows():
            return Position(process, Point(UNKNOWN_STREAM if stream is None else stream, at))
    for call in operations(run).filter(id=event).iter_rows(named=True):
        if call["stream"] is not None and call["stream_capture"] is None and call["action"] not in _ON_THE_HOST:
            return Position(call["process"], Point(call["stream"], event))
    row = find_events(run, [event]).get(event)
    row = row or first_row(run.recorded(TOUCHES).filter(id=event).collect())
    if row is None:
        raise HipscopeError(f"There is no event {event}. Use an `id` from the calls, dispatches or copies table.")
    return Position(row["process"], Point(HOST, row.get("end_id") or event))
