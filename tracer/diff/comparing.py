"""Compares two runs, process by process."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from hipscope.tracer.base.findings import Evidence, Report, Severity
from hipscope.tracer.check.engine import check
from hipscope.tracer.check.settings import DEFAULTS, Settings
from hipscope.tracer.diff import totals
from hipscope.tracer.diff.alignment import align
from hipscope.tracer.diff.arguments import argument_hashes
from hipscope.tracer.diff.differences import MOST_LISTED, DifferenceGroup, DifferenceKey, groups
from hipscope.tracer.diff.fields import compare_fields
from hipscope.tracer.diff.pairing import partners
from hipscope.tracer.diff.result import ROW_SCHEMA, Comparison, Difference, Omission, OverallVerdict, Verdict
from hipscope.tracer.diff.sides import Side, sides
from hipscope.tracer.diff.steps import SHAPE
from hipscope.tracer.diff.values import compare_values
from hipscope.tracer.diff.verdicts import omissions, with_verdicts
from hipscope.tracer.diff.wording import in_words
from hipscope.tracer.model.calls.gaps import gaps
from hipscope.tracer.model.calls.lookup import find_event, find_events
from hipscope.tracer.model.calls.quoting import quoted
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.objects.work import streams
from hipscope.tracer.model.run import Run


@dataclass
class _ProcessResults:
    rows: list[pl.DataFrame] = field(default_factory=lambda: [pl.DataFrame(schema=ROW_SCHEMA)])
    groups: dict[DifferenceKey, tuple[DifferenceGroup, int]] = field(default_factory=dict)
    """Each with the row at which its process starts."""
    keys: set[DifferenceKey] = field(default_factory=set)
    lone_processes: list[Difference] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)

    @property
    def height(self) -> int:
        return sum(rows.height for rows in self.rows)


def compare(good: Run, bad: Run, settings: Settings = DEFAULTS, tolerance: float | None = None) -> Comparison:
    """Where two runs part. `Comparison` describes the result. With a `tolerance`, values count by their statistics."""
    gathered = _ProcessResults()
    (left, good_report, good_times), (right, bad_report, bad_times) = (
        _prepared(good, settings),
        _prepared(bad, settings),
    )
    for one, other in _process_pairs(left, right):
        if one and other:
            _add_pair(gathered, one, other)
        elif alone := one or other:
            _add_lone(gathered, alone, in_good=alone is one, comparable=bool(left and right))
    new, unchecked_in_good = totals.findings_only_in(bad_report, good_report, "good")
    gone, unchecked_in_bad = totals.findings_only_in(good_report, bad_report, "bad")
    times, untimed = totals.times(good_times, bad_times)
    rows = pl.concat(gathered.rows)
    new, gone = totals.without_shared_findings(new, gone, rows)
    listed = sorted(gathered.groups.values(), key=lambda item: item[0].priority)[:MOST_LISTED]
    rows, of_values, untaken = compare_values(good, bad, rows, tolerance)
    differences = (*of_values, *_described(good, bad, listed, max(len(left), len(right)) > 1), *gathered.lone_processes)
    alarms = [finding for finding in new + gone if finding.severity is not Severity.NOTE]
    if differences or alarms:
        verdict = OverallVerdict.DIFFERENT
    else:
        verdict = (
            OverallVerdict.SAME if (rows["verdict"] != Verdict.NOT_COMPARED).any() else OverallVerdict.NOT_COMPARED
        )
    omitted = _merged_omissions([*gathered.omissions, *untaken, *unchecked_in_good, *unchecked_in_bad, *untimed])
    more = len(gathered.keys) - len(listed)
    return Comparison(verdict, rows, differences, more, omitted, tuple(new), tuple(gone), times)


def _prepared(run: Run, settings: Settings) -> tuple[list[Side], Report, pl.DataFrame]:
    """A run's models take several times the memory of its steps, so they are let go before the other's are made."""
    with run.aside(allocations, gaps, streams) as modelled:
        times = totals.time_by_kernel(modelled)
        with modelled.aside(allocations, gaps) as checked:
            report = check(checked, settings)
        return [replace(side, run=run) for side in sides(modelled)], report, times


def _process_pairs(good: Sequence[Side], bad: Sequence[Side]) -> list[tuple[Side | None, Side | None]]:
    """By rank where both runs give each process its own, and else by what the processes did."""
    if not good or not bad:
        return [*((side, None) for side in good), *((None, side) for side in bad)]
    if len(good) == len(bad) == 1:
        return [(good[0], bad[0])]
    left, right = ({side.process.rank: side for side in run if side.process.rank is not None} for run in (good, bad))
    if len(left) == len(good) and len(right) == len(bad) and left.keys() & right.keys():
        return [(left.get(rank), right.get(rank)) for rank in sorted(left.keys() | right.keys())]
    return [
        (None if one is None else good[one], None if other is None else bad[other])
        for one, other in partners(_steps_by_owner(good), _steps_by_owner(bad))
    ]


def _steps_by_owner(run: Sequence[Side]) -> pl.DataFrame:
    detail = pl.struct("key", *SHAPE, "size_bytes", "fill_value", "device", "arguments").hash()
    return pl.concat(
        side.steps.join(argument_hashes(side.arguments), on="launch", how="left").select(
            "key", "family", detail=detail, owner=pl.lit(index)
        )
        for index, side in enumerate(run)
    )


def _add_pair(gathered: _ProcessResults, good: Side, bad: Side) -> None:
    alignment = align(good, bad)
    compared = compare_fields(good, bad, alignment)
    rows = with_verdicts(good, bad, compared.rows)
    found, keys = groups(good, bad, rows, compared.words)
    for group in found:
        first, start = gathered.groups.get(group.key, (replace(group, count=0), gathered.height))
        gathered.groups[group.key] = replace(first, count=first.count + group.count), start
    gathered.keys |= keys
    gathered.omissions += omissions(rows, alignment.by_stream)
    rows = rows.select(
        *("lane", "verdict", "changed", "not_compared"),
        good_process=good.process.number,
        bad_process=bad.process.number,
        good_id="id",
        bad_id="id_bad",
        kind=pl.coalesce("kind", "kind_bad"),
        good_name="name",
        bad_name="name_bad",
    )
    gathered.rows.append(rows.select(ROW_SCHEMA.names()).cast(ROW_SCHEMA))


def _add_lone(gathered: _ProcessResults, side: Side, *, in_good: bool, comparable: bool) -> None:
    """A process without a partner. Against a run that shows no steps at all, that says nothing."""
    own, other = ("good", "bad") if in_good else ("bad", "good")
    summary = f"{side.process.name}, with {naming.counted(side.steps.height, 'step')}"
    verdict = Verdict.ONLY_GOOD if in_good else Verdict.ONLY_BAD
    if comparable:
        event = side.steps["id"][0]
        evidence = quoted(side.run, Evidence(event=event), find_event(side.run, event))
        title = f"The bad run {'lacks a' if in_good else 'has an extra'} process: {summary}"
        values = (summary, "") if in_good else ("", summary)
        places = (evidence, None) if in_good else (None, evidence)
        kind = "missing process" if in_good else "extra process"
        gathered.lone_processes.append(Difference(kind, title, *values, 1, gathered.height, *places))
    else:
        verdict = Verdict.NOT_COMPARED
        gathered.omissions.append(Omission("steps", f"The {other} side shows no calls or kernels.", side.steps.height))
    rows = side.steps.select(
        "kind",
        pl.col("process", "id", "name").name.prefix(f"{own}_"),
        lane=pl.lit(0, pl.Int64),
        verdict=pl.lit(verdict.value),
    )
    gathered.rows.append(pl.concat([pl.DataFrame(schema=ROW_SCHEMA), rows], how="diagonal_relaxed"))


def _described(good: Run, bad: Run, listed: Sequence[tuple[DifferenceGroup, int]], several: bool) -> list[Difference]:
    firsts = [group.first for group, _ in listed]
    places = zip(_evidence(good, firsts, ""), _evidence(bad, firsts, "_bad"), strict=True)
    return [
        Difference(
            group.kind,
            *in_words(group),
            group.count,
            start + group.first["row"],
            *evidence,
            group.bad.process.name if several else "",
        )
        for (group, start), evidence in zip(listed, places, strict=True)
    ]


def _evidence(run: Run, rows: Sequence[dict[str, int | None]], suffix: str) -> list[Evidence | None]:
    nearest = [row[f"near{suffix}"] for row in rows]
    events = find_events(run, {event for event in nearest if event is not None})
    return [
        None
        if event is None
        else quoted(run, Evidence("" if row[f"id{suffix}"] else "nearest step", event), events.get(event, {}))
        for row, event in zip(rows, nearest, strict=True)
    ]


def _merged_omissions(found: Iterable[Omission]) -> tuple[Omission, ...]:
    counts: Counter[tuple[str, str]] = Counter()
    for omission in found:
        counts[omission.what, omission.reason] += omission.count
    return tuple(Omission(*key, count) for key, count in counts.items())
