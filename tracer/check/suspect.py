"""Picks the rank to look at first. When one rank fails, the others often hang or fail because of it."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from hipscope.tracer.base.findings import Finding, Identity, Severity, Suspect, identity
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.ranks.summaries import Moment, RankSummary
from hipscope.tracer.rules.rule import Rule

_SAME_START_NS = 60 * 10**9


class _Fault(NamedTuple):
    process: int
    finding: Finding
    moment: Moment | None


def suspect(
    findings: Sequence[Finding],
    rules: Sequence[Rule],
    process_count: int,
    summaries: Mapping[int, RankSummary],
    moments: Mapping[tuple[Identity, int], Moment],
) -> Suspect | None:
    """`findings` are merged and ranked. None if the ranks are alike, or if nothing is wrong."""
    if process_count < 2 or not findings:
        return None
    errors, warnings = (
        [
            _Fault(process, finding, moments.get((identity(finding), process)))
            for finding in findings
            if finding.severity is severity
            for process in finding.processes
        ]
        for severity in (Severity.ERROR, Severity.WARNING)
    )
    return (
        _with_rare_fault(errors or warnings, process_count, summaries)
        or _named_by_a_rule(findings, rules, summaries)
        or _with_rare_fault(warnings if _is_in_all(errors, process_count) else [], process_count, summaries)
        or _first(errors, summaries)
    )


def _with_rare_fault(
    faults: Sequence[_Fault], process_count: int, summaries: Mapping[int, RankSummary]
) -> Suspect | None:
    """Of the ranks with a fault that most do not have, the first; or else the only one with a fault of its own."""
    rare = [fault for fault in faults if 2 * len(fault.finding.processes) <= process_count]
    if first := _first(rare, summaries):
        return first
    own = [fault for fault in rare if len(fault.finding.processes) == 1]
    if len({fault.process for fault in own}) == 1:
        return Suspect(own[0].process, f"It alone has {naming.label(own[0].finding)}.")
    return None


def _is_in_all(faults: Sequence[_Fault], process_count: int) -> bool:
    return all(len(fault.finding.processes) == process_count for fault in faults)


def _named_by_a_rule(findings: Sequence[Finding], rules: Sequence[Rule], working: Collection[int]) -> Suspect | None:
    by_id = {rule.id: rule for rule in rules}
    return next(filter(None, (by_id[finding.rule].suspect(finding, working) for finding in findings)), None)


def _first(faults: Sequence[_Fault], summaries: Mapping[int, RankSummary]) -> Suspect | None:
    """By time where the ranks seem to share a clock, and else by how far each had got."""
    timed = [(fault.moment, fault) for fault in faults if fault.moment]
    processes = {fault.process for _, fault in timed}
    if len(processes) < 2 or processes != {fault.process for fault in faults}:
        return None
    by_clock = _share_a_clock([summaries.get(number, RankSummary()) for number in processes])
    by_clock &= all(moment.time_ns is not None for moment, _ in timed)
    placed = [((moment.time_ns or 0) if by_clock else moment.calls, fault) for moment, fault in timed]
    order = sorted(placed, key=lambda pair: pair[0])
    when, first = order[0]
    lead = next(later for later, fault in order if fault.process != first.process) - when
    if not lead:
        return None
    margin = f"{naming.duration(lead)} by the logs' clocks" if by_clock else naming.counted(lead, "HIP call")
    label = naming.label(first.finding)
    return Suspect(first.process, f"It was the first with {label}, ahead of the next by {margin}.")


def _share_a_clock(summaries: Sequence[RankSummary]) -> bool:
    """A log's time counts from its machine's boot, so ranks on different machines seem to start far apart."""
    starts = [summary.first_ns for summary in summaries if summary.first_ns is not None]
    return len(starts) == len(summaries) and max(starts) - min(starts) <= _SAME_START_NS
