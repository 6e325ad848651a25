"""The public Python API, which the `hipscope` package exports. Everything here is promised for good."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import polars as pl

from tracer import catalog, checking
from tracer import run as internal
from tracer.errors import HipscopeError
from tracer.findings import Report
from tracer.job.checking import check_job
from tracer.loading import StrPath, open_run
from tracer.model.ordering import ordering
from tracer.model.points import UNKNOWN_STREAM, Position, position_of
from tracer.model.waits import HOST
from tracer.query import query
from tracer.rules.rule import Outcome
from tracer.settings import Settings
from tracer.settings.file import load_settings, overridden, with_baseline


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

    def __init__(self, _run: internal.Run, /) -> None:
        self._run = _run

    def __repr__(self) -> str:
        files = [source.file for source in self._run.sources]
        return f"<hipscope.Run of {', '.join(files[:3])}{' and more' if files[3:] else ''}>"

    @property
    def tables(self) -> tuple[str, ...]:
        """The names that `table` and `query` know."""
        return tuple(catalog.TABLES)

    def table(self, name: str) -> pl.DataFrame:
        """All rows of one table. `query` needs less memory to pick a few."""
        return catalog.table(self._run, name).collect()

    def query(self, sql: str) -> pl.DataFrame:
        """The answer to one read-only SQL statement."""
        return query(self._run, sql)

    def check(self) -> Report:
        """What the rules find. It is worked out once."""
        return checking.check(self._run)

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


def open(*inputs: StrPath, config: StrPath | None = None) -> Run:
    """Reads logs, profiler files, captures and folders of them as one run. `config` is a settings file."""
    settings = with_baseline(_settings(config))
    run = open_run(_required(inputs))
    run.settings = settings
    return Run(run)


def check(
    *inputs: StrPath,
    config: StrPath | None = None,
    select: Sequence[str] = (),
    ignore: Sequence[str] = (),
    baseline: StrPath | None = None,
    fail_on: str | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
) -> Report:
    """As `hipscope check`: rank by rank, so a large job fits in memory. With `jobs` over 1 it starts processes."""
    if jobs < 1:
        raise HipscopeError(f"`jobs` is {jobs}. It must be at least 1.")
    select, ignore = ([rules] if isinstance(rules, str) else rules for rules in (select, ignore))
    settings = overridden(_settings(config), select, ignore, None if baseline is None else Path(baseline), fail_on)
    return check_job(_required(inputs), with_baseline(settings), jobs=jobs, scheduler=scheduler)


def _settings(config: StrPath | None) -> Settings:
    """A library does not look in the working directory unasked."""
    return Settings() if config is None else load_settings(Path(config))


def _required(inputs: Sequence[StrPath]) -> Sequence[StrPath]:
    if not inputs:
        raise HipscopeError("No input. Name a log, a profiler file, a capture or a folder of them.")
    for given in inputs:
        if not isinstance(given, str | PathLike):
            raise HipscopeError(f"An input is a path, not a {type(given).__name__}. For a list of them, write *paths.")
    return inputs


def _stream(number: int) -> int | None:
    return None if number == HOST else number
