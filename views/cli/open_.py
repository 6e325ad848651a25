from collections.abc import Sequence

import click

from views.cli._shared import inputs_argument, load


@click.command("open")
@inputs_argument
def command(inputs: tuple[str, ...]) -> None:
    """Explore a run; without a terminal, print its report. The default command."""
    show(inputs)


def show(inputs: Sequence[str]) -> None:
    from tracer.checking import check
    from views.reports import print_report

    run = load(inputs)
    print_report(run, check(run), "text")
