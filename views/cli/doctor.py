import click

from hipscope.views.terminal import styled


@click.command("doctor")
def command() -> None:
    """Show what this machine can record, and how to get the rest."""
    from hipscope.tracer.agent.doctor import diagnose

    for each in diagnose():
        verdict = styled("yes", fg="green") if each.works else styled("no ", fg="yellow")
        click.echo(f"{each.subject:<18} {verdict}  {each.detail}")
