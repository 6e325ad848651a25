"""The functions of the public API. Everything here is promised for good."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from hipscope.tracer.api.objects import Run
from hipscope.tracer.api.plugins import default_settings, load_settings
from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.base.findings import Report
from hipscope.tracer.check.settings import Settings
from hipscope.tracer.check.settings.file import overridden, with_baseline
from hipscope.tracer.job.checking import check_job
from hipscope.tracer.loading import StrPath, open_run


def open(*inputs: StrPath, config: StrPath | None = None) -> Run:
    """Reads logs, profiler files, captures and folders of them as one run. `config` is a settings file."""
    settings = with_baseline(_settings(config))
    return Run(open_run(_required(inputs)), settings)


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
    return default_settings() if config is None else load_settings(Path(config))


def _required(inputs: Sequence[StrPath]) -> Sequence[StrPath]:
    if not inputs:
        raise HipscopeError("No input. Name a log, a profiler file, a capture or a folder of them.")
    for given in inputs:
        if not isinstance(given, str | PathLike):
            raise HipscopeError(f"An input is a path, not a {type(given).__name__}. For a list of them, write *paths.")
    return inputs
