"""Keeps count of a file's broken lines."""

from collections import Counter

import polars as pl

from hipscope.tracer.readers.text.context import TextSource
from hipscope.tracer.tables.breakage import BROKEN_LINES, Breakage

MARKS = pl.Schema({"line": pl.Int64, "breakage": pl.String, "is_whole": pl.Boolean})
"""The lines of a chunk that were broken, in order, and whether they are whole again."""


def with_malformed(marks: pl.DataFrame, lines: pl.Series) -> pl.DataFrame:
    """They are put down to what broke the chunk's other lines."""
    breakage = marks["breakage"].first() or Breakage.MALFORMED
    malformed = lines.to_frame("line").with_columns(breakage=pl.lit(breakage), is_whole=False)
    return pl.concat([malformed, marks]).unique("line", keep="first").sort("line")


class Tally:
    def __init__(self, source: TextSource) -> None:
        self._source = source
        self._lines: Counter[str] = Counter()
        self._rejoined: Counter[str] = Counter()

    def add(self, marks: pl.DataFrame, turns: pl.DataFrame) -> None:
        """`turns` has each `line` from which on the chunk is another `process`'s."""
        self._lines.update(marks["breakage"])
        self._rejoined.update(marks.filter("is_whole")["breakage"])
        broken = marks.filter(~pl.col("is_whole")).join_asof(turns, on="line").drop_nulls("process")
        self._source.add(BROKEN_LINES, broken.with_columns(id="line"))

    def finish(self) -> None:
        for breakage, count in self._lines.items():
            rejoined = f" Rejoined: {self._rejoined[breakage]:,}." if self._rejoined[breakage] else ""
            self._source.about.damage.append(f"Lines {Breakage(breakage).phrase}: {count:,}.{rejoined}")
