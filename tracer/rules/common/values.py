"""Words what `record --values` found."""

import polars as pl

from hipscope.tracer.base.findings import Evidence, Status
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run
from hipscope.tracer.model.values.table import after_steps, has_values, value_steps
from hipscope.tracer.rules.common.buffers import buffer_named
from hipscope.tracer.rules.common.witnesses import bytes_named
from hipscope.tracer.rules.rule import Lack
from hipscope.tracer.tables.values import Outcome, RangeBasis, Use

NO_VALUES = Lack("For NaNs, run the program under `hipscope record --values`.", status=Status.SKIPPED)
_NOT_WHOLE = {
    Outcome.LATE: "outlasted the time limit, which --values-timeout raises",
    Outcome.BEHIND: "may have been queued behind a collective or a step that ran out of time, so nothing waited",
    Outcome.COLLECTIVE: "ran a collective, for which nothing waits",
    Outcome.LARGE: "had a range above the size limit, which --values-limit raises",
    Outcome.UNCHOSEN: "lay outside --values-kernels or --values-launches",
    Outcome.UNKNOWN: "had operands that are not recorded",
    Outcome.PARTIAL: "may have touched memory beyond the buffers that were followed",
    None: "went without values",
}


def lacks_of_values(run: Run) -> list[Lack]:
    steps = value_steps(run)
    lacks = []
    for outcome, words in _NOT_WHOLE.items():
        if len(names := steps.filter(pl.col("outcome").eq_missing(outcome))["name"]):
            first = naming.kernel_in(run, names[0])
            lacks.append(Lack(f"{naming.counted(len(names), 'step')}, from {first} on, {words}."))
    return lacks


def cited_values(note: str, row: Row) -> Evidence:
    return Evidence(note, source=row["source"], line=row["line"])


def unchanged_output(run: Run, event: int | None, buffer: int | None = None) -> tuple[str, tuple[Evidence, ...]]:
    """A sentence on what a launch with too small a grid has left as it was, and its line. Empty without values.

    The output is that `buffer`, or else a GEMM's D.
    """
    if not (has_values(run) and event):
        return "", ()
    is_left_out = (pl.col("direction") == Use.BEYOND) | (pl.col("basis") == RangeBasis.BUFFER)
    is_output = is_left_out & (pl.col("buffer") == buffer) if buffer else pl.col("role") == "D"
    if (own := after_steps(run).filter(pl.col("unchanged_bytes") > 0, is_output, event=event)).is_empty():
        return "", ()
    row = own.row(0, named=True)
    size_bytes, unchanged_bytes = row["size_bytes"] * row["rows"], row["unchanged_bytes"]
    end = row["address"] + (row["rows"] - 1) * (row["stride_bytes"] or 0) + row["size_bytes"]
    part = f"{bytes_named(row, row['address'], end)} of {buffer_named(run, row)}"
    if unchanged_bytes < size_bytes or row["rows"] > 1:
        part = f"at least {unchanged_bytes:,} of {part}"
    return f"The values show it: {part} stayed unchanged.", (cited_values("what stayed unchanged", row),)
