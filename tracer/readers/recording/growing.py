"""Reads only the new blocks of a process that is still being recorded."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from hipscope.tracer.readers.inputs import Input, Progress
from hipscope.tracer.readers.recording.reader import RecordingReader
from hipscope.tracer.storage.part import Part
from hipscope.tracer.storage.records import open_records

LONGEST_END_BYTES = 1 << 20
"""Up to this much is read again each time, so that the batches stay few."""


class GrowingRecording:
    def __init__(self, file: Input, folder: Path) -> None:
        self._path = file.path
        self._reader = RecordingReader(file, Part(folder))
        self._settled_bytes = 0
        self._head = file.head

    def has_only_grown(self) -> bool:
        with self._path.open("rb") as file:
            return file.read(len(self._head)) == self._head

    def read_on(self, progress: Progress) -> Part:
        progress(self._settled_bytes)
        with open_records(self._path) as records:
            # Even if it has just ended or begun another piece, which the next reading will see.
            new = replace(records, pieces=records.pieces[:1], pending=None, is_running=True)
            new = replace(new, skipped_bytes=self._settled_bytes)
            if (size_bytes := sum(block.size_bytes for block in new.blocks())) > LONGEST_END_BYTES:
                self._reader.read(new, progress)
                self._settled_bytes += size_bytes
            reader = deepcopy(self._reader)
            reader.part.go_on_in_memory()
            reader.read(replace(new, skipped_bytes=self._settled_bytes), progress)
        reader.finish(is_running=True)
        return reader.part
