import os
import shlex
from pathlib import Path

import click

from hipscope.tracer.base.errors import HipscopeError
from hipscope.views.cli._shared import binary_option, inputs_argument, load, stdout_kept_clean, tune_for


@click.command("query")
@click.argument("sql")
@inputs_argument
@click.option("--format", "format_", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True)
@binary_option
def command(sql: str, inputs: tuple[str, ...], format_: str, binaries: tuple[Path, ...]) -> None:
    """Ask the tables a question in SQL.

    SHOW TABLES lists the tables, and DESCRIBE calls the columns of one. Addresses may be written as 0x7f00.

    \b
      hipscope query "SELECT kernel, count(*) AS n FROM dispatches GROUP BY kernel" run.log
    """
    if os.path.lexists(sql) and not all(map(os.path.lexists, inputs)):
        raise HipscopeError(f'The SQL comes before the inputs: hipscope query "SELECT ..." {shlex.quote(sql)}')
    if sql.upper() in ("SELECT", "WITH", "SHOW", "DESCRIBE"):
        raise HipscopeError('Put the SQL in quotes: hipscope query "SELECT * FROM dispatches" run.log')
    tune_for(inputs)
    from hipscope.tracer.api.plugins import load_settings
    from hipscope.tracer.query.sql import address_columns, query
    from hipscope.views import rows

    with stdout_kept_clean():
        settings = load_settings()
        answer = query(load(inputs, binaries=binaries), sql, settings)
    if format_ == "table":
        pieces = rows.as_table(answer, address_columns(sql))
    else:
        pieces = rows.as_csv(answer) if format_ == "csv" else rows.as_json(answer)
    for piece in pieces:
        click.echo(piece, nl=False)
