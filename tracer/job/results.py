"""The work on one group of files, wherever it runs, and how the results add up."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from hipscope.tracer.base.errors import OUT_OF_MEMORY, HipscopeError, NothingRecognised, is_lack_of_memory
from hipscope.tracer.base.findings import Check, Finding, ProcessName, Status
from hipscope.tracer.base.internal_errors import CRASHES, described
from hipscope.tracer.check.engine import Examination, examine
from hipscope.tracer.check.settings import Settings
from hipscope.tracer.job.groups import FileGroup, Outline, outlines_of
from hipscope.tracer.job.names import spell_processes
from hipscope.tracer.loading import open_run

T = TypeVar("T")
_MOST_REASONS = 4


@dataclass(frozen=True)
class GroupResult:
    """One group's part of the result. It has no `examination` if it failed, or holds nothing from ROCm."""

    group: FileGroup
    examination: Examination | None = None
    outlines: Sequence[Outline] = ()
    failure: str = ""


def examine_group(group: FileGroup, settings: Settings, folder: Path | None = None) -> GroupResult:
    """Never fails for the files' sake: one bad rank must not cost the others their check.

    `folder` is where relative paths start, for a worker that runs elsewhere.
    """
    try:
        run = open_run(group, is_whole=False, folder=folder, code_options=settings.code_options)
        return GroupResult(group, examine(run, settings, is_whole=False), outlines_of(run, group, folder))
    except NothingRecognised:
        return GroupResult(group)
    except HipscopeError as error:
        return GroupResult(group, failure=str(error))
    except CRASHES as error:
        if is_lack_of_memory(error):
            return GroupResult(group, failure=OUT_OF_MEMORY)
        return GroupResult(group, failure=f"An internal error stopped the work: {described(error)}")


def combined(parts: Sequence[Examination]) -> Examination:
    """What examining all the groups as one run would give, but for event ids, which stay each group's own."""
    names, numbers = _numbered_by_rank(parts)
    pairs = list(zip(parts, numbers, strict=True))
    findings = [_renumbered(finding, new) for part, new in pairs for finding in part.findings]
    rules = {rule for part in parts for rule in part.summaries}
    checks: defaultdict[str, list[tuple[Check, Sequence[int]]]] = defaultdict(list)
    for part, new in pairs:
        for check in part.checks:
            checks[check.rule].append((check, list(new.values())))
    return Examination(
        findings,
        [_overall(own, names) for own in checks.values()],
        names,
        [problem for part in parts for problem in part.problems],
        "\n".join(dict.fromkeys(part.about for part in parts if part.about)),
        {rule: _by_new_number([part.summaries.get(rule, {}) for part in parts], numbers) for rule in rules},
        _by_new_number([part.progress for part in parts], numbers),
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


def _by_new_number(parts: Sequence[Mapping[int, T]], numbers: Sequence[Mapping[int, int]]) -> dict[int, T]:
    pairs = zip(parts, numbers, strict=True)
    found = {new[old]: value for part, new in pairs for old, value in part.items() if old in new}
    return {number: found[number] for number in sorted(found)}


def _renumbered(finding: Finding, numbers: Mapping[int, int]) -> Finding:
    return replace(finding, processes=tuple(numbers[old] for old in finding.processes if old in numbers))


def _overall(checks: Sequence[tuple[Check, Sequence[int]]], names: Sequence[ProcessName]) -> Check:
    """One rule's status over all groups. A reason that holds for only some ranks names them."""
    first = checks[0][0]
    if all(check == first for check, _ in checks):
        return first
    lacking: defaultdict[str, list[int]] = defaultdict(list)
    for check, processes in checks:
        if check.status is not Status.RAN:
            lacking[check.reason] += processes
    reasons = [f"In {spell_processes(processes, names)}: {reason}" for reason, processes in lacking.items()]
    all_skipped = all(check.status is Status.SKIPPED for check, _ in checks)
    status = Status.SKIPPED if all_skipped else Status.PARTIAL if reasons else Status.RAN
    return Check(first.rule, status, " ".join(reasons[:_MOST_REASONS]))
