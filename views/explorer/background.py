"""Runs slow work off the UI thread. A view asks for a value each time it draws, and draws again when it is there."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from hipscope.tracer.base.errors import OUT_OF_MEMORY, HipscopeError, is_debugging, is_lack_of_memory

T = TypeVar("T")
_MOMENT_SECONDS = 0.02


class Pending(Exception):
    """The value is being worked out."""


class Cancelled(HipscopeError):
    pass


@dataclass(eq=False)
class _Task:
    key: Hashable
    value: Any = None
    error: Exception | None = None


def failure_text(error: Exception) -> str:
    if isinstance(error, HipscopeError):
        return str(error)
    if is_lack_of_memory(error):
        return OUT_OF_MEMORY
    if is_debugging():
        raise error
    return f"This could not be worked out ({type(error).__name__}: {error}). Please report it, with the input."


class Background:
    """One task of each name runs at a time, so of the requests made meanwhile only the latest is ever started.

    The threads are daemons, unlike Textual's workers, so that quitting does not wait for a long query.
    """

    def __init__(self, on_ui_thread: Callable[[Callable[[], None]], None]) -> None:
        self._on_ui_thread = on_ui_thread
        self._running: dict[str, _Task] = {}
        self._finished: dict[str, _Task] = {}

    @property
    def running(self) -> list[str]:
        return list(self._running)

    def need(self, name: str, key: Hashable, compute: Callable[[], T]) -> T:
        """The result of `compute` for `key`. Raises `Pending` until there is one, or what `compute` raised."""
        task = self._finished.get(name)
        if task is None or task.key != key:
            if name in self._running:
                raise Pending(name)
            task = _Task(key)
            if not self._start(name, task, compute, partial(self._finished.__setitem__, name)):
                raise Pending(name)
        if task.error:
            raise task.error
        return task.value  # type: ignore[no-any-return]

    def once(self, name: str, compute: Callable[[], T], then: Callable[[T], None]) -> None:
        """Calls `then` on the UI thread, unless another task of that name has been started since."""

        def deliver(task: _Task) -> None:
            if task.error:
                raise task.error
            then(task.value)

        self._start(name, _Task(None), compute, deliver)

    def cancel(self) -> None:
        """Stops waiting. polars cannot be interrupted, so a thread runs on until its result is dropped."""
        for name, task in self._running.items():
            self._finished[name] = _Task(task.key, error=Cancelled("Cancelled. Open this view again to retry."))
        self._running.clear()

    def forget_cancelled(self) -> None:
        self._finished = {name: task for name, task in self._finished.items() if not isinstance(task.error, Cancelled)}

    def _start(self, name: str, task: _Task, compute: Callable[[], Any], deliver: Callable[[_Task], None]) -> bool:
        """Returns whether it is done already. Waiting a moment saves drawing a frame without it, and then again."""
        done, late = threading.Event(), threading.Event()
        deciding = threading.Lock()

        def finish() -> None:
            if self._running.get(name) is task:
                del self._running[name]
                deliver(task)

        def work() -> None:
            try:
                task.value = compute()
            except Exception as error:
                task.error = error
            except BaseException as panic:  # polars reports a failure of its own with one that is no Exception
                task.error = RuntimeError(str(panic))
            with deciding:
                done.set()
            if late.is_set():
                self._on_ui_thread(finish)

        self._running[name] = task
        threading.Thread(target=work, name=name, daemon=True).start()
        done.wait(_MOMENT_SECONDS)
        with deciding:
            if not done.is_set():
                late.set()
                return False
        finish()
        return True
