"""Checks a capture's tables before anything builds on them. Its checksums prove nothing against whoever made it."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from hipscope.tracer.base.expansion import CAPTURE_TABLES
from hipscope.tracer.storage.arrow_layout import unpacked_bytes
from hipscope.tracer.storage.part import Part
from hipscope.tracer.tables import events
from hipscope.tracer.tables.declared import DECLARED
from hipscope.tracer.tables.schema import Holds, Table

_READ_WHOLE_BYTES = 32 << 20
"""Of a larger capture only the keys are read, so that opening it stays quick."""
_KEYS = ("id", "process", "source")
_TYPES = {kind.dtype for kind in Holds}
_ROW_KEY = {events.PROCESSES: "process", events.CALLS: "id", events.DISPATCHES: "id", events.MESSAGES: "id"}


def require_sound(parts: Sequence[Part]) -> None:
    """Raises ValueError. Tables and columns that this release does not declare are never read, so they may be there."""
    files = [file for part in parts for name in DECLARED for file in _files(part, name)]
    needed_bytes = sum(map(unpacked_bytes, files))
    if needed_bytes > CAPTURE_TABLES.most_bytes(sum(file.stat().st_size for file in files)):
        raise ValueError(f"its tables expand to over {CAPTURE_TABLES.times:,} times their size")
    for part in parts:
        processes: set[int] = set()
        for table in dict.fromkeys([events.PROCESSES, *DECLARED.values()]):  # first, as the others cite it
            for file in _files(part, table.name):
                rows = _read(file, table, whole=needed_bytes <= _READ_WHOLE_BYTES)
                if table is events.PROCESSES and "process" in rows:
                    processes.update(rows["process"].drop_nulls())
                if fault := _fault(rows, table, part, processes):
                    raise ValueError(f"{file.name} {fault}")


def _files(part: Part, name: str) -> list[Path]:
    return [batch for batch in part.batches.get(name, ()) if isinstance(batch, Path)]


def _read(file: Path, table: Table, *, whole: bool) -> pl.DataFrame:
    try:
        rows = pl.scan_ipc(file, glob=False)
        schema = rows.collect_schema()
        for name, dtype in schema.items():
            if dtype not in _TYPES or dtype != table.recorded_schema.get(name, dtype):
                raise ValueError(f"the column {name[:40]!r} of {file.name} has the wrong type")
        return (rows if whole else rows.select(name for name in _KEYS if name in schema)).collect(engine="in-memory")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ValueError(f"{file.name} is not a sound table") from error


def _fault(rows: pl.DataFrame, table: Table, part: Part, processes: set[int]) -> str | None:
    if "source" in rows and not _is_within(rows["source"], 0, len(part.sources)):
        return "cites a source that is not there"
    for name in ("id", "process"):
        if name in table.recorded_schema and (name not in rows or rows[name].has_nulls()):
            return f"has a row without its {name}"
    if "id" in rows and not _is_within(rows["id"], 0, part.id_limit):
        return "has an id that the manifest rules out"
    if "process" in rows and not processes.issuperset(rows["process"].unique()):
        return "cites a process that is not there"
    if (key := _ROW_KEY.get(table)) and rows[key].n_unique() < len(rows):
        return f"has two rows with one {key}"
    return None


def _is_within(values: pl.Series, start: int, stop: int) -> bool:
    lowest, highest = values.min(), values.max()
    return not (isinstance(lowest, int) and isinstance(highest, int)) or start <= lowest <= highest < stop
