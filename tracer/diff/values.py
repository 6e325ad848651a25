"""Compares what `record --values` found around the steps that two runs share."""

import math
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from hipscope.tracer.base.findings import Evidence
from hipscope.tracer.diff.fields import Field
from hipscope.tracer.diff.result import Difference, Omission, Verdict
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.calls.quoting import quoted
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run
from hipscope.tracer.model.values.table import IS_BEFORE, IS_INPUT, IS_OUTPUT, SUMMED, has_values, value_steps, values
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rocm.elements import POINTER
from hipscope.tracer.tables.values import Outcome, RangeBasis, Use

_MOST_CAUSES = 3
_KEY = ("operand", "part")
_INPUT, _OLD, _OUTPUT = "input", "old", "output"
_ERROR, _PART = pl.col("error"), pl.col("part")
_WITHOUT_STATISTICS = "They differ, and have no statistics for --tolerance, since their type is no floating-point one."


class ComparedValues(NamedTuple):
    rows: pl.DataFrame
    """The aligned ones. A step that gave another output has changed."""
    differences: list[Difference]
    """First the steps whose inputs are equal and whose outputs are not. Then where other data came in, if earlier."""
    omissions: list[Omission]


def compare_values(good: Run, bad: Run, aligned: pl.DataFrame, tolerance: float | None) -> ComparedValues:
    if not (has_values(good) and has_values(bad)):
        taken = sum(len(value_steps(run)) for run in (good, bad) if has_values(run))
        omission = Omission("values", "Only one side was recorded with --values.", taken)
        return ComparedValues(aligned, [], [omission] * bool(taken))
    steps = _paired_steps(good, bad, aligned)
    operands = _paired_operands(good, bad, steps).with_columns(error=_error(tolerance))
    judged = _judged(steps, operands, tolerance or 0)
    causes = judged.filter("is_cause").with_columns(count=pl.len().over("name")).unique("name", keep="first")
    causes = causes.sort("call_bad").head(_MOST_CAUSES)
    first = judged.filter("differs").head(1).filter(~pl.col("is_cause")).with_columns(count=1)
    found = [
        _difference(good, bad, step, operands.filter(row=step["row"]), tolerance)
        for step in (*causes.to_dicts(), *first.to_dicts())
    ]
    counts = {
        "A side did not take all of the step's. `check` says why.": (~steps["is_whole"]).sum(),
        _WITHOUT_STATISTICS: operands.filter(pl.col("is_alike"), _ERROR.is_null())["row"].n_unique(),
    }
    omissions = [Omission("values", reason, int(count)) for reason, count in counts.items() if count]
    changed = judged.filter(pl.col("differs") | pl.col("is_cause"))["row"]
    return ComparedValues(_marked(aligned, changed), found, omissions)


def _marked(aligned: pl.DataFrame, changed: pl.Series) -> pl.DataFrame:
    is_changed = pl.int_range(pl.len()).is_in(changed.cast(pl.Int64).implode())
    fields = pl.col("changed").fill_null([]).list.concat(pl.lit("values"))
    return aligned.with_columns(
        verdict=pl.when(is_changed).then(pl.lit(Verdict.CHANGED.value)).otherwise("verdict"),
        changed=pl.when(is_changed).then(fields).otherwise("changed"),
    )


def _paired_steps(good: Run, bad: Run, aligned: pl.DataFrame) -> pl.DataFrame:
    left, right = (value_steps(run).lazy() for run in (good, bad))
    is_whole = pl.all_horizontal(pl.col("outcome", "outcome_bad").eq_missing(Outcome.WHOLE))
    given = pl.col("changed").list.set_intersection([Field.ARGUMENT.value, Field.FILL_VALUE.value])
    return (
        aligned.lazy()
        .with_row_index("row")
        .select("row", "good_id", "bad_id", has_other_arguments=given.list.len().fill_null(0) > 0)
        .join(left.select("call", "outcome", good_id="event"), on="good_id")
        .join(right.rename({"event": "bad_id", "call": "call_bad", "outcome": "outcome_bad"}), on="bad_id")
        .with_columns(is_whole=is_whole)
        .sort("call_bad")
        .collect()
    )


def _operands(run: Run) -> pl.LazyFrame:
    """The ranges of one pointer together. Addresses differ between any two runs, so tables of them are left out."""
    rows = values(run).lazy().filter(pl.col("direction").ne_missing(Use.BEYOND))
    tables = rows.filter(type=POINTER).select("process", "buffer")
    rows = rows.join(tables, on=["process", "buffer"], how="anti", maintain_order="left")
    parts = {_INPUT: IS_INPUT, _OLD: IS_BEFORE & pl.col("direction").ne_missing(Use.READ), _OUTPUT: IS_OUTPUT}
    rows = pl.concat(rows.filter(is_so).with_columns(part=pl.lit(part)) for part, is_so in parts.items())
    nth = pl.int_range(pl.len()).over("call", "part")
    return (
        rows.with_columns(operand=pl.coalesce("role", pl.col("offset").cast(pl.String), pl.format("#{}", nth)))
        .group_by("call", *_KEY)
        .agg(
            pl.col("role", "position", "buffer", "type", "basis", "source", "line").first(),
            pl.col("is_sure").all(),
            *SUMMED,
        )
    )


def _paired_operands(good: Run, bad: Run, steps: pl.DataFrame) -> pl.DataFrame:
    """They are `is_alike` if a difference between them means something."""
    pairs = steps.lazy().select("row", "call", "call_bad").join(_operands(good), on="call")
    pairs = pairs.join(_operands(bad).rename({"call": "call_bad"}), on=["call_bad", *_KEY], suffix="_bad")
    is_exact = pl.all_horizontal(pl.col("basis", "basis_bad") != RangeBasis.BUFFER)
    has_one_size = pl.col("size_bytes") == pl.col("size_bytes_bad")
    is_alike = has_one_size | (is_exact & (_PART == _OUTPUT))
    return pairs.with_columns(is_alike=is_alike).sort("row", "line_bad", "part").collect()


def _error(tolerance: float | None) -> pl.Expr:
    """The greatest relative difference of the statistics. Null if it cannot be told."""

    def off(name: str, *scale: str) -> pl.Expr:
        sizes = (pl.col(each + side).abs() for each in scale for side in ("", "_bad"))
        return ((pl.col(name) - pl.col(f"{name}_bad")).abs() / pl.max_horizontal(sizes)).fill_nan(0)

    def differs(name: str) -> pl.Expr:
        return pl.col(name) != pl.col(f"{name}_bad")

    extremes = (off(name, "minimum", "maximum") for name in ("minimum", "maximum"))
    by_counts = pl.when(differs("nans") | differs("infinities")).then(math.inf)
    measured = by_counts.otherwise(pl.max_horizontal(off("norm", "norm"), *extremes, 0))
    if_unequal = pl.when(differs("digest")).then(math.inf)
    if tolerance is not None:
        if_unequal = pl.when("has_statistics", "has_statistics_bad").then(measured)
    return pl.when("is_alike").then(pl.when(~differs("digest")).then(0.0).otherwise(if_unequal))


def _judged(steps: pl.DataFrame, operands: pl.DataFrame, tolerance: float) -> pl.DataFrame:
    """A step `is_cause` if it was given the same and gave something else. What it left as it was is not its doing."""
    is_over = (tolerance < _ERROR).fill_null(False)
    was_over = (is_over & (_PART == _OLD)).any().over("row", "operand")
    is_inherited = was_over & (~pl.col("is_sure") | (pl.col("is_unchanged") & pl.col("is_unchanged_bad")))
    by_step = (
        operands.with_columns(is_own=is_over & (_PART == _OUTPUT) & ~is_inherited)
        .group_by("row")
        .agg(
            output_differs=pl.col("is_own").any(),
            input_differs=(is_over & (_PART == _INPUT)).any(),
            knows_inputs=_ERROR.filter(_PART == _INPUT).is_not_null().all(),
        )
    )
    is_computed = pl.col("action").is_in([Action.LAUNCH, Action.LAUNCH_GRAPH])
    differs = pl.col("output_differs") | (pl.col("input_differs") & ~is_computed)
    is_first = (differs.cum_sum() == 1).over("process")
    has_equal_inputs = ~pl.col("input_differs") & ~pl.col("has_other_arguments")
    is_certain = (pl.col("knows_inputs") & pl.col("is_whole")) | is_first
    return steps.join(by_step, on="row", maintain_order="left").with_columns(
        differs=differs & ~pl.col("has_other_arguments").cum_max().over("process"),
        is_cause=is_computed & pl.col("output_differs") & has_equal_inputs & is_certain,
    )


def _difference(good: Run, bad: Run, step: Row, operands: pl.DataFrame, tolerance: float | None) -> Difference:
    part = _INPUT if step["input_differs"] else _OUTPUT
    worst = operands.filter(part=part).sort("error", descending=True, nulls_last=True, maintain_order=True)
    pair = worst.row(0, named=True)
    name = f"{naming.kernel_in(bad, step['name'])} (launch {step['launch']:,})"
    if not step["is_cause"]:
        is_upload = step["action"] == Action.COPY and part == _OUTPUT
        title = f"{step['name']} uploads other data" if is_upload else f"Other data first shows at {name}"
    elif tolerance is None:
        title = f"{name} gives another output from equal inputs"
    else:
        before = operands.filter(part=_INPUT).select(_ERROR.max().fill_null(0)).item()
        title = f"The error jumps from {before:.2g} to {pair['error']:.2g} in {name}"
    sides = [{key: pair[key + side] for key in pair if f"{key}_bad" in pair} for side in ("", "_bad")]
    in_good, in_bad = (
        quoted(run, Evidence(source=side["source"], line=side["line"]), {})
        for run, side in zip((good, bad), sides, strict=True)
    )
    kind = "values" if step["is_cause"] else "input values"
    words = _in_words(sides[0]), _in_words(sides[1])
    found = Difference(kind, title, *words, step["count"], step["row"], in_good, in_bad)
    return replace(found, process=processes(bad)[step["process"]].name) if len(processes(bad)) > 1 else found


def _in_words(side: Row) -> str:
    operand = side["role"] or (f"buf {side['buffer']}" if side["position"] is None else f"argument {side['position']}")
    facts = [naming.size(side["size_bytes"]) + (f" of {side['type']}" if side["type"] else "")]
    if side["minimum"] is not None:
        facts += f"from {side['minimum']:.7g} to {side['maximum']:.7g}", f"norm {side['norm']:.9g}"
    counts = (side["nans"], "NaN", ""), (side["infinities"], "infinity", "infinities")
    facts += (naming.counted(*each) for each in counts if each[0])
    return f"{operand}: {', '.join(facts)}" + (f", digest {side['digest'][:8]}" if side["digest"] else "")
