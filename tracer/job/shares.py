"""The work on one group of files, wherever it runs, and how the results add up."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tracer.checking import Examination, examine, why_deselected
from tracer.errors import HipscopeError, NothingRecognised
from tracer.findings import Check, Evidence, Finding, ProcessName, Status
from tracer.job.groups import Group, Outline, outlines_of
from tracer.job.names import spelled
from tracer.loading import open_run
from tracer.rules import odd_rank
from tracer.rules.crashes import CRASHES, described
from tracer.settings import Settings

_MOST_REASONS = 4


@dataclass(frozen=True)
class Share:
    """One group's part of the result. It has no `examination` if it failed, or holds nothing from ROCm."""

    group: Group
    examination: Examination | None = None
    outlines: Sequence[Outline] = ()
    failure: str = ""


def examine_group(group: Group, settings: Settings) -> Share:
    """Never fails for the files' sake: one bad rank must not cost the others their check."""
    try:
        run = open_run(group)
        run.settings = settings
        return Share(group, examine(run, is_whole=False), outlines_of(run, group))
    except NothingRecognised:
        return Share(group)
    except HipscopeError as error:
        return Share(group, failure=str(error))
    except CRASHES as error:
        return Share(group, failure=f"An internal error stopped the work: {described(error)}")


def renamed(share: Share, names: Mapping[str, str]) -> Share:
    """The share with other names for its files. A cluster needs absolute paths, and the user gave their own."""

    def name(file: str) -> str:
        return names.get(file, file)

    def sentence(text: str) -> str:
        for old, new in names.items():
            text = text.replace(old, new)
        return text

    def cited(item: Evidence) -> Evidence:
        return replace(item, file=name(item.file))

    outlines = [
        Outline(tuple(map(name, outline.paths)), tuple(map(name, outline.files)), outline.processes)
        for outline in share.outlines
    ]
    if found := share.examination:
        courses = {
            number: replace(
                course,
                kernels={kernel: cited(item) for kernel, item in course.kernels.items()},
                last=course.last and cited(course.last),
            )
            for number, course in found.courses.items()
        }
        found = replace(
            found,
            findings=[replace(finding, evidence=tuple(map(cited, finding.evidence))) for finding in found.findings],
            processes=[replace(process, file=name(process.file)) for process in found.processes],
            problems=[sentence(problem) for problem in found.problems],
            courses=courses,
        )
    return Share(tuple(map(name, share.group)), found, outlines, sentence(share.failure))


def combined(parts: Sequence[Examination], settings: Settings) -> Examination:
    """What examining all the groups as one run would give, but for event ids, which stay each group's own."""
    names, numbers = _numbered_by_rank(parts)
    pairs = list(zip(parts, numbers, strict=True))
    courses = {new[old]: course for part, new in pairs for old, course in part.courses.items() if old in new}
    courses = dict(sorted(courses.items()))
    findings = [_renumbered(finding, new) for part, new in pairs for finding in part.findings]
    findings = [finding for finding in findings if finding.rule != odd_rank.ID]
    if not why_deselected(odd_rank.ID, settings):
        findings += odd_rank.compare(courses)
    checks: defaultdict[str, list[tuple[Check, Sequence[int]]]] = defaultdict(list)
    for part, new in pairs:
        for check in part.checks:
            checks[check.rule].append((check, list(new.values())))
    return Examination(
        findings,
        [_overall(own, names, len(parts)) for own in checks.values()],
        names,
        [problem for part in parts for problem in part.problems],
        "\n".join(dict.fromkeys(part.about for part in parts if part.about)),
        courses,
        {(cause, new[old]): when for part, new in pairs for (cause, old), when in part.moments.items() if old in new},
    )


def _numbered_by_rank(parts: Sequence[Examination]) -> tuple[list[ProcessName], list[dict[int, int]]]:
    """All the processes, and for each part, the new numbers of its own."""
    everyone = [(index, name) for index, part in enumerate(parts) for name in part.processes]
    everyone.sort(key=lambda pair: (pair[1].rank is None, pair[1].rank or 0))
    numbers: list[dict[int, int]] = [{} for _ in parts]
    for number, (index, name) in enumerate(everyone):
        numbers[index][name.process] = number
    return [replace(name, process=number) for number, (_, name) in enumerate(everyone)], numbers


def _renumbered(finding: Finding, numbers: Mapping[int, int]) -> Finding:
    return replace(finding, processes=tuple(numbers[old] for old in finding.processes if old in numbers))


def _overall(checks: Sequence[tuple[Check, Sequence[int]]], names: Sequence[ProcessName], group_count: int) -> Check:
    """One rule's status over all groups. A reason that holds for only some ranks names them."""
    first = checks[0][0]
    if len(checks) == group_count and all(check == first for check, _ in checks):
        return first
    lacking: defaultdict[str, list[int]] = defaultdict(list)
    for check, processes in checks:
        if check.status is not Status.RAN:
            lacking[check.reason] += processes
    reasons = [f"In {spelled(processes, names)}: {reason}" for reason, processes in lacking.items()]
    if len(checks) < group_count:
        reasons.append("Some workers do not have this rule. Install the same packages on them all.")
    all_skipped = all(check.status is Status.SKIPPED for check, _ in checks)
    status = Status.SKIPPED if all_skipped else Status.PARTIAL if reasons else Status.RAN
    return Check(first.rule, status, " ".join(reasons[:_MOST_REASONS]))
