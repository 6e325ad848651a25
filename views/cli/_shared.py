"""What several commands have in common."""

import atexit
import gc
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from hipscope.tracer.model.run import Run

_QUIET_SECONDS = 0.5
_MOST_WARNINGS = 5

inputs_argument = click.argument("inputs", nargs=-1, required=True, metavar="INPUT...", type=click.Path(readable=False))
binary_option = click.option(
    "--binary",
    "binaries",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    multiple=True,
    metavar="FILE",
    help="Take the kernels' code from this program or library, for a log. Repeat it for several.",
)
force_option = click.option("--force", is_flag=True, help="Replace what an earlier run wrote there.")


def complete_rule(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from hipscope.tracer.api.plugins import default_settings

    earlier, comma, start = typed.rpartition(",")
    return [earlier + comma + rule.id for rule in default_settings().rules if rule.id.startswith(start)]


def load(inputs: Sequence[str], *, warn: bool = True, binaries: tuple[Path, ...] = ()) -> "Run":
    from hipscope.tracer.loading import open_run
    from hipscope.tracer.model.run import CodeOptions
    from hipscope.tracer.storage.part import problems_of

    with progress() as on_progress:
        run = open_run(inputs, on_progress, code_options=CodeOptions(binaries))
    if warn:
        warn_of(problems_of(run.parts))
    return run


def warn_of(problems: Sequence[str]) -> None:
    """For a command whose output has no place for them, and would look whole."""
    from hipscope.views.text import printable

    for problem in problems[:_MOST_WARNINGS]:
        click.echo(f"hipscope: warning: {printable(problem)}", err=True)
    if problems[_MOST_WARNINGS:]:
        click.echo("hipscope: warning: There are more. `hipscope summary` lists them.", err=True)


def text_report(inputs: Sequence[str], binaries: tuple[Path, ...] = ()) -> str:
    from hipscope.tracer.api.plugins import load_settings
    from hipscope.tracer.job.checking import check_job
    from hipscope.tracer.model.run import CodeOptions
    from hipscope.views.reports import rendered

    with stdout_kept_clean(), progress() as on_progress:
        settings = replace(load_settings(), code_options=CodeOptions(binaries))
        return rendered(check_job(inputs, settings, on_progress), "text")


def stdout_kept_clean() -> AbstractContextManager[object]:
    """What a plugin prints must not end up in the report."""
    return redirect_stdout(sys.stderr)


def share_memory() -> None:
    """By default each of polars' threads keeps what it frees to itself. Call this before importing."""
    os.environ.setdefault("_RJEM_MALLOC_CONF", f"narenas:{max((os.cpu_count() or 1) // 4, 1)}")


def tune_for(inputs: Sequence[str]) -> None:
    """On a small log, collecting garbage and starting polars' streaming engine for each query take a third of the time.

    Both settings are global, so they are the command's to make, and not the library's. Call this before importing.
    """
    context = click.get_current_context()
    context.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    share_memory()
    import polars as pl

    from hipscope.tracer.base.errors import HipscopeError
    from hipscope.tracer.job.checking import is_small
    from hipscope.tracer.readers.paths import distinct_inputs

    with suppress(HipscopeError):  # loading says what is wrong with the path
        if is_small(distinct_inputs(map(Path, inputs))):
            context.with_resource(pl.Config(engine_affinity="in-memory"))


@contextmanager
def progress() -> Iterator[Callable[[int, int], None] | None]:
    """Shows on a terminal how far the reading is, once it has taken a while."""
    if not sys.stderr.isatty():
        yield None
        return
    next_update = time.monotonic() + _QUIET_SECONDS

    def show(read_bytes: int, total_bytes: int) -> None:
        nonlocal next_update
        if time.monotonic() >= next_update:
            next_update = time.monotonic() + 0.1
            click.echo(f"\rReading: {read_bytes >> 20:,} of {total_bytes >> 20:,} MiB\x1b[K", err=True, nl=False)

    try:
        yield show
    finally:
        click.echo("\r\x1b[K", err=True, nl=False)


def size_in_bytes(text: str) -> int:
    """Of `500M` and the like. 0 if it is no size."""
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", text.upper())
    return min(int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " ")), 1 << 62) if found else 0
