"""Reads the inputs on a thread, and when following reads what is new whenever they have changed."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

from hipscope.tracer.api.plugins import load_settings
from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.job.groups import FileGroup
from hipscope.tracer.loading import StrPath
from hipscope.tracer.model.run import CodeOptions
from hipscope.views.explorer.background import Cancelled
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.stages import Reach, Stages

_POLL_SECONDS = 0.1
_MOST_REST_SECONDS = 1
_REST_PER_SECOND_OF_WORK = 0.5  # leaves the keys, and the program that is followed, some of the processor


class Listener(Protocol):
    """Called on the loader's thread."""

    def progress(self, stage: str, share: float | None) -> None: ...
    def loaded(self, snapshot: Snapshot) -> None: ...
    def failed(self, error: Exception) -> None: ...


class Loader:
    def __init__(
        self,
        paths: Sequence[StrPath],
        *,
        follow: bool,
        finished: Callable[[], bool] | None = None,
        names: Sequence[StrPath] = (),
        binaries: tuple[Path, ...] = (),
    ) -> None:
        self.paths = [Path(path) for path in paths]
        self.names = [str(name) for name in names or paths]
        """The inputs as the user gave them, which for a pipe is not where it is read from."""
        self.following = follow
        self.busy = True
        self._finished = finished
        self._cancelled = False
        self._stopped = threading.Event()
        self._stages = Stages(self.paths, replace(load_settings(), code_options=CodeOptions(binaries)))
        self._wanted: FileGroup | None = None

    def start(self, listener: Listener) -> None:
        threading.Thread(target=self._watch, args=(listener,), name="loader", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def cancel(self) -> None:
        self._cancelled, self.following = True, False

    def set_following(self, follow: bool) -> None:
        self._cancelled, self.following = False, follow

    def open_files(self, group: FileGroup) -> None:
        """Of a large job, these are read in place of those that are open. No files stand for all."""
        self.busy = self.busy or group != self._wanted or self._cancelled
        self._cancelled, self._wanted = False, group

    def _watch(self, listener: Listener) -> None:
        read: object = None
        was_growing, opened = True, self._wanted
        while not self._stopped.is_set():
            rest_seconds = _POLL_SECONDS
            if self._finished and self._finished():
                self._finished, self.following = None, False
            growing = self.following
            if growing and (growth := self._stages.growth):
                growth.catch_up()
                if growth.has_news:
                    self._load(listener, self._stages.caught_up, opened)
            # Once the writer has ended, the end of the log means something, so it is checked once more.
            is_due = growing or was_growing or opened != self._wanted
            if not self._cancelled and is_due and (state := (growing, self._wanted, self._sizes())) != read:
                began = time.monotonic()
                read, was_growing, opened = state, growing, state[1]
                self._load(listener, partial(self._stages.load, growing=growing, wanted=opened), opened)
                if self._cancelled:
                    read = opened = None
                rest_seconds += min((time.monotonic() - began) * _REST_PER_SECOND_OF_WORK, _MOST_REST_SECONDS) * growing
            self._stopped.wait(rest_seconds)

    def _sizes(self) -> list[tuple[Path, int, int]]:
        found = []
        for path in self.paths:
            with suppress(OSError):  # a file may come and go while it is looked at
                for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
                    status = file.stat()
                    found.append((file, status.st_size, status.st_mtime_ns))
        return found

    def _load(self, listener: Listener, load: Callable[[Reach], Iterator[Snapshot]], wanted: FileGroup | None) -> None:
        def reach(stage: str, share: float | None = None) -> None:
            if self._cancelled or self._stopped.is_set():
                raise Cancelled("Loading was cancelled. F reads the input again and follows it; q quits.")
            listener.progress(stage, share)

        self.busy = True
        try:
            for snapshot in load(reach):
                listener.loaded(snapshot)
        except Exception as error:
            listener.failed(error)
        except BaseException as panic:  # polars reports a failure of its own with one that is no Exception
            listener.failed(HipscopeError(f"The input could not be read ({panic}). Please report it."))
        finally:
            self.busy = wanted != self._wanted
            listener.progress("", None)
