"""What is loaded in which order, so that there is soon something to look at."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.browse.merging import event_list
from hipscope.tracer.check.engine import check
from hipscope.tracer.check.settings import Settings
from hipscope.tracer.condensing import Condensed, can_be_condensed
from hipscope.tracer.job.checking import check_apart
from hipscope.tracer.job.groups import FileGroup, guessed_groups
from hipscope.tracer.job.opened import Job
from hipscope.tracer.loading import OnProgress, StrPath, open_run
from hipscope.tracer.model.run import Run
from hipscope.tracer.preview import open_start
from hipscope.tracer.readers.following import Follower
from hipscope.tracer.readers.paths import distinct_inputs, unpacked_bytes
from hipscope.views.explorer.growth import Growth, is_long
from hipscope.views.explorer.snapshot import Snapshot

LARGE_JOB_BYTES = 256 << 20


class Reach(Protocol):
    """Told how far the work is. It may raise to cancel it."""

    def __call__(self, stage: str, share: float | None = None) -> None: ...


class Stages:
    def __init__(self, paths: Sequence[Path], settings: Settings) -> None:
        self._paths, self._settings = paths, settings
        self._has_shown = False
        self._follower: Follower | None = None
        self._job: Job | None = None
        self.growth: Growth | None = None
        """While a long run is followed."""

    def load(self, reach: Reach, *, growing: bool, wanted: FileGroup | None) -> Iterator[Snapshot]:
        """`wanted` are the files of a large job that the user has asked for. An empty group stands for all."""
        reach("Reading")
        paths = [path for path in self._paths if not growing or path.exists()]
        if not self._has_shown and (start := open_start(paths)):
            yield Snapshot(start, event_list(start), settings=self._settings, is_start=True)
        if growing and self._follower is None:
            self._follower = Follower()
        if self._follower is None and self._job and wanted:
            yield self._in_job(self._listed(wanted, reach), self._job)
        elif self._follower is None and wanted is None and len(groups := _groups_if_large(paths)) > 1:
            yield from self._rank_by_rank(groups, reach)
        else:
            yield from self._at_once(self._read(paths, reach, growing=growing), reach)

    def caught_up(self, reach: Reach) -> Iterator[Snapshot]:
        """After a whole check of a growing run has ended. Nothing is read."""
        if self.growth:
            yield from self._at_once(self.growth.latest, reach)

    def _at_once(self, read: Run, reach: Reach) -> Iterator[Snapshot]:
        growth, self.growth = self.growth, None
        if read.growing and growth and (extended := growth.snapshot_of(read)):
            self.growth = growth
            yield extended
            return
        past = Condensed(read) if read.growing and is_long(read) and can_be_condensed(read) else None
        snapshot = self._with_events(past.run if past else read, reach)
        if not self._has_shown:
            self._has_shown = True
            yield snapshot
        reach("Checking")
        yield (snapshot := replace(snapshot, report=check(snapshot.run, self._settings)))
        if past:
            past.condense()
            self.growth = Growth(read, past, snapshot, self._settings)

    def _rank_by_rank(self, groups: Sequence[FileGroup], reach: Reach) -> Iterator[Snapshot]:
        """One rank can be browsed while all are checked."""
        self._has_shown, snapshot = True, None
        first = max(groups, key=lambda group: unpacked_bytes(Path(group[0])))
        with suppress(HipscopeError):  # the report will say what is wrong with it
            snapshot = self._listed(first, reach)
            yield snapshot
        reach("Checking the ranks")
        paths = [path for group in groups for path in group]
        job = self._job = check_apart(paths, groups, self._settings, _as_share(reach, "Checking the ranks"))
        if snapshot is None or first not in job.groups.values():
            snapshot = self._listed(next(iter(job.groups.values())), reach)
        yield self._in_job(snapshot, job)

    def _listed(self, paths: Sequence[StrPath], reach: Reach) -> Snapshot:
        return self._with_events(self._read(paths, reach, growing=False), reach)

    def _read(self, paths: Sequence[StrPath], reach: Reach, *, growing: bool) -> Run:
        options, on_progress = self._settings.code_options, _as_share(reach, "Reading")
        return open_run(paths, on_progress, growing=growing, code_options=options, follower=self._follower)

    def _with_events(self, run: Run, reach: Reach) -> Snapshot:
        reach("Listing events")
        return Snapshot(run, event_list(run), settings=self._settings)

    def _in_job(self, snapshot: Snapshot, job: Job) -> Snapshot:
        seen = job.seen_from(snapshot.run, self._settings)
        return replace(snapshot, report=seen.report, elsewhere=seen.groups, job_accounts=seen.accounts)


def _groups_if_large(paths: Sequence[Path]) -> list[FileGroup]:
    found = distinct_inputs(paths)
    return guessed_groups(list(map(str, found))) if sum(map(unpacked_bytes, found)) > LARGE_JOB_BYTES else []


def _as_share(reach: Reach, stage: str) -> OnProgress:
    return lambda done, total: reach(stage, done / max(total, 1))
