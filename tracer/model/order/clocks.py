"""Happens-before over one process's waits: vector clocks for many questions at once, a search to explain one."""

from functools import cached_property
from typing import NamedTuple

import polars as pl

from hipscope.tracer.base.frames import tuples
from hipscope.tracer.model.order.waits import HOST, WAIT_SCHEMA, Wait, WaitCause, waits
from hipscope.tracer.model.run import Run, per_run

Clock = dict[int, int]
"""By stream, the latest tick that is known to be finished."""

_WAIT, _SNAPSHOT, _QUESTION = range(3)
_PAIR_SCHEMA = dict.fromkeys(("first_stream", "first_tick", "second_stream", "second_tick"), pl.Int64)


class Point(NamedTuple):
    stream: int
    tick: int


class Ordering:
    def __init__(self, waits: pl.DataFrame) -> None:
        self.waits = waits
        """The columns of `Wait`, by `at`."""

    def ordered(self, pairs: pl.DataFrame) -> pl.Series:
        """For each row of (stream, tick, later stream, later tick): is the first finished before the second starts?"""
        first_stream, first_tick, second_stream, _ = pairs.get_columns()
        is_ordered = (first_tick <= self.finished_before(pairs)) | (first_stream == second_stream)
        return is_ordered.alias("ordered")

    def finished_before(self, pairs: pl.DataFrame) -> pl.Series:
        """For the same rows: the latest tick of the first stream that is finished before the second starts, or 0."""
        return pl.Series("finished", _sweep(self.waits, pairs).answers if len(pairs) else [], dtype=pl.Int64)

    @cached_property
    def finished(self) -> pl.DataFrame:
        """The host's progress: from `at` on, it has seen `stream` finish everything up to `upto`. By `at`."""
        return _host_progress(self.waits.filter(pl.col("cause") != WaitCause.ASSUMED))

    @cached_property
    def maybe_finished(self) -> pl.DataFrame:
        """The same, if the assumed waits were made too."""
        return _host_progress(self.waits) if (self.waits["cause"] == WaitCause.ASSUMED).any() else self.finished

    def path(self, first: Point, second: Point) -> list[Wait] | None:
        """The waits that order `first` before `second`, in order. Empty on one stream; None if nothing orders them."""
        if first.stream == second.stream:
            return [] if first.tick <= second.tick else None
        return self._search(first.stream, second, first.tick) or None

    def last_link(self, stream: int, second: Point) -> list[Wait]:
        """The waits through which `second` follows the latest work of `stream` that it follows at all."""
        return self._search(stream, second, 0)

    def _search(self, stream: int, second: Point, floor: int) -> list[Wait]:
        """A wait reaches only back in time, so one pass from the latest finds how far `second` follows each stream."""
        reach = {second.stream: second.tick, HOST: second.tick}
        via: dict[int, Wait] = {}
        candidates = self.waits.filter(pl.col("at") > floor, pl.col("at") <= second.tick).reverse()
        for wait in map(Wait._make, candidates.iter_rows()):
            if stream in via and wait.at <= reach[stream]:
                break
            if reach.get(wait.waiter, 0) >= wait.at and wait.upto >= floor and wait.upto > reach.get(wait.waited, 0):
                reach[wait.waited] = wait.upto
                via[wait.waited] = wait
        chain = []
        while stream in via:
            chain.append(via[stream])
            stream = via[stream].waiter
        return chain


def _host_progress(waits: pl.DataFrame) -> pl.DataFrame:
    rows = _sweep(waits, pl.DataFrame(schema=_PAIR_SCHEMA)).host_steps
    return pl.DataFrame(rows, dict.fromkeys(("at", "stream", "upto"), pl.Int64), orient="row")


class _Swept(NamedTuple):
    answers: list[int]
    """For each pair, as `finished_before` gives them."""
    host_steps: list[tuple[int, int, int]]
    """Each step of the host's clock, as (at, stream, upto)."""


def _sweep(waits: pl.DataFrame, pairs: pl.DataFrame) -> _Swept:
    """Advances every clock through the waits, and answers each pair when its second point comes.

    The host's clock holds for every later point, so streams' clocks leave out what it covers and stay small.
    """
    answers, host_steps = swept = _Swept([0] * len(pairs), [])
    host: Clock = {}
    clocks: dict[int, Clock] = {}
    snapshots: dict[tuple[int, int], tuple[Clock, int]] = {}  # with how many waits have yet to use each
    nothing: Clock = {}
    changed_at: dict[int, int] = {}  # by clock
    for at, step, stream, other, upto, number in tuples(_steps(waits, pairs)):
        if step == _QUESTION:
            answers[number] = max(host.get(other, 0), clocks.get(stream, nothing).get(other, 0))
        elif step == _SNAPSHOT:
            snapshots[stream, at] = clocks.get(stream, nothing), number
        else:
            learned, uses = snapshots.pop((other, upto))
            if uses > 1:
                snapshots[other, upto] = learned, uses - 1
            has_all = learned.get(stream, 0) >= changed_at.get(stream, 0)
            if stream != HOST and has_all and changed_at.get(other, 0) > changed_at.get(HOST, 0):
                # The other has followed this stream, as in a ring, and the host covers no more. So nothing is merged.
                clocks[stream], changed_at[stream] = learned | {other: upto}, at
                continue
            news = [(key, tick) for key, tick in (*learned.items(), (other, upto)) if tick > host.get(key, 0)]
            if stream == HOST:
                host.update(news)
                host_steps.extend((at, key, tick) for key, tick in news)
            elif news:
                clock = {key: tick for key, tick in clocks.get(stream, nothing).items() if tick > host.get(key, 0)}
                clock.update((key, tick) for key, tick in news if tick > clock.get(key, 0))
                clocks[stream] = clock
            if news:
                changed_at[stream] = at
    return swept


def _steps(waits: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """Waits, the moments whose clocks they will need, and questions, in the order of time."""
    names = ["at", "step", "stream", "other", "upto", "number"]
    zero = pl.lit(0)
    first_stream, first_tick, second_stream, second_tick = pairs.columns
    uses = waits.lazy().group_by("waited", "upto").len()
    kinds: list[tuple[pl.LazyFrame, list[pl.Expr | str]]] = [
        (waits.lazy(), ["at", pl.lit(_WAIT), "waiter", "waited", "upto", zero]),
        (uses, ["upto", pl.lit(_SNAPSHOT), "waited", zero, zero, "len"]),
        (
            pairs.lazy().with_row_index(),
            [second_tick, pl.lit(_QUESTION), second_stream, first_stream, first_tick, "index"],
        ),
    ]
    frames = [rows.select(**dict(zip(names, columns, strict=True))).cast(pl.Int64) for rows, columns in kinds]
    return pl.concat(frames).sort(pl.col("at") * len(kinds) + pl.col("step")).collect(engine="in-memory")


@per_run
def _orderings(run: Run) -> dict[int, Ordering]:
    return {process: Ordering(own) for process, own in waits(run).items()}


def ordering(run: Run, process: int) -> Ordering:
    return _orderings(run).get(process) or Ordering(pl.DataFrame(schema=WAIT_SCHEMA))


def finished_at(run: Run, work: pl.DataFrame, *, if_assumed: bool = False) -> pl.Series:
    """For rows of `process`, `stream` and `tick`: the first event at which the host knew the work done, or null."""
    if work.is_empty():
        return pl.Series("finished_at", dtype=pl.Int64)
    schema = dict.fromkeys(("at", "stream", "upto", "process"), pl.Int64)
    progress = [
        (own.maybe_finished if if_assumed else own.finished).with_columns(process=pl.lit(number, pl.Int64))
        for number, own in _orderings(run).items()
    ]
    steps = pl.concat([pl.DataFrame(schema=schema), *progress]).sort("upto")
    asked = work.select("process", "stream", "tick").with_row_index()
    found = (
        asked.drop_nulls()
        .sort("tick")
        .join_asof(
            steps, left_on="tick", right_on="upto", by=["process", "stream"], strategy="forward", check_sortedness=False
        )
    )
    return asked.join(found, on="index", how="left", maintain_order="left")["at"].alias("finished_at")
