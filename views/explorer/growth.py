"""Keeps up with a long run as it grows: new events extend the last whole check, while another is under way."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from hipscope.tracer.base.internal_errors import CRASHES
from hipscope.tracer.browse.merging import event_list, spliced
from hipscope.tracer.check.engine import check
from hipscope.tracer.check.extending import new_findings, with_findings
from hipscope.tracer.check.settings import Settings
from hipscope.tracer.condensing import Condensed
from hipscope.tracer.model.run import Run
from hipscope.views.explorer.snapshot import Extension, Snapshot

LONG_RUN_IDS = 100_000
_REST_PER_SECOND_OF_WORK = 2


@dataclass(frozen=True)
class _Checked:
    read: Run
    past: Condensed
    snapshot: Snapshot


def is_long(run: Run) -> bool:
    return sum(part.id_limit for part in run.parts) > LONG_RUN_IDS


class Growth:
    def __init__(self, read: Run, past: Condensed, snapshot: Snapshot, settings: Settings) -> None:
        self._settings = settings
        self._checked: _Checked | None = _Checked(read, past, snapshot)
        self._shown: _Checked | None = self._checked
        self.latest = read
        self._worker = threading.Thread()
        self._rest_until = 0.0

    @property
    def has_news(self) -> bool:
        """A whole check has ended since the last snapshot."""
        return self._checked is not self._shown

    @property
    def is_behind(self) -> bool:
        return self.has_news or (self._shown is not None and self._shown.read.parts != self.latest.parts)

    def snapshot_of(self, read: Run) -> Snapshot | None:
        """None if the run has to be checked as a whole first."""
        checked = self._checked
        self.latest, self._shown = read, checked
        if checked is None or checked.read.parts == read.parts:
            return checked.snapshot if checked else None
        whole, past = checked.snapshot, checked.past
        if whole.report is None or (recent := past.extended(read)) is None:
            return None
        found = new_findings(whole.report, past, recent, self._settings)
        events = spliced(whole.events, event_list(recent), past.stretches)
        extension = Extension(whole, past.stretches, found)
        return replace(whole, run=recent, events=events, report=with_findings(whole.report, found), extension=extension)

    def catch_up(self) -> None:
        if self.is_behind and not (self.has_news or self._worker.is_alive() or time.monotonic() < self._rest_until):
            self._worker = threading.Thread(target=self._check, args=(self.latest,), name="checker", daemon=True)
            self._worker.start()

    def _check(self, read: Run) -> None:
        """If it fails, the loader does the same work again, and tells why."""
        began, checked = time.monotonic(), None
        with suppress(*CRASHES):
            past = Condensed(read)
            snapshot = Snapshot(past.run, event_list(past.run), check(past.run, self._settings), self._settings)
            past.condense()
            checked = _Checked(read, past, snapshot)
        self._rest_until = time.monotonic() + (time.monotonic() - began) * _REST_PER_SECOND_OF_WORK
        self._checked = checked
