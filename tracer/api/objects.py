"""The classes of the public API. Everything here is promised for good."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.base.findings import Finding, Report, Status
from hipscope.tracer.check import engine
from hipscope.tracer.check.settings import DEFAULTS, Settings
from hipscope.tracer.model import run as internal
from hipscope.tracer.model.order.clocks import ordering
from hipscope.tracer.model.order.points import UNKNOWN_STREAM, Position, position_of
from hipscope.tracer.model.order.waits import HOST
from hipscope.tracer.query import catalog
from hipscope.tracer.query.sql import query


@dataclass(frozen=True)
class Wait:
    """One link in a chain of ordering: `waiter` waits for `waited`. Each is a stream's number, or None for the host."""

    call: int
    """The id of the call that makes it wait."""
    waiter: int | None
    waited: int | None
    cause: str
    """`event`, `null stream`, `host`, `pool`, or `assumed` where the log shows only that it may have happened."""


class Run:
    """The logs, profiler files or capture of one run. Get one from `hipscope.open`."""

    def __init__(self, _run: internal.Run, _settings: Settings = DEFAULTS, /) -> None:
        self._run, self._settings = _run, _settings

    def __repr__(self) -> str:
        files = [source.file for source in self._run.sources]
        return f"<hipscope.Run of {', '.join(files[:3])}{' and more' if files[3:] else ''}>"

    @property
    def tables(self) -> tuple[str, ...]:
        """The names that `table` and `query` know."""
        return tuple(catalog.TABLES)

    def table(self, name: str) -> pl.DataFrame:
        """All rows of one table. `query` needs less memory to pick a few."""
        return catalog.table(self._run, name, self._settings).collect()

    def query(self, sql: str) -> pl.DataFrame:
        """The answer to one read-only SQL statement."""
        return query(self._run, sql, self._settings)

    def check(self) -> Report:
        """What the rules find. It is worked out once."""
        return engine.check(self._run, self._settings)

    def what_orders(self, first: int, second: int) -> tuple[Wait, ...] | None:
        """The waits that make the work `first` finish before `second` starts.

        Each is the id of a dispatch, a copy or a call that queues work.
        Empty if one stream runs them in that order. None if nothing in the input orders them.
        """
        (process, start), (other_process, end) = self._position(first), self._position(second)
        if process != other_process:
            raise HipscopeError(f"Events {first} and {second} are in different processes. Ask about one process.")
        if start == end and first > second:  # two kernels of one call
            return None
        path = ordering(self._run, process).path(start, end)
        if path is None:
            return None
        return tuple(Wait(wait.call, _stream(wait.waiter), _stream(wait.waited), wait.cause) for wait in path)

    def _position(self, event: int) -> Position:
        position = position_of(self._run, event)
        if position.point.stream in (HOST, UNKNOWN_STREAM):
            raise HipscopeError(
                f"Event {event} is not work on a known stream. Give the `id` of a dispatch, a copy, or a call that "
                "queues work."
            )
        return position


@dataclass(frozen=True)
class Outcome:
    """Anything but `Status.RAN` needs a `reason`: what the input lacks, and the setting that would supply it."""

    findings: Sequence[Finding] = ()
    status: Status = Status.RAN
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A rule of your own. Name it in an entry point of the group `hipscope.rules`."""

    id: str
    """Lower-case words joined by hyphens."""
    summary: str
    """One line, for `hipscope rules`."""
    check: Callable[[Run], Outcome]
    doc: str = ""
    """Markdown, for `hipscope explain`."""


def _stream(number: int) -> int | None:
    return None if number == HOST else number
