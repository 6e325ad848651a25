import math

import click

from hipscope.views.cli._shared import load, stdout_kept_clean, tune_for


@click.command("diff")
@click.argument("good", type=click.Path(readable=False))
@click.argument("bad", type=click.Path(readable=False))
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option(
    "--tolerance",
    type=click.FloatRange(0, 1, max_open=True),
    metavar="ERROR",
    help="For runs recorded with --values: compare statistics, up to this relative error, in place of digests.",
)
def command(good: str, bad: str, format_: str, tolerance: float | None) -> int:
    """Show where two runs part. Each is a file, a folder, a capture or a bundle.

    Exit status 0: no difference in what both show. 1: different. 2: could not compare.
    """
    tune_for([good, bad])
    from hipscope.tracer.api.plugins import load_settings
    from hipscope.tracer.base.errors import HipscopeError
    from hipscope.tracer.diff import OverallVerdict, compare
    from hipscope.tracer.model.values.table import has_values
    from hipscope.views import comparison

    if math.isnan(tolerance or 0):
        raise HipscopeError("--tolerance must be a number, such as 1e-5.")
    if good == bad == "-":
        raise HipscopeError("Standard input can be only one of the two runs. Save the other to a file.")
    with stdout_kept_clean():
        settings = load_settings()
        runs = load([good]), load([bad])
        if tolerance is not None and not all(map(has_values, runs)):
            raise HipscopeError("--tolerance compares values. Record both runs with `hipscope record --values`.")
        result = compare(*runs, settings, tolerance)
    click.echo(comparison.as_json(result) if format_ == "json" else comparison.as_text(result))
    return {OverallVerdict.SAME: 0, OverallVerdict.DIFFERENT: 1, OverallVerdict.NOT_COMPARED: 2}[result.verdict]
