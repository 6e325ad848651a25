from pathlib import Path

import click

from hipscope.views.cli._shared import force_option, inputs_argument, load, tune_for

_NEXT = {
    "perfetto": "Open it at https://ui.perfetto.dev.",
    "parquet": "It has a file for each table.",
    "csv": "It has a file for each table.",
    "bundle": "hipscope opens it like any other input.",
}


@click.command("export")
@inputs_argument
@click.option("--to", "target", required=True, type=click.Choice(list(_NEXT)), help="What to write.")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="PATH",
    type=click.Path(path_type=Path, readable=False),
    help="The file to make; for parquet and csv, the folder.",
)
@click.option("--redact", is_flag=True, help="Remove folders, host and user names, and the program's own output.")
@force_option
def command(inputs: tuple[str, ...], target: str, output: Path, redact: bool, force: bool) -> None:
    """Write a run for other tools, or as one file for a bug report."""
    tune_for(inputs)
    from hipscope.tracer.api.plugins import load_settings
    from hipscope.tracer.export import Target, destination, export
    from hipscope.tracer.export.redaction import changed_rules, redacted
    from hipscope.views.text import printable

    where = destination(output, Target(target), overwrite=force, inputs=[Path(given) for given in inputs])
    settings = load_settings()
    run = load(inputs)
    shared = redacted(run) if redact else run
    export(shared, Target(target), where, settings)
    click.echo(f"Saved {printable(str(output))}. {_NEXT[target]}", err=True)
    if redact and (rules := changed_rules(run, shared, settings)):
        click.echo(f"Warning: redaction changed the findings of {', '.join(rules)}.", err=True)
    elif target == "bundle" and not redact:
        click.echo("It holds the input in full, paths and program output too. --redact removes those.", err=True)
