"""Reads files again as they grow: nothing of one that has not changed, and of a log or a recording only its end."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path
from typing import BinaryIO, Protocol

from hipscope.tracer.base.encodings import encoding_of
from hipscope.tracer.readers.inputs import Input, Progress, ReadTask
from hipscope.tracer.readers.text import decoding
from hipscope.tracer.readers.text.context import TextSource
from hipscope.tracer.readers.text.json_lines import is_json
from hipscope.tracer.readers.text_logs import TextReader, read_text
from hipscope.tracer.storage.part import Part
from hipscope.tracer.storage.record_files import MAGIC, earlier_pieces, has_pending, has_writer

MARGIN_BYTES = 1 << 18
"""How far the rest of a broken line is looked for."""
_BLOCK_BYTES = 1 << 18
_END_SHARE = 64  # the end that is read each time may be this small a part of the log, so that its batches stay few


class _Growing(Protocol):
    def has_only_grown(self) -> bool: ...
    def read_on(self, progress: Progress) -> Part: ...


class Follower:
    """Remembers what was read. Parts that it has given out never change."""

    def __init__(self) -> None:
        self._parts: dict[ReadTask, tuple[object, Part]] = {}
        self._logs: dict[ReadTask, _Growing] = {}
        self._scratch = tempfile.TemporaryDirectory(prefix="hipscope-", ignore_cleanup_errors=True)

    def read(self, task: ReadTask, progress: Progress, *, is_large: bool) -> Part:
        stats = [file.path.stat() for file in task.inputs]
        state = [(stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in stats]
        known_state, part = self._parts.get(task, (None, None))
        # A process writes its latest records to a file beside the one that is named.
        if part is not None and state == known_state and not has_pending(task.inputs[0].path):
            progress(sum(stat.st_size for stat in stats))
            return part
        log = self._logs.pop(task, None)  # if the reading is cancelled, it is of no more use
        if kind := _growing_kind(task):
            if log is None or not log.has_only_grown():
                log = kind(task.inputs[0], self._new_folder())
            part, self._logs[task] = log.read_on(progress), log
        else:
            part = Part(self._new_folder() if is_large else None)
            if part.folder:
                weakref.finalize(part, shutil.rmtree, part.folder, ignore_errors=True)
            task.read(task.inputs, part, progress)
        self._parts[task] = state, part
        return part

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch.name))


def _growing_kind(task: ReadTask) -> Callable[[Input, Path], _Growing] | None:
    """A recording that has ended is read anew, since its source lines come last. --keep-last drops its start."""
    file = task.inputs[0]
    if task.read is read_text:
        return _GrowingLog if _can_be_read_in_pieces(file) else None
    if file.head.startswith(MAGIC) and has_writer(file.path) and not earlier_pieces(file.path):
        from hipscope.tracer.readers.recording.growing import GrowingRecording  # it loads numpy

        return GrowingRecording if file.path.stat().st_size > MARGIN_BYTES else None
    return None


def _can_be_read_in_pieces(file: Input) -> bool:
    """A short one is not worth it, and its head, which says how to decode it, may yet change."""
    is_plain = encoding_of(file.head) != "utf-16" and b"\n" in file.head and not is_json(file.head)
    return is_plain and not file.is_compressed and file.path.stat().st_size > MARGIN_BYTES


class _GrowingLog:
    """One reader stops short of the end, where later lines can change nothing. A copy of it reads the rest."""

    def __init__(self, file: Input, folder: Path) -> None:
        self._path, self._head = file.path, file.head
        part = Part(folder)
        self._reader = TextReader(part, TextSource(part, file.name), file.head)
        self._settled_bytes = 0
        self._before = b""
        """The last of the settled bytes."""

    def has_only_grown(self) -> bool:
        """False if it was rotated, or written anew by another run."""
        with self._path.open("rb") as file:
            head = file.read(len(self._head))
            return head == self._head and _margin_before(file, self._settled_bytes) == self._before

    def read_on(self, progress: Progress) -> Part:
        progress(self._settled_bytes)
        with self._path.open("rb") as file:
            size_bytes = file.seek(0, os.SEEK_END)
            longest_end_bytes = min(self._settled_bytes // _END_SHARE, decoding.CHUNK_BYTES) + 4 * MARGIN_BYTES
            if size_bytes - self._settled_bytes > longest_end_bytes:
                self._settle(file, size_bytes - MARGIN_BYTES, progress)
            reader = deepcopy(self._reader)
            reader.part.go_on_in_memory()
            reader.read(_blocks(file, self._settled_bytes, size_bytes, progress), self._before)
        reader.finish()
        return reader.part

    def _settle(self, file: BinaryIO, near: int, progress: Progress) -> None:
        file.seek(near)
        if file.readline(MARGIN_BYTES).endswith(b"\n"):
            stop, after = file.tell(), file.read(MARGIN_BYTES)
            self._reader.read(_blocks(file, self._settled_bytes, stop, progress), self._before, after)
            self._settled_bytes, self._before = stop, _margin_before(file, stop)


def _margin_before(file: BinaryIO, offset: int) -> bytes:
    return file.read(offset - file.seek(max(offset - MARGIN_BYTES, 0)))


def _blocks(file: BinaryIO, start: int, stop: int, progress: Progress) -> Iterator[bytes]:
    file.seek(start)
    while block := file.read(min(_BLOCK_BYTES, stop - file.tell())):
        progress(len(block))
        yield block
