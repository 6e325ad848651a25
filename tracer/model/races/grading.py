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
from hipscope.tracer.model.races.flags import streams_waiting_for_flags
from hipscope.tracer.model.races.judging import judged
from hipscope.tracer.model.races.verdicts import Verdict
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import Action


class Grade(IntEnum):
    POSSIBLE = 0
    GUESSED_EXTENT = 1
    """They meet only if a kernel with a thread for each element of the buffer uses them all."""
    GUESSED_WRITE = 2
    """That either side writes is a guess."""
    DEPENDS_ON_DATA = 3
    """One side's bytes do, and the other touches about all that it could."""
    KNOWN_WRITE = 4
    """One side certainly writes. The other is a kernel, which is taken to use the pointer that it was given."""
    CONTAINED = 5
    """One side surely touches the buffer, and the other all of it."""
    PROVEN = 6
    """Both surely touch one byte."""


class Doubt(Enum):
    """Why a pair is only a possible race, whatever its bytes. A table holds the name; the value is for the report."""

    MISSING_LINES = "Lines are missing from the log between the two, and the wait may be among them."
    MIXED_PROCESSES = "The log mixes processes or runs without telling them apart."
    WAITS_ON_VALUE = "One of the streams waits on a value in memory or a semaphore, which may order them."
    FLAGS = "A kernel on one of the streams waits in a loop for a value in memory, which may order them."
    GRAPH_NODES = "One of the streams launches a graph whose event, host or wait nodes may order them."
    HOST_FUNCTION = "A host function runs after the first. They are ordered if the host waits for a signal from it."
    SAME_BYTES = "Both may well write the same bytes, which does no harm."


class DataDoubt(Enum):
    """Why the code of two kernels does not show that they meet."""

    BLIND = "A kernel takes addresses from data, which may keep it to other parts of the buffer."
    CONDITIONAL = "Whether a kernel touches those bytes depends on data."


DOUBTS: dict[str, str] = {doubt.name: doubt.value for doubt in (*Doubt, *DataDoubt, *guesses.AccessDoubt)}
_VERDICT = pl.col("verdict")
_GRADES = {Verdict.MEET: Grade.PROVEN, Verdict.CONTAINED: Grade.CONTAINED, Verdict.COVERED: Grade.DEPENDS_ON_DATA}
GRADE_OF_VERDICT = _VERDICT.replace_strict(
    {int(key): int(own) for key, own in _GRADES.items()}, default=None, return_dtype=pl.Int32
)
_IS_GRADED = (_VERDICT > Verdict.BLIND) | (pl.col("is_placed") & _VERDICT.ne_missing(Verdict.UNKNOWN))


@per_run
def conflicts(run: Run) -> pl.DataFrame:
    """The pairs of `judged` that do or may meet, with `grade` and `doubt` (a key of `DOUBTS`, if it is only possible).

    `buffer` is the one at the `address` where they meet.
    """
    rows, pairs = judged(run)
    if pairs.is_empty() or (pairs := pairs.filter(_IS_GRADED)).is_empty():
        return pairs
    buffer = pl.when(FIRST["address"] > SECOND["address"]).then(FIRST["buffer"]).otherwise(SECOND["buffer"])
    pairs = pairs.with_columns(buffer=buffer)
    doubts = {int(Verdict[doubt.name]): doubt.name for doubt in DataDoubt}
    data_doubt = _VERDICT.replace_strict(doubts, default=None, return_dtype=pl.String)
    found = [pairs.filter(_VERDICT.is_not_null()).with_columns(doubt=data_doubt, is_spanned=False)]
    if len(guessed := pairs.filter(_VERDICT.is_null())):
        found.append(guesses.weighed(run, accesses(run), rows, guessed))
    pairs = pl.concat(found).sort("second", "first")
    grade = (
        pl.when(pl.col("doubt").is_not_null())
        .then(Grade.POSSIBLE)
        .when(_VERDICT.is_not_null())
        .then(GRADE_OF_VERDICT)
        .when("is_spanned")
        .then(Grade.GUESSED_EXTENT)
        .when(FIRST.is_exact & SECOND.is_exact)
        .then(Grade.PROVEN)
        .when(FIRST.surely_writes | SECOND.surely_writes)
        .then(Grade.KNOWN_WRITE)
        .otherwise(Grade.GUESSED_WRITE)
    )
    return pairs.with_columns(doubt=pl.coalesce(_doubt(run, pairs), "doubt")).with_columns(grade=grade)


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
            Doubt.FLAGS: _is_on(streams_waiting_for_flags(run)),
            Doubt.GRAPH_NODES: _is_on(streams_ordered_by_nodes(run)) & pl.col("replay").is_null(),
            Doubt.HOST_FUNCTION: pl.col("may_be_signalled"),
            Doubt.SAME_BYTES: both_write & (same_copy | both_fill),
        }
    )
