"""The answer to a query in each output format, in pieces, since it may have millions of rows."""

import json
from collections.abc import Collection, Iterator

import polars as pl
import polars.selectors as cs

from hipscope.tracer.base.strings import map_distinct
from hipscope.tracer.export.tables import harmless
from hipscope.tracer.model.objects.naming import address, counted
from hipscope.views.text import printable

_BATCH_ROWS = 10_000
_WIDEST_PADDING = 80
_BEYOND_PLAIN_ASCII = "[^ -~]"


def as_json(rows: pl.DataFrame) -> Iterator[str]:
    """One array of objects, in ASCII. NaN and infinities, which JSON lacks, become null."""
    rows = rows.with_columns(cs.decimal().cast(pl.Float64))
    rows = rows.with_columns(pl.when(cs.float().is_finite()).then(cs.float()))
    yield "["
    for index, batch in enumerate(rows.iter_slices(_BATCH_ROWS)):
        yield ("," if index else "") + ",".join(f"\n{json.dumps(row, default=str)}" for row in batch.to_dicts())
    yield "\n]\n"


def as_csv(rows: pl.DataFrame) -> Iterator[str]:
    rows = rows.with_columns(_as_text(column) for column in rows if not _is_plain(column))
    rows = rows.with_columns(harmless(pl.col(pl.String)))
    yield rows.clear().write_csv()
    for batch in rows.iter_slices(_BATCH_ROWS):
        yield batch.write_csv(include_header=False)


def as_table(rows: pl.DataFrame, addresses: Collection[str]) -> Iterator[str]:
    """Aligned columns. Nothing is cut: a very long value pushes the rest of its row to the right."""
    cells = [_cells(column, column.name.lower() in addresses) for column in rows]
    names = [printable(name) for name in rows.columns]
    widths = [
        max(len(name), min(column.str.len_chars().to_frame().max().item() or 0, _WIDEST_PADDING))
        for name, column in zip(names, cells, strict=True)
    ]
    sides = [">" if dtype.is_numeric() else "<" for dtype in rows.dtypes]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    yield f"{layout.format(*names).rstrip()}\n{'  '.join('-' * width for width in widths)}\n"
    for batch in pl.DataFrame(cells).iter_slices(_BATCH_ROWS):
        yield "".join(f"{layout.format(*row).rstrip()}\n" for row in batch.iter_rows())
    yield f"({counted(len(rows), 'row')})\n"


def _cells(column: pl.Series, is_address: bool) -> pl.Series:
    if is_address and column.dtype == pl.Int64:
        column = map_distinct(column, address, pl.String)
    return _as_text(column).fill_null("null")


def _is_plain(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype == pl.Boolean


def _as_text(column: pl.Series) -> pl.Series:
    if _is_plain(column):
        return column.cast(pl.String)
    if column.dtype != pl.String:
        spelled = [None if value is None else str(value) for value in column.to_list()]
        column = pl.Series(column.name, spelled, pl.String)
    unusual = column.filter(column.str.contains(_BEYOND_PLAIN_ASCII)).unique()
    return column.replace(unusual, [printable(text) for text in unusual]) if len(unusual) else column
