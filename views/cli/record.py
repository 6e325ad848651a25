import os
import re
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tracer.agent.variables import Layer
from tracer.errors import HipscopeError
from views.cli._shared import force_option, text_report

if TYPE_CHECKING:
    from tracer.agent.recorder import Recorder

_SMALLEST_LIMIT_BYTES = 1 << 20


def _size(_context: click.Context, _parameter: click.Parameter, text: str) -> int:
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", text.upper())
    size_bytes = int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " ")) if found else 0
    if size_bytes < _SMALLEST_LIMIT_BYTES:
        raise click.BadParameter("give a size of at least 1M, such as 500M or 20G.")
    return min(size_bytes, 1 << 62)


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
    "--layer",
    type=click.Choice([layer.value for layer in Layer]),
    default=Layer.GPU.value,
    show_default=True,
    help="How deep to record. Try a lower layer if the program behaves differently when recorded.",
)
@force_option
@click.argument("program", nargs=-1, required=True, metavar="-- COMMAND...", type=click.UNPROCESSED)
def command(output: Path | None, live: bool, max_size: int, layer: str, force: bool, program: tuple[str, ...]) -> int:
    """Run a program, save a capture of it, and report what is wrong.

    The program needs no rebuild. Its input, output and exit status are its own; the report goes to stderr.
    """
    from tracer.agent.recorder import Recorder
    from views.explorer import has_terminal

    if live and not has_terminal():
        raise HipscopeError("--live needs a terminal. Record without it, and open the folder from another terminal.")
    with nullcontext(output) if output else _new_folder(program[0]) as output:
        recorder = Recorder(program, output, layer=Layer(layer), limit_bytes=max_size)
        _say(recorder.notice)
        if live:
            _run_live(recorder, force)
        else:
            with recorder.passing_signals():
                recorder.start(overwrite=force)
                recorder.wait()
    with suppress(KeyboardInterrupt, OSError):  # whatever becomes of the report, the status is the program's
        _report(recorder, output)
    return _end_like(recorder.wait())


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
    from views.text import printable

    for line in text.splitlines():
        click.echo(f"hipscope: {printable(line)}", err=True)


def _run_live(recorder: "Recorder", force: bool) -> None:
    """The explorer has the terminal, so what the program would print there is held back until the explorer closes."""
    from views.explorer import explore

    with ExitStack() as stack:
        held = stack.enter_context(tempfile.TemporaryFile("ab+"))
        nothing = stack.enter_context(Path(os.devnull).open("rb"))
        stack.enter_context(recorder.passing_signals())
        recorder.start(overwrite=force, streams=(nothing if sys.stdin.isatty() else None, held, held))
        try:
            explore([str(recorder.folder)], follow=True, finished=lambda: not recorder.is_running)
        except HipscopeError as error:
            _say(str(error))
        if recorder.is_running:
            _say("The program is still running. Ctrl-C interrupts it.")
        shown_bytes = 0
        while True:
            was_running = recorder.is_running
            text = os.pread(held.fileno(), 1 << 20, shown_bytes)
            shown_bytes += len(text)
            click.echo(text, nl=False)
            if not text and not was_running:
                return
            time.sleep(0 if text else 0.1)


def _report(recorder: "Recorder", output: Path) -> None:
    outcome = recorder.finish()
    _say("\n".join([f"{Path(recorder.command[0]).name} {outcome.ending}.", *outcome.notices]))
    if not outcome.has_capture:
        return
    try:
        click.echo(text_report([str(output)]), err=True)
    except HipscopeError as error:
        _say(str(error))
    _say(f"Explore the capture with: hipscope {shlex.quote(str(output))}")


def _end_like(status: int) -> int:
    """Whoever started hipscope sees what it would have seen of the program, a death by signal included."""
    if status >= 0:
        return status
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # or this core file would replace the program's
    with suppress(OSError):
        signal.signal(-status, signal.SIG_DFL)
    os.kill(os.getpid(), -status)
    return 128 - status
