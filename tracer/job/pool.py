"""Works on groups in processes of this machine."""

import multiprocessing
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool

import polars as pl

from hipscope.tracer.check.settings import Settings
from hipscope.tracer.job import worker
from hipscope.tracer.job.groups import FileGroup
from hipscope.tracer.job.results import GroupResult, examine_group

_DIED = "The process that read it died, perhaps for lack of memory. Check it alone, on a machine with more."


def in_pool(groups: Sequence[FileGroup], settings: Settings, workers: int) -> Iterator[GroupResult]:
    """Yields each result as it is done. A dead worker takes the pool with it, so groups in work are retried singly."""
    waiting = deque(groups)
    while waiting:
        lost: list[FileGroup] = []
        yield from _until_broken(waiting, lost, settings, min(workers, len(waiting)))
        for group in lost:
            yield from list(_until_broken(deque([group]), [], settings, 1)) or [GroupResult(group, failure=_DIED)]


def _until_broken(
    waiting: deque[FileGroup], lost: list[FileGroup], settings: Settings, workers: int
) -> Iterator[GroupResult]:
    threads = max(pl.thread_pool_size() // workers, 1)
    in_work: dict[Future[GroupResult], FileGroup] = {}
    spawning = multiprocessing.get_context("spawn")  # a fork of a process whose polars has threads deadlocks
    with (
        tempfile.TemporaryDirectory(prefix="hipscope-", ignore_cleanup_errors=True) as scratch,
        ProcessPoolExecutor(workers, spawning, worker.prepare, (threads, scratch)) as pool,
    ):
        try:
            while waiting or in_work:
                while waiting and len(in_work) < workers:
                    group = waiting.popleft()
                    lost.append(group)
                    in_work[pool.submit(examine_group, group, settings)] = group
                for future in wait(in_work, return_when=FIRST_COMPLETED).done:
                    result = future.result()
                    lost.remove(in_work.pop(future))
                    yield result
        except BrokenProcessPool:
            return
