from pathlib import Path
from typing import TYPE_CHECKING

import click

from hipscope.views.cli._shared import force_option, inputs_argument, load, tune_for

if TYPE_CHECKING:
    from hipscope.tracer.check.settings import Settings
    from hipscope.tracer.export.output import Destination
    from hipscope.tracer.model.run import Run

_NEXT = {
    "perfetto": "Open it at https://ui.perfetto.dev.",
    "parquet": "It has a file for each table.",
    "csv": "It has a file for each table.",
    "bundle": "hipscope opens it like any other input.",
    "reproducer": "Its README.md is the bug report, and has the commands.",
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
    help="The file to make; for parquet, csv and reproducer, the folder.",
)
@click.option(
    "--finding",
    metavar="WHICH",
    help="The finding to reproduce: its place in the report, its rule or its fingerprint. Default: the first.",
)
@click.option("--redact", is_flag=True, help="Remove folders, host and user names, and the program's own output.")
@force_option
def command(inputs: tuple[str, ...], target: str, output: Path, finding: str | None, redact: bool, force: bool) -> None:
    """Write a run for other tools, or for a bug report: as one file, or as a short program that shows a finding."""
    if finding is not None and target != "reproducer":
        raise click.UsageError("--finding goes with --to reproducer.")
    if redact and target == "reproducer":
        raise click.UsageError("--redact leaves out kernel code, which a reproducer needs. Use it with --to bundle.")
    tune_for(inputs)
    from hipscope.tracer.api.plugins import load_settings
    from hipscope.tracer.export import Target, destination, export
    from hipscope.tracer.export.redaction import changed_rules, redacted
    from hipscope.views.text import printable

    where = destination(output, Target(target), overwrite=force, inputs=[Path(given) for given in inputs])
    settings = load_settings()
    run = load(inputs)
    if target == "reproducer":
        contents = _export_reproducer(run, settings, finding, where)
        click.echo(f"Saved {printable(str(output))}. {_NEXT[target]} {contents}", err=True)
        return
    shared = redacted(run) if redact else run
    export(shared, Target(target), where, settings)
    click.echo(f"Saved {printable(str(output))}. {_NEXT[target]}", err=True)
    if redact and (rules := changed_rules(run, shared, settings)):
        click.echo(f"Warning: redaction changed the findings of {', '.join(rules)}.", err=True)
    elif target == "bundle" and not redact:
        click.echo("It holds the input in full, paths and program output too. --redact removes those.", err=True)


def _export_reproducer(run: "Run", settings: "Settings", choice: str | None, where: "Destination") -> str:
    """Returns what the user should know before passing it on."""
    from hipscope.tracer.check.engine import check
    from hipscope.tracer.export import export_reproducer
    from hipscope.tracer.export.reproducer import chosen_finding, reproducer
    from hipscope.views.reports.bug_report import bug_report, contents

    report = check(run, settings)
    made = reproducer(run, chosen_finding(report.findings, choice))
    export_reproducer(made, bug_report(run, report, made), where)
    return contents(made)
