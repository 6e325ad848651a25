"""Gives each aligned row its verdict, and says what was not compared and why."""

import polars as pl

from hipscope.tracer.diff.fields import Field, flag
from hipscope.tracer.diff.result import Omission, Verdict
from hipscope.tracer.diff.sides import Side
from hipscope.tracer.model.calls.lookup import END_OF_RUN

_REASONS = {
    Field.KERNEL: "A side does not name the kernel in full, or does not say which thread launched it.",
    Field.ARGUMENT: "A side hides some (AMD_LOG_LEVEL=5 shows most), they hold host addresses or padding, "
    "or the kernels take different ones.",
    Field.ARGUMENT_LIST: "Addresses in a library's log are not compared, nor are lists from unlike kinds of log.",
    Field.DESTINATION: "A side does not show the pointer, or the allocation that it points into.",
    Field.SOURCE: "A side does not show the pointer, or the allocation that it points into.",
    Field.STREAM_KIND: "A side does not show how the stream was created.",
}
_HIDDEN = "A side does not show it."


def with_verdicts(good: Side, bad: Side, rows: pl.DataFrame) -> pl.DataFrame:
    """Adds `verdict`, `changed` and `not_compared`."""
    changed, hidden = _names(rows, is_hidden=False), _names(rows, is_hidden=True)
    verdict = (
        pl.when(pl.col("changed").is_not_null())
        .then(pl.lit(Verdict.CHANGED.value))
        .when(pl.col("not_compared").is_not_null())
        .then(pl.lit(Verdict.PARTLY.value))
        .when("matched")
        .then(pl.lit(Verdict.SAME.value))
        .when(pl.coalesce("hidden", "hidden_bad") | _is_in_gap(good, "id") | _is_in_gap(bad, "id_bad"))
        .then(pl.lit(Verdict.NOT_COMPARED.value))
        .when(pl.col("id_bad").is_null())
        .then(pl.lit(Verdict.ONLY_GOOD.value))
        .otherwise(pl.lit(Verdict.ONLY_BAD.value))
    )
    return rows.with_columns(changed=changed, not_compared=hidden).with_columns(verdict=verdict)


def _names(rows: pl.DataFrame, *, is_hidden: bool) -> pl.Series:
    """The fields that differ, or that are hidden. Rows share a few combinations, so each is listed once."""
    flags = (pl.col(flag(field)) for field in Field)
    marks = (column.is_null() if is_hidden else column.fill_null(False) for column in flags)
    sets = rows.select(pl.sum_horizontal(mark.cast(pl.Int32) * 2**bit for bit, mark in enumerate(marks))).to_series()
    named = {
        bits: [field.value for bit, field in enumerate(Field) if bits >> bit & 1] for bits in sets.unique() if bits
    }
    return sets.replace_strict(named, default=None, return_dtype=pl.List(pl.String))


def _is_in_gap(side: Side, id_column: str) -> pl.Expr:
    """The side lacks the step where its log is seen to lack lines."""
    event = pl.col(id_column)
    before, after = event.forward_fill().over("lane"), event.backward_fill().over("lane")
    cut = before.is_null() & side.lacks_start
    if not side.gaps.is_empty():
        marks = pl.lit(side.gaps)
        cut |= marks.search_sorted(before.fill_null(0)) < marks.search_sorted(after.fill_null(END_OF_RUN), "right")
    return event.is_null() & cut


def omissions(rows: pl.DataFrame, by_stream: bool) -> list[Omission]:
    hidden = {field: rows[flag(field)].null_count() for field in Field}
    found = [Omission(field.value, _REASONS.get(field, _HIDDEN), count) for field, count in hidden.items() if count]
    alone = rows.filter(verdict=Verdict.NOT_COMPARED).select(
        kind=pl.coalesce("kind", "kind_bad"), in_good=pl.col("id").is_not_null()
    )
    for kind, in_good, count in alone.group_by("kind", "in_good", maintain_order=True).len().iter_rows():
        found.append(Omission(f"{kind} steps", f"The {'bad' if in_good else 'good'} side would not show them.", count))
    if by_stream:
        reason = "The host threads cannot be matched, so each stream was compared on its own."
        found.append(Omission("order and sharing between streams", reason, rows["lane"].n_unique()))
    return found
