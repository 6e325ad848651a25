"""Picks the rank to look at first. When one rank fails, the others often hang or fail because of it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tracer import naming
from tracer.findings import Finding, Severity, Suspect
from tracer.job.courses import Course, Moment
from tracer.rules import odd_rank

_SAME_START_NS = 60 * 10**9


class Cause(NamedTuple):
    """What findings must share to be merged."""

    rule: str
    severity: Severity
    key: str


class _Fault(NamedTuple):
    process: int
    finding: Finding
    moment: Moment | None


def cause_of(finding: Finding) -> Cause:
    return Cause(finding.rule, finding.severity, finding.key or finding.title)


def suspect(
    findings: Sequence[Finding],
    process_count: int,
    courses: Mapping[int, Course],
    moments: Mapping[tuple[Cause, int], Moment],
) -> Suspect | None:
    """`findings` are merged and ranked. None if the ranks are alike, or if nothing is wrong."""
    if process_count < 2 or not findings:
        return None
    errors, warnings = (
        [
            _Fault(process, finding, moments.get((cause_of(finding), process)))
            for finding in findings
            if finding.severity is severity
            for process in finding.processes
        ]
        for severity in (Severity.ERROR, Severity.WARNING)
    )
    return (
        _rare(errors or warnings, process_count, courses)
        or _stopped(findings)
        or _rare(warnings if _is_in_all(errors, process_count) else [], process_count, courses)
        or _spared(findings, courses)
        or _first(errors, courses)
    )


def _rare(faults: Sequence[_Fault], process_count: int, courses: Mapping[int, Course]) -> Suspect | None:
    """Of the ranks with a fault that most do not have, the first; or else the only one with a fault of its own."""
    rare = [fault for fault in faults if 2 * len(fault.finding.processes) <= process_count]
    if first := _first(rare, courses):
        return first
    own = [fault for fault in rare if len(fault.finding.processes) == 1]
    if len({fault.process for fault in own}) == 1:
        return Suspect(own[0].process, f"It alone has {naming.label(own[0].finding)}.")
    return None


def _is_in_all(faults: Sequence[_Fault], process_count: int) -> bool:
    return all(len(fault.finding.processes) == process_count for fault in faults)


def _stopped(findings: Sequence[Finding]) -> Suspect | None:
    for finding in findings:
        if (finding.rule, finding.key) == (odd_rank.ID, odd_rank.STOPPED_EARLY) and len(finding.processes) == 1:
            return Suspect(finding.processes[0], "It stopped earlier than the others.")
    return None


def _first(faults: Sequence[_Fault], courses: Mapping[int, Course]) -> Suspect | None:
    """By time where the ranks seem to share a clock, and else by how far each had got."""
    timed = [(fault.moment, fault) for fault in faults if fault.moment]
    processes = {fault.process for _, fault in timed}
    if len(processes) < 2 or processes != {fault.process for fault in faults}:
        return None
    by_clock = _share_a_clock([courses.get(number, Course()) for number in processes])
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


def _share_a_clock(courses: Sequence[Course]) -> bool:
    """A log's time counts from its machine's boot, so ranks on different machines seem to start far apart."""
    starts = [course.first_ns for course in courses if course.first_ns is not None]
    return len(starts) == len(courses) and max(starts) - min(starts) <= _SAME_START_NS


def _spared(findings: Sequence[Finding], courses: Mapping[int, Course]) -> Suspect | None:
    """The one rank that is not stuck is often the one that the others wait for."""
    for finding in findings:
        others = set(courses) - set(finding.processes)
        if finding.rule == "unfinished-call" and len(others) == 1 and len(finding.processes) > 1:
            return Suspect(others.pop(), "Every other rank ends inside a call, and may have been waiting for it.")
    return None
