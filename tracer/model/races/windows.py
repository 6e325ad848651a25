"""Unordered accesses to one range of memory, whatever their pointers. Only their bytes can tell whether they meet."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import polars as pl

from hipscope.tracer.model.access.bounds import Party, with_bounds
from hipscope.tracer.model.access.terms import ACCESS, SEGMENT, Direction
from hipscope.tracer.model.races.contested import contested, without_signals
from hipscope.tracer.model.run import Run, per_run

_MOST_PAIRS = 100_000
_MOST_QUESTIONS = 2_000_000
_SCHEMA = dict.fromkeys((*SEGMENT, "first", "second"), pl.Int64)
_CONFLICTING = {
    Direction.READ: (Direction.WRITE, Direction.ATOMIC),
    Direction.ATOMIC: (Direction.WRITE, Direction.READ),
    Direction.WRITE: (Direction.WRITE, Direction.READ, Direction.ATOMIC),
}


class Windows(NamedTuple):
    pairs: pl.DataFrame
    """`process`, `segment`, and `first` and `second`, which are rows of `contested`."""
    unlisted: pl.DataFrame
    """The rows that were not looked at, because there were too many pairs before them."""


class _Earlier(NamedTuple):
    access: int
    tick: int
    start: int
    end: int


@per_run
def pairs_with_bytes(run: Run) -> Windows:
    """Each access is paired with the latest of each party before it. If that one is ordered, so are the others."""
    rows = contested(run).filter(ACCESS.has_bytes)
    rows = rows.filter(((~ACCESS.is_one_range).any() & (pl.col("stream").n_unique() > 1)).over(SEGMENT))
    found, unlisted = [pl.DataFrame(schema=_SCHEMA)], [rows.clear()]
    for (process,), own in rows.partition_by("process", as_dict=True).items():
        fits = pl.col("stream").n_unique().over("segment").cum_sum() <= _MOST_QUESTIONS
        asked = with_bounds(run, own.filter(fits))
        most_pairs = None if run.code_options.is_thorough else _MOST_PAIRS
        pairs = list(islice(_pairs(process, asked, _finished(run, process, asked)), most_pairs))
        found.append(pl.DataFrame(pairs, _SCHEMA, orient="row"))
        unlisted.append(own.filter(~fits | (pl.col("access") >= pairs[-1][-1] if len(pairs) == most_pairs else False)))
    return Windows(pl.concat(found), pl.concat(unlisted))


def _finished(run: Run, process: int, rows: pl.DataFrame) -> pl.DataFrame:
    """For each access, each `other` stream with earlier ones open in its segment, and how far that has `finished`."""
    earlier = rows.select("segment", other="stream", latest="tick")
    asked = (
        rows.select("access", "segment", "stream", "tick")
        .join(earlier.select("segment", "other").unique(), on="segment", maintain_order="left")
        .filter(pl.col("other") != pl.col("stream"))
        .join_asof(earlier, left_on="tick", right_on="latest", by=["segment", "other"], check_sortedness=False)
        .drop_nulls("latest")
    )
    finished = without_signals(run, process).finished_before(asked.select("other", "latest", "stream", "tick"))
    return (
        asked.with_columns(finished).filter(pl.col("finished") < pl.col("latest")).select("access", "other", "finished")
    )


def _pairs(process: int, rows: pl.DataFrame, open_streams: pl.DataFrame) -> Iterator[tuple[int, int, int, int]]:
    if open_streams.is_empty():
        return
    windows = open_streams.rows_by_key("access")
    latest: defaultdict[tuple[int, int, int], dict[int, _Earlier]] = defaultdict(dict)
    columns = rows.select(
        "access", "tick", "start", "end", "segment", "stream", "direction", pl.struct(Party._fields).hash()
    )
    for access, tick, start, end, segment, stream, direction, party in columns.iter_rows():
        for other, finished in windows.get(access, ()):
            for conflicting in _CONFLICTING[direction]:
                for earlier in reversed(latest[segment, other, conflicting].values()):
                    if earlier.tick <= finished:
                        break
                    if earlier.start < end and start < earlier.end:
                        yield process, segment, earlier.access, access
        own = latest[segment, stream, direction]
        own.pop(party, None)
        own[party] = _Earlier(access, tick, start, end)
