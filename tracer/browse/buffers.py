"""A process's buffers over time and by address, and the uses of one."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import polars as pl

from hipscope.tracer.base.painted_line import PaintedLine
from hipscope.tracer.browse.integers import integers
from hipscope.tracer.browse.merging import event_list
from hipscope.tracer.browse.uses import uses
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.handles import handles
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.run import Run

_STEPS = 1024
_NEIGHBOURS = 2
_NEVER = 2**62


class Owner(NamedTuple):
    """A stretch of memory, and the buffer that it is in."""

    size_bytes: int
    buffer: int | None
    offset: int
    known_by: str


class Buffers:
    """Time is the share of the process's events that have passed, from 0 to 1."""

    def __init__(self, run: Run, process: int) -> None:
        events = event_list(run).frame.lazy().filter(~pl.col("routine"), process=process).select("id").collect()["id"]
        self._ids = integers(events)
        self._uses = uses(run).filter(process=process).drop_nulls("buffer").sort("buffer", maintain_order=True)
        self._used = integers(self._uses["buffer"])
        counts = self._uses.group_by("buffer").agg(uses=pl.len(), streams=pl.col("stream").drop_nulls().n_unique())
        own = allocations(run).filter(process=process)
        born = events.search_sorted(own["since"].fill_null(0))
        died = events.search_sorted(own["destroyed"].fill_null(_NEVER))
        self.table = (
            own.with_columns(born=born / max(len(events), 1), died=died / max(len(events), 1))
            .join(counts, on="buffer", how="left")
            .join(_owners(run, process), on="buffer", how="left")
            .with_columns(pl.col("uses", "streams").fill_null(0))
            .sort("buffer")
        )
        """`allocations`, with `born`, `died`, `uses`, `streams`, and its owners' `library`, `handle` and `handles`."""
        self._live_bytes = self._peaks()
        self.peak_bytes = max(self._live_bytes)

    def time_of(self, event: int) -> float:
        return bisect_left(self._ids, event) / max(len(self._ids), 1)

    def live_bytes(self, steps: int) -> list[int]:
        """The most that was allocated in each of `steps` equal stretches."""
        edges = [step * _STEPS // steps for step in range(steps + 1)]
        return [max(self._live_bytes[edges[i] : max(edges[i + 1], edges[i] + 1)]) for i in range(steps)]

    def _peaks(self) -> Sequence[int]:
        """The most that was allocated in each of `_STEPS` stretches."""
        size = pl.col("size_bytes").fill_null(0) * pl.col("parent").is_null()  # a block is a part of its buffer
        freed = self.table.drop_nulls("destroyed").select(change=-size, at="destroyed", time="died")
        changes = pl.concat([self.table.select(change=size, at="since", time="born"), freed]).sort("at")
        steps = changes.with_columns(live=pl.col("change").cum_sum()).group_by((pl.col("time") * _STEPS).cast(int))
        known = {step: rest for step, *rest in steps.agg(most=pl.col("live").max(), last=pl.col("live").last()).rows()}
        peaks, level = [], 0
        for step in range(_STEPS):
            most, last = known.get(step, (level, level))
            peaks.append(max(most, level))
            level = last
        return peaks

    def uses(self, buffer: int) -> pl.DataFrame:
        """The buffer's rows of `uses`."""
        first = bisect_left(self._used, buffer)
        return self._uses.slice(first, bisect_right(self._used, buffer) - first)

    def _live(self, event: int) -> pl.DataFrame:
        return self.table.filter(pl.col("since") <= event, pl.col("destroyed").fill_null(_NEVER) >= event)

    def owners(self, start: int, end: int, event: int) -> list[Owner]:
        """Whose those bytes were at `event`, in order. A block comes before the buffer that it lies in."""
        live = self._live(event).with_columns(end=pl.col("address") + pl.col("size_bytes"))
        holders = live.filter(pl.col("address") < end, pl.col("end") > start).sort("since").to_dicts()
        painted: PaintedLine[Row] = PaintedLine()
        for row in holders:
            painted.paint(row["address"], row["end"], row)
        edges = {start, end, *(row[side] for row in holders for side in ("address", "end") if start < row[side] < end)}
        found = []
        for holder, run in groupby(pairwise(sorted(edges)), lambda stretch: painted[stretch[0]]):
            stretches = list(run)
            first, last = stretches[0][0], stretches[-1][1]
            own = (holder["buffer"], first - holder["address"], naming.tensor(holder)) if holder else (None, 0, "")
            found.append(Owner(last - first, *own))
        return found

    def neighbours(self, address: int, event: int, buffer: int | None) -> pl.DataFrame:
        """By address: the nearest buffers that were live at `event`, and `buffer` whether it was or not."""
        live = self._live(event).sort("address")
        after = bisect_right(integers(live["address"]), address)
        first = max(after - _NEIGHBOURS - 1, 0)
        near = live.slice(first, after + _NEIGHBOURS - first)
        if buffer is None or buffer in near["buffer"]:
            return near
        return pl.concat([near, self.table.filter(buffer=buffer)]).sort("address", "buffer")


def _owners(run: Run, process: int) -> pl.DataFrame:
    """By buffer: the first `handle` that had it as a workspace, its `library`, and all such `handles` as text."""
    every = pl.col("handle").unique().sort().cast(pl.String).str.join(", ")
    by_buffer = handles(run).filter(process=process).group_by("buffer")
    return by_buffer.agg(pl.col("handle", "library").first(), handles=every)
