"""Drives the line readers over one text file."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

import polars as pl

from hipscope.tracer.readers.agent import AgentReader
from hipscope.tracer.readers.blas.libraries import LibraryReader
from hipscope.tracer.readers.blas.tensile import TensileReader
from hipscope.tracer.readers.broken.edges import edge_of
from hipscope.tracer.readers.broken.marks import MARKS, Tally, with_malformed
from hipscope.tracer.readers.broken.mending import Chunk, follows_broken_lines, mended, surrounded
from hipscope.tracer.readers.collectives.rccl_log import RcclReader, rejoined
from hipscope.tracer.readers.collectives.watchdog import WatchdogReader
from hipscope.tracer.readers.inputs import Input, Progress
from hipscope.tracer.readers.runtime.prefix import split_runtime_lines
from hipscope.tracer.readers.runtime.reader import RuntimeReader
from hipscope.tracer.readers.runtime.records import Records, parse
from hipscope.tracer.readers.runtime.untimed import with_prefixes
from hipscope.tracer.readers.text import decoding
from hipscope.tracer.readers.text.context import LineReader, TextSource
from hipscope.tracer.readers.text.json_lines import without_json
from hipscope.tracer.readers.text.notices import Vendor, for_polars
from hipscope.tracer.readers.text.wrappers import unwrap
from hipscope.tracer.rocm.notices import CUDA_WORDING, NOTICES
from hipscope.tracer.storage.lines import LineStore, line_count, pack, pieces
from hipscope.tracer.storage.part import Part
from hipscope.tracer.tables.events import MESSAGES, PROCESSES

LINE_READERS: tuple[type[LineReader], ...] = (AgentReader, TensileReader, LibraryReader, RcclReader, WatchdogReader)
_OF_ROCM = "|".join(f"(?:{pattern})" for pattern in (for_polars(NOTICES), *(kind.signature for kind in LINE_READERS)))
_KNOWN = f"{_OF_ROCM}|{for_polars(CUDA_WORDING)}"
# What ROCm prints on a line of its own, and never within one of the runtime's.
_FRESH_LINE = "|".join(("Memory access fault|HW Exception", *(f"(?:{kind.signature})" for kind in LINE_READERS)))
_PIECE_BYTES = 1 << 19
_MOST_THREADS = 4  # each holds a chunk, and one thread assembles them all


@dataclass(frozen=True)
class _Parsed:
    frames: list[tuple[bytes, int]]
    """The chunk's text, compressed, in pieces with their numbers of lines."""
    runtime: Records | None
    others: pl.DataFrame
    marks: pl.DataFrame


def read_text(inputs: tuple[Input, ...], part: Part, progress: Progress) -> None:
    (file,) = inputs
    source = TextSource(part, file.name)
    read_lines(source, part, file.blocks(source.about.damage.append, progress), file.head)


def read_lines(source: TextSource, part: Part, blocks: Iterable[bytes], head: bytes = b"\n") -> None:
    """Also for the text that another kind of file holds. `head` is how the blocks begin."""
    reader = TextReader(part, source, head)
    reader.read(blocks)
    reader.finish()


def _parsed_ahead(chunks: Iterable[Chunk], first_line: int) -> Iterator[_Parsed]:
    """Parses the next few chunks on other threads while the caller assembles this one."""
    threads = min(pl.thread_pool_size(), _MOST_THREADS)
    ahead: deque[Future[_Parsed]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for chunk in chunks:
            counted = _counted(chunk.pieces)
            if not ahead and not chunk.after:  # the only one; a new thread would compile every pattern anew
                yield _parse(chunk, counted, first_line)
            else:
                ahead.append(pool.submit(_parse, chunk, counted, first_line))
            first_line += sum(count for _, count in counted)
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def _counted(texts: Iterable[bytes]) -> list[tuple[bytes, int]]:
    return [(text, line_count(text)) for text in texts]


def _parse(chunk: Chunk, counted: list[tuple[bytes, int]], first_line: int) -> _Parsed:
    """A tear shows only in parsing, so such a chunk is parsed twice."""
    lines = decoding.split_lines(b"".join(chunk.pieces), first_line)
    records, others = _records_and_others(lines)
    marks = MARKS.to_frame()
    if (records and len(records.malformed)) or edge_of(lines["text"]) or follows_broken_lines(chunk):
        text, marks = mended(chunk, first_line, _FRESH_LINE)
        is_lost = pl.col("line").is_in(marks.filter(~pl.col("is_whole"))["line"].implode())
        lines = decoding.split_lines(text, first_line).with_columns(pl.col("torn") | is_lost)
        records, others = _records_and_others(lines)
        marks, counted = with_malformed(marks, records.malformed) if records else marks, _counted(pieces(text))
    return _Parsed([(pack(piece), count) for piece, count in counted], records, others, marks)


def _records_and_others(lines: pl.DataFrame) -> tuple[Records | None, pl.DataFrame]:
    runtime, others = split_runtime_lines(with_prefixes(lines))
    if not others.is_empty():
        others = (
            unwrap(rejoined(lines, others).lazy()).with_columns(known=pl.col("text").str.contains(_KNOWN)).collect()
        )
    return None if runtime.is_empty() else parse(runtime), others


class TextReader:
    """A deep copy of it goes on from the same place, which is how a growing log is read to its present end."""

    def __init__(self, part: Part, source: TextSource, head: bytes) -> None:
        self.source = source
        self.source.about.recognised = False
        self.part, self._head = part, head
        self._runtime = RuntimeReader(self.source)
        self._vendor = Vendor()
        self._broken = Tally(self.source)
        self._awake: dict[type[LineReader], LineReader] = {}

    def read(self, blocks: Iterable[bytes], before: bytes = b"", after: bytes = b"") -> None:
        """The next lines of the file. Where they are not all of it, `before` and `after` are the bytes around them."""
        store, size_bytes = self.source.about.lines, min(_PIECE_BYTES, decoding.CHUNK_BYTES)
        assert store is not None
        texts = decoding.chunks(decoding.as_utf8(blocks, self._head), self.source.about.damage.append, size_bytes)
        texts = without_json(texts, self._decoded(self._head))
        own = chain.from_iterable(map(pieces, texts))
        chunks = surrounded(own, decoding.CHUNK_BYTES, self._decoded(before), self._decoded(after))
        for chunk in _parsed_ahead(chunks, store.count + 1):
            self._assemble(chunk, store)

    def _decoded(self, block: bytes) -> bytes:
        return b"".join(decoding.as_utf8([block], self._head))

    def _assemble(self, chunk: _Parsed, store: LineStore) -> None:
        for frame in chunk.frames:
            store.add_frame(*frame)
        self.part.id_limit = store.count + 1
        if chunk.runtime is None and chunk.others.is_empty():
            return
        senders = _senders(chunk)
        process = self.source.processes.assign(senders)
        self._recognise(chunk)
        if not chunk.marks.is_empty():
            self._broken.add(chunk.marks, senders.select("line", process))
        if chunk.runtime:
            self._runtime.read(chunk.runtime, process.filter(senders["from_runtime"]))
        if not chunk.others.is_empty():
            self._read_others(chunk.others.with_columns(process.filter(~senders["from_runtime"]), id="line"))

    def _recognise(self, chunk: _Parsed) -> None:
        about = self.source.about
        if not about.recognised:
            about.recognised = bool(chunk.runtime or chunk.others.filter("known")["text"].str.contains(_OF_ROCM).any())
        if not about.recognised:
            self._vendor.read(chunk.others["text"])

    def _read_others(self, others: pl.DataFrame) -> None:
        known = others.filter("known")["text"]
        lines = others.filter(pl.col("text") != "").select("id", "line", "process", "text", "torn")
        for kind in LINE_READERS:
            if kind not in self._awake and not known.is_empty() and known.str.contains(kind.signature).any():
                self._awake[kind] = kind(self.source)
            if kind in self._awake and not lines.is_empty():
                lines = self._awake[kind].read(lines)
        is_rocm = pl.col("text").str.contains(_KNOWN)
        messages = lines.with_columns(origin=pl.when(is_rocm).then(pl.lit("rocm")).otherwise(pl.lit("unknown")))
        self.source.about.unknown += int((messages["origin"] == "unknown").sum())
        self.source.add(MESSAGES, messages)

    def finish(self) -> None:
        about = self.source.about
        about.recognised |= self._vendor.may_tell_of_hip
        if not about.recognised and (sign := self._vendor.sign_of_nvidia):
            about.damage.append(f'It says "{sign}", so it is from an NVIDIA GPU. Use compute-sanitizer for those.')
        self._runtime.finish()
        self._broken.finish()
        for reader in self._awake.values():
            reader.finish()
        processes = self.source.processes.table()
        self.source.add(PROCESSES, processes.join(self._runtime.process_facts(), on="process", how="left"))


def _senders(chunk: _Parsed) -> pl.DataFrame:
    """The lines that may begin another process's output, in order."""
    found = []
    if chunk.runtime:
        turns = chunk.runtime.turns
        senders = chunk.runtime.senders[turns["sender"]]
        found.append(senders.select(turns["line"], "label", "pid", known=True, from_runtime=True))
    if not chunk.others.is_empty():
        no_pid = pl.lit(None, pl.Int64)
        found.append(chunk.others.select("line", "label", pid=no_pid, known="known", from_runtime=False))
    return pl.concat(found).sort("line")
