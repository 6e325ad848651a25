"""Tables as a bundle holds them: Arrow streams of four plain types, uncompressed.

Such a stream takes no more memory than its size, so the limits on a bundle's members hold for what is in them too.
"""

import struct
from pathlib import Path
from typing import IO

import polars as pl
import pyarrow as pa

from hipscope.tracer.storage.arrow_layout import is_compressed
from hipscope.tracer.tables.declared import DECLARED
from hipscope.tracer.tables.schema import Holds

_TYPE_OF_KIND = {Holds.FLOAT: pa.float64(), Holds.BOOLEAN: pa.bool_(), Holds.TEXT: pa.large_string()}
_TYPES = (pa.int64(), *_TYPE_OF_KIND.values())
_SLACK_BYTES = 1 << 16


def write_plain(source: IO[bytes], target: IO[bytes]) -> None:
    """A column of nulls is left out, as it reads back as one anyway."""
    rows = pl.read_ipc(source)
    rows = rows[[column.name for column in rows if column.null_count() < len(column)] or rows.columns]
    table = rows.to_arrow(compat_level=pl.CompatLevel.oldest())
    with pa.ipc.new_stream(target, table.schema) as writer:
        writer.write_table(table)


def rewrite_checked(stream: Path, file: Path) -> None:
    """Copies a stranger's stream to an Arrow file, or raises ValueError."""
    try:
        with pa.memory_map(str(stream)) as source:
            _rewrite(pa.ipc.MessageReader.open_stream(source), file, stream.stat().st_size)
    except (pa.ArrowException, OSError, struct.error, StopIteration) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise ValueError(f"{stream.name} is not a sound table") from error


def _rewrite(messages: pa.ipc.MessageReader, file: Path, size_bytes: int) -> None:
    schema = pa.ipc.read_schema(messages.read_next_message())
    declared = _declared_types(file.stem.rpartition("-")[0])
    is_plain = all(field.type in _TYPES and declared.get(field.name, field.type) == field.type for field in schema)
    if not is_plain or not 0 < len(schema) == len(set(schema.names)):
        raise ValueError(f"{file.stem} has columns that no table has")
    bare = pa.schema((field.name, field.type) for field in schema)  # metadata could name an extension type
    with pa.ipc.new_file(str(file), bare) as writer:
        for message in messages:
            if message.type != "record batch" or is_compressed(message.metadata.to_pybytes()):
                raise ValueError(f"{file.stem} is not a plain table")
            batch = pa.ipc.read_record_batch(message, bare)
            batch.validate(full=True)
            size_bytes -= batch.nbytes
            if size_bytes < -_SLACK_BYTES:
                raise ValueError(f"the columns of {file.stem} overlap")
            writer.write_batch(batch)


def _declared_types(table_name: str) -> dict[str, pa.DataType]:
    columns = DECLARED[table_name].columns if table_name in DECLARED else ()
    return {column.name: _TYPE_OF_KIND.get(column.holds, pa.int64()) for column in columns}
