"""A run: the parts that were read, and whatever has been worked out from them so far."""

import threading
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar

import polars as pl

from tracer.link.recording import Recording
from tracer.link.steps import link
from tracer.settings import Settings
from tracer.storage.part import Part
from tracer.tables.schema import Table

T = TypeVar("T")


class Run:
    def __init__(self, parts: Sequence[Part], *, about: str = "", growing: bool = False) -> None:
        self.parts = tuple(parts)
        self.sources = tuple(source for part in parts for source in part.sources)
        self.about = about
        """How a capture was made, if it says."""
        self.growing = growing
        """The program may still be writing, so the end of a log means nothing."""
        self.settings = Settings()
        """What the user asks of the check. Set it before the first one."""
        self.keep_alive: list[object] = []
        """Temporary folders that the parts are in."""
        self._derived: dict[object, Any] = {}
        self._locks: dict[object, threading.RLock] = {}

    def recorded(self, table: Table) -> pl.LazyFrame:
        """The linked rows without derived columns, in no promised order."""
        return _recording(self)[table]

    def has(self, table: Table) -> bool:
        """False if the recorded table is sure to be empty."""
        return _recording(self).has(table)

    def line(self, source: int, line: int) -> str:
        """One line as it is in the source, or the empty string."""
        store = self.sources[source].lines
        return "".join(store.lines(line)) if store else ""


def per_run(derive: Callable[[Run], T]) -> Callable[[Run], T]:
    """Makes a model compute once for each run, on first use, whichever threads ask."""

    @wraps(derive)
    def cached(run: Run) -> T:
        with run._locks.setdefault(derive, threading.RLock()):
            if derive not in run._derived:
                run._derived[derive] = derive(run)
            return run._derived[derive]  # type: ignore[no-any-return]

    return cached


@per_run
def _recording(run: Run) -> Recording:
    return link(run.parts)
