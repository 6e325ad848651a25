import click

from views.cli._shared import inputs_argument, load


@click.command("check")
@inputs_argument
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning", "never"]),
    default="error",
    show_default=True,
    help="The least severity that gives exit status 1.",
)
def command(inputs: tuple[str, ...], format_: str, fail_on: str) -> int:
    """Report what is wrong with a run.

    Exit status 0: nothing at or above --fail-on. 1: findings. 2: could not run.
    """
    from tracer.checking import check
    from tracer.findings import Severity
    from views.reports import print_report

    run = load(inputs)
    report = check(run)
    print_report(run, report, format_)
    return int(fail_on != "never" and any(f.severity.weight >= Severity(fail_on).weight for f in report.findings))
