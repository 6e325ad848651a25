"""Picks the rank to look at first. When one rank fails, the others often hang or fail because of it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tracer import naming
from tracer.findings import Finding, Severity, Suspect
from tracer.job.courses import Course, Moment
from tracer.rules import odd_rank

Cause = tuple[str, Severity, str]
_SAME_START_NS = 60 * 10**9


class _Fault(NamedTuple):
    process: int
    finding: Finding
    moment: Moment | None


def cause_of(finding: Finding) -> Cause:
    return finding.rule, finding.severity, finding.key or finding.title


def suspect(
    findings: Sequence[Finding],
    process_count: int,
    courses: Mapping[int, Course],
    moments: Mapping[tuple[Cause, int], Moment],
) -> Suspect | None:
    """`findings` are merged and ranked. None if the ranks are alike, or if nothing is wrong."""
    if process_count < 2 or not findings:
        return None
    stopped = next((one for one in findings if (one.rule, one.key) == (odd_rank.ID, odd_rank.STOPPED_EARLY)), None)
    worst = [one for one in findings if one.severity is findings[0].severity is not Severity.NOTE]
    faults = [
        _Fault(process, finding, moments.get((cause_of(finding), process)))
        for finding in worst
        for process in finding.processes
    ]
    rare = [fault for fault in faults if 2 * len(fault.finding.processes) <= process_count]
    if len({fault.process for fault in rare}) == 1:
        return Suspect(rare[0].process, f"It alone has {_label(rare[0].finding)}.")
    if first := _first(rare, courses):
        return first
    if stopped and len(stopped.processes) == 1:
        return Suspect(stopped.processes[0], "It stopped earlier than the others.")
    if worst and worst[0].severity is Severity.ERROR:
        return _first(faults, courses) or _spared(worst, courses)
    return _spared(worst, courses)


def _first(faults: Sequence[_Fault], courses: Mapping[int, Course]) -> Suspect | None:
    """By time where the ranks seem to share a clock, and else by how far each had got."""
    timed = [(fault.moment, fault) for fault in faults if fault.moment]
    processes = {fault.process for _, fault in timed}
    if len(processes) < 2 or processes != {fault.process for fault in faults}:
        return None
    by_clock = _share_a_clock([courses.get(number, Course()) for number in processes])
    by_clock &= all(moment.time_ns is not None for moment, _ in timed)
    order = sorted((((m.time_ns or 0) if by_clock else m.calls, fault) for m, fault in timed), key=lambda pair: pair[0])
    when, first = order[0]
    lead = next(later for later, fault in order if fault.process != first.process) - when
    if not lead:
        return None
    margin = f"{naming.duration(lead)} by the logs' clocks" if by_clock else naming.counted(lead, "HIP call")
    return Suspect(first.process, f"It was the first with {_label(first.finding)}, ahead of the next by {margin}.")


def _share_a_clock(courses: Sequence[Course]) -> bool:
    """A log's time counts from its machine's boot, so ranks on different machines seem to start far apart."""
    starts = [course.first_ns for course in courses if course.first_ns is not None]
    return len(starts) == len(courses) and max(starts) - min(starts) <= _SAME_START_NS


def _spared(alarms: Sequence[Finding], courses: Mapping[int, Course]) -> Suspect | None:
    """The one rank that is not stuck is often the one that the others wait for."""
    for finding in alarms:
        others = set(courses) - set(finding.processes)
        if finding.rule == "unfinished-call" and len(others) == 1 and len(finding.processes) > 1:
            return Suspect(others.pop(), "Every other rank ends inside a call, and may have been waiting for it.")
    return None


def _label(finding: Finding) -> str:
    return f"{finding.severity}[{finding.rule}]"
