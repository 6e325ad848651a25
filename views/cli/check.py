from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from hipscope.views.cli._shared import (
    binary_option,
    complete_rule,
    inputs_argument,
    progress,
    stdout_kept_clean,
    tune_for,
)
from hipscope.views.reports import FORMATS, rendered

_FILE = click.Path(path_type=Path, readable=False)


def _rule_ids(_context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [rule_id.strip() for value in values for rule_id in value.split(",")]


_rules_option = partial(click.option, multiple=True, metavar="RULES", callback=_rule_ids, shell_complete=complete_rule)


@click.command("check")
@inputs_argument
@click.option("--format", "format_", type=click.Choice(FORMATS), default="text", show_default=True)
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning", "never"]),
    help="The least severity that gives exit status 1.  [default: error]",
)
@_rules_option("--select", help="Run only these rules: ids or globs, with commas.")
@_rules_option("--ignore", help="Do not run these rules.")
@click.option("--config", type=_FILE, metavar="FILE", help="Settings, instead of the nearest hipscope.toml.")
@click.option("--baseline", type=_FILE, metavar="FILE", help="Report only findings that are not in this file.")
@click.option(
    "--write-baseline",
    "new_baseline",
    type=_FILE,
    metavar="FILE",
    help="Accept all findings into this file, and exit 0.",
)
@binary_option
@click.option("--thorough", is_flag=True, help="Run the kernels' code for as long as it takes, past the usual budget.")
@click.option(
    "--jobs", type=click.IntRange(min=1), metavar="N", help="Check this many ranks at a time.  [default: by cores]"
)
@click.option("--scheduler", metavar="ADDRESS", help="Check the ranks on this Dask cluster.")
def command(
    inputs: tuple[str, ...],
    format_: str,
    fail_on: str | None,
    select: list[str],
    ignore: list[str],
    config: Path | None,
    baseline: Path | None,
    new_baseline: Path | None,
    binaries: tuple[Path, ...],
    thorough: bool,
    jobs: int | None,
    scheduler: str | None,
) -> int:
    """Report what is wrong with a run, or with all the ranks of a job.

    Exit status 0: nothing at or above --fail-on. 1: findings. 2: could not run.
    """
    tune_for(inputs)
    from hipscope.tracer.api.plugins import load_settings
    from hipscope.tracer.check.settings.baseline import require_replaceable, write_baseline
    from hipscope.tracer.check.settings.file import overridden, with_baseline
    from hipscope.tracer.job.checking import check_job
    from hipscope.tracer.model.objects.naming import counted
    from hipscope.tracer.model.run import CodeOptions
    from hipscope.views.text import printable

    with stdout_kept_clean(), progress() as on_progress:
        settings = overridden(load_settings(config), select, ignore, baseline, fail_on)
        settings = replace(settings, code_options=CodeOptions(binaries, thorough))
        if new_baseline:
            require_replaceable(new_baseline)
        settings = replace(settings, fail_on=None) if new_baseline else with_baseline(settings)
        report = check_job(inputs, settings, on_progress, jobs=jobs, scheduler=scheduler)
    if new_baseline:
        write_baseline(new_baseline, report.findings)
    click.echo(rendered(report, format_))
    if new_baseline:
        click.echo(printable(f"Accepted {counted(len(report.findings), 'finding')} into {new_baseline}."), err=True)
    return int(bool(report.failures))
