"""SQL over the public tables."""

import re
from itertools import pairwise

import polars as pl

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.check.settings import DEFAULTS, Settings
from hipscope.tracer.model.run import Run
from hipscope.tracer.query.catalog import TABLES, table
from hipscope.tracer.tables.schema import Holds, Table

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)
      | (?P<text>\bE'(?:[^'\\]|\\.)*'|'[^']*'|\$\$.*?\$\$)
      | (?P<hex>\b0x[0-9a-f]+\b)
      | "[^"]*" | `[^`]*` | \w+ | \S""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_BEFORE_A_TABLE = {"from", "join", "table", "describe", "desc", ",", "("}
_ABOUT_THE_SCHEMA = ("show", "describe", "desc")
_CHANGES = ("alter", "copy", "create", "delete", "drop", "insert", "merge", "truncate", "update")
_EXAMPLE = "SELECT kernel, count(*) AS n FROM dispatches GROUP BY kernel ORDER BY n DESC"


def query(run: Run, sql: str, settings: Settings = DEFAULTS) -> pl.DataFrame:
    """Answers one read-only statement. Only the tables that it names are built, and it cannot touch files."""
    words = _words(sql)
    if not words:
        raise HipscopeError(f"The query is empty. Try: {_EXAMPLE}")
    if words[0] in _CHANGES:
        raise HipscopeError(f"The tables are read-only, so {words[0].upper()} is not available. Try: {_EXAMPLE}")
    named = _tables_named(words)
    if words[0] in _ABOUT_THE_SCHEMA:
        frames = {name: _without_rows(declared) for name, declared in TABLES.items()}
    else:
        frames = {declared.name: table(run, declared.name, settings) for declared in named}
    context = pl.SQLContext(frames, allow_file_reads=False, allow_file_writes=False)
    try:
        return context.execute(_TOKEN.sub(_hex_as_integer, sql)).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, UnicodeError) as error:
        raise HipscopeError(_explained(error, named)) from error


def address_columns(sql: str) -> set[str]:
    """The names under which the answer to `sql` may hold addresses, which people read best in hex."""
    words = _words(sql)
    columns = (column for declared in _tables_named(words) for column in declared.public_columns)
    names = {column.name for column in columns if column.holds is Holds.ADDRESS}
    for name, keyword, alias in zip(words, words[1:], words[2:], strict=False):
        if keyword == "as":
            names = names | {alias} if name in names else names - {alias}
    return names


def _words(sql: str) -> list[str]:
    return [token[0].strip('"`').lower() for token in _TOKEN.finditer(sql) if not token["comment"]]


def _tables_named(words: list[str]) -> list[Table]:
    names = (word for before, word in pairwise(words) if before in _BEFORE_A_TABLE and word in TABLES)
    return [TABLES[name] for name in dict.fromkeys(names)]


def _without_rows(declared: Table) -> pl.LazyFrame:
    return pl.LazyFrame(schema={column.name: column.holds.dtype for column in declared.public_columns})


def _hex_as_integer(token: re.Match[str]) -> str:
    """SQL takes 0x7f00 for bytes. Addresses are signed in the tables, so one from 2**63 up must be too."""
    if not token["hex"]:
        return token[0]
    value = int(token[0], 16)
    if value >= 2**64:
        raise HipscopeError(f"{token[0]} in the query is wider than 64 bits. Check the number.")
    return str(value) if value < 2**63 else f"(-{2**64 - value - 1} - 1)"


def _explained(error: BaseException, named: list[Table]) -> str:
    cause = re.sub(r"; valid columns.*|^sql parser error: ", "", str(error).partition("\n")[0]).rstrip(".")
    tables = f"The tables are: {', '.join(TABLES)}."
    if "allow_file_" in str(error) or re.search(r"\bfiles?\b.*\b(?:disabled|not allowed)", cause):
        return f"A query cannot read or write files. Name files as INPUT, and tables in the SQL. {tables}"
    if missing := re.match(r"relation '(.*)' was not found", cause):
        return f"There is no table {missing[1]!r}. {tables}"
    if named and (isinstance(error, pl.exceptions.ColumnNotFoundError) or "column" in cause):
        columns = (f"{one.name} has: {', '.join(column.name for column in one.public_columns)}" for one in named)
        return "\n".join([f"The query failed: {cause}. Text needs 'single quotes'.", *columns])
    return f"The query failed: {cause}.\n{tables} `DESCRIBE calls` lists the columns of one."
