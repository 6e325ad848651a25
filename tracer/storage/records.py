"""The file of records that the agent writes for a process, as blocks. native/sink.c writes them."""

import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import BinaryIO

import numpy as np

from hipscope.tracer.storage.record_files import MAGIC, earlier_pieces, has_pending, has_writer, pending_path

HEAD = np.dtype([("kind_and_time", "<u8"), ("depth_and_value", "<u4"), ("thread", "<u2"), ("words", "<u2")])
TIME_BITS, VALUE_BITS, WORD_BYTES = 59, 24, 8
_HEADER = struct.Struct("<8sIIIIQ")
_PENDING_OFFSET = struct.Struct("<Q")
_PENDING_HEADS = 4096 + 256
_LARGEST_BLOCK_BYTES = 1 << 20


class Kind(IntEnum):
    """native/agent.h says what each holds."""

    TEXT = 1
    DEFINITION = 2
    CALL = 3
    RETURN = 4
    DISPATCH = 5
    NODE = 6
    RAN = 7
    TOUCH = 8
    BLOCK = 12


@dataclass(frozen=True)
class Block:
    pid: int
    heads: bytes
    payloads: bytes
    holds_survivors: bool = False
    """Copies of earlier records, with which a piece begins."""

    @classmethod
    def of_texts(cls, pid: int, texts: Iterable[tuple[Kind, str]]) -> "Block":
        heads, payloads = [], []
        for kind, text in texts:
            data = text.encode(errors="replace")[: _LARGEST_BLOCK_BYTES // 32]
            payloads.append(data + bytes(WORD_BYTES - len(data) % WORD_BYTES))
            heads.append((kind << TIME_BITS, 0, 0, len(payloads[-1]) // WORD_BYTES))
        return cls(pid, np.array(heads, HEAD).tobytes(), b"".join(payloads))

    @property
    def size_bytes(self) -> int:
        return _HEADER.size + len(self.heads) + len(self.payloads)

    @property
    def checksum(self) -> int:
        return sum(int(np.frombuffer(data, "<u8").sum()) for data in (self.heads, self.payloads)) % 2**64

    @property
    def is_consistent(self) -> bool:
        return int(np.frombuffer(self.heads, HEAD)["words"].sum()) * WORD_BYTES == len(self.payloads)

    def __bytes__(self) -> bytes:
        fill = len(self.heads) // HEAD.itemsize, len(self.payloads) // WORD_BYTES
        return _HEADER.pack(MAGIC, *fill, self.pid, self.holds_survivors, self.checksum) + self.heads + self.payloads


class DamagedError(Exception):
    """What follows in the file cannot be read."""


@dataclass(frozen=True)
class Records:
    """What a process had recorded at one moment. It can be read again and again, while the process goes on."""

    pieces: list[tuple[BinaryIO, int]]
    """Each with its size, the oldest first."""
    pending: Block | None
    is_running: bool
    skipped_bytes: int = 0
    """Of the first piece. A block begins there."""

    def blocks(self) -> Iterator[Block]:
        """Raises DamagedError after the last sound one."""
        for index, (file, size_bytes) in enumerate(self.pieces):
            file.seek(0 if index else self.skipped_bytes)
            while file.tell() < size_bytes:
                block = _read_block(file, size_bytes)
                if block is None and self.is_running and index == len(self.pieces) - 1:
                    return  # it is being written
                if block is None:
                    raise DamagedError
                if index == 0 or not block.holds_survivors:
                    yield block
        if self.pending and not self.pending.holds_survivors:
            yield self.pending


def _read_block(file: BinaryIO, size_bytes: int) -> Block | None:
    if len(header := file.read(_HEADER.size)) < _HEADER.size:
        return None
    magic, count, words, pid, holds_survivors, checksum = _HEADER.unpack(header)
    sizes = count * HEAD.itemsize, words * WORD_BYTES
    if magic != MAGIC or sum(sizes) > min(size_bytes - file.tell(), _LARGEST_BLOCK_BYTES):
        return None
    block = Block(pid, file.read(sizes[0]), file.read(sizes[1]), bool(holds_survivors))
    is_whole = (len(block.heads), len(block.payloads)) == sizes
    return block if is_whole and block.checksum == checksum and block.is_consistent else None


@contextmanager
def open_records(path: Path) -> Iterator[Records]:
    with ExitStack() as files:
        is_running = has_writer(path)
        opened = [files.enter_context(path.open("rb"))]
        for piece in reversed(earlier_pieces(path)):
            try:
                opened.insert(0, files.enter_context(piece.open("rb")))
            except FileNotFoundError:  # the process has just dropped it
                break
        # The process may have moved on to a new piece meanwhile.
        last = next(
            index for index, file in enumerate(opened) if os.path.sameopenfile(file.fileno(), opened[-1].fileno())
        )
        pieces: list[tuple[BinaryIO, int]] = [(file, os.fstat(file.fileno()).st_size) for file in opened[: last + 1]]
        pending = None if is_running else _pending(path, pieces[-1][1])
        if pending:
            pieces[-1] = pieces[-1][0], pending[0]
        yield Records(pieces, pending and pending[1], is_running)


def _pending(path: Path, size_bytes: int) -> tuple[int, Block] | None:
    """The block that never reached the file, or not all of it, and where it belongs."""
    if not has_pending(path):
        return None
    with suppress(OSError, struct.error), pending_path(path).open("rb") as file:
        (offset,) = _PENDING_OFFSET.unpack(file.read(_PENDING_OFFSET.size))
        magic, count, words, pid, holds_survivors, _ = _HEADER.unpack(file.read(_HEADER.size))
        heads = file.read(_PENDING_HEADS * HEAD.itemsize)[: count * HEAD.itemsize]
        payloads = file.read(min(words * WORD_BYTES, _LARGEST_BLOCK_BYTES))
        block = Block(pid, heads, payloads, bool(holds_survivors))
        if magic == MAGIC and count and offset <= size_bytes and len(heads) == count * HEAD.itemsize:
            return (offset, block) if block.is_consistent else None
    return None


def write_pending(path: Path) -> None:
    """Gives the file of a process that has ended its last block."""
    with path.open("rb+") as file:
        if pending := _pending(path, file.seek(0, os.SEEK_END)):
            file.seek(pending[0])
            file.write(b"" if pending[1].holds_survivors else bytes(pending[1]))
            file.truncate()
    pending_path(path).unlink(missing_ok=True)
