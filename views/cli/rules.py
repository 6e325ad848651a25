import click

from views.terminal import styled


@click.command("rules")
def command() -> None:
    """List what is checked."""
    from tracer.rules.registry import all_rules

    width = max(len(rule.id) for rule in all_rules())
    for rule in all_rules():
        click.echo(f"{styled(rule.id.ljust(width), bold=True)}  {rule.summary}")
