from pathlib import Path

import click

from hipscope.tracer.base.errors import HipscopeError
from hipscope.views.cli.open_ import show


def shipped_captures() -> dict[str, Path]:
    """The examples' folders by name. They lie beside `views`, in a wheel as in a checkout."""
    folder = Path(__file__).resolve().parents[2] / "captures"
    return {manifest.parent.name: manifest.parent for manifest in sorted(folder.glob("*/hipscope.json"))}


@click.command("demo")
@click.argument(
    "name",
    default="split-k-grid",
    shell_complete=lambda _context, _parameter, typed: [name for name in shipped_captures() if name.startswith(typed)],
)
@click.option("--list", "list_", is_flag=True, help="List the examples and their folders.")
def command(name: str, list_: bool) -> None:
    """Explore a shipped example."""
    captures = shipped_captures()
    if list_:
        click.echo("\n".join(f"{name:<18} {path}" for name, path in captures.items()))
    elif name in captures:
        show([str(captures[name])])
    else:
        raise HipscopeError(f"There is no example {name!r}. Choose from: {', '.join(captures)}.")
