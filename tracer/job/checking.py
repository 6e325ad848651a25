"""Checks whatever the user names: as one run if it is small, and else rank by rank, in parallel."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from hipscope.tracer.base.errors import HipscopeError, NothingRecognised, is_debugging
from hipscope.tracer.base.findings import Check, Report, Status
from hipscope.tracer.base.internal_errors import CRASHES
from hipscope.tracer.base.ranks import rank_in_name
from hipscope.tracer.check.engine import Examination, conclude, examine, unread_ranks
from hipscope.tracer.check.settings import Settings
from hipscope.tracer.job.batches import results_of
from hipscope.tracer.job.groups import FileGroup, guessed_groups
from hipscope.tracer.job.opened import Job, without_number
from hipscope.tracer.job.results import GroupResult, combined, examine_group
from hipscope.tracer.loading import OnProgress, StrPath, open_run
from hipscope.tracer.model.objects.naming import counted
from hipscope.tracer.readers.paths import distinct_inputs, is_pipe, unpacked_bytes

Executor = Callable[[Sequence[FileGroup], Settings], Iterator[GroupResult]]

# Below this, starting workers and running each rule once per rank costs more than it saves.
SMALL_BYTES = 64 << 20
_MANY_FILES = 200  # each takes some 40 ms to read, however small
_WORKER_BYTES = 1 << 30


def check_job(
    inputs: Sequence[StrPath],
    settings: Settings,
    on_progress: OnProgress | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Report:
    """With `jobs` or `scheduler`, the ranks are checked apart however small they are."""
    found = distinct_inputs(map(Path, inputs))
    paths, has_pipe = [str(path) for path in found], any(map(is_pipe, found))
    if scheduler is not None and has_pipe:
        raise HipscopeError("A cluster's workers cannot read a pipe. Save the log where they can reach it.")
    can_split = len(paths) > 1 and not has_pipe
    is_large = len(paths) > _MANY_FILES or not is_small(found)
    worth_it = scheduler is not None or (can_split and (jobs is not None or is_large))
    guessed = guessed_groups(paths) if worth_it else []
    if scheduler is None and len(guessed) < 2:
        try:
            return _report(_as_one_run(paths or inputs, settings, on_progress), paths, [], settings)
        except CRASHES as error:
            if not (can_split and _may_be_one_files_fault(error)):
                raise
        guessed, jobs = guessed_groups(paths), 1  # to find the file at fault, and check the others
    with _executor(jobs, scheduler) as execute:
        results = results_of(paths, guessed, lambda groups: execute(groups, settings), on_progress)
    return _of_results(results, paths or inputs, settings)


def check_apart(paths: Sequence[str], guessed: Sequence[FileGroup], settings: Settings, on_progress: OnProgress) -> Job:
    """In this process, which holds one group at a time."""
    results = results_of(paths, guessed, partial(_on_this_machine, settings=settings, workers=1), on_progress)
    report = _of_results(results, paths, settings)
    examined = [(result.group, result.examination) for result in results if result.examination]
    groups = {without_number(name): group for group, examination in examined for name in examination.processes}
    accounts = combined([examination for _, examination in examined]).summaries.get("collective-mismatch", {})
    return Job(report, {name.process: groups[without_number(name)] for name in report.processes}, accounts)


def _of_results(results: Sequence[GroupResult], paths: Sequence[StrPath], settings: Settings) -> Report:
    failed = [result for result in results if result.failure]
    if not (examined := [result.examination for result in results if result.examination]):
        if failed:
            raise HipscopeError(failed[0].failure)
        examined = [_as_one_run(paths, settings, None)]  # which says how to get a log
    return _report(combined(examined), list(map(str, paths)), failed, settings)


def is_small(paths: Sequence[Path]) -> bool:
    """A pipe may hold any amount."""
    return not any(map(is_pipe, paths)) and sum(map(unpacked_bytes, paths)) < SMALL_BYTES


def _may_be_one_files_fault(error: BaseException) -> bool:
    """Someone who is debugging wants the traceback of an internal error, and no second try."""
    return not isinstance(error, NothingRecognised) and (isinstance(error, HipscopeError) or not is_debugging())


def _as_one_run(paths: Sequence[StrPath], settings: Settings, on_progress: OnProgress | None) -> Examination:
    return examine(open_run(paths, on_progress, code_options=settings.code_options), settings)


@contextmanager
def _executor(jobs: int | None, scheduler: str | None) -> Iterator[Executor]:
    if scheduler is None:
        yield partial(_on_this_machine, workers=jobs or _default_workers())
        return
    from hipscope.tracer.job.cluster import connected, on_cluster

    with connected(scheduler) as client:
        yield partial(on_cluster, client)


def _on_this_machine(groups: Sequence[FileGroup], settings: Settings, workers: int) -> Iterator[GroupResult]:
    if workers == 1 or len(groups) < 2:
        return (examine_group(group, settings) for group in groups)
    from hipscope.tracer.job.pool import in_pool

    return in_pool(groups, settings, workers)


def _default_workers() -> int:
    """One for each core that we may use, as far as half of the memory goes."""
    try:
        memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError):  # Windows
        memory_bytes = 8 * _WORKER_BYTES
    return max(min(pl.thread_pool_size(), memory_bytes // 2 // _WORKER_BYTES), 1)


def _report(
    examination: Examination, paths: Sequence[str], failed: Sequence[GroupResult], settings: Settings
) -> Report:
    """A rank that could not be read makes every check partial: nothing is known of it."""
    unread = [f"{' and '.join(result.group[:3])} could not be checked. {result.failure}" for result in failed]
    silent = unread_ranks(examination.processes, (path for path in paths if not Path(path).is_dir()))
    of_failed = {rank_in_name(path) for result in failed for path in result.group}
    unread += [
        f"{file} holds no HIP log, so rank {rank} was not checked. It may have ended before its first HIP call."
        for rank, file in silent.items()
        if rank not in of_failed
    ]
    examination = replace(examination, unread={**examination.unread, **silent})
    if unread:
        reason = f"The input of {counted(len(unread), 'process', 'processes')} is unreadable or holds no log."
        checks = [
            Check(check.rule, Status.PARTIAL, reason) if check.status is Status.RAN else check
            for check in examination.checks
        ]
        examination = replace(examination, checks=checks, problems=[*unread, *examination.problems])
    return conclude(examination, settings)
