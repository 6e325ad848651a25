"""Kernels that check their own bounds, launched with a grid that stops before those bounds do."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from hipscope.tracer.base.findings import Dim3
from hipscope.tracer.model.access.bounds import Party, party_of
from hipscope.tracer.model.access.code.bytes import bytes_of, look_near
from hipscope.tracer.model.access.code.running import Runner, surveys
from hipscope.tracer.model.access.terms import ACCESS, BUFFER, Direction
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.misuse.beyond import NextGroups
from hipscope.tracer.model.misuse.histories import histories
from hipscope.tracer.model.misuse.writers import may_be_written, unwritten
from hipscope.tracer.model.objects.kernels import is_origin
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.code.kernel import Mode
from hipscope.tracer.rocm.code.spans import Spans
from hipscope.tracer.rocm.kernels import Origin

_WORK = 500_000
_MOST_EXAMINED = 40
_MOST_LATER_ACCESSES = 200


@dataclass(frozen=True)
class ShortGrid:
    access: Row
    """Of `histories`: the pointer that the missing workgroups would write through."""
    launched: Dim3
    needed: Dim3
    spans: Spans
    """Some of what they would write."""
    reader: Row
    is_sampled: bool
    """Those lie among the launch's own bytes, and only the edges of its grid are known not to write them."""
    earlier_write: Row | None = None
    """What wrote those bytes before, along with the ones that the launch does write."""


@dataclass(frozen=True)
class ShortGrids:
    found: list[ShortGrid]
    undecided: set[str]
    """The kernels for which the budget did not reach, or whose rest something unseen may write."""


@per_run
def short_grids(run: Run) -> ShortGrids:
    runner = Runner(run, _WORK, surveys(run))
    is_own = is_origin(Origin.PROGRAM, Origin.TEMPLATES)
    writes = histories(run).filter(is_own, ACCESS.writes, pl.col("shape").is_not_null())
    firsts = writes.with_columns(repeats=pl.len().over(Party._fields)).unique(
        Party._fields, keep="first", maintain_order=True
    )
    beyond = NextGroups(runner, set(firsts["shape"]))
    found: list[ShortGrid] = []
    undecided, examined = set(), 0
    for access in firsts.iter_rows(named=True):
        party = party_of(access)
        if not beyond.has_run(access["shape"]) or examined >= _MOST_EXAMINED:
            undecided.add(access["name"])
        elif all(one.access["shape"] != access["shape"] for one in found) and (missing := beyond.missing(party)):
            examined += 1
            found += _if_it_is_read(run, runner, access, *missing, undecided)
    undecided.update(firsts.filter(pl.col("shape").is_in(beyond.unfinished))["name"])
    return ShortGrids(found, undecided)


def _if_it_is_read(
    run: Run, runner: Runner, access: Row, needed: Dim3, spans: Spans, undecided: set[str]
) -> Iterator[ShortGrid]:
    history = histories(run).filter(**{name: access[name] for name in BUFFER})
    later = history.filter(pl.col("event") >= access["event"]).head(_MOST_LATER_ACCESSES).to_dicts()
    own, writers = party_of(access), set[Party]()
    for row in later:
        if row["is_open"]:
            undecided.add(access["name"])
            return
        if row["event"] > access["event"] and (read := _surely_read(runner, row, spans)):
            if (left := unwritten(runner, read, writers - {own})) is None:
                undecided.add(access["name"])
            elif left:
                earlier = history.filter(pl.col("event") < access["event"], ~ACCESS.reads)
                launched, is_sampled = runner.shapes.launch(access["shape"]).groups, left & may_be_written(runner, own)
                short = ShortGrid(access, launched, needed, left, row, bool(is_sampled))
                distinct = earlier.unique(Party._fields, keep="last", maintain_order=True).to_dicts()
                yield from _unless_written_apart(runner, [one for one in distinct if party_of(one) != own], short)
            return
        if row["direction"] != Direction.READ:
            writers.add(party_of(row))


def _surely_read(runner: Runner, row: Row, spans: Spans) -> Spans:
    party = party_of(row)
    if party.shape is None and party.rows is None:
        return Spans.NONE
    own = bytes_of(runner, party)
    if (
        not own[Mode.READ].early & spans
        and Mode.READ in own.reaches
        and own.hull.start < spans.end
        and spans.first < own.hull.stop
    ):
        look_near(runner, party, [Mode.READ], spans.first)
        own = bytes_of(runner, party)
    return (own[Mode.READ].sure if row["direction"] == Direction.READ else own[Mode.READ].early) & spans


def _unless_written_apart(runner: Runner, earlier: list[Row], short: ShortGrid) -> Iterator[ShortGrid]:
    """What writes the rest and not the launch's own bytes is meant to. What writes both only initialises them."""
    own = bytes_of(runner, party_of(short.access)).written.sure
    for row in reversed(earlier):
        if (written := may_be_written(runner, party_of(row))) & short.spans:
            if not own - written:
                yield replace(short, earlier_write=row)
            return
    if unwritten(runner, short.spans, map(party_of, earlier)):
        yield short
