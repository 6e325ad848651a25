from collections.abc import Sequence
from pathlib import Path

import click

from hipscope.tracer.base.errors import HipscopeError
from hipscope.views.cli._shared import binary_option, inputs_argument, share_memory, text_report
from hipscope.views.explorer import explore, has_terminal


@click.command("open")
@inputs_argument
@click.option("--follow", is_flag=True, help="Keep reading as the input grows. It need not exist yet.")
@click.option("--compare", metavar="GOOD", type=click.Path(exists=True), help="A good run, for the Diff view.")
@binary_option
def command(inputs: tuple[str, ...], follow: bool, compare: str | None, binaries: tuple[Path, ...]) -> None:
    """Explore a run; without a terminal, print its report. The default command."""
    if (follow or compare) and not has_terminal():
        instead = "`hipscope check` to report on the log so far" if follow else "`hipscope diff GOOD BAD`"
        raise HipscopeError(f"{'--follow' if follow else '--compare'} needs a terminal. Without one, use {instead}.")
    share_memory()
    show(inputs, follow=follow, compare=[compare] if compare else [], binaries=binaries)


def show(
    inputs: Sequence[str], *, follow: bool = False, compare: Sequence[str] = (), binaries: tuple[Path, ...] = ()
) -> None:
    if has_terminal():
        explore(inputs, follow=follow, compare=compare, binaries=binaries)
        return
    click.echo(text_report(inputs, binaries))
