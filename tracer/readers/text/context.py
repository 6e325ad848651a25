"""What a line reader is, and what it is given to work with."""

from collections.abc import Iterable
from typing import Protocol

import polars as pl

from hipscope.tracer.readers.text.processes import Processes
from hipscope.tracer.storage.part import Part
from hipscope.tracer.tables.schema import Table
from hipscope.tracer.tables.shows import Shows


class TextSource:
    """One text file being read. An event's id is its line number."""

    def __init__(self, part: Part, name: str, format: str = "text log") -> None:
        self._part = part
        self._number = part.add_source(name, format, has_lines=True)
        self.about = part.sources[self._number]
        self.processes = Processes()

    def declare(self, processes: Iterable[int], shows: Shows) -> None:
        """Says what the file shows of these processes."""
        for process in processes:
            self.processes.shows[process] |= shows

    def add(self, table: Table, rows: pl.DataFrame) -> None:
        if not rows.is_empty():
            self._part.add(table, rows.with_columns(source=pl.lit(self._number, pl.Int64)))


class LineReader(Protocol):
    """Reads one family of lines. A reader is made for each file and sees its chunks in order."""

    signature: str
    """A regular expression for lines that only this family prints. The reader sleeps until one is seen."""

    def __init__(self, source: TextSource) -> None: ...

    def read(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Adds rows for the lines that it understands, and returns the others unchanged.

        `lines` has `id`, `line`, `process`, `text` (no launcher prefix, colours or trailing blanks) and `torn` (the
        file ends in this line, so it may be cut anywhere). It holds no blank line and no line of the HIP runtime.
        A record may continue in the next chunk.
        """

    def finish(self) -> None:
        """Adds whatever was held back for a next chunk."""
