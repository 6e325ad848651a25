"""The command line. Each command is a module with a `command`, which imports the heavy libraries only when it runs."""

import importlib
import os
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hipscope.tracer.base.errors import OUT_OF_MEMORY, HipscopeError, is_debugging, is_lack_of_memory

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

COULD_NOT_RUN = 2
_INTERRUPTED = 130
_PIPE_CLOSED = 141
_DEFAULT = "open"
_HUNGRY_COMMANDS = {"check", "diff", "export", "import", "query", "summary"}


@contextmanager
def _ending_on_closed_pipe() -> Iterator[None]:
    """click would end with status 1, which means findings."""
    try:
        yield
    except BrokenPipeError:
        raise click.exceptions.Exit(_pipe_closed()) from None


def _pipe_closed() -> int:
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or the flush at exit complains
    return _PIPE_CLOSED


class _Commands(click.Group):
    """Takes `hipscope INPUT…` as `hipscope open INPUT…`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name for module in pkgutil.iter_modules(__path__))
        return sorted(name.removesuffix("_") for name in names if not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"{__name__}.{cmd_name}{'_' if cmd_name in ('import', 'open') else ''}")
        return module.command  # type: ignore[no-any-return]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = [*self.list_commands(ctx), *ctx.help_option_names, "--version"]
        if args and args[0] not in own:
            if not ctx.resilient_parsing and "--follow" not in args:
                self._refuse_misspelling(ctx, args[0])
            args = [_DEFAULT, *args]
        with _ending_on_closed_pipe():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _ending_on_closed_pipe():
            return super().invoke(ctx)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        """The first word is a command or an input. bash drops the other choices when it is told to offer files."""
        from click.shell_completion import CompletionItem

        choices = super().shell_complete(ctx, incomplete)
        if incomplete.startswith("-"):
            return choices
        if not choices:
            return [CompletionItem(incomplete, type="file")]
        with suppress(OSError):
            names = (path.name + "/" * path.is_dir() for path in sorted(Path().glob(f"{incomplete}*")))
            choices += (CompletionItem(name) for name in names if not name.startswith(".") and name.isprintable())
        return choices

    def _refuse_misspelling(self, ctx: click.Context, word: str) -> None:
        if word in ("help", "version") and not os.path.lexists(word):
            raise HipscopeError(f"{word} is neither a file nor a command. Did you mean `hipscope --{word}`?")
        if word.isalpha() and not os.path.lexists(word):
            from difflib import get_close_matches

            if close := get_close_matches(word, self.list_commands(ctx), 1):
                raise HipscopeError(f"{word} is neither a file nor a command. Did you mean `hipscope {close[0]}`?")


@click.group(
    cls=_Commands,
    name="hipscope",
    subcommand_metavar="INPUT... | COMMAND [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="hipscope", message="%(prog)s %(version)s")
def cli() -> None:
    """Finds out why a HIP program gives wrong results, crashes or hangs.

    An INPUT is a log, a profiler file, a capture, a folder of them, or - for standard input.

    \b
      hipscope record -- ./app    record a program and check it
      hipscope run.log            explore a log that you already have
      hipscope demo               explore an example
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """The one place where a failure becomes a message and an exit status."""
    _prepare_streams()
    try:
        if arguments is None and sys.platform == "linux" and set(sys.argv[1:2]) & _HUNGRY_COMMANDS:
            from hipscope.views.cli._supervisor import supervised

            return supervised(partial(_run, None))
        return _run(arguments)
    except click.ClickException as error:
        error.show()
        return COULD_NOT_RUN
    except (click.Abort, KeyboardInterrupt):
        return _INTERRUPTED
    except BrokenPipeError:
        return _pipe_closed()
    except HipscopeError as error:
        return _complain(str(error))
    except BaseException as error:  # a panic in polars is no Exception
        if is_lack_of_memory(error):
            return _complain(OUT_OF_MEMORY)
        if isinstance(error, SystemExit) or is_debugging():
            raise
        return _complain(
            f"An internal error stopped the work: {type(error).__name__}: {error}\n"
            "Please report it, with the input if you can. HIPSCOPE_TRACEBACK=1 shows where it happened."
        )


def _run(arguments: Sequence[str] | None) -> int:
    status = cli.main(arguments, prog_name="hipscope", standalone_mode=False)
    sys.stdout.flush()
    return status if isinstance(status, int) else 0


def _prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the caller closed it
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")


def _complain(message: str) -> int:
    from hipscope.views.text import printable

    click.echo(f"hipscope: {printable(message, keep_newlines=True)}", err=True)
    return COULD_NOT_RUN
