"""Runs slow work off the UI thread. A view asks for a value each time it draws, and draws again when it is there."""

import os
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from tracer.errors import HipscopeError

T = TypeVar("T")
_MOMENT_SECONDS = 0.02


class Pending(Exception):
    """The value is being worked out."""


class Cancelled(HipscopeError):
    pass


@dataclass(eq=False)
class _Job:
    key: Hashable
    value: Any = None
    error: Exception | None = None


def explained(error: Exception) -> str:
    if isinstance(error, HipscopeError):
        return str(error)
    if os.environ.get("HIPSCOPE_TRACEBACK"):
        raise error
    return f"This could not be worked out ({type(error).__name__}: {error}). Please report it, with the input."


class Jobs:
    """One job of each name runs at a time, so of the requests made meanwhile only the latest is ever started.

    The threads are daemons, unlike Textual's workers, so that quitting does not wait for a long query.
    """

    def __init__(self, on_ui_thread: Callable[[Callable[[], None]], None]) -> None:
        self._on_ui_thread = on_ui_thread
        self._running: dict[str, _Job] = {}
        self._finished: dict[str, _Job] = {}

    @property
    def running(self) -> list[str]:
        return list(self._running)

    def need(self, name: str, key: Hashable, compute: Callable[[], T]) -> T:
        """The result of `compute` for `key`. Raises `Pending` until there is one, or what `compute` raised."""
        job = self._finished.get(name)
        if job is None or job.key != key:
            if name in self._running:
                raise Pending(name)
            job = _Job(key)
            if not self._start(name, job, compute, partial(self._finished.__setitem__, name)):
                raise Pending(name)
        if job.error:
            raise job.error
        return job.value  # type: ignore[no-any-return]

    def once(self, name: str, compute: Callable[[], T], then: Callable[[T], None]) -> None:
        """Calls `then` on the UI thread, unless another job of that name has been started since."""

        def deliver(job: _Job) -> None:
            if job.error:
                raise job.error
            then(job.value)

        self._start(name, _Job(None), compute, deliver)

    def cancel(self) -> None:
        """Stops waiting. polars cannot be interrupted, so a thread runs on until its result is dropped."""
        for name, job in self._running.items():
            self._finished[name] = _Job(job.key, error=Cancelled("Cancelled. Open this view again to retry."))
        self._running.clear()

    def forget_cancelled(self) -> None:
        self._finished = {name: job for name, job in self._finished.items() if not isinstance(job.error, Cancelled)}

    def _start(self, name: str, job: _Job, compute: Callable[[], Any], deliver: Callable[[_Job], None]) -> bool:
        """Returns whether it is done already. Waiting a moment saves drawing a frame without it, and then again."""
        done, late = threading.Event(), threading.Event()
        deciding = threading.Lock()

        def finish() -> None:
            if self._running.get(name) is job:
                del self._running[name]
                deliver(job)

        def work() -> None:
            try:
                job.value = compute()
            except Exception as error:
                job.error = error
            except BaseException as panic:  # polars reports a failure of its own with one that is no Exception
                job.error = RuntimeError(str(panic))
            with deciding:
                done.set()
            if late.is_set():
                self._on_ui_thread(finish)

        self._running[name] = job
        threading.Thread(target=work, name=name, daemon=True).start()
        done.wait(_MOMENT_SECONDS)
        with deciding:
            if not done.is_set():
                late.set()
                return False
        finish()
        return True
