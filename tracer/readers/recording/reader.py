"""Drives the reading of one process's records. Its text goes to the readers of logs, with a blank line for the rest."""

import time
from collections.abc import Iterator

import polars as pl

from hipscope.tracer.readers.inputs import Input, Progress
from hipscope.tracer.readers.recording.batches import batches, sound_blocks
from hipscope.tracer.readers.recording.blocks import Blocks
from hipscope.tracer.readers.recording.calls import Calls
from hipscope.tracer.readers.recording.collectives import collectives, destructions
from hipscope.tracer.readers.recording.definitions import Definitions, looked_up
from hipscope.tracer.readers.recording.kernels import Kernels
from hipscope.tracer.readers.recording.touches import touches
from hipscope.tracer.readers.text.context import TextSource
from hipscope.tracer.readers.text.processes import OneProcess
from hipscope.tracer.readers.text_logs import TextReader
from hipscope.tracer.storage.code import saved_code
from hipscope.tracer.storage.part import Part
from hipscope.tracer.storage.record_lines import RECORDING
from hipscope.tracer.storage.records import Block, Kind, Records, open_records
from hipscope.tracer.tables.agent import CALL_NOTES, PROCESS_FACTS
from hipscope.tracer.tables.collectives import COLLECTIVES, COMMUNICATOR_CHANGES
from hipscope.tracer.tables.events import CALLS, DISPATCHES, GRAPH_NODES, KERNEL_ARGS, MEMORY_EVENTS, STACKS
from hipscope.tracer.tables.host import TOUCHES
from hipscope.tracer.tables.schema import Table
from hipscope.tracer.tables.shows import Shows

_ALL_CALLS = Shows.CALLS | Shows.CALL_TIMES | Shows.KERNELS | Shows.ARGUMENTS | Shows.FULL_LOG
_NO_PACKETS = "It has launches, but no kernel was seen to reach the GPU. Try --layer logs, and please report it."


def read_recording(file: Input, part: Part, progress: Progress) -> None:
    if file.is_compressed:
        source = TextSource(part, file.name, RECORDING)
        source.about.recognised = False
        source.about.damage.append("This is a recording that was compressed. Decompress it first.")
        return
    with open_records(file.path) as records:
        reader = RecordingReader(file, part)
        reader.read(records, progress)
    reader.finish(is_running=records.is_running)


class RecordingReader:
    """A deep copy of it goes on from the same place."""

    def __init__(self, file: Input, part: Part) -> None:
        self.part, self._path = part, file.path
        self._source = TextSource(part, file.name, RECORDING)
        self._text = TextReader(part, self._source, b"\n")
        self._last_ns, self._next_line = 0, 1
        self._has_unsent_launches = False
        self._first: Block | None = None
        self.definitions = Definitions()
        self._calls: Calls | None = None
        self._kernels: Kernels | None = None

    def read(self, records: Records, progress: Progress) -> None:
        for batch in batches(sound_blocks(records)):  # first, since the launcher adds source lines at the end
            self.definitions.add(batch.texts(Kind.DEFINITION))
        if self._first is None:
            self._first = next(sound_blocks(records), Block(0, b"", b""))
            self._source.processes = OneProcess(self._first.pid or None)
        self._source.declare([0], Shows.RECORDS)
        if any(function.domain == "hip" for function in self.definitions.functions.values()):
            self._source.declare([0], _ALL_CALLS | (Shows.NOTHING if self._first.holds_survivors else Shows.START))
        self._text.read(self._lines(records, progress))

    def finish(self, *, is_running: bool) -> None:
        source, definitions = self._source, self.definitions
        if self._calls and self._kernels:
            self._add_calls(self._calls.unfinished())
            self._add(DISPATCHES, self._kernels.untimed())
        self._add(STACKS, definitions.stacks())
        self._text.finish()
        if is_running:
            quiet_ns = max(time.time_ns() - self._path.stat().st_mtime_ns, 0)
            source.add(PROCESS_FACTS, pl.DataFrame({"process": [0], "running_at_ns": [self._last_ns + quiet_ns]}))
            source.about.damage.append("Its process is still running, so this is the run so far.")
        may_capture = any("BeginCapture" in function.name for function in definitions.functions.values())
        if self._has_unsent_launches and DISPATCHES.name not in self.part.batches and not may_capture:
            source.about.damage.append(_NO_PACKETS)
        for digest in {kernel.code for kernel in definitions.kernels.values()}:
            if digest and (packed := saved_code(self._path.parent, digest)):
                self.part.add_code(digest, packed)

    def _lines(self, records: Records, progress: Progress) -> Iterator[bytes]:
        """Adds the other records to their tables as it goes."""
        calls = self._calls = Calls(self.definitions, self._calls)
        kernels = self._kernels = Kernels(self.definitions, self._kernels)
        blocks = Blocks(self.definitions)
        for batch in batches(sound_blocks(records), self._next_line):
            self._add_calls(calls.read(batch))
            self._add(DISPATCHES, kernels.dispatches(batch, calls))
            self._add(GRAPH_NODES, nodes := kernels.nodes(batch, calls))
            self._has_unsent_launches |= nodes["node_address"].has_nulls()
            self._add(KERNEL_ARGS, kernels.arguments(batch))
            self._add(MEMORY_EVENTS, blocks.read(batch))
            self._add(TOUCHES, touches(batch, calls, self.definitions))
            self._last_ns, self._next_line = max(self._last_ns, batch.latest_ns), batch.next_line
            progress(batch.heads.nbytes + len(batch.payloads))
            yield batch.lines()

    def _add_calls(self, calls: pl.DataFrame) -> None:
        if not calls.is_empty():
            self._add(CALLS, calls)
            library_calls = calls.filter(pl.col("domain") != "hip")
            self._add(CALL_NOTES, library_calls.select("id", "line", "thread", "name", kind=pl.lit("enter")))
            self._add(COLLECTIVES, collectives(library_calls))
            self._add(COMMUNICATOR_CHANGES, destructions(library_calls))

    def _add(self, table: Table, rows: pl.DataFrame) -> None:
        if "thread" in rows.columns:
            rows = rows.with_columns(looked_up(pl.col("thread"), self.definitions.threads, pl.Int64))
        if not rows.is_empty():
            self._source.add(table, rows.with_columns(process=pl.lit(0, pl.Int64)))
