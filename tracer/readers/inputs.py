"""An input file, seen through its compression."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.storage.expansion import COMPRESSED_FILE
from hipscope.tracer.storage.part import Part
from hipscope.tracer.storage.pending import unwritten_end
from hipscope.tracer.storage.zstd import zstd

_HEAD_BYTES = 1 << 16
_READ_BYTES = 1 << 18
_PACKED_READ_BYTES = 1 << 13
_UNREADABLE = (EOFError, OSError, zlib.error, zstd.ZstdError)

Progress = Callable[[int], None]
"""Told how many more bytes of input have been read. It may raise to cancel the work."""


@dataclass(frozen=True)
class _SmallReads:
    """Keeps a decompressor from reading far ahead, so that the file's position shows how much it has used."""

    file: BufferedIOBase

    def read(self, size_bytes: int) -> bytes:
        return self.file.read(min(size_bytes, _PACKED_READ_BYTES))


@dataclass(frozen=True)
class Input:
    path: Path
    name: str
    """What reports call it. Differs from `path` for a pipe, whose content is in a temporary file."""

    @cached_property
    def compression(self) -> str | None:
        with self._open_raw() as file:
            magic = file.read(4)
        return "gzip" if magic.startswith(b"\x1f\x8b") else "zstd" if magic == b"\x28\xb5\x2f\xfd" else None

    @cached_property
    def head(self) -> bytes:
        """The first bytes, decompressed, to tell the format by."""
        head = b""
        for block in self.blocks(lambda _damage: None):
            head += block
            if len(head) >= _HEAD_BYTES:
                break
        return head[:_HEAD_BYTES]

    def blocks(self, on_damage: Callable[[str], None], progress: Progress | None = None) -> Iterator[bytes]:
        """The decompressed content in pieces. Of a cut or corrupt archive, what comes before the damage."""
        size_bytes = position = 0
        is_within_limit = not self.compression
        with self._open_raw() as raw:
            file = self._unpacked(raw)
            try:
                while block := file.read1(_READ_BYTES):
                    size_bytes += len(block)
                    if not is_within_limit and size_bytes > max(COMPRESSED_FILE.times * raw.tell(), _READ_BYTES):
                        self._require_within_limit()
                        is_within_limit = True
                    if progress:
                        progress(raw.tell() - position)
                        position = raw.tell()
                    yield block
                if end := unwritten_end(self.path, size_bytes):
                    yield end
            except _UNREADABLE as error:
                on_damage(f"Unreadable after {size_bytes:,} bytes: {error}.")

    def _require_within_limit(self) -> None:
        """Unpacks without parsing, which is far quicker. A log may well have a long run of NULs."""
        left_bytes = COMPRESSED_FILE.most_bytes(self.path.stat().st_size)
        with self._open_raw() as raw, suppress(*_UNREADABLE):
            file = self._unpacked(raw)
            while left_bytes >= 0 and (block := file.read1(_READ_BYTES)):
                left_bytes -= len(block)
        if left_bytes < 0:
            raise HipscopeError(
                f"{self.name} expands to over {COMPRESSED_FILE.times:,} times its size, far more than logs do. "
                "If it is one, decompress it first."
            )

    def _unpacked(self, raw: BufferedIOBase) -> BufferedIOBase:
        if not self.compression:
            return raw
        packed: Any = _SmallReads(raw)
        return gzip.GzipFile(fileobj=packed, mode="rb") if self.compression == "gzip" else zstd.ZstdFile(packed)

    def _open_raw(self) -> BufferedIOBase:
        try:
            return self.path.open("rb")
        except OSError as error:
            raise HipscopeError(
                f"Cannot read {self.name}: {error.strerror}. Check its name and permissions."
            ) from error


@dataclass(frozen=True)
class ReadTask:
    """Files that are read together into one part. `read` is a module-level function, so a task can be pickled."""

    inputs: tuple[Input, ...]
    read: Callable[[tuple[Input, ...], Part, Progress], None]
