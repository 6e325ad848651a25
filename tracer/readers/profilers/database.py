"""Reads tables of an SQLite file that may be compressed, cut off or a stranger's, and leaves nothing beside it.

Only stored columns of plain tables are scanned, and all joins are done elsewhere. No view, trigger or expression
from the file is ever run.
"""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import polars as pl

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.readers.inputs import Input, Progress
from hipscope.tracer.readers.profilers.frames import BATCH_ROWS, Batches, columns
from hipscope.tracer.readers.profilers.profile import Profile

MAX_VALUE_BYTES = 16 << 20
_SMALLEST_ROW_BYTES = 4


class Database:
    def __init__(self, connection: sqlite3.Connection, size_bytes: int, profile: Profile, progress: Progress) -> None:
        self._connection, self._profile, self._progress = connection, profile, progress
        self._most_rows = size_bytes // _SMALLEST_ROW_BYTES
        self.tables: set[str] = set()
        self.views: set[str] = set()
        for name, kind, page in self._rows("SELECT name, type, rootpage FROM sqlite_master"):
            if kind in ("table", "view") and isinstance(name, str):
                (self.tables if page else self.views).add(name)

    def read(self, table: str, integers: Mapping[str, str] | str, texts: Mapping[str, str] | str = "") -> pl.DataFrame:
        """Columns are given as `ours=theirs` or as one name for both. One that the file lacks is null."""
        integers, texts = _names(integers), _names(texts)
        schema = columns(" ".join(integers), " ".join(texts))
        if table not in self.tables:
            return pl.DataFrame(schema=schema)
        described = self._rows(f"PRAGMA table_xinfo({_quoted(table)})")
        stored = {name for _, name, *_, is_computed in described if not is_computed}
        wanted = ", ".join(
            _quoted(name) if name in stored else "NULL" for name in [*integers.values(), *texts.values()]
        )
        return Batches(schema, self._rows(f"SELECT {wanted} FROM {_quoted(table)} NOT INDEXED")).frame()

    def _rows(self, query: str) -> Iterator[tuple[object, ...]]:
        try:
            for count, row in enumerate(self._connection.execute(query)):
                if count % BATCH_ROWS == 0:
                    self._progress(0)
                if count > self._most_rows:
                    raise HipscopeError(
                        f"{self._profile.about.file} yields more rows than a file of its size can hold. "
                        "Give the profiler's own file."
                    )
                yield row
        except (sqlite3.Error, UnicodeError, MemoryError) as error:
            self._profile.note(f"The database is cut off or damaged ({error}). What could be reached was read.")


@contextmanager
def open_database(file: Input, profile: Profile, progress: Progress) -> Iterator[Database]:
    with ExitStack() as stack:
        path, mode = file.path, "immutable=1"
        journal = Path(f"{path}-wal")
        has_journal = journal.is_file() and journal.stat().st_size > 0
        if file.is_compressed or has_journal:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hipscope-"))) / "copy.db"
            with path.open("wb") as copy:
                copy.writelines(file.blocks(profile.note, progress))
        else:
            progress(path.stat().st_size)
        size_bytes = path.stat().st_size
        if has_journal:  # a killed writer's last rows are there, and SQLite needs a third file to read them
            size_bytes += Path(shutil.copyfile(journal, f"{path}-wal")).stat().st_size
            mode = "mode=ro"
        connection = stack.enter_context(closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)))
        # rocprofv3 7.0 saves some arguments from freed memory.
        connection.text_factory = lambda text: text.decode("utf-8", "replace")
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        connection.execute("PRAGMA trusted_schema = OFF")
        # On a read-only file this only makes SQLite accept one that is shorter than its header says.
        connection.execute("PRAGMA writable_schema = ON")
        yield Database(connection, size_bytes, profile, progress)


def _names(given: Mapping[str, str] | str) -> Mapping[str, str]:
    if not isinstance(given, str):
        return given
    return {word.partition("=")[0]: word.rpartition("=")[2] for word in given.split()}


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
