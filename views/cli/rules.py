import click

from hipscope.views.terminal import styled


@click.command("rules")
def command() -> None:
    """List what is checked."""
    from hipscope.tracer.api.plugins import default_settings

    width = max(len(rule.id) for rule in default_settings().rules)
    for rule in default_settings().rules:
        click.echo(f"{styled(rule.id.ljust(width), bold=True)}  {rule.summary}")
