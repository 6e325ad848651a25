import click

from views.cli._shared import inputs_argument, load


@click.command("summary")
@inputs_argument
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text", show_default=True)
def command(inputs: tuple[str, ...], format_: str) -> None:
    """Show what a run did: kernels, GEMMs, streams, waits, copies and memory.

    The text shows the largest rows of each table, and JSON all of them.
    """
    import json

    from tracer.summary.overview import summarise
    from views.summary import render

    summary = summarise(load(inputs))
    click.echo(json.dumps({"schema": 1, **summary.as_dict()}, indent=2) if format_ == "json" else render(summary))
