"""The pages of the manual that come from the source: commands, tables and rules. `scripts/make-docs` writes them."""

import inspect
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from textwrap import dedent, indent

import click

from hipscope.tracer.check.registry import builtin_rules
from hipscope.tracer.query.catalog import TABLES
from hipscope.tracer.tables.schema import Holds, Table
from hipscope.views.cli import cli
from hipscope.views.rule_page import rule_page

_GENERATED = "<!-- Written by scripts/make-docs from {}. Edit it there. -->"
_TYPES = {Holds.EVENT: "event id", Holds.PROCESS: "integer", Holds.SOURCE: "integer"}

_ABOUT_COMMANDS = """\
An `INPUT` is a log, a profiler file, a capture, a bundle, a folder of them, or `-` for standard input.
`hipscope INPUT...` is short for `hipscope open INPUT...`, and `hipscope COMMAND --help` prints a command's entry."""

_ABOUT_TABLES = """\
These are the tables of `hipscope query`, `hipscope export` and the [Python API](scripting.md#python-api).

- Unknown is null, never 0.
- Streams, buffers, handles and graphs are numbered within a process, so join on `process` as well.
- An **event id** is the `id` of a row in one of the tables. Ids are unique across them.
- An **address** is a signed 64-bit integer. SQL takes it in hex, as `0x7f00`.
- Times are nanoseconds on the source's own clock."""

_ABOUT_RULES = """\
Among findings of one severity, those of a rule higher in this list come first: causes before their symptoms.
`hipscope explain RULE` prints the same pages. Their examples leave out declarations and the checks of statuses: a name
with `d_` is device memory, one with `h_` is pinned, and `scale` is a kernel that doubles `n` floats."""


def pages() -> dict[str, str]:
    """By their paths under `docs/`."""
    index = _grid(("Rule", "Finds"), ((f"[`{rule.id}`]({rule.id}.md)", rule.summary) for rule in builtin_rules()))
    tables = (_table_section(table) for table in TABLES.values())
    from_rules = _GENERATED.format("tracer/rules")
    blocks = {
        "commands.md": ["# Commands", _ABOUT_COMMANDS, *_command_sections(), _GENERATED.format("views/cli")],
        "tables.md": ["# Tables", _ABOUT_TABLES, *tables, _GENERATED.format("tracer/tables")],
        "rules/README.md": ["# Rules", _ABOUT_RULES, index, from_rules],
        **{f"rules/{rule.id}.md": [rule_page(rule), from_rules] for rule in builtin_rules()},
    }
    return {name: "\n\n".join(page) + "\n" for name, page in blocks.items()}


def write(docs: Path) -> None:
    current = pages()
    (docs / "rules").mkdir(parents=True, exist_ok=True)
    for name, text in current.items():
        (docs / name).write_text(text, "utf-8")
    for page in docs.glob("rules/*.md"):
        if f"rules/{page.name}" not in current and _GENERATED.format("tracer/rules") in page.read_text("utf-8"):
            page.unlink()


def _command_sections() -> Iterator[str]:
    top = click.Context(cli, info_name="hipscope")
    for name in cli.list_commands(top):
        if command := cli.get_command(top, name):
            yield _command_section(click.Context(command, parent=top, info_name=name))


def _command_section(context: click.Context) -> str:
    command = context.command
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    about = inspect.cleandoc(command.help or "").split("\n\n")
    # click prints a paragraph that begins with a backspace as it is.
    paragraphs = [indent(dedent(text[2:]), "    ") if text.startswith("\b") else text for text in about]
    records = (one.get_help_record(context) for one in command.params if isinstance(one, click.Option))
    options = [(f"`{option}`", " ".join(meaning.split())) for option, meaning in filter(None, records)]
    grids = [_grid(("Option", "Meaning"), options)] if options else []
    return "\n\n".join([f"## {context.info_name}", f"```text\n{usage}\n```", *paragraphs, *grids])


def _table_section(table: Table) -> str:
    rows = (
        (f"`{column.name}`", _TYPES.get(column.holds, column.holds.name.lower()), column.doc)
        for column in table.public_columns
    )
    return f"## {table.name}\n\n{table.doc}\n\n{_grid(('Column', 'Type', 'Meaning'), rows)}"


def _grid(heading: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])


if __name__ == "__main__":
    write(Path(sys.argv[1]))
