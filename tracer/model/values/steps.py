"""Each step with its inputs and outputs. Where values were not taken, `accesses` still says what it may touch."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.bounds import with_bounds
from hipscope.tracer.model.access.terms import ACCESS
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.run import Run
from hipscope.tracer.model.values.table import IS_INPUT, IS_OUTPUT, after_steps, value_steps, values
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.tables.values import Outcome

_ROWS_AT_ONCE = 1 << 14


class Step(NamedTuple):
    process: int
    call: int
    event: int
    name: str
    action: Action | None
    outcome: str | None
    inputs: list[Row]
    outputs: list[Row]
    """Rows of `after_steps`."""

    @property
    def has_known_inputs(self) -> bool:
        return self.outcome == Outcome.WHOLE and all(row["type"] for row in self.inputs)


def steps_in_order(run: Run) -> Iterator[Step]:
    taken = values(run).filter(IS_INPUT), after_steps(run).filter(IS_OUTPUT)
    rows = pl.concat([_untaken(run), *taken], how="diagonal_relaxed").drop_nulls("buffer")
    rows = rows.join(value_steps(run).select("call", "action", "outcome"), on="call", how="left", maintain_order="left")
    step = None
    for row in rows.sort("call", maintain_order=True).iter_rows(named=True, buffer_size=_ROWS_AT_ONCE):
        if not step or step.call != row["call"]:
            yield from filter(None, [step])
            action = Action(row["action"]) if row["action"] else None
            step = Step(row["process"], row["call"], row["event"], row["name"], action, row["outcome"], [], [])
        (step.inputs if row["moment"] == "before" else step.outputs).append(row)
    yield from filter(None, [step])


def _untaken(run: Run) -> pl.DataFrame:
    """As rows without a type. A pointer whose bytes are not stated stands for its whole buffer."""
    taken = value_steps(run).filter(pl.col("outcome").is_in([Outcome.WHOLE, Outcome.PARTIAL]))["call"]
    is_of_pool = pl.col("name").str.contains("^hip(?:Malloc|Free)")
    is_hosts_side = ~pl.col("is_kernel") & (pl.col("buffer_kind") == "pinned")
    rest = accesses(run).filter(~pl.col("tick").is_in(taken.implode()), ~is_of_pool, ~is_hosts_side)
    rest = with_bounds(run, rest).with_columns(
        call="tick",
        address=pl.when(ACCESS.is_one_range).then("address").otherwise("start"),
        size_bytes=pl.when(ACCESS.is_one_range).then("size_bytes").otherwise(pl.col("end") - pl.col("start")),
        rows=1,
    )
    kept = ("process", "call", "event", "name", "buffer", "buffer_kind", "address", "size_bytes", "rows")
    sides = {"before": pl.col("is_kernel") | ACCESS.reads, "after": ACCESS.may_write}
    return pl.concat(rest.filter(is_so).select(*kept, moment=pl.lit(moment)) for moment, is_so in sides.items())
