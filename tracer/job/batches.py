"""Hands out a job's groups. Small ones go several to a run: the rules cost as much for a few lines as for many."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from hipscope.tracer.job.groups import FileGroup, confirmed_groups
from hipscope.tracer.job.results import GroupResult
from hipscope.tracer.loading import OnProgress
from hipscope.tracer.readers.paths import unpacked_bytes

Execute = Callable[[Sequence[FileGroup]], Iterator[GroupResult]]
Batch = list[FileGroup]

_BATCH_BYTES = 8 << 20
_MOST_GROUPS = 32
_FEWEST_BATCHES = 16


def results_of(
    paths: Sequence[str], guessed: Sequence[FileGroup], execute: Execute, on_progress: OnProgress | None
) -> list[GroupResult]:
    """In the order of the input. What was guessed wrong is done again, and a batch that failed group by group."""
    sizes = {path: unpacked_bytes(Path(path)) for path in paths}
    done: dict[FileGroup, GroupResult] = {}

    def size_bytes(group: FileGroup) -> int:
        return sum(sizes[path] for path in group)

    def work_on(groups: Sequence[FileGroup]) -> list[GroupResult]:
        missing = sorted((group for group in groups if group not in done), key=size_bytes, reverse=True)
        total_bytes, done_bytes = sum(map(size_bytes, missing)), 0
        for result in execute(missing) if missing else ():
            done[result.group] = result
            done_bytes += size_bytes(result.group)
            if on_progress:
                on_progress(done_bytes, total_bytes)
        return [done[group] for group in groups]

    batches = list(_batched(guessed, size_bytes))
    work_on([_files(batch) for batch in batches])
    batches = [batch for batch in batches if len(batch) > 1 and _kept_apart(batch, done[_files(batch)])]
    outlines = [outline for result in work_on(_runs(guessed, batches)) for outline in result.outlines]
    confirmed = confirmed_groups(paths, outlines, guessed)
    still = set(confirmed)
    return work_on(_runs(confirmed, [batch for batch in batches if still.issuperset(batch)]))


def _batched(groups: Sequence[FileGroup], size_bytes: Callable[[FileGroup], int]) -> Iterator[Batch]:
    most_groups = min(len(groups) // _FEWEST_BATCHES, _MOST_GROUPS)
    batch: Batch = []
    for group in groups:
        if batch and (len(batch) >= most_groups or sum(map(size_bytes, [*batch, group])) > _BATCH_BYTES):
            yield batch
            batch = []
        batch.append(group)
    yield from filter(None, [batch])


def _files(batch: Batch) -> FileGroup:
    return tuple(path for group in batch for path in group)


def _kept_apart(batch: Batch, result: GroupResult) -> bool:
    """Among a few ranks, output may be pinned on one that among all would fit several."""
    return not result.failure and confirmed_groups(_files(batch), result.outlines, batch) == batch


def _runs(groups: Sequence[FileGroup], batches: Sequence[Batch]) -> list[FileGroup]:
    """The files of each batch, and each group that is in none."""
    run_of = {group: files for batch in batches for files in [_files(batch)] for group in batch}
    return list(dict.fromkeys(run_of.get(group, group) for group in groups))
