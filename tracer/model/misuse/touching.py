"""Which of some launches surely touches given bytes."""

import polars as pl

from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.bounds import NO_END, party_of, with_bounds
from hipscope.tracer.model.access.code.bytes import bytes_of, look_near
from hipscope.tracer.model.access.code.running import Runner, surveys
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.code.kernel import Mode

_WORK = 500_000


def first_touching(run: Run, events: pl.Series, start: int, end: int) -> tuple[Row, Mode, int] | None:
    """The earliest access of those dispatches that does, as a row of `with_bounds` without bounds; how; and where."""
    rows = accesses(run).filter(pl.col("event").is_in(events.implode()), pl.col("shape").is_not_null())
    rows = (
        with_bounds(run, rows)
        .with_columns(start=0, end=NO_END)
        .unique(["shape", "offset"], keep="first", maintain_order=True)
    )
    runner = Runner(run, _WORK, surveys(run))
    runner.survey(rows["shape"])
    for access in rows.iter_rows(named=True):
        party = party_of(access)
        own = bytes_of(runner, party)
        if own.hull.start < end and start < own.hull.stop and not own.possible.within(start, end):
            look_near(runner, party, list(Mode), start)
        for mode, reach in bytes_of(runner, party).reaches.items():
            if spans := reach.sure.within(start, end):
                return access, mode, spans.first
    return None
