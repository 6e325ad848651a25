import shlex
from pathlib import Path

import click

from hipscope.views.cli._shared import force_option, inputs_argument, progress, warn_of


@click.command("import")
@inputs_argument
@click.option(
    "-o", "--output", required=True, metavar="CAPTURE", type=click.Path(path_type=Path), help="The folder to make."
)
@click.option("--note", default="", metavar="TEXT", help="What to show with the capture, such as how it was made.")
@force_option
def command(inputs: tuple[str, ...], output: Path, note: str, force: bool) -> None:
    """Save logs and profiler files as a capture, which opens without being parsed again."""
    from hipscope.tracer.loading import save_capture
    from hipscope.views.text import printable

    with progress() as on_progress:
        problems = save_capture(inputs, output, on_progress, about=note, overwrite=force)
    warn_of(problems)
    click.echo(printable(f"Saved {output}. Open it with: hipscope {shlex.quote(str(output))}"), err=True)
