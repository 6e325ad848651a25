"""What earlier operations may have written."""

from collections.abc import Iterable

import polars as pl

from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.bounds import NO_END, Party, parties_of, with_bounds
from hipscope.tracer.model.access.code.bytes import bytes_of
from hipscope.tracer.model.access.code.running import Runner
from hipscope.tracer.model.access.terms import ACCESS
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.code.spans import Spans


def may_be_written(runner: Runner, party: Party) -> Spans:
    """Exact where that is known. Where only some workgroups were run, it is all that lies between theirs."""
    if party.shape is None and party.rows is None:
        return Spans.between(party.start, party.end)
    own = bytes_of(runner, party)
    written = own.written
    if written.is_blind or (not own.has_all and (party.shape is None or runner.seen(party.shape).footprint.gap)):
        return Spans.between(party.start, party.end)
    spans = written.possible
    return spans if own.has_all or not spans else Spans.between(spans.first, spans.end)


def unwritten(runner: Runner, spans: Spans, writers: Iterable[Party]) -> Spans | None:
    """Those of `spans` that none of the writers can have written. None if the budget does not reach to tell."""
    distinct = set(writers)
    for party in distinct:
        spans -= may_be_written(runner, party)
    shapes = {party.shape for party in distinct if party.shape is not None}
    if not spans or all(runner.seen(shape).is_whole for shape in shapes):
        return spans
    runner.complete(shapes)
    return unwritten(runner, spans, distinct) if all(runner.seen(shape).is_whole for shape in shapes) else None


def is_written_from_outside(run: Run, runner: Runner, access: Row, spans: Spans) -> bool:
    """A pointer need not be in the buffer that it is used for: a 1-based array's is just before it."""
    others = accesses(run).filter(
        ACCESS.writes,
        pl.col("shape").is_not_null(),
        pl.col("buffer") != access["buffer"],
        pl.col("tick") <= access["tick"],
        process=access["process"],
    )
    for party in set(parties_of(with_bounds(run, others))):
        written = bytes_of(runner, party._replace(start=0, end=NO_END)).written.possible
        if written and not written.within(party.start, party.end) and Spans.between(written.first, written.end) & spans:
            return True
    return False
