"""An input file, seen through its compression."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from io import BufferedIOBase
from pathlib import Path

from tracer.agent.pending import unwritten_end
from tracer.errors import HipscopeError
from tracer.storage.part import Part
from tracer.storage.zstd import zstd

_HEAD_BYTES = 1 << 16
_READ_BYTES = 1 << 18
# Real logs shrink by up to about 100 times with gzip, and a log of one repeated line by 10,000 with zstd.
MAX_EXPANSION = 20_000
_EXPANSION_FREE_BYTES = 1 << 28

Progress = Callable[[int], None]
"""Told how many more bytes of input have been read. It may raise to cancel the work."""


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
        limit = max(self.path.stat().st_size * MAX_EXPANSION, _EXPANSION_FREE_BYTES) if self.compression else None
        with self._open_raw() as raw:
            file: BufferedIOBase = raw
            if self.compression:
                file = gzip.GzipFile(fileobj=raw) if self.compression == "gzip" else zstd.ZstdFile(raw)
            try:
                while block := file.read1(_READ_BYTES):
                    size_bytes += len(block)
                    if limit and size_bytes > limit:
                        raise HipscopeError(
                            f"{self.name} expands to over {MAX_EXPANSION:,} times its size, which no log does. "
                            "If it is one, decompress it first."
                        )
                    if progress:
                        progress(raw.tell() - position)
                        position = raw.tell()
                    yield block
                if end := unwritten_end(self.path, size_bytes):
                    yield end
            except (EOFError, OSError, zlib.error, zstd.ZstdError) as error:
                on_damage(f"Unreadable after {size_bytes:,} bytes: {error}.")

    def _open_raw(self) -> BufferedIOBase:
        try:
            return self.path.open("rb")
        except OSError as error:
            raise HipscopeError(
                f"Cannot read {self.name}: {error.strerror}. Check its name and permissions."
            ) from error


@dataclass(frozen=True)
class Job:
    """Files that are read together into one part. `read` is a module-level function, so a job can be pickled."""

    inputs: tuple[Input, ...]
    read: Callable[[tuple[Input, ...], Part, Progress], None]
