"""Drives the line readers over one text file."""

import polars as pl

from tracer.readers.agent import AgentReader
from tracer.readers.blas.libraries import LibraryReader
from tracer.readers.blas.tensile import TensileReader
from tracer.readers.inputs import Input, Progress
from tracer.readers.runtime.prefix import split_runtime_lines
from tracer.readers.runtime.reader import RuntimeReader
from tracer.readers.text import decoding
from tracer.readers.text.context import LineReader, TextSource
from tracer.readers.text.notices import NOTICES
from tracer.readers.text.wrappers import unwrap
from tracer.storage.part import Part
from tracer.tables.events import MESSAGES, PROCESSES

LINE_READERS: tuple[type[LineReader], ...] = (AgentReader, TensileReader, LibraryReader)


def read_text(inputs: tuple[Input, ...], part: Part, progress: Progress) -> None:
    (file,) = inputs
    reader = TextReader(part, file.name)
    on_damage = reader.source.about.damage.append
    blocks = decoding.as_utf8(file.blocks(on_damage, progress), file.head)
    for chunk in decoding.chunks(blocks, on_damage, decoding.CHUNK_BYTES):
        reader.read(chunk)
    reader.finish()


class TextReader:
    def __init__(self, part: Part, name: str) -> None:
        self.source = TextSource(part, name)
        self.source.about.recognised = False
        self._part = part
        self._runtime = RuntimeReader(self.source)
        self._awake: dict[type[LineReader], LineReader] = {}
        self._known = "|".join(f"(?:{pattern})" for pattern in (NOTICES, *(kind.signature for kind in LINE_READERS)))

    def read(self, chunk: bytes) -> None:
        store = self.source.about.lines
        assert store is not None
        lines = decoding.split_lines(chunk, store.count + 1)
        store.append(chunk)
        self._part.id_limit = store.count + 1
        if lines.is_empty():
            return
        runtime, others = split_runtime_lines(lines)
        others = unwrap(others.lazy()).with_columns(known=pl.col("text").str.contains(self._known)).collect()
        runtime, others = self._with_processes(runtime, others)
        self.source.about.recognised |= not runtime.is_empty() or others["known"].any()
        self._runtime.read(runtime)
        if not others.is_empty():
            self._read_others(others)

    def _with_processes(self, runtime: pl.DataFrame, others: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        keys = pl.concat(
            [
                runtime.select("line", "label", "pid", known=True, from_runtime=True),
                others.select("line", "label", pid=pl.lit(None, pl.Int64), known="known", from_runtime=False),
            ]
        ).sort("line")
        process = self.source.processes.assign(keys)
        return (
            runtime.with_columns(process.filter(keys["from_runtime"]), id="line"),
            others.with_columns(process.filter(~keys["from_runtime"]), id="line"),
        )

    def _read_others(self, others: pl.DataFrame) -> None:
        known = others.filter("known")["text"]
        lines = others.filter(pl.col("text") != "").select("id", "line", "process", "text", "torn")
        for kind in LINE_READERS:
            if kind not in self._awake and not known.is_empty() and known.str.contains(kind.signature).any():
                self._awake[kind] = kind(self.source)
            if kind in self._awake and not lines.is_empty():
                lines = self._awake[kind].read(lines)
        is_rocm = pl.col("text").str.contains(self._known)
        messages = lines.with_columns(origin=pl.when(is_rocm).then(pl.lit("rocm")).otherwise(pl.lit("unknown")))
        self.source.about.unknown += int((messages["origin"] == "unknown").sum())
        self.source.add(MESSAGES, messages)

    def finish(self) -> None:
        self._runtime.finish()
        for reader in self._awake.values():
            reader.finish()
        processes = self.source.processes.table()
        self.source.add(PROCESSES, processes.join(self._runtime.process_facts(), on="process", how="left"))
