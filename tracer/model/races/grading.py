"""Grades each unordered pair by the bases of its accesses, and by how sure it is that nothing orders them."""

from enum import Enum, IntEnum

import polars as pl

from hipscope.tracer.base.choices import first_that_holds
from hipscope.tracer.model.access import guesses
from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.terms import FIRST, SECOND
from hipscope.tracer.model.calls.gaps import gaps
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.objects.graph_edits import streams_ordered_by_nodes
from hipscope.tracer.model.races.branches import unordered_branches
from hipscope.tracer.model.races.pairs import SEGMENT, contested, unordered_pairs
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import Action


class Grade(IntEnum):
    POSSIBLE = 0
    GUESSED_EXTENT = 1
    """They meet only if a kernel with a thread for each element of the buffer uses them all."""
    GUESSED_WRITE = 2
    """That either side writes is a guess."""
    KNOWN_WRITE = 3
    """One side certainly writes. The other is a kernel, which is taken to use the pointer that it was given."""
    PROVEN = 4
    """Both ranges are exact."""


class Doubt(Enum):
    """Why a pair is only a possible race, whatever its bytes. A table holds the name; the value is for the report."""

    MISSING_LINES = "Lines are missing from the log between the two, and the wait may be among them."
    MIXED_PROCESSES = "The log mixes processes or runs without telling them apart."
    WAITS_ON_VALUE = "One of the streams waits on a value in memory or a semaphore, which may order them."
    GRAPH_NODES = "One of the streams launches a graph whose event, host or wait nodes may order them."
    HOST_FUNCTION = "A host function runs after the first. They are ordered if the host waits for a signal from it."
    SAME_BYTES = "Both may well write the same bytes, which does no harm."


DOUBTS: dict[str, str] = {doubt.name: doubt.value for doubt in (*Doubt, *guesses.AccessDoubt)}


@per_run
def conflicts(run: Run) -> pl.DataFrame:
    """The unordered pairs in order, with `grade` and `doubt` (a key of `DOUBTS`, for a pair that is only possible).

    The columns of `accesses` are there twice, as `first_…` and `second_…`. `buffer` is the one at the `address` where
    they meet. A pair inside one graph has its launch as `replay`.
    """
    rows, pairs = contested(run), unordered_pairs(run).with_columns(replay=pl.lit(None, pl.Int64))
    if branches := unordered_branches(run, len(rows)):
        rows, pairs = pl.concat([rows, branches.rows]), pl.concat([pairs, branches.pairs])
    if pairs.is_empty():
        return pairs
    rows = rows.join(pairs.select(SEGMENT).unique(), on=SEGMENT, how="semi")
    sources = operations(run).select(since="id", copied_from="src")
    described = rows.join(sources, on="since", how="left").drop(*SEGMENT, "freed", "since")
    for side in ("first", "second"):
        named = described.select(pl.all().name.prefix(f"{side}_"))
        pairs = pairs.join(named, left_on=side, right_on=f"{side}_access", maintain_order="left")
    buffer = pl.when(FIRST["address"] > SECOND["address"]).then(FIRST["buffer"]).otherwise(SECOND["buffer"])
    pairs = guesses.weighed(run, accesses(run), rows, pairs.with_columns(buffer=buffer))
    pairs = pairs.with_columns(doubt=pl.coalesce(_doubt(run, pairs), "doubt"))
    grade = (
        pl.when(pl.col("doubt").is_not_null())
        .then(Grade.POSSIBLE)
        .when("is_spanned")
        .then(Grade.GUESSED_EXTENT)
        .when(FIRST.is_exact & SECOND.is_exact)
        .then(Grade.PROVEN)
        .when(FIRST.surely_writes | SECOND.surely_writes)
        .then(Grade.KNOWN_WRITE)
        .otherwise(Grade.GUESSED_WRITE)
    )
    return pairs.with_columns(grade=grade)


def _is_on(streams: pl.DataFrame) -> pl.Expr:
    listed = streams.select(pl.struct("process", "stream")).to_series().implode()
    return pl.any_horizontal(pl.struct("process", stream=side["stream"]).is_in(listed) for side in (FIRST, SECOND))


def _doubt(run: Run, pairs: pl.DataFrame) -> pl.Expr:
    missing = gaps(run)["id"]
    gaps_before = [missing.search_sorted(pairs[f"{side}_tick"]) for side in ("first", "second")]
    mixed = [process.number for process in processes(run).values() if process.is_mixed]
    same_copy = (FIRST["copied_from"] == SECOND["copied_from"]) & (FIRST["address"] == SECOND["address"])
    both_fill = pl.all_horizontal(side["name"].str.starts_with("hipMemset") for side in (FIRST, SECOND))
    both_write = pl.all_horizontal(side.is_exact & side.writes for side in (FIRST, SECOND))
    return first_that_holds(
        {
            Doubt.MISSING_LINES: pl.lit(gaps_before[0] != gaps_before[1]),
            Doubt.MIXED_PROCESSES: pl.col("process").is_in(mixed),
            Doubt.WAITS_ON_VALUE: _is_on(operations(run).filter(is_action(Action.UNKNOWN_WAIT))),
            Doubt.GRAPH_NODES: _is_on(streams_ordered_by_nodes(run)) & pl.col("replay").is_null(),
            Doubt.HOST_FUNCTION: pl.col("may_be_signalled"),
            Doubt.SAME_BYTES: both_write & (same_copy | both_fill),
        }
    )
