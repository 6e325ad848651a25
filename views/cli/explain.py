import sys

import click

from hipscope.views.cli._shared import complete_rule


@click.command("explain")
@click.argument("rule_id", metavar="RULE", shell_complete=complete_rule)
def command(rule_id: str) -> None:
    """Say what a rule finds and what it needs, with an example and its repair."""
    from hipscope.tracer.api.plugins import default_settings
    from hipscope.tracer.check.registry import rule_named
    from hipscope.views.rule_page import rule_page

    page = rule_page(rule_named(rule_id, default_settings().rules))
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(page))
    else:
        click.echo(page)
