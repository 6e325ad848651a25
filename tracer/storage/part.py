"""A part is what one reader made of one file, or of one profiler's set of files."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from hipscope.tracer.storage.code import code_file
from hipscope.tracer.storage.lines import LineStore
from hipscope.tracer.tables.schema import Table


def source_file(folder: Path, number: int) -> Path:
    return folder / f"source-{number}.zst"


def batch_file(folder: Path, table_name: str, number: int) -> Path:
    return folder / f"{table_name}-{number}.arrow"


@dataclass
class Source:
    file: str
    format: str
    lines: LineStore | None = None
    recognised: bool = True
    """Whether it holds anything from ROCm or a profiler."""
    unknown: int = 0
    damage: list[str] = field(default_factory=list)
    """What is wrong with the file, a sentence each."""
    is_lost: bool = False
    """None of it could be read. Beside other ranks' files, that still tells of its own."""


@dataclass(eq=False)
class Part:
    """Rows go to compressed Arrow IPC files under `folder` as they are added, or stay in memory without one.

    Sources and processes count from 0 within the part. Event ids count from 1 and stay below `id_limit`.
    """

    folder: Path | None = None
    sources: list[Source] = field(default_factory=list)
    id_limit: int = 1
    batches: dict[str, list[pl.DataFrame | Path]] = field(default_factory=dict)
    code: dict[str, bytes | Path] = field(default_factory=dict)
    """Compressed code objects, by digest."""

    def add_source(self, file: str, format: str, *, has_lines: bool) -> int:
        """Returns the number for the `source` column."""
        number = len(self.sources)
        path = source_file(self.folder, number) if self.folder else None
        self.sources.append(Source(file, format, LineStore(path) if has_lines else None))
        return number

    def add(self, table: Table, rows: pl.DataFrame) -> None:
        """Takes the recorded columns of `table` in which `rows` has values, and ignores its others."""
        if rows.is_empty():
            return
        schema = table.recorded_schema
        present = {column.name for column in rows if column.count()}
        rows = rows[[name for name in schema if name in present]]
        if wrong := {name: schema[name] for name, dtype in rows.schema.items() if dtype != schema[name]}:
            rows = rows.cast(wrong)  # type: ignore[arg-type]
        for name in {"id", "end_id"} & present & set(schema):
            self.id_limit = max(self.id_limit, int(rows[name].max() or 0) + 1)  # type: ignore[arg-type]
        self.add_batch(table.name, rows)

    def add_batch(self, table_name: str, rows: pl.DataFrame | Path) -> None:
        batches = self.batches.setdefault(table_name, [])
        if self.folder is None:
            batches.append(rows)
        else:
            path = batch_file(self.folder, table_name, len(batches))
            if isinstance(rows, Path):
                shutil.copyfile(rows, path)
            else:
                rows.write_ipc(path, compression="zstd")
            batches.append(path)

    def go_on_in_memory(self) -> None:
        """For a copy, whose folder the original still writes to."""
        self.folder = None
        for source in self.sources:
            if source.lines:
                source.lines.go_on_in_memory()

    def add_code(self, digest: str, packed: bytes | Path) -> None:
        if self.folder is not None:
            path = code_file(self.folder, digest)
            path.write_bytes(packed.read_bytes() if isinstance(packed, Path) else packed)
            packed = path
        self.code[digest] = packed

    def drop_code(self, digest: str) -> None:
        if isinstance(packed := self.code.pop(digest), Path):
            packed.unlink()

    def scan(self, table: Table) -> pl.LazyFrame | None:
        """The rows with all recorded columns, so a column declared after a capture was saved reads as null."""
        batches = self.batches.get(table.name)
        if not batches:
            return None
        frames = [pl.scan_ipc(batch, glob=False) if isinstance(batch, Path) else batch.lazy() for batch in batches]
        return table.conform(frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal"))


def problems_of(parts: Iterable[Part]) -> list[str]:
    """A sentence for each thing that is wrong with the inputs themselves."""
    return [f"{source.file}: {sentence}" for part in parts for source in part.sources for sentence in source.damage]
