"""A source's text, kept as zstd frames of whole lines so that any line can be had without reading the rest."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.base.zstd import zstd

_FRAME_BYTES = 1 << 20
_MOST_FRAME_LINES = _FRAME_BYTES + 1
_LARGEST_FRAME_BYTES = 1 << 25


class Frame(NamedTuple):
    first_line: int
    offset: int
    size_bytes: int


def pieces(block: bytes) -> Iterator[bytes]:
    """Cuts whole lines into the texts of frames."""
    start = 0
    while start < len(block):
        end = block.find(b"\n", start + _FRAME_BYTES) + 1 or len(block)
        yield block[start:end]
        start = end


def pack(piece: bytes) -> bytes:
    return zstd.compress(piece, level=-2)


def line_count(piece: bytes) -> int:
    """`replace` finds the ends of a log's long lines in half the time that `count` takes."""
    return len(piece) - len(piece.replace(b"\n", b"")) + (not piece.endswith(b"\n"))


@dataclass(eq=False)
class LineStore:
    """The frames are in the file `path`, which `zstd -d` can read too, or in memory if there is no path."""

    path: Path | None = None
    frames: list[Frame] = field(default_factory=list)
    count: int = 0
    _memory_from: int | None = None
    """The offset from which frames are in memory although there is a path."""
    _memory: bytearray = field(default_factory=bytearray, repr=False)

    def append(self, block: bytes) -> None:
        """Adds whole lines. Only the last block of a source may lack its final newline."""
        for piece in pieces(block):
            self.add_frame(pack(piece), line_count(piece))

    def add_frame(self, packed: bytes, lines: int) -> None:
        self.frames.append(Frame(self.count + 1, self._size_bytes, len(packed)))
        self.count += lines
        if self.path is None or self._memory_from is not None:
            self._memory += packed
        else:
            with self.path.open("ab") as file:
                file.write(packed)

    def go_on_in_memory(self) -> None:
        if self.path is not None:
            self._memory_from = self._size_bytes

    @property
    def _size_bytes(self) -> int:
        return self.frames[-1].offset + self.frames[-1].size_bytes if self.frames else 0

    def is_sound(self) -> bool:
        """Whether the frames follow each other and lie within the file, as a manifest only claims."""
        line, offset = 1, 0
        next_lines = [*(frame.first_line for frame in self.frames), self.count + 1][1:]
        for frame, next_line in zip(self.frames, next_lines, strict=True):
            if frame[:2] != (line, offset) or frame.size_bytes <= 0 or not 0 < next_line - line <= _MOST_FRAME_LINES:
                return False
            line, offset = next_line, offset + frame.size_bytes
        return line == self.count + 1 and offset <= (self.path.stat().st_size if self.path else 0)

    def copied_to(self, path: Path) -> "LineStore":
        with path.open("wb") as file:
            file.writelines(map(self._packed, self.frames))
        return LineStore(path, list(self.frames), self.count)

    def _packed(self, frame: Frame) -> bytes:
        start = frame.offset - (self._memory_from or 0)
        if self.path is None or (self._memory_from is not None and start >= 0):
            return bytes(self._memory[start : start + frame.size_bytes])
        with self.path.open("rb") as file:
            file.seek(frame.offset)
            return file.read(min(frame.size_bytes, _LARGEST_FRAME_BYTES))

    def _unpacked(self, frame: Frame) -> bytes:
        try:
            return zstd.ZstdDecompressor().decompress(self._packed(frame), _LARGEST_FRAME_BYTES)
        except (OSError, zstd.ZstdError) as error:
            raise HipscopeError(f"{self.path} is damaged ({error}). Copy or import the capture again.") from error

    def blocks(self, from_line: int = 1) -> Iterator[tuple[int, bytes]]:
        """The text in pieces of whole lines, each with its first line's number, from the piece with `from_line`."""
        for frame in self.frames[self._frame_index(from_line) :]:
            yield frame.first_line, self._unpacked(frame)

    def lines(self, first: int, count: int = 1) -> list[str]:
        """Up to `count` lines from line `first`, as they are in the source: escapes included, line ends not."""
        found: list[str] = []
        for index in range(self._frame_index(first), len(self.frames)):
            start = max(first - self.frames[index].first_line, 0)
            found += _lines_of(self, self.frames[index])[start : start + count - len(found)]
            if len(found) == count:
                break
        return found

    def _frame_index(self, line: int) -> int:
        return max(bisect_right(self.frames, line, key=lambda frame: frame.first_line) - 1, 0)


@lru_cache(maxsize=16)
def _lines_of(store: LineStore, frame: Frame) -> list[str]:
    text = store._unpacked(frame).decode("utf-8", "replace")
    return [line.removesuffix("\r") for line in text.removesuffix("\n").split("\n", _MOST_FRAME_LINES)]
