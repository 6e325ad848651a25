"""Sure accesses outside the buffer that their pointer is in."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import polars as pl

from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.bounds import NO_END, party_of, with_bounds
from hipscope.tracer.model.access.code.bytes import bytes_of, look_near, reads_padding
from hipscope.tracer.model.access.code.running import Runner, whole_grids
from hipscope.tracer.model.access.terms import BUFFER
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.objects.memory import live_buffers
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.code.footprints import Reach
from hipscope.tracer.rocm.code.kernel import AccessPoint, Mode
from hipscope.tracer.rocm.code.spans import Spans

_WORK = 200_000
_MOST_EXAMINED = 100
_NEAR_BYTES = 256
_LOWEST_POINTER = 1 << 32


@dataclass(frozen=True)
class Overrun:
    access: Row
    """Of `with_bounds`: its first launch, with the number of launches like it as `repeats`."""
    mode: Mode
    outside: Spans
    """Of the workgroups that were run."""


@dataclass(frozen=True)
class Overruns:
    found: list[Overrun]
    unfinished: set[int]
    """The shapes of which not every workgroup was run."""
    blind: set[int]
    """Those that take addresses from data."""


@per_run
def overruns(run: Run) -> Overruns:
    runner = Runner(run, _WORK, whole_grids(run))
    pointers = _pointers(run)
    shapes = set(pointers["shape"])
    suspects = (one for launch in _distinct_launches(pointers) for one in _outside(runner, launch))
    found = [one for one in islice(suspects, _MOST_EXAMINED) if _is_no_other_buffers(run, runner, one)]
    blind = {shape for shape in shapes if any(one.is_blind for one in runner.seen(shape).footprint.reaches.values())}
    return Overruns(found, {shape for shape in shapes if not runner.seen(shape).is_whole}, blind)


def _pointers(run: Run) -> pl.DataFrame:
    """A freed buffer and a library's workspace have rules of their own, so here they bound nothing."""
    is_others = pl.col("freed").is_not_null() | pl.col("role").eq_missing("workspace")
    rows = with_bounds(run, accesses(run).filter(pl.col("shape").is_not_null()))
    return rows.with_columns(
        start=pl.when(is_others).then(0).otherwise("start"), end=pl.when(is_others).then(NO_END).otherwise("end")
    )


def _distinct_launches(pointers: pl.DataFrame) -> Iterator[dict[int, Row]]:
    """The pointers by offset, of the first launch of each shape in the same buffers."""
    launch = ["event", "launch"]
    keyed = pointers.with_columns(like=pl.struct("shape", "offset", "start", "end").hash().sum().over(launch))
    counted = keyed.with_columns(repeats=pl.struct(launch).n_unique().over("like"))
    firsts = counted.filter(pl.struct(launch) == pl.struct(launch).first().over("like"))
    for own in firsts.rows_by_key("like", named=True).values():
        yield {row["offset"]: row for row in own}


def _outside(runner: Runner, pointers: dict[int, Row]) -> Iterator[Overrun]:
    any_one = next(iter(pointers.values()))
    for point, reach in runner.seen(any_one["shape"]).footprint.reaches.items():
        own = [pointers[offset] for offset in point.pointers if offset in pointers]
        if own and reach.sure and not reads_padding(point, any_one["origin"]) and (outside := _past(point, reach, own)):
            below = [row for row in own if row["address"] <= outside.first]
            nearest = max(below, key=lambda row: row["address"]) if below else min(own, key=lambda row: row["address"])
            yield Overrun(nearest, point.mode, outside)


def _past(point: AccessPoint, reach: Reach, pointers: list[Row]) -> Spans:
    granule = point.granule_bytes if point.mode in (Mode.READ, Mode.POLL) else 1
    bounds = [(row["start"] - row["start"] % granule, row["end"] + -row["end"] % granule) for row in pointers]
    if any(start <= reach.sure.first and reach.sure.end <= end for start, end in bounds):
        return Spans.NONE
    return reach.sure.within(_LOWEST_POINTER, NO_END) - Spans.union(Spans.between(*each) for each in bounds)


def _is_no_other_buffers(run: Run, runner: Runner, overrun: Overrun) -> bool:
    """A kernel may reach one buffer from a pointer in another, as with 1-based arrays, or a stride between two."""
    access = overrun.access
    buffers = live_buffers(run, access["process"], access["event"])
    if len(buffers.join(pl.DataFrame([access]).select(BUFFER), on=BUFFER).drop_nulls("parent")):
        buffers = buffers.drop_nulls("parent")
    starts, ends = buffers["address"].to_numpy(), buffers["limit"].fill_null(NO_END).to_numpy()
    if overrun.outside - Spans.of(starts, ends):
        return True
    party = party_of(access)._replace(start=0, end=NO_END)
    edge = access["end"] if overrun.outside.end > access["end"] else access["start"]
    look_near(runner, party, [overrun.mode], edge)
    touched = bytes_of(runner, party)[overrun.mode].sure
    return bool(touched.within(edge - _NEAR_BYTES, edge)) and bool(touched.within(edge, edge + _NEAR_BYTES))
