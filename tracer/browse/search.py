"""Finds text in a source's lines and in tables."""

from bisect import bisect_left, bisect_right

import polars as pl

from hipscope.tracer.storage.lines import LineStore


def find_line(store: LineStore, text: str, line: int, *, backwards: bool = False) -> int | None:
    """The next line after `line` that holds `text` in any case, going round at the end."""
    wanted = text.encode(errors="replace").lower()
    starts = [frame.first_line for frame in store.frames]
    here = max(bisect_right(starts, line) - 1, 0)
    for step in range(len(starts) + 1 if starts else 0):
        first, block = next(store.blocks(starts[(here - step if backwards else here + step) % len(starts)]))
        block = block.lower()
        if wanted not in block:
            continue
        hits = [first + index for index, own in enumerate(block.split(b"\n")) if wanted in own]
        if step == 0:
            hits = hits[: bisect_left(hits, line)] if backwards else hits[bisect_right(hits, line) :]
        if hits:
            return hits[-1 if backwards else 0]
    return None


def find_row(table: pl.DataFrame, text: str, row: int, *, backwards: bool = False) -> int | None:
    """The next row after `row` with `text` in any column, going round at the end."""
    plain = [name for name, dtype in table.schema.items() if not dtype.is_nested() and dtype != pl.Binary]
    if not plain:
        return None
    holds = pl.selectors.by_name(plain).cast(pl.String, strict=False).str.contains(f"(?i){pl.escape_regex(text)}")
    hits = table.select(pl.any_horizontal(holds)).to_series().arg_true()
    if hits.is_empty():
        return None
    ahead = hits.filter(hits < row if backwards else hits > row)
    return int((hits if ahead.is_empty() else ahead)[-1 if backwards else 0])
