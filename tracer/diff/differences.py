"""Groups the rows that differ, and ranks the groups."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from hipscope.tracer.diff.fields import Field
from hipscope.tracer.diff.result import DIFFERING, Verdict
from hipscope.tracer.diff.sides import Side
from hipscope.tracer.diff.steps import StepKind
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.rocm.calls import SUCCESS

MOST_LISTED = 100
_WORK = (
    StepKind.KERNEL,
    StepKind.CAPTURED_KERNEL,
    StepKind.COPY,
    StepKind.FILL,
    StepKind.GRAPH,
    StepKind.LIBRARY,
    StepKind.OTHER,
)
MISSING, EXTRA = "missing", "extra"


class DifferenceKey(NamedTuple):
    field: str
    """A `Field`, or `MISSING` or `EXTRA` for a step that only one side has."""
    step: str
    """A `StepKind`."""
    label: str | None
    """The kernel or call."""
    position: int | None
    """Of an argument."""


@dataclass(frozen=True)
class DifferenceGroup:
    """Rows of one pair of processes that differ in the same way."""

    key: DifferenceKey
    priority: tuple[int, ...]
    """The lowest is listed first."""
    count: int
    good: Side
    bad: Side
    first: Row
    word: Row | None
    """For an argument, the first word that differs."""

    @property
    def kind(self) -> str:
        return f"{self.key.field} {self.key.step}" if self.key.field in (MISSING, EXTRA) else self.key.field


def groups(
    good: Side, bad: Side, rows: pl.DataFrame, words: pl.DataFrame
) -> tuple[list[DifferenceGroup], set[DifferenceKey]]:
    """The leading groups, and the keys of all."""
    if not rows["verdict"].is_in(DIFFERING).any():
        return [], set()
    ranked = _ranked(rows, words)
    leading = ranked.head(MOST_LISTED)
    near = {f"near{side}": pl.col(f"id{side}").forward_fill().backward_fill().over("lane") for side in ("", "_bad")}
    firsts = rows.with_columns(**near)[leading["row"]].iter_rows(named=True)
    shown = words.join(leading, on=["row", "position"], how="semi").sort("word", descending=True)
    first_words = {(word["row"], word["position"]): word for word in shown.iter_rows(named=True)}
    found = [
        DifferenceGroup(
            DifferenceKey._make(group[name] for name in DifferenceKey._fields),
            (group["tier"], group["row"], group["order"]),
            group["len"],
            good,
            bad,
            first,
            first_words.get((group["row"], group["position"])),
        )
        for group, first in zip(leading.iter_rows(named=True), firsts, strict=True)
    ]
    return found, set(map(DifferenceKey._make, ranked.select(DifferenceKey._fields).iter_rows()))


def _ranked(rows: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    step, field = pl.col("step"), pl.col("field")
    differing = rows.lazy().filter(pl.col("verdict").is_in(DIFFERING))
    alone = {Verdict.ONLY_GOOD.value: MISSING, Verdict.ONLY_BAD.value: EXTRA}
    each = (
        differing.with_columns(pl.col("^(kind|name|status)(_bad)?$").cast(pl.String))
        .with_columns(step=pl.coalesce("kind", "kind_bad"))
        .select(
            "row",
            "step",
            label=pl.coalesce("name", "name_bad"),
            field=pl.coalesce("changed", pl.concat_list(pl.col("verdict").replace(alone))),
            clears_new_buffer=(pl.col("row").diff() == 1)
            & (step.shift() == StepKind.ALLOCATION)
            & (step == StepKind.FILL),
            went_wrong=(pl.coalesce("status_bad", "status") != SUCCESS).fill_null(False),
        )
        .explode("field")
    )
    positions = words.lazy().select("row", "position", field=pl.lit(Field.ARGUMENT.value)).unique()
    # Setting up and tearing down differs whenever anything does, and matters only through the work that it serves.
    matters = (
        (step.is_in(_WORK) & ~pl.col("clears_new_buffer").fill_null(False))
        | pl.col("went_wrong")
        | (step.is_in([StepKind.WAIT, StepKind.POLL]) & (field != EXTRA))
        | (field == Field.STREAM_KIND)
    )
    order = field.replace_strict({one.value: index for index, one in enumerate(Field)}, default=0)
    return (
        each.join(positions, on=["row", "field"], how="left")
        .group_by(DifferenceKey._fields)
        .agg(pl.len(), pl.col("row").min(), tier=(~matters.any()).cast(pl.Int8))
        .with_columns(order=order)
        .sort("tier", "row", "order", "position")
        .collect()
    )
