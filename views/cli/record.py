import os
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from hipscope.tracer.agent.variables import Layer
from hipscope.tracer.base.errors import HipscopeError, is_debugging
from hipscope.views.cli._shared import force_option, size_in_bytes, text_report
from hipscope.views.cli._values import value_options

if TYPE_CHECKING:
    from hipscope.tracer.agent.recorder import Recorder
    from hipscope.tracer.agent.values.options import ValueOptions

_SMALLEST_LIMIT_BYTES = 1 << 20
_STDERR = 2


def _size(_context: click.Context, _parameter: click.Parameter, text: str | None) -> int:
    if text is None:
        return 0
    if (size_bytes := size_in_bytes(text)) < _SMALLEST_LIMIT_BYTES:
        raise click.BadParameter("give a size of at least 1M, such as 500M or 20G.")
    return size_bytes


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.option(
    "-o",
    "--output",
    metavar="CAPTURE",
    type=click.Path(path_type=Path),
    help="The folder to make.  [default: PROGRAM.hipscope, numbered if that exists]",
)
@click.option("--live", is_flag=True, help="Open the explorer while the program runs.")
@click.option(
    "--max-size",
    default="10G",
    show_default=True,
    metavar="SIZE",
    callback=_size,
    help="The most disk to use. Recording stops there, and the program goes on.",
)
@click.option(
    "--keep-last",
    metavar="SIZE",
    callback=_size,
    help="Keep only this much of each process's end, and the making of what is still in use.",
)
@click.option(
    "--layer",
    type=click.Choice([layer.value for layer in Layer]),
    default=Layer.GPU.value,
    show_default=True,
    help="How deep to record. Try a lower layer if the program behaves differently when recorded.",
)
@click.option("--no-code", is_flag=True, help="Leave the kernels' machine code out of the capture.")
@value_options
@click.option(
    "--watch-host",
    is_flag=True,
    envvar="HIPSCOPE_WATCH_HOST",
    help="See the host use pinned and managed memory too early, by protecting its pages. Untried on a real GPU.",
)
@force_option
@click.argument("program", nargs=-1, required=True, metavar="-- COMMAND...", type=click.UNPROCESSED)
def command(
    output: Path | None,
    live: bool,
    max_size: int,
    keep_last: int,
    layer: str,
    no_code: bool,
    values: "ValueOptions | None",
    watch_host: bool,
    force: bool,
    program: tuple[str, ...],
) -> int:
    """Run a program, save a capture of it, and report what is wrong.

    The program needs no rebuild. Its input, output and exit status are its own; the report goes to stderr.
    """
    from hipscope.tracer.agent.recorder import LOGS_SHARE, Recorder
    from hipscope.views.explorer import has_terminal

    if live and not has_terminal():
        raise HipscopeError("--live needs a terminal. Record without it, and open the folder from another terminal.")
    if keep_last > max_size * LOGS_SHARE:
        raise HipscopeError("--keep-last must stay under three quarters of --max-size. Raise --max-size.")
    with nullcontext(output) if output else _new_folder(program[0]) as capture:
        recorder = Recorder(
            program,
            capture,
            layer=Layer(layer),
            limit_bytes=max_size,
            saves_code=not no_code,
            keep_last_bytes=keep_last,
            values=values,
            watches_host=watch_host,
        )
        _say(recorder.notice)
        with recorder.signals.installed():
            if live:
                _run_live(recorder, force)
            else:
                recorder.start(overwrite=force)
            status = recorder.wait()
            check = f"hipscope check {shlex.quote(str(capture))}"
            with _patient_stderr(), _surviving(f"There is no report. Get it with: {check}"):
                _report(recorder, capture)
    return _end_like(status)


@contextmanager
def _new_folder(program: str) -> Iterator[Path]:
    """Made at once, because the ranks of a job may all be looking for a free name."""
    for number in count(1):
        folder = Path(f"{Path(program).name}{f'-{number}' if number > 1 else ''}.hipscope")
        try:
            folder.mkdir()
            break
        except FileExistsError:
            continue
        except OSError as error:
            raise HipscopeError(f"Cannot make {folder}: {error.strerror}. Choose another place with -o.") from error
    try:
        yield folder
    except BaseException:
        with suppress(OSError):
            folder.rmdir()
        raise


def _say(text: str) -> None:
    from hipscope.views.text import printable

    with suppress(OSError):  # nobody reads it any more, as after `2>&1 | head`, and the work goes on
        for line in text.splitlines():
            click.echo(f"hipscope: {printable(line)}", err=True)


@contextmanager
def _surviving(consequence: str) -> Iterator[None]:
    """Once the program runs, the status is its own. So a failure of hipscope's is told, and goes no further."""
    try:
        yield
    except HipscopeError as error:
        _say(str(error))
    except KeyboardInterrupt:
        _say(f"Interrupted. {consequence}")
    except BaseException as error:  # a panic in polars is no Exception
        if is_debugging():
            raise
        _say(f"{type(error).__name__}: {error}\n{consequence}")


@contextmanager
def _patient_stderr() -> Iterator[None]:
    """The program may have made the stderr that it shares non-blocking. Text would be lost if its reader lagged."""
    with ExitStack() as stack:
        with suppress(OSError):  # it is closed
            stack.callback(os.set_blocking, _STDERR, os.get_blocking(_STDERR))
            os.set_blocking(_STDERR, True)
        yield


def _run_live(recorder: "Recorder", force: bool) -> None:
    """The explorer has the terminal, so what the program would print there is held back until the explorer closes."""
    from hipscope.views.explorer import explore

    with tempfile.TemporaryFile("ab+") as held, Path(os.devnull).open("rb") as nothing:
        recorder.start(overwrite=force, stdin=nothing if sys.stdin.isatty() else None, output=held)
        with _surviving("The explorer has closed, and the recording goes on."):
            explore([str(recorder.folder)], follow=True, finished=lambda: not recorder.is_running)
        if recorder.is_running:
            _say("The program is still running. Ctrl-C interrupts it.")
        with suppress(OSError):  # the terminal is gone
            _show_output(held, recorder)


def _show_output(held: IO[bytes], recorder: "Recorder") -> None:
    """Until the program has ended. It appends to `held`, whose position must not move."""
    shown_bytes = 0
    while True:
        was_running = recorder.is_running
        if text := os.pread(held.fileno(), 1 << 20, shown_bytes):
            shown_bytes += len(text)
            click.echo(text, nl=False)
        elif was_running:
            time.sleep(0.1)
        else:
            return


def _report(recorder: "Recorder", capture: Path) -> None:
    from hipscope.tracer.agent.recorder import ending_of

    _say(f"{Path(recorder.command[0]).name} {ending_of(recorder.wait())}.")
    outcome = recorder.finish()
    _say("\n".join(outcome.notices))
    if not outcome.has_capture:
        return
    try:
        report = text_report([str(capture)])
        with suppress(BrokenPipeError):
            click.echo(report, err=True)
    except HipscopeError as error:
        _say(str(error))
    _say(f"Explore the capture with: hipscope {shlex.quote(str(capture))}")


def _end_like(status: int) -> int:
    """Whoever started hipscope sees what it would have seen of the program, a death by signal included."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # it would fail again at exit, and Python would then end with status 120
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    if status >= 0:
        return status
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # or this core file would replace the program's
    with suppress(OSError):
        signal.signal(-status, signal.SIG_DFL)
    os.kill(os.getpid(), -status)
    return 128 - status
