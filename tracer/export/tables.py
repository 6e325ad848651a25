"""The public tables as a folder of Parquet or CSV files."""

from pathlib import Path

import polars as pl

from hipscope.tracer.check.settings import Settings
from hipscope.tracer.model.run import Run
from hipscope.tracer.query import catalog

# A spreadsheet may split at any of these, whatever the quotes say, and skips blanks before it looks for a formula.
_FORMULA = r"(^|[;\t\r\n])([\s\x22]*[=+\-@\uff1d\uff0b\uff0d\uff20])"
_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"


def table_files(format_: str) -> list[str]:
    return [f"{name}.{format_}" for name in catalog.TABLES]


def write_tables(run: Run, folder: Path, format_: str, settings: Settings) -> None:
    folder.mkdir()
    for name in catalog.TABLES:
        rows = catalog.table(run, name, settings)
        # Through a Python file, so that a full disk is an OSError.
        with (folder / f"{name}.{format_}").open("wb") as file:
            if format_ == "csv":
                rows.with_columns(harmless(pl.col(pl.String))).sink_csv(file, quote_style="non_numeric")
            else:
                rows.sink_parquet(file)


def harmless(text: pl.Expr) -> pl.Expr:
    """Puts an apostrophe before whatever a spreadsheet could take for a formula."""
    return text.str.replace_all(_CONTROL, "\ufffd").str.replace_all(_FORMULA, "${1}'${2}")
