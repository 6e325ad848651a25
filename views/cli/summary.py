import click

from hipscope.views.cli._shared import inputs_argument, load, tune_for


@click.command("summary")
@inputs_argument
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text", show_default=True)
def command(inputs: tuple[str, ...], format_: str) -> None:
    """Show what a run did: kernels, GEMMs, streams, waits, copies and memory.

    The text shows the largest rows of each table, and JSON all of them.
    """
    tune_for(inputs)
    from hipscope.tracer.summary.overview import summarise
    from hipscope.views.summary import as_json, as_text

    summary = summarise(load(inputs, warn=False))
    click.echo(as_json(summary) if format_ == "json" else as_text(summary))
