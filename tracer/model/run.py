"""A run: the parts that were read, and whatever has been worked out from them so far."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import wraps
from inspect import unwrap
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import polars as pl

from hipscope.tracer.base.frames import lean
from hipscope.tracer.link.linked_tables import LinkedTables
from hipscope.tracer.link.steps import link
from hipscope.tracer.storage.part import Part
from hipscope.tracer.storage.record_lines import with_records_shown
from hipscope.tracer.tables.schema import Table

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class CodeOptions:
    binaries: tuple[Path, ...] = ()
    """Programs and libraries that have the code of kernels for which the input has none."""
    is_thorough: bool = False
    """Kernels' code is run for as long as it takes."""


USUAL_CODE = CodeOptions()


class Run:
    def __init__(
        self, parts: Sequence[Part], *, about: str = "", growing: bool = False, code_options: CodeOptions = USUAL_CODE
    ) -> None:
        self.code_options = code_options
        self.parts = tuple(parts)
        self.sources = tuple(with_records_shown(source, part) for part in parts for source in part.sources)
        self.about = about
        """How a capture was made, if it says."""
        self.growing = growing
        """The program may still be writing, so the end of a log means nothing."""
        self.keep_alive: list[object] = []
        """Temporary folders that the parts are in."""
        self._derived: dict[object, Any] = {}
        self._locks: dict[object, threading.RLock] = {}

    def recorded(self, table: Table) -> pl.LazyFrame:
        """The linked rows without derived columns, in no promised order."""
        return _linked(self)[table]

    def has(self, table: Table) -> bool:
        """False if the recorded table is sure to be empty."""
        return _linked(self).has(table)

    @contextmanager
    def aside(self, *kept: Callable[["Run"], object]) -> Iterator["Run"]:
        """The same run, for work whose models should not stay in memory. Only those that are `kept` do."""
        _linked(self)
        twin = copy(self)
        twin._derived, twin._locks = dict(self._derived), {}
        yield twin
        self._derived |= {(unwrap(model),): model(twin) for model in kept}
        twin._derived.clear()

    def line(self, source: int, line: int) -> str:
        """One line as it is in the source, or the empty string."""
        store = self.sources[source].lines
        return "".join(store.lines(line)) if store else ""


def per_run(derive: Callable[Concatenate[Run, P], T]) -> Callable[Concatenate[Run, P], T]:
    """Makes a model compute once for each run and further arguments, on first use, whichever threads ask."""

    @wraps(derive)
    def cached(run: Run, /, *more: P.args, **named: P.kwargs) -> T:
        key = (derive, *more, *named.items())
        with run._locks.setdefault(key, threading.RLock()):
            if key not in run._derived:
                derived = derive(run, *more, **named)
                run._derived[key] = lean(derived) if isinstance(derived, pl.DataFrame) else derived
            derived = run._derived[key]
        # Taking a literal column out of a frame fills it in for good, so callers get a frame of their own.
        return cast(T, derived.clone() if isinstance(derived, pl.DataFrame) else derived)

    return cached


@per_run
def _linked(run: Run) -> LinkedTables:
    return link(run.parts)
