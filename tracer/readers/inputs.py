"""An input file, seen through its compression."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from types import ModuleType

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.base.expansion import COMPRESSED_FILE
from hipscope.tracer.base.zstd import zstd
from hipscope.tracer.storage.part import Part

_HEAD_BYTES = 1 << 16
_READ_BYTES = 1 << 18
_PACKED_READ_BYTES = 1 << 13
_UNREADABLE = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)
# By a regular expression for the first bytes. pzstd begins with a frame that is to be skipped.
_DECOMPRESSORS: dict[bytes, ModuleType] = {
    rb"\x1f\x8b": gzip,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd,
    rb"\xfd7zXZ\0": lzma,
    rb"BZh[1-9]1AY&SY": bz2,
}
_MAGIC_BYTES = 10

Progress = Callable[[int], None]
"""Told how many more bytes of input have been read. It may raise to cancel the work."""


@dataclass(frozen=True)
class _SmallReads:
    """Keeps a decompressor from reading far ahead, so that the file's position shows how much it has used."""

    file: BufferedIOBase

    def read(self, size_bytes: int) -> bytes:
        return self.file.read(min(size_bytes, _PACKED_READ_BYTES))


def _decompressor(raw: BufferedReader) -> ModuleType | None:
    magic = raw.peek(_MAGIC_BYTES)
    return next((module for start, module in _DECOMPRESSORS.items() if re.match(start, magic)), None)


def _unpacked(raw: BufferedReader) -> BufferedIOBase:
    module = _decompressor(raw)
    return module.open(_SmallReads(raw), "rb") if module else raw


@dataclass(frozen=True)
class Input:
    path: Path
    name: str
    """What reports call it. Differs from `path` for a pipe, whose content is in a temporary file."""

    @property
    def is_compressed(self) -> bool:
        with self._open_raw() as raw:
            return _decompressor(raw) is not None

    @cached_property
    def head(self) -> bytes:
        """The first bytes, decompressed, to tell the format by."""
        return self.start(_HEAD_BYTES)

    def start(self, size_bytes: int) -> bytes:
        start = b""
        for block in self.blocks(lambda _damage: None):
            start += block
            if len(start) >= size_bytes:
                break
        return start[:size_bytes]

    def blocks(self, on_damage: Callable[[str], None], progress: Progress | None = None) -> Iterator[bytes]:
        """The decompressed content in pieces. Of a cut or corrupt archive, what comes before the damage."""
        size_bytes = position = 0
        is_within_limit = not self.is_compressed
        with self._open_raw() as raw:
            file = _unpacked(raw)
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
            except _UNREADABLE as error:
                on_damage(f"Unreadable after {size_bytes:,} bytes: {error}.")

    def _require_within_limit(self) -> None:
        """Unpacks without parsing, which is far quicker. A log may well have a long run of NULs."""
        left_bytes = COMPRESSED_FILE.most_bytes(self.path.stat().st_size)
        with self._open_raw() as raw, suppress(*_UNREADABLE):
            file = _unpacked(raw)
            while left_bytes >= 0 and (block := file.read1(_READ_BYTES)):
                left_bytes -= len(block)
        if left_bytes < 0:
            raise HipscopeError(
                f"{self.name} expands to over {COMPRESSED_FILE.times:,} times its size, far more than logs do. "
                "If it is one, decompress it first."
            )

    def _open_raw(self) -> BufferedReader:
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
