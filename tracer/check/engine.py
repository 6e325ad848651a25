"""Runs the rules, and turns what they found into a report."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.base.findings import Check, Finding, Identity, ProcessName, Report, Severity, Status, identity
from hipscope.tracer.base.internal_errors import CRASHES, described
from hipscope.tracer.base.ranks import rank_in_name
from hipscope.tracer.check.outcomes import outcome_of, with_comparison
from hipscope.tracer.check.settings import DEFAULTS, Settings
from hipscope.tracer.check.settings.baseline import accepted_among
from hipscope.tracer.check.suspect import suspect
from hipscope.tracer.model.calls.processes import process_table
from hipscope.tracer.model.calls.quoting import with_sources
from hipscope.tracer.model.ranks.summaries import Moment, RankSummary, moments, rank_summaries
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.storage.part import problems_of

_being_checked: set[Run] = set()


@dataclass(frozen=True)
class Examination:
    """What the rules found in a run, before ranks are compared and findings merged. It needs nothing of the run."""

    findings: Sequence[Finding]
    checks: Sequence[Check]
    processes: Sequence[ProcessName]
    problems: Sequence[str] = ()
    about: str = ""
    summaries: Mapping[str, Mapping[int, Any]] = field(default_factory=dict)
    """By rule and process, for the rules that compare ranks."""
    progress: Mapping[int, RankSummary] = field(default_factory=dict)
    moments: Mapping[tuple[Identity, int], Moment] = field(default_factory=dict)
    """With `progress`, what picks the rank to look at first."""
    unread: Mapping[int, str] = field(default_factory=dict)
    """The files that are named for a rank of which nothing was read."""


def check(run: Run, settings: Settings = DEFAULTS) -> Report:
    """The report. It is worked out once for each run and settings."""
    return _report(run, settings)


@per_run
def _report(run: Run, settings: Settings) -> Report:
    return conclude(examine(run, settings), settings)


def examine(run: Run, settings: Settings, *, is_whole: bool = True) -> Examination:
    """Unless the run `is_whole`, it is some ranks of a job, and will be compared with the others."""
    if run in _being_checked:
        raise HipscopeError("A rule cannot call check(), or read `findings`: the findings are not known yet.")
    names = process_names(run)
    has_peers = not is_whole or len(names) > 1
    _being_checked.add(run)
    try:
        found, checks, summaries = _run_rules(run, settings, has_peers=has_peers)
    finally:
        _being_checked.discard(run)
    findings = with_sources(run, _without_consequences(ranked(_without_retellings(found), settings), names))
    examination = Examination(findings, checks, names, problems_of(run.parts), run.about, summaries)
    examination = replace(examination, unread=unread_ranks(names, (source.file for source in run.sources)))
    if not has_peers:
        return examination
    return replace(examination, progress=rank_summaries(run), moments=_moments(run, findings))


def conclude(examination: Examination, settings: Settings) -> Report:
    """Compares the ranks, merges equal causes, sets aside those in the baseline, and puts the odd rank's first."""
    found, checks = list(examination.findings), {check.rule: check for check in examination.checks}
    for rule in settings.rules:
        if rule.across_ranks and (summaries := examination.summaries.get(rule.id)):
            results = rule.across_ranks.compare(summaries, examination.unread)
            more, checks[rule.id] = with_comparison(checks[rule.id], results)
            found += more
    known = accepted_among(merged(ranked(found, settings)), settings.accepted)
    new = [finding for finding in found if identity(finding) not in known]
    accepted = [finding for finding in found if identity(finding) in known]
    findings = merged(ranked(new, settings))
    if odd := suspect(findings, settings.rules, len(examination.processes), examination.progress, examination.moments):
        findings = merged(ranked(new, settings, first_process=odd.process))
        findings.sort(key=lambda one: (-one.severity.weight, odd.process not in one.processes, len(one.processes)))
    return Report(
        tuple(findings),
        tuple(checks.values()),
        baselined=tuple(merged(ranked(accepted, settings))),
        processes=tuple(examination.processes),
        suspect=odd,
        problems=tuple(examination.problems),
        about=examination.about,
        fail_on=settings.fail_on,
    )


def _run_rules(
    run: Run, settings: Settings, *, has_peers: bool
) -> tuple[list[Finding], list[Check], dict[str, Mapping[int, Any]]]:
    findings: list[Finding] = []
    checks, summaries = [], {}
    crashes: list[BaseException] = []
    for rule in settings.rules:
        if reason := settings.why_deselected(rule.id):
            checks.append(Check(rule.id, Status.SKIPPED, reason))
            continue
        try:
            found, status = outcome_of(run, rule, settings)
            if rule.across_ranks and (has_peers or not rule.across_ranks.needs_peers):
                summaries[rule.id] = rule.across_ranks.summarise(run)
            elif rule.across_ranks and status.status is Status.RAN:
                status = Check(rule.id, Status.RAN, "There is one process, and nothing to compare it with.")
        except HipscopeError:
            raise
        except CRASHES as error:
            crashes.append(error)
            reason = f"An internal error stopped it: {described(error)} Please report it."
            found, status = [], Check(rule.id, Status.SKIPPED, reason)
        findings += found
        checks.append(status)
    selected = sum(not settings.why_deselected(check.rule) for check in checks)
    if 2 * len(crashes) > selected:  # the fault is in what the rules share, and a pass would mean nothing
        raise HipscopeError(
            f"An internal error stopped most checks: {described(crashes[0])}\n"
            "If the input is a capture, it may be damaged: copy or import it again. Otherwise please report it."
        )
    return findings, checks, summaries


def ranked(findings: Iterable[Finding], settings: Settings, first_process: int | None = None) -> list[Finding]:
    ranks = {rule.id: rule.rank for rule in settings.rules}

    def place(finding: Finding) -> tuple[int, int, bool, int]:
        process = min(finding.processes, default=0)
        return -finding.severity.weight, ranks[finding.rule], first_process not in finding.processes, process

    return sorted(findings, key=place)


def _without_retellings(findings: Sequence[Finding]) -> list[Finding]:
    told: set[int | None] = set()
    for finding in findings:
        if not finding.unless_told:
            told |= {*finding.explains, *(item.event for item in finding.evidence)}
    return [finding for finding in findings if told.isdisjoint(finding.unless_told)]


def _without_consequences(findings: Iterable[Finding], names: Sequence[ProcessName]) -> list[Finding]:
    """A cause explains only processes that share its log: the others may be checked apart, and must read the same."""
    logs = {name.process: name.file for name in names}
    kept = []
    explained: defaultdict[str | None, set[int]] = defaultdict(set)
    for finding in findings:
        own = {logs.get(process) for process in finding.processes} or {None}
        subject = finding.event if finding.explained_with is None else finding.explained_with
        if not any(subject in explained[log] for log in own):
            kept.append(finding)
            for log in {*own, None}:
                explained[log] |= finding.explains
    return kept


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """One cause is one finding, in however many processes and places. The first stands for them all."""
    causes: dict[Identity, Finding] = {}
    for finding in findings:
        if first := causes.get(identity(finding)):
            affected = tuple(dict.fromkeys(first.processes + finding.processes))
            finding = replace(first, count=first.count + finding.count, processes=affected)
        causes[identity(finding)] = finding
    return list(causes.values())


def process_names(run: Run) -> list[ProcessName]:
    """A stray file beside the logs, such as a job script, is no process."""
    rows = process_table(run).select("process", "rank", "pid", "source").iter_rows()
    sourced = ((number, rank, pid, run.sources[source or 0]) for number, rank, pid, source in rows)
    return [ProcessName(number, rank, pid, source.file) for number, rank, pid, source in sourced if source.recognised]


def unread_ranks(names: Sequence[ProcessName], files: Iterable[str]) -> dict[int, str]:
    if all(name.rank is None for name in names):
        return {}
    known = {name.rank for name in names} | {rank_in_name(name.file) for name in names}
    named = {rank_in_name(file): file for file in reversed(list(files))}
    return {rank: named[rank] for rank in sorted(rank for rank in named if rank is not None and rank not in known)}


def _moments(run: Run, findings: Sequence[Finding]) -> dict[tuple[Identity, int], Moment]:
    """When each alarm first showed in each process."""
    events = [
        (identity(finding), finding.processes[0], finding.event)
        for finding in findings
        if finding.severity is not Severity.NOTE and finding.processes and finding.event is not None
    ]
    when = moments(run, {(process, event) for _, process, event in events}) if events else {}
    latest_first = sorted(events, key=lambda entry: -entry[2])
    return {(cause, process): when[process, event] for cause, process, event in latest_first}
