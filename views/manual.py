"""The pages of the manual that come from the source: the tables and the rules. `scripts/make-docs` writes them."""

import inspect
import sys
from collections.abc import Iterable
from pathlib import Path

from hipscope.tracer.check.registry import builtin_rules
from hipscope.tracer.query.catalog import TABLES
from hipscope.tracer.rules.rule import Rule
from hipscope.tracer.tables.schema import Holds, Table

_GENERATED = "<!-- Written by scripts/make-docs from {}. Edit it there. -->"
_TYPES = {Holds.EVENT: "event id", Holds.PROCESS: "integer", Holds.SOURCE: "integer"}

_ABOUT_TABLES = """\
These are the tables of `hipscope query`, `hipscope export` and the [Python API](scripting.md#python-api).

- Unknown is null, never 0.
- Streams, buffers, handles and graphs are numbered within a process, so join on `process` as well.
- An **event id** is the `id` of a row in one of the tables. Ids are unique across them.
- An **address** is a signed 64-bit integer. SQL takes it in hex, as `0x7f00`.
- Times are nanoseconds on the source's own clock."""

_ABOUT_RULES = """\
Among findings of one severity, those of a rule higher in this list come first: causes before their symptoms.
`hipscope explain RULE` prints the same pages."""


def rule_page(rule: Rule) -> str:
    return f"# {rule.id}\n\n{rule.summary}\n\n{inspect.cleandoc(rule.doc)}"


def pages() -> dict[str, str]:
    """By their paths under `docs/`."""
    index = _grid(("Rule", "Finds"), ((f"[`{rule.id}`]({rule.id}.md)", rule.summary) for rule in builtin_rules()))
    tables = (_table_section(table) for table in TABLES.values())
    from_rules = _GENERATED.format("tracer/rules")
    blocks = {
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
