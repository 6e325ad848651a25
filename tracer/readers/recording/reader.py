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
from hipscope.tracer.readers.text_logs import read_lines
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
    source = TextSource(part, file.name, RECORDING)
    if file.is_compressed:
        source.about.recognised = False
        source.about.damage.append("This is a recording that was compressed. Decompress it first.")
        return
    with open_records(file.path) as records:
        reader = _Reader(source, records)
        read_lines(source, part, reader.lines(progress))
    if records.is_running:
        quiet_ns = max(time.time_ns() - file.path.stat().st_mtime_ns, 0)
        source.add(PROCESS_FACTS, pl.DataFrame({"process": [0], "running_at_ns": [reader.last_ns + quiet_ns]}))
        source.about.damage.append("Its process is still running, so this is the run so far.")
    may_capture = any("BeginCapture" in function.name for function in reader.definitions.functions.values())
    if reader.has_unsent_launches and DISPATCHES.name not in part.batches and not may_capture:
        source.about.damage.append(_NO_PACKETS)
    for digest in {kernel.code for kernel in reader.definitions.kernels.values()}:
        if digest and (packed := saved_code(file.path.parent, digest)):
            part.add_code(digest, packed)


class _Reader:
    def __init__(self, source: TextSource, records: Records) -> None:
        self._source, self._records = source, records
        self.last_ns = 0
        self.has_unsent_launches = False
        self.definitions = Definitions()
        for batch in batches(sound_blocks(records)):  # first, since the launcher adds source lines at the end
            self.definitions.add(batch.texts(Kind.DEFINITION))
        first = next(sound_blocks(records), Block(0, b"", b""))
        source.processes = OneProcess(first.pid or None)
        source.declare([0], Shows.RECORDS)
        if any(function.domain == "hip" for function in self.definitions.functions.values()):
            source.declare([0], _ALL_CALLS | (Shows.NOTHING if first.holds_survivors else Shows.START))

    def lines(self, progress: Progress) -> Iterator[bytes]:
        """Adds the other records to their tables as it goes."""
        calls, kernels, blocks = Calls(self.definitions), Kernels(self.definitions), Blocks(self.definitions)
        for batch in batches(sound_blocks(self._records)):
            self._add_calls(calls.read(batch))
            self._add(DISPATCHES, kernels.dispatches(batch, calls))
            self._add(GRAPH_NODES, nodes := kernels.nodes(batch, calls))
            self.has_unsent_launches |= nodes["node_address"].has_nulls()
            self._add(KERNEL_ARGS, kernels.arguments(batch))
            self._add(MEMORY_EVENTS, blocks.read(batch))
            self._add(TOUCHES, touches(batch, calls, self.definitions))
            self.last_ns = max(self.last_ns, batch.latest_ns)
            progress(batch.heads.nbytes + len(batch.payloads))
            yield batch.lines()
        self._add_calls(calls.unfinished())
        self._add(DISPATCHES, kernels.untimed())
        self._add(STACKS, self.definitions.stacks())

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
