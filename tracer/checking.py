"""Runs the rules, and turns what they found into a report."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tracer.errors import HipscopeError
from tracer.findings import Check, Finding, ProcessName, Report, Severity, Status
from tracer.job.courses import Course, Moment, courses, moments
from tracer.job.suspect import Cause, cause_of, suspect
from tracer.model.processes import process_table, processes
from tracer.quoting import with_sources
from tracer.rules.common.coverage import fitted_to_input
from tracer.rules.crashes import CRASHES, described
from tracer.rules.registry import all_rules, is_among
from tracer.rules.rule import Outcome, Rule, skipped
from tracer.run import Run, per_run
from tracer.settings import Settings
from tracer.settings.baseline import accepted_among
from tracer.storage.part import problems_of

_being_checked: set[Run] = set()


@dataclass(frozen=True)
class Examination:
    """What the rules found in a run, not yet merged. It is small, and needs nothing of the run."""

    findings: Sequence[Finding]
    checks: Sequence[Check]
    processes: Sequence[ProcessName]
    problems: Sequence[str] = ()
    about: str = ""
    courses: Mapping[int, Course] = field(default_factory=dict)
    moments: Mapping[tuple[Cause, int], Moment] = field(default_factory=dict)


@per_run
def check(run: Run) -> Report:
    """The report under `run.settings`."""
    return conclude(examine(run), run.settings)


def examine(run: Run, *, is_whole: bool = True) -> Examination:
    """Unless the run `is_whole`, it is some ranks of a job, and will be compared with the others."""
    if run in _being_checked:
        raise HipscopeError("A rule cannot call check(), or read `findings`: the findings are not known yet.")
    names = _process_names(run)
    _being_checked.add(run)
    try:
        outcomes = _outcomes(run)
    finally:
        _being_checked.discard(run)
    found = ranked(finding for outcome in outcomes.values() for finding in outcome.findings)
    findings = with_sources(run, _without_consequences(found, names))
    examination = Examination(
        findings,
        [Check(rule, outcome.status, outcome.reason) for rule, outcome in outcomes.items()],
        names,
        problems_of(run.parts),
        run.about,
    )
    if is_whole and len(names) < 2:
        return examination
    return replace(examination, courses=courses(run), moments=_moments(run, findings))


def conclude(examination: Examination, settings: Settings) -> Report:
    """Merges equal causes, sets aside those in the baseline, and puts the odd rank's first."""
    known = accepted_among(merged(examination.findings), settings.accepted)
    new = [finding for finding in examination.findings if finding.fingerprint not in known]
    accepted = [finding for finding in examination.findings if finding.fingerprint in known]
    findings = merged(ranked(new))
    if odd := suspect(findings, len(examination.processes), examination.courses, examination.moments):
        findings = merged(ranked(new, first_process=odd.process))
        findings.sort(key=lambda one: (-one.severity.weight, odd.process not in one.processes, len(one.processes)))
    return Report(
        tuple(findings),
        tuple(examination.checks),
        baselined=tuple(merged(ranked(accepted))),
        processes=tuple(examination.processes),
        suspect=odd,
        problems=tuple(examination.problems),
        about=examination.about,
        fail_on=settings.fail_on,
    )


def why_deselected(rule_id: str, settings: Settings) -> str:
    """Empty if the rule is to run."""
    if is_among(rule_id, settings.ignore):
        return "Switched off by --ignore, or `ignore` in the settings."
    if settings.select and not is_among(rule_id, settings.select):
        return "Left out by --select, or `select` in the settings."
    return ""


def _outcomes(run: Run) -> dict[str, Outcome]:
    outcomes = {}
    crashes: list[BaseException] = []
    for rule in all_rules():
        try:
            reason = why_deselected(rule.id, run.settings)
            outcomes[rule.id] = skipped(reason) if reason else _outcome(run, rule)
        except HipscopeError:
            raise
        except CRASHES as error:
            crashes.append(error)
            outcomes[rule.id] = skipped(f"An internal error stopped it: {described(error)} Please report it.")
    selected = sum(not why_deselected(rule_id, run.settings) for rule_id in outcomes)
    if 2 * len(crashes) > selected:  # the fault is in what the rules share, and a pass would mean nothing
        raise HipscopeError(
            f"An internal error stopped most checks: {described(crashes[0])}\n"
            "If the input is a capture, it may be damaged: copy or import it again. Otherwise please report it."
        )
    return outcomes


def _outcome(run: Run, rule: Rule) -> Outcome:
    outcome = rule.check(run)
    outcome = replace(outcome, reason=fitted_to_input(run, outcome.reason))
    if outcome.status is not Status.SKIPPED and any(process.is_cut for process in processes(run).values()):
        reason = "Recording stopped before the program did. Give it more disk space, or a larger --max-size."
        outcome = replace(outcome, status=Status.PARTIAL, reason=reason)
    if run.settings.expectations:
        from tracer.expectations import grids

        if rule.id == grids.RULE_ID:
            return grids.with_expectations(run, outcome, run.settings.expectations)
    return outcome


def ranked(findings: Iterable[Finding], first_process: int | None = None) -> list[Finding]:
    ranks = {rule.id: rule.rank for rule in all_rules()}

    def place(finding: Finding) -> tuple[int, int, bool, int]:
        process = min(finding.processes, default=0)
        return (
            -finding.severity.weight,
            ranks.get(finding.rule, Rule.rank),
            first_process not in finding.processes,
            process,
        )

    return sorted(findings, key=place)


def _without_consequences(findings: Iterable[Finding], names: Sequence[ProcessName]) -> list[Finding]:
    """A cause explains only processes that share its log: the others may be checked apart, and must read the same."""
    logs = {name.process: name.file for name in names}
    kept = []
    explained: defaultdict[str | None, set[int]] = defaultdict(set)
    for finding in findings:
        own = {logs.get(process) for process in finding.processes} or {None}
        if not any(finding.event in explained[log] for log in own):
            kept.append(finding)
            for log in {*own, None}:
                explained[log] |= finding.explains
    return kept


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """One cause is one finding, in however many processes and places. The first stands for them all."""
    causes: dict[Cause, Finding] = {}
    for finding in findings:
        if first := causes.get(cause_of(finding)):
            affected = tuple(dict.fromkeys(first.processes + finding.processes))
            finding = replace(first, count=first.count + finding.count, processes=affected)
        causes[cause_of(finding)] = finding
    return list(causes.values())


def _process_names(run: Run) -> list[ProcessName]:
    """A stray file beside the logs, such as a job script, is no process."""
    rows = process_table(run).select("process", "rank", "pid", "source").iter_rows()
    sourced = ((number, rank, pid, run.sources[source or 0]) for number, rank, pid, source in rows)
    return [ProcessName(number, rank, pid, source.file) for number, rank, pid, source in sourced if source.recognised]


def _moments(run: Run, findings: Sequence[Finding]) -> dict[tuple[Cause, int], Moment]:
    """When each alarm first showed in each process."""
    events = [
        (cause_of(finding), finding.processes[0], finding.event)
        for finding in findings
        if finding.severity is not Severity.NOTE and finding.processes and finding.event is not None
    ]
    when = moments(run, {(process, event) for _, process, event in events}) if events else {}
    latest_first = sorted(events, key=lambda entry: -entry[2])
    return {(cause, process): when[process, event] for cause, process, event in latest_first}
