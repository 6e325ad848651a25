"""Compares two runs as wholes: their findings, and their time by kernel."""

import polars as pl

from hipscope.tracer.base.findings import Finding, Report, Status
from hipscope.tracer.base.strings import map_distinct
from hipscope.tracer.diff.result import Omission
from hipscope.tracer.diff.steps import stable_kernel_name
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run

_THOROUGHNESS = {Status.SKIPPED: 0, Status.PARTIAL: 1, Status.RAN: 2}


def findings_only_in(report: Report, other: Report, other_name: str) -> tuple[list[Finding], list[Omission]]:
    """A finding that the other run could not have shown is not known to be absent from it."""
    known = {finding.fingerprint for finding in other.findings}
    own, others = _thoroughness(report), _thoroughness(other)
    found, unchecked = [], []
    for finding in report.findings:
        if finding.fingerprint in known:
            continue
        if others.get(finding.rule, 0) < own.get(finding.rule, 0):
            reason = f"The {other_name} side shows too little for that check."
            unchecked.append(Omission(f"{finding.rule} findings", reason, 1))
        else:
            found.append(finding)
    return found, unchecked


def _thoroughness(report: Report) -> dict[str, int]:
    return {one.rule: _THOROUGHNESS[one.status] for one in report.checks}


def without_shared_findings(
    new: list[Finding], gone: list[Finding], rows: pl.DataFrame
) -> tuple[list[Finding], list[Finding]]:
    """A finding about the same step in both runs is neither new nor gone, even if its kernel has another name."""
    aligned = rows.filter(pl.col("bad_id").is_in([finding.event for finding in new if finding.event is not None]))
    good_events = dict(aligned.select("bad_id", "good_id").drop_nulls().iter_rows())
    new_marks = [(finding.rule, finding.severity, good_events.get(finding.event)) for finding in new]
    gone_marks = [(finding.rule, finding.severity, finding.event) for finding in gone]
    twins = {mark for mark in set(new_marks) & set(gone_marks) if None not in mark}
    return (
        [finding for finding, mark in zip(new, new_marks, strict=True) if mark not in twins],
        [finding for finding, mark in zip(gone, gone_marks, strict=True) if mark not in twins],
    )


def times(good: pl.DataFrame, bad: pl.DataFrame) -> tuple[pl.DataFrame, list[Omission]]:
    """From each run's `time_by_kernel`."""
    left, right = (
        good.rename({"count": "good_count", "ns": "good_ns"}),
        bad.rename({"count": "bad_count", "ns": "bad_ns"}),
    )
    both = (
        left.join(right, on="spelling", how="full")
        .select(
            pl.coalesce("kernel", "kernel_right"), pl.col("good_count", "bad_count", "good_ns", "bad_ns").fill_null(0)
        )
        .sort(-(pl.col("bad_ns") - pl.col("good_ns")).abs(), "kernel")
    )
    if left.is_empty() == right.is_empty():
        return both, []
    reason = f"The {'good' if left.is_empty() else 'bad'} side has no GPU times."
    return both.clear(), [Omission("time by kernel", reason, both.height)]


def time_by_kernel(run: Run) -> pl.DataFrame:
    timed = dispatches(run).select("kernel", ns=pl.col("end_ns") - pl.col("start_ns")).drop_nulls()
    totals = timed.group_by("kernel").agg(pl.col("ns").sum(), count=pl.len().cast(pl.Int64))
    totals = totals.with_columns(spelling=map_distinct(totals["kernel"], stable_kernel_name, pl.String))
    return totals.group_by("spelling").agg(pl.col("kernel").min(), pl.col("count", "ns").sum())
