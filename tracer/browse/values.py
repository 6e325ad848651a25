"""What `record --values` found, summed over the ranges of each step and buffer."""

import polars as pl

from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.model.values.table import IS_INPUT, IS_OUTPUT, SUMMED, has_values, value_steps, values


@per_run
def _states(run: Run) -> pl.DataFrame:
    return (
        values(run)
        .lazy()
        .filter(IS_INPUT | IS_OUTPUT)
        .drop_nulls("buffer")
        .group_by("process", "buffer", "call", "event", "name", is_output=IS_OUTPUT)
        .agg(*SUMMED, pl.col("type").first())
        .join(value_steps(run).lazy().select("call", "launch", "action"), on="call")
        .sort("call", "is_output", "buffer")
        .collect()
    )


def history(run: Run, process: int, buffer: int | None) -> pl.DataFrame:
    """A row for each step that used the buffer: what it left there, or else what it read."""
    if not has_values(run) or buffer is None:
        return pl.DataFrame()
    return _states(run).filter(process=process, buffer=buffer).unique("call", keep="last", maintain_order=True)


def operands(run: Run, event: int) -> pl.DataFrame:
    """A row for each buffer that the step read, and then for each that it wrote."""
    return _states(run).filter(event=event)


def columns(states: pl.DataFrame, count: int) -> pl.DataFrame:
    """A history in at most `count` stretches, each with its greatest `norm`, `nans` and `infinities`."""
    stretch = pl.int_range(pl.len()) * min(count, len(states)) // pl.len()
    return states.group_by(stretch=stretch).agg(pl.col("norm", "nans", "infinities").max()).sort("stretch")
