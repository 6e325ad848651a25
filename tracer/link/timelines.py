"""Whether two sources saw the same process, and which of their calls are the same.

A second run of a program has the same calls and kernels, and in a container the same pid. Only times tell them apart.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from hipscope.tracer.base.strings import map_distinct
from hipscope.tracer.rocm.calls import base_name
from hipscope.tracer.rocm.signatures import bare_name
from hipscope.tracer.tables.events import CALLS, DISPATCHES
from hipscope.tracer.tables.schema import GROUPS, Table

LOG_RESOLUTION_NS = 1_000
_OFFSET_ERROR_NS = 10_000
_SAMPLE_CALLS = 200
_FEWEST_CALLS = 8
_MOST_OFFSETS = 16
_AGREEING_SHARE = 0.9
_PROBES = 8
_PROBED_CALLS = 10_000
_COMPARED_NAME_END = 40  # characters
_START, _END = pl.col("start_ns"), pl.col("end_ns")


class Span(NamedTuple):
    first_ns: int
    last_ns: int


@dataclass(frozen=True)
class TimedRecords:
    calls: pl.DataFrame
    """HIP calls by `start_ns`, with `nth` counting those of a name."""
    kernels: pl.DataFrame
    """By id, with as `name` what every source would agree on, however it mangles or truncates."""

    @property
    def is_empty(self) -> bool:
        return self.calls.is_empty() and self.kernels.is_empty()

    @property
    def span(self) -> Span:
        columns = self.calls["start_ns"], self.calls["end_ns"], self.kernels["issued_ns"], self.kernels["end_ns"]
        times = pl.concat([*columns, self.kernels["start_ns"]]).drop_nulls().sort()
        return Span(times[0], times[-1]) if len(times) else Span(0, -1)


def timeline(scan: Callable[[Table], pl.LazyFrame | None], chosen: pl.Expr) -> TimedRecords:
    def rows(table: Table) -> pl.LazyFrame:
        found = scan(table)
        return pl.LazyFrame(schema=table.recorded_schema) if found is None else found.filter(chosen)

    calls = rows(CALLS).filter(domain="hip").select("id", "thread", "start_ns", "end_ns", base_name(pl.col("name")))
    calls = calls.drop_nulls("start_ns").sort("start_ns", "id").with_columns(nth=pl.int_range(pl.len()).over("name"))
    columns = "id", "call", "kernel", "issued_ns", "start_ns", "end_ns", *GROUPS
    kernels = rows(DISPATCHES).select(columns).sort("id").collect()
    name = map_distinct(kernels["kernel"], lambda kernel: bare_name(kernel)[-_COMPARED_NAME_END:], pl.String)
    return TimedRecords(calls.collect(), kernels.with_columns(name=name).drop("kernel"))


def share_records(one: TimedRecords, other: TimedRecords) -> bool:
    """Whether two profiler files have records in common to the nanosecond, as one run's CSV and JSON do."""
    key = ["name", "start_ns", "end_ns"]
    pairs = (one.kernels, other.kernels), (one.calls, other.calls)
    return any(not left.join(right, on=key, how="semi").is_empty() for left, right in pairs)


def overlap(one: TimedRecords, other: TimedRecords) -> bool:
    (first, last), (other_first, other_last) = one.span, other.span
    return max(first, other_first) <= min(last, other_last)


def clock_offset(log: TimedRecords, profile: TimedRecords) -> int | None:
    """What to add to the profiler's times to get the log's. None if they are not of one process."""
    if log.calls.is_empty() or profile.calls.is_empty():
        names = [set(side.kernels["name"].drop_nulls()) for side in (log, profile)]
        return 0 if overlap(log, profile) and (not all(names) or names[0] & names[1]) else None
    logged, traced = of_common_names(log.calls, profile.calls)
    if overlap(log, profile):
        fewest = min(len(_during(logged, profile.span)), len(_during(traced, log.span)))
        if len(paired_calls(log, profile, 0)) >= max(fewest * _AGREEING_SHARE, 1):
            return 0
    # Kineto counts from 1970, and rocprofv3's clock runs on while the machine is suspended.
    return next(filter(None, (_confirmed(logged, traced, guess) for guess in _guesses(logged, traced))), None)


def of_common_names(one: pl.DataFrame, other: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    return (
        one.join(other, on="name", how="semi", maintain_order="left"),
        other.join(one, on="name", how="semi", maintain_order="left"),
    )


def _during(calls: pl.DataFrame, span: tuple[int, int]) -> pl.DataFrame:
    return calls.filter(_START.is_between(*span))


def _guesses(logged: pl.DataFrame, traced: pl.DataFrame) -> list[int]:
    """Offsets under which a few calls of one source fall on calls of the other that are as far apart."""
    guesses: list[int] = []
    for one, other, sign in ((traced, logged, 1), (logged, traced, -1)):
        if len(one) < _FEWEST_CALLS:
            return []
        # The very first call can spend long in the runtime's start before it is logged.
        last = min(len(one), _PROBED_CALLS) - 1
        places = sorted({1 + (last - 1) * step // (_PROBES - 1) for step in range(_PROBES)})
        for probes in (one[places], one[1:_FEWEST_CALLS], one[-_FEWEST_CALLS:]):
            offsets = other.filter(name=probes["name"][0]).select(offset=_START - probes["start_ns"][0])
            for name, start_ns in probes.select("name", "start_ns")[1:].iter_rows():
                alike = other.filter(name=name).select(offset=_START - start_ns, met=True)
                near = offsets.join_asof(alike, on="offset", strategy="nearest", tolerance=_OFFSET_ERROR_NS)
                offsets = near.filter("met").drop("met")
            guesses += (offsets["offset"].head(_MOST_OFFSETS) * sign).to_list()
    return guesses


def _confirmed(logged: pl.DataFrame, traced: pl.DataFrame, guess: int) -> int | None:
    """The exact offset, if under the guess the two agree call for call. Two runs drift apart within a few calls."""
    traced = traced.with_columns(_START + guess)
    span = max(logged["start_ns"][0], traced["start_ns"][0]), min(logged["start_ns"][-1], traced["start_ns"][-1])
    sample = _during(traced, span)
    if len(sample) < max(_FEWEST_CALLS, min(len(logged), len(traced), _SAMPLE_CALLS) // 2):
        return None
    met = sample.join_asof(
        logged.select("name", logged_ns="start_ns", logged_nth="nth"),
        left_on="start_ns",
        right_on="logged_ns",
        by="name",
        strategy="nearest",
        tolerance=_OFFSET_ERROR_NS,
        check_sortedness=False,
    ).drop_nulls("logged_ns")
    shift = pl.col("logged_nth") - pl.col("nth")
    met = met.filter(shift == shift.mode().first().over("name"))
    if len(met) < len(sample) * _AGREEING_SHARE:
        return None
    # A line is logged some time into its call, so the offset is near the least of these differences.
    return guess + int(met.select((pl.col("logged_ns") - _START).quantile(0.02, "lower")).item())


def paired_calls(log: TimedRecords, profile: TimedRecords, offset_ns: int) -> pl.DataFrame:
    """`kept` and `dropped`: the log's and the profiler's id. A call's line is logged while the profiler times it."""
    slack_ns = LOG_RESOLUTION_NS * (2 if offset_ns else 1)
    logged = log.calls.select("name", "thread", kept="id", at=_START - offset_ns)
    traced = profile.calls.select("name", "end_ns", tid="thread", dropped="id", since=_START - slack_ns)

    def pairs(entries: pl.DataFrame, by: list[str]) -> pl.DataFrame:
        met = entries.join_asof(traced, left_on="at", right_on="since", by=by, check_sortedness=False)
        return met.filter(pl.col("at") <= _END + slack_ns).unique("dropped", keep="last", maintain_order=True)

    found = pairs(logged, ["name"])
    if traced["tid"].n_unique() > 1 and not logged["thread"].has_nulls():
        # The log has pthread ids and the profiler the kernel's. The first pairs show which is which.
        threads = found.group_by("thread").agg(pl.col("tid").mode().first())
        found = pairs(logged.join(threads, on="thread", maintain_order="left"), ["name", "tid"])
    # Of like calls that overlap, the earlier ones are left over.
    rounds = [found.select("kept", "dropped")]
    for _ in range(3):
        logged = logged.join(rounds[-1], on="kept", how="anti", maintain_order="left")
        traced = traced.join(rounds[-1], on="dropped", how="anti", maintain_order="left")
        rounds.append(pairs(logged, ["name"]).select("kept", "dropped"))
    return pl.concat(rounds)
