"""Compares launches with the grids that the user expects."""

import math
import re
from collections.abc import Sequence

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, GridPicture, Severity
from hipscope.tracer.check.expectations.expectation import Expectation
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.signatures import parameters
from hipscope.tracer.rules.rule import Lack, Remedy, Results
from hipscope.tracer.tables.events import KERNEL_ARGS
from hipscope.tracer.tables.schema import BLOCK, GROUPS

_EXPECTED = ("expected_x", "expected_y", "expected_z")
_MOST_FINDINGS = 50
_VALUES_BY_BYTES = {1: 1 << 8, 2: 1 << 16, 4: 1 << 32, 8: 0}  # how many an integer has; 0 if it needs no cutting


def check_expectations(expectations: Sequence[Expectation], run: Run) -> Results:
    """An expectation that could not be tested makes the check partial."""
    kernels = dispatches(run)["kernel"].drop_nulls().unique()
    for expectation in expectations:
        if not (own := [kernel for kernel in kernels if expectation.is_about(kernel)]):
            yield Lack(f"No launched kernel matches the expectation for {expectation.kernel!r}.")
            continue
        launches = _with_expected(run, expectation, own)
        known = launches.drop_nulls([*GROUPS, *_EXPECTED])
        yield from _mismatches(run, expectation, known)
        if len(known) < len(launches):
            yield _lack(expectation, launches, len(launches) - len(known))


def _with_expected(run: Run, expectation: Expectation, kernels: list[str]) -> pl.DataFrame:
    """The kernels' launches, with the formulas' inputs in the struct `inputs` and their results in `_EXPECTED`."""
    launches = dispatches(run).filter(pl.col("kernel").is_in(kernels))
    columns = [_values(run, launches, expectation, name).alias(name) for name in expectation.names]
    # A formula may name nothing, so one column that it cannot name gives the frame its length.
    inputs = pl.DataFrame([launches["id"].alias(" id"), *columns])
    results = (formula.expression.alias(name) for formula, name in zip(expectation.grid, _EXPECTED, strict=True))
    return launches.with_columns(inputs.with_columns(results).select(_EXPECTED), inputs=inputs.to_struct())


def _values(run: Run, launches: pl.DataFrame, expectation: Expectation, name: str) -> pl.Series:
    """What `name` stands for in each launch, or null."""
    if name in expectation.args:
        is_meant = pl.col("position") == expectation.args.index(name)
    elif numbered := re.fullmatch(r"arg([0-9]{1,4})", name):
        is_meant = pl.col("position") == int(numbered[1])
    elif name in BLOCK:
        return launches[name]
    else:
        is_meant = pl.col("name") == name
    arguments = run.recorded(KERNEL_ARGS).filter(is_meant).select("launch", "position", "size_bytes", "value")
    keys = launches.lazy().select("launch", "kernel", "process", "guessed")
    rows = keys.join(arguments.unique("launch"), on="launch", how="left", maintain_order="left").collect()
    return _as_integers(run, rows)


def _as_integers(run: Run, arguments: pl.DataFrame) -> pl.Series:
    """Cuts each value to its declared width: up to ROCm 5.7 a narrow one has junk on top, and none has its sign."""
    declared = [
        (kernel, position, parameter.size_bytes, "unsigned" in parameter.type)
        for kernel in arguments["kernel"].unique()
        for position, parameter in enumerate(parameters(kernel))
    ]
    schema = {"kernel": pl.String, "position": pl.Int64, "declared_bytes": pl.Int64, "unsigned": pl.Boolean}
    types = pl.DataFrame(declared, schema, orient="row")
    rows = arguments.join(types, on=["kernel", "position"], how="left", maintain_order="left")
    span = pl.coalesce("size_bytes", "declared_bytes").replace_strict(
        _VALUES_BY_BYTES, default=None, return_dtype=pl.Int64
    )
    value = pl.col("value")
    low = value % span
    narrow = pl.when((low >= span // 2) & ~pl.col("unsigned").fill_null(False)).then(low - span).otherwise(low)
    old = [number for number, process in processes(run).items() if process.releases.may_be_before(6, 0)]
    may_be_junk = span.is_null() & pl.col("process").is_in(old) & ~value.is_between(0, (1 << 32) - 1)
    trusted = ~pl.col("guessed") & ~may_be_junk
    return rows.select(pl.when(trusted).then(pl.when(span > 0).then(narrow).otherwise(value))).to_series()


def _lack(expectation: Expectation, launches: pl.DataFrame, count: int) -> Lack:
    start = (
        f"The expectation for {expectation.kernel!r} was not tested on {naming.counted(count, 'launch', 'launches')}"
    )
    inputs = launches["inputs"].struct.unnest()
    if unknown := [name for name in expectation.names if inputs[name].has_nulls()]:
        return Lack(
            f"{start}: the input does not show {', '.join(unknown)}. Most kernels' arguments have no names in a log, "
            "so list them in `args`, or write arg0, arg1 and so on. Or the log lacks arguments.",
            Remedy.FULL_LOG,
        )
    return Lack(f"{start}: the input does not show the grid, or the formula divides by zero.")


def _mismatches(run: Run, expectation: Expectation, launches: pl.DataFrame) -> list[Finding]:
    differs = pl.any_horizontal(pl.col(seen) != pl.col(wanted) for seen, wanted in zip(GROUPS, _EXPECTED, strict=True))
    causes = launches.filter(differs).group_by("process", "kernel", maintain_order=True).agg(pl.all().first(), pl.len())
    causes = causes.filter(pl.int_range(pl.len()).over("process") < _MOST_FINDINGS)
    return [_finding(run, expectation, row) for row in causes.iter_rows(named=True)]


def _finding(run: Run, expectation: Expectation, row: Row) -> Finding:
    launched = row["groups_x"], row["groups_y"], row["groups_z"]
    expected = row["expected_x"], row["expected_y"], row["expected_z"]
    inputs = "  ".join(f"{name}={row['inputs'][name]}" for name in expectation.names)
    steps = [
        f"{axis} = {formula.text} = {size}" if formula.text != str(size) else f"{axis} = {size}"
        for axis, formula, size in zip("xyz", expectation.grid, expected, strict=True)
    ]
    kernel = naming.kernel(row["kernel"])
    missing = math.prod(expected) - math.prod(map(min, launched, expected))
    effect = (
        f"{missing:,} of the {math.prod(expected):,} expected workgroups never run, so their share of the work is not "
        "done, although the launch succeeds."
        if missing > 0
        else "The extra workgroups reach past the data, unless the kernel checks its bounds."
    )
    return Finding(
        rule=expectation.rule,
        severity=Severity.ERROR,
        confidence=Confidence.PROVEN,
        title=f"{kernel} was launched with {naming.dim3(launched)} workgroups, expected {naming.dim3(expected)}",
        subject="   ".join(filter(None, [kernel, inputs, naming.stream(run, row["process"], row["stream"])])),
        explanation=f"Your settings expect {', '.join(steps)}. {effect}",
        fix=f"Launch it with {naming.dim3(expected)} workgroups, or correct the [[expect]] for {expectation.kernel!r}.",
        evidence=(Evidence("the launch", event=row["id"]),),
        count=row["len"],
        key=f"expected of {row['kernel']}: {', '.join(formula.text for formula in expectation.grid)}",
        processes=(row["process"],),
        event=row["id"],
        picture=GridPicture(launched, expected, tuple(filter(None, [inputs, *steps]))),
    )
