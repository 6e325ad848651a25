"""The recorded tables of a whole run, while they are being linked."""

from collections.abc import Mapping, Sequence

import polars as pl

from hipscope.tracer.storage.part import Part
from hipscope.tracer.tables.schema import Holds, Table


class LinkedTables:
    """Numbers the parts' events, sources and processes as one run. A link step may replace any table."""

    def __init__(self, parts: Sequence[Part], process_numbers: Sequence[Mapping[int, int]]) -> None:
        self._parts = parts
        self._process_numbers = process_numbers
        self._tables: dict[str, pl.LazyFrame] = {}
        self._replaced: set[str] = set()

    def has(self, table: Table) -> bool:
        """False if the table is sure to be empty. Costs nothing, so a step can return early."""
        return table.name in self._replaced or any(part.batches.get(table.name) for part in self._parts)

    def __getitem__(self, table: Table) -> pl.LazyFrame:
        """The recorded columns, in no promised order of rows."""
        if table.name not in self._tables:
            self._tables[table.name] = self._stack(table)
        return self._tables[table.name]

    def __setitem__(self, table: Table, rows: pl.LazyFrame) -> None:
        self._tables[table.name] = table.conform(rows)
        self._replaced.add(table.name)

    def _stack(self, table: Table) -> pl.LazyFrame:
        frames = []
        first_id = first_source = 0
        for part, processes in zip(self._parts, self._process_numbers, strict=True):
            if (rows := part.scan(table)) is not None:
                frames.append(rows.with_columns(_renumbered(table, first_id, first_source, processes)))
            first_id += part.id_limit
            first_source += len(part.sources)
        return pl.concat(frames) if frames else pl.LazyFrame(schema=table.recorded_schema)


def _renumbered(table: Table, first_id: int, first_source: int, processes: Mapping[int, int]) -> list[pl.Expr]:
    changes = []
    for column in table.columns:
        if column.derived:
            continue
        if column.holds is Holds.EVENT and first_id:
            changes.append(pl.col(column.name) + first_id)
        elif column.holds is Holds.SOURCE and first_source:
            changes.append(pl.col(column.name) + first_source)
        elif column.holds is Holds.PROCESS and any(old != new for old, new in processes.items()):
            changes.append(pl.col(column.name).replace(dict(processes)))
    return changes
