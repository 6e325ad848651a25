"""A comparison of two runs, for people and for scripts."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

from hipscope.tracer.base.findings import Evidence, Finding
from hipscope.tracer.diff import Comparison, Difference, OverallVerdict, Verdict
from hipscope.tracer.model.objects import naming
from hipscope.views.reports.json import dumped, finding_object
from hipscope.views.reports.text import evidence_lines
from hipscope.views.terminal import styled, terminal_width, wrapped
from hipscope.views.text import clipped, printable

SCHEMA = 1
_IN_FULL, _LISTED, _TIMED = 3, 15, 10


def as_json(comparison: Comparison) -> str:
    """Keys are only ever added."""
    return dumped(
        {
            "schema": SCHEMA,
            "result": comparison.verdict,
            "steps": {verdict.name.lower(): count for verdict, count in _counts(comparison).items()},
            "differences": [_difference_object(difference) for difference in comparison.differences],
            "more_differences": comparison.more_differences,
            "not_compared": [asdict(omission) for omission in comparison.not_compared],
            "new_findings": [finding_object(finding) for finding in comparison.new_findings],
            "gone_findings": [finding_object(finding) for finding in comparison.gone_findings],
            "times": comparison.times.to_dicts(),
        }
    )


def _difference_object(difference: Difference) -> dict[str, Any]:
    def side(value: str, place: Evidence | None) -> dict[str, Any]:
        where = {name: getattr(place, name, None) for name in ("file", "line", "text")}
        return {"value": value or None, **where, "stack": place.stack if place else ()}

    return {
        **{name: getattr(difference, name) for name in ("kind", "title", "count")},
        "process": difference.process or None,
        "good": side(difference.good, difference.good_evidence),
        "bad": side(difference.bad, difference.bad_evidence),
    }


def _counts(comparison: Comparison) -> dict[Verdict, int]:
    counts = dict(comparison.rows["verdict"].value_counts().iter_rows())
    return {verdict: counts.get(verdict, 0) for verdict in Verdict}


def as_text(comparison: Comparison) -> str:
    width = terminal_width()
    blocks = [
        *(_in_full(difference, width) for difference in comparison.differences[:_IN_FULL]),
        _others(comparison, width),
        _findings("new findings", comparison.new_findings, width),
        _findings("gone findings", comparison.gone_findings, width),
        _times(comparison, width),
        _not_compared(comparison, width),
        styled(wrapped(_total(comparison), width, ""), bold=True),
    ]
    return "\n\n".join(filter(None, blocks))


def _headline(difference: Difference) -> str:
    facts = [f"{difference.count:,} times" if difference.count > 1 else "", difference.process]
    return difference.title + (f"  ({', '.join(filter(None, facts))})" if any(facts) else "")


def _in_full(difference: Difference, width: int) -> str:
    lines = [f"{styled(difference.kind, fg='red', bold=True)}  {styled(printable(_headline(difference)), bold=True)}"]
    sides = ("good", difference.good, difference.good_evidence), ("bad", difference.bad, difference.bad_evidence)
    for name, value, place in sides:
        lines.append(wrapped(value or "no such step", width, heading=f"{name}: ", bold=True))
        if place:
            lines.append(evidence_lines(place, width))
    return "\n".join(lines)


def _others(comparison: Comparison, width: int) -> str:
    lines = [wrapped(_headline(one), width, heading="- ") for one in comparison.differences[_IN_FULL:_LISTED]]
    if more := len(comparison.differences[_LISTED:]) + comparison.more_differences:
        in_json = f"the first {len(comparison.differences)}" if comparison.more_differences else "all"
        lines.append(f"  {more:,} more; --format json lists {in_json}.")
    return _section("other differences", lines)


def _section(heading: str, lines: list[str]) -> str:
    return "\n".join([styled(f"{heading}:", bold=True), *lines]) if lines else ""


def _findings(heading: str, findings: tuple[Finding, ...], width: int) -> str:
    return _section(heading, [wrapped(f"{naming.label(one)}  {one.title}", width) for one in findings])


def _times(comparison: Comparison, width: int) -> str:
    times = comparison.times
    if times.is_empty():
        return ""
    totals = ("all kernels", *times.drop("kernel").sum().row(0))
    rows: list[tuple[Any, ...]] = [
        *((naming.kernel(kernel), *rest) for kernel, *rest in times.head(_TIMED).iter_rows()),
        totals,
    ]
    lines = [f"  {'good':>10} {'bad':>10} {'change':>8} {'launches':>17}  kernel"]
    for kernel, good_count, bad_count, good_ns, bad_ns in rows:
        change = f"{bad_ns / good_ns - 1:+.0%}" if good_ns and bad_count else "gone" if good_ns else "new"
        launches = f"{good_count:,}" if good_count == bad_count else f"{good_count:,} → {bad_count:,}"
        line = f"  {naming.duration(good_ns):>10} {naming.duration(bad_ns):>10} {change:>8} {launches:>17}  {kernel}"
        lines.append(printable(clipped(line, width)))
    return _section("time by kernel, largest change first", lines)


def _not_compared(comparison: Comparison, width: int) -> str:
    by_reason = defaultdict(list)
    for omission in comparison.not_compared:
        by_reason[omission.reason].append(f"{omission.what} ({omission.count:,})")
    lines = [wrapped(f"{', '.join(what)}. {reason}", width, heading="- ") for reason, what in by_reason.items()]
    return _section("not compared", lines)


def _total(comparison: Comparison) -> str:
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in _counts(comparison).items() if count)
    if comparison.verdict is OverallVerdict.NOT_COMPARED:
        return "Nothing was compared: the runs show no steps of the same kind. Record both in the same way."
    if comparison.verdict is OverallVerdict.DIFFERENT:
        verdict = "Different."
    else:
        verdict = "No difference in what both runs show." if comparison.not_compared else "Same."
    return f"{verdict} Steps: {counts or 'none'}."
