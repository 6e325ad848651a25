from typing import TYPE_CHECKING

import click

from hipscope.views.terminal import styled
from hipscope.views.text import printable

if TYPE_CHECKING:
    from hipscope.tracer.agent.doctor import Diagnosis

_VERDICTS = {True: ("yes", "green"), False: ("no ", "yellow"), None: ("-  ", None)}


@click.command("doctor")
@click.option("--test", is_flag=True, help="Also try the GPUs. The exit status is 1 if a test fails or cannot run.")
def command(test: bool) -> int:
    """Show what this machine can record, and how to get the rest."""
    from hipscope.tracer.agent.doctor import diagnose
    from hipscope.tracer.agent.trials import run_trials

    for each in diagnose():
        _show(each)
    has_failed = False
    for each in run_trials() if test else ():
        _show(each)
        has_failed |= each.works is False
    return int(has_failed)


def _show(diagnosis: "Diagnosis") -> None:
    word, colour = _VERDICTS[diagnosis.works]
    click.echo(f"{diagnosis.subject:<18} {styled(word, fg=colour)}  {printable(diagnosis.detail)}")
