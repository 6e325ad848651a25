"""Drives the line readers over one text file."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import polars as pl

from hipscope.tracer.readers.agent import AgentReader
from hipscope.tracer.readers.blas.libraries import LibraryReader
from hipscope.tracer.readers.blas.tensile import TensileReader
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
from hipscope.tracer.storage.lines import line_count, pack, pieces
from hipscope.tracer.storage.part import Part
from hipscope.tracer.tables.events import MESSAGES, PROCESSES

LINE_READERS: tuple[type[LineReader], ...] = (AgentReader, TensileReader, LibraryReader)
_OF_ROCM = "|".join(f"(?:{pattern})" for pattern in (for_polars(NOTICES), *(kind.signature for kind in LINE_READERS)))
_KNOWN = f"{_OF_ROCM}|{for_polars(CUDA_WORDING)}"
_MOST_THREADS = 4  # each holds a chunk, and one thread assembles them all


@dataclass(frozen=True)
class _Parsed:
    frames: list[tuple[bytes, int]]
    """The chunk's text, compressed, in pieces with their numbers of lines."""
    runtime: Records | None
    others: pl.DataFrame


def read_text(inputs: tuple[Input, ...], part: Part, progress: Progress) -> None:
    (file,) = inputs
    reader = _TextReader(part, TextSource(part, file.name))
    on_damage = reader.source.about.damage.append
    blocks = decoding.as_utf8(file.blocks(on_damage, progress), file.head)
    chunks = decoding.chunks(blocks, on_damage, decoding.CHUNK_BYTES)
    for parsed in _parsed_ahead(without_json(chunks, b"".join(decoding.as_utf8([file.head], file.head)))):
        reader.read(parsed)
    reader.finish()


def read_lines(source: TextSource, part: Part, blocks: Iterable[bytes]) -> None:
    """For the text that another kind of file holds."""
    reader = _TextReader(part, source)
    for parsed in _parsed_ahead(decoding.chunks(decoding.as_utf8(blocks, b"\n"), source.about.damage.append)):
        reader.read(parsed)
    reader.finish()


def _parsed_ahead(chunks: Iterable[bytes]) -> Iterator[_Parsed]:
    """Parses the next few chunks on other threads while the caller assembles this one."""
    threads = min(pl.thread_pool_size(), _MOST_THREADS)
    ahead: deque[Future[_Parsed]] = deque()
    first_line = 1
    with ThreadPoolExecutor(threads) as pool:
        for chunk in chunks:
            counted = [(piece, line_count(piece)) for piece in pieces(chunk)]
            ahead.append(pool.submit(_parse, chunk, counted, first_line))
            first_line += sum(count for _, count in counted)
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def _parse(chunk: bytes, counted: list[tuple[bytes, int]], first_line: int) -> _Parsed:
    runtime, others = split_runtime_lines(with_prefixes(decoding.split_lines(chunk, first_line)))
    if not others.is_empty():
        others = unwrap(others.lazy()).with_columns(known=pl.col("text").str.contains(_KNOWN)).collect()
    frames = [(pack(piece), count) for piece, count in counted]
    return _Parsed(frames, None if runtime.is_empty() else parse(runtime), others)


class _TextReader:
    def __init__(self, part: Part, source: TextSource) -> None:
        self.source = source
        self.source.about.recognised = False
        self._part = part
        self._runtime = RuntimeReader(self.source)
        self._vendor = Vendor()
        self._awake: dict[type[LineReader], LineReader] = {}

    def read(self, chunk: _Parsed) -> None:
        store = self.source.about.lines
        assert store is not None
        for frame in chunk.frames:
            store.add_frame(*frame)
        self._part.id_limit = store.count + 1
        if chunk.runtime is None and chunk.others.is_empty():
            return
        senders = _senders(chunk)
        process = self.source.processes.assign(senders)
        self._recognise(chunk)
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
