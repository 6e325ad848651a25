"""What Arrow's metadata claims, read before a library acts on it.

polars and pyarrow allocate whatever size a batch states, and have no way to ask first. A failed allocation in polars
ends the process.
"""

import mmap
import struct
from collections.abc import Iterator
from pathlib import Path

_Bytes = bytes | mmap.mmap
_MAGIC = b"ARROW1"
# Field numbers in Arrow's File.fbs and Message.fbs.
_FOOTER_DICTIONARIES, _FOOTER_BATCHES = 2, 3
_MESSAGE_HEADER, _MESSAGE_BODY_BYTES = 2, 3
_BATCH_ROWS, _BATCH_COLUMNS, _BATCH_BUFFERS, _BATCH_COMPRESSION, _BATCH_TEXT_BUFFERS = range(5)
_WIDEST_VALUE_BYTES = 16


def is_compressed(metadata: bytes) -> bool:
    header = _field(metadata, _followed(metadata, 0), _MESSAGE_HEADER)
    return header is None or _field(metadata, _followed(metadata, header), _BATCH_COMPRESSION) is not None


def unpacked_bytes(path: Path) -> int:
    """About the most memory that reading an Arrow file can take. Raises ValueError if its parts do not fit together."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return sum(_batch_bytes(*batch) for batch in _batches(data))
    except (ValueError, struct.error) as error:
        raise ValueError(f"{path.name} is not a sound table") from error


def _batches(data: mmap.mmap) -> Iterator[tuple[bytes, bytes]]:
    """The metadata and the body of each."""
    footer_end = len(data) - len(_MAGIC) - 4
    footer_start = footer_end - _number(data, "<I", footer_end)
    _require(data[-len(_MAGIC) :] == _MAGIC and footer_start > 0)
    footer = data[footer_start:footer_end]
    root = _followed(footer, 0)
    _require(not _vector(footer, root, _FOOTER_DICTIONARIES, "<QI4xQ"))
    end = 0
    for start, metadata_bytes, body_bytes in _vector(footer, root, _FOOTER_BATCHES, "<QI4xQ"):
        body_start = start + metadata_bytes
        _require(end <= start and body_start + body_bytes <= footer_start)
        _require(struct.unpack_from("<iI", data, start) == (-1, metadata_bytes - 8))
        end = body_start + body_bytes
        yield data[start + 8 : body_start], data[body_start:end]


def _batch_bytes(metadata: bytes, body: bytes) -> int:
    message = _followed(metadata, 0)
    _require(_length(metadata, message, _MESSAGE_BODY_BYTES) <= len(body))
    header = _field(metadata, message, _MESSAGE_HEADER)
    _require(header is not None)
    batch = _followed(metadata, header or 0)
    rows = _length(metadata, batch, _BATCH_ROWS)
    columns = _vector(metadata, batch, _BATCH_COLUMNS, "<QQ")
    buffers = _vector(metadata, batch, _BATCH_BUFFERS, "<QQ")
    _require(bool(columns) and all(length == rows >= nulls for length, nulls in columns))
    _require(sum(count for (count,) in _vector(metadata, batch, _BATCH_TEXT_BUFFERS, "<Q")) <= len(buffers))
    _require(all(start + size <= len(body) for start, size in buffers))
    size_bytes = sum(size for _, size in buffers)
    if is_compressed(metadata):  # each buffer then begins with its unpacked size, or with -1 if it was left as it is
        claims = [_number(body, "<q", start) for start, size in buffers if size]
        _require(all(claim >= -1 for claim in claims))
        size_bytes += sum(claims)
    return max(size_bytes, rows * len(columns) * _WIDEST_VALUE_BYTES)


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError


def _number(data: _Bytes, layout: str, at: int) -> int:
    _require(at >= 0)
    return int(struct.unpack_from(layout, data, at)[0])


def _followed(flatbuffer: bytes, at: int) -> int:
    return at + _number(flatbuffer, "<I", at)


def _field(flatbuffer: bytes, table: int, number: int) -> int | None:
    """Where a field of a FlatBuffers table is, if it is present."""
    vtable = table - _number(flatbuffer, "<i", table)
    slot = 4 + 2 * number
    if slot >= _number(flatbuffer, "<H", vtable):
        return None
    offset = _number(flatbuffer, "<H", vtable + slot)
    return table + offset if offset else None


def _length(flatbuffer: bytes, table: int, number: int) -> int:
    at = _field(flatbuffer, table, number)
    return 0 if at is None else _number(flatbuffer, "<Q", at)


def _vector(flatbuffer: bytes, table: int, number: int, layout: str) -> list[tuple[int, ...]]:
    if (at := _field(flatbuffer, table, number)) is None:
        return []
    start = _followed(flatbuffer, at) + 4
    end = start + _number(flatbuffer, "<I", start - 4) * struct.calcsize(layout)
    _require(end <= len(flatbuffer))
    return list(struct.iter_unpack(layout, flatbuffer[start:end]))
