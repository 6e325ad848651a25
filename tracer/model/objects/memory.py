"""Buffers as address ranges with lifetimes, and which buffer a pointer meant at a moment.

Buffers nest: an allocator's block lies in a buffer from HIP, and has a lifetime of its own. Buffers also join: mappings
of virtual memory that lie side by side are one range to a kernel. Either way they share a `segment`.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import polars as pl

from hipscope.tracer.base.frames import looked_up
from hipscope.tracer.base.painted_line import PaintedLine
from hipscope.tracer.model.calls.operations import logged_streams
from hipscope.tracer.model.calls.streams import StreamKind
from hipscope.tracer.model.objects.memory_steps import Step, memory_steps
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import LEGACY_STREAM
from hipscope.tracer.tables.objects import ALLOCATIONS

_KEPT = {name: dtype for name, dtype in ALLOCATIONS.schema.items() if name not in ("stream", "dtype", "shape")}
_KEPT |= {"stream_address": pl.Int64(), "tensor": pl.String()}
_RESOLVED = {
    "buffer": pl.Int64,
    "buffer_offset": pl.Int64,
    "buffer_kind": pl.String,
    "segment": pl.Int64,
    "freed": pl.Int64,
}


@dataclass(eq=False, slots=True)
class _Buffer:
    process: int
    buffer: int
    kind: str
    address: int
    size_bytes: int | None
    created: int | None
    device: int | None
    since: int
    source: int
    line: int | None
    segment: int
    parent: int | None = None
    destroyed: int | None = None
    limit: int | None = None
    is_mapping: bool = False
    allocator: str | None = None
    site: str | None = None
    stream_address: int | None = None
    tensor: str | None = None
    name: str | None = None

    @property
    def end(self) -> int:
        return self.address + (self.size_bytes or 1)


class _Memory:
    """Follows one process's buffers through its steps."""

    def __init__(self) -> None:
        self._buffers: list[_Buffer] = []
        self._latest: dict[int, _Buffer] = {}
        self._holders: PaintedLine[_Buffer] = PaintedLine()
        self._blocks: PaintedLine[_Buffer] = PaintedLine()
        self._neighbours: list[tuple[_Buffer, _Buffer]] = []
        self._last_free = 0

    def take(self, step: Step) -> None:
        known = self._latest.get(step.address)
        if step.is_block:
            self._take_block(step)
        elif step.step == "free":
            self._last_free = step.at
            if known:
                self._destroy(known, step.call)
        elif step.step == "reset":
            for buffer in self._latest.values():
                self._destroy(buffer, step.call)
        elif step.step == "mention" and known and (known.destroyed is None or known.kind == "pool"):
            known.size_bytes = known.size_bytes or step.size_bytes  # the runtime still knows a pool's freed block
        else:
            # A buffer that is only mentioned was there before, at least since the last time that memory came free.
            buffer = self._latest[step.address] = self._add(
                step, self._last_free if step.step == "mention" else step.at
            )
            if step.is_mapping:
                self._note_mapping(buffer)
            self._holders.paint(buffer.address, buffer.end, buffer)

    def _add(self, step: Step, since: int) -> _Buffer:
        number = len(self._buffers) + 1
        place = step.kind, step.address, step.size_bytes
        self._buffers.append(
            _Buffer(step.process, number, *place, step.call, step.device, since, step.source, step.line, number)
        )
        return self._buffers[-1]

    def _live_at(self, address: int) -> _Buffer | None:
        holder = self._holders[address]
        return holder if holder and holder.destroyed is None else None

    def _take_block(self, step: Step) -> None:
        block = self._blocks[step.address]
        block = block if block and block.destroyed is None else None
        if step.step == "allocate":
            self._add_block(step)
        elif step.step == "name" and (named := block or self._live_at(step.address)):
            named.name = step.text
        elif block and block.address == step.address and step.step == "describe":
            block.tensor = step.text
        elif block and block.address == step.address:
            block.destroyed = step.call

    def _add_block(self, step: Step) -> None:
        """Any that it overlaps were dropped unseen."""
        block, parent = self._add(step, step.at), self._live_at(step.address)
        self._destroy_blocks(block, step.call)
        self._blocks.paint(block.address, block.end, block)
        block.allocator, block.site, block.tensor = step.allocator or None, step.site, step.text
        block.stream_address, block.parent = step.stream_address, parent.buffer if parent else 0
        if parent:
            block.kind, block.device, block.segment = parent.kind, parent.device, parent.buffer

    def _destroy_blocks(self, place: _Buffer, call: int | None) -> None:
        for block in self._blocks.between(place.address, place.end):
            if block.destroyed is None:
                block.destroyed = call

    def _destroy(self, buffer: _Buffer, call: int | None) -> None:
        if buffer.destroyed is None:
            buffer.destroyed = call
            self._destroy_blocks(buffer, call)

    def _note_mapping(self, buffer: _Buffer) -> None:
        buffer.is_mapping = True
        for lower, upper in ((self._live_at(buffer.address - 1), buffer), (buffer, self._live_at(buffer.end))):
            if lower and upper and lower.is_mapping and upper.is_mapping:
                self._neighbours.append((lower, upper))

    def finish(self) -> list[_Buffer]:
        for buffer in self._buffers:
            buffer.limit = buffer.address + buffer.size_bytes if buffer.size_bytes else None
        for lower, upper in sorted(self._neighbours, key=lambda pair: -pair[0].address):
            lower.limit = max(lower.limit or 0, upper.limit or 0)
        for lower, upper in sorted(self._neighbours, key=lambda pair: pair[0].address):
            upper.segment = lower.segment
        for buffer in self._buffers:
            if buffer.parent:
                buffer.segment = self._buffers[buffer.parent - 1].segment
        return self._buffers


@per_run
def allocations(run: Run) -> pl.DataFrame:
    """The `allocations` table. Buffers whose creation is not in the source come from the ranges beside arguments.

    `parent` is 0 for a block whose buffer the sources do not show.
    """
    memories: defaultdict[int, _Memory] = defaultdict(_Memory)
    for step in memory_steps(run):
        memories[step.process].take(step)
    buffers = [buffer for memory in memories.values() for buffer in memory.finish()]
    rows = pl.DataFrame({name: [getattr(one, name) for one in buffers] for name in _KEPT}, _KEPT)
    tensor = pl.col("tensor").str.extract_groups(r"^(?<dtype>[^\[]+)(?<shape>\[.*)").struct.unnest()
    return rows.with_columns(tensor, _streams_of_blocks(run, rows)).select(ALLOCATIONS.schema.names())


def _streams_of_blocks(run: Run, buffers: pl.DataFrame) -> pl.Series:
    """A handle means the latest stream that had it, and 0 the null stream of the block's device."""
    if not buffers["stream_address"].count():
        return buffers["stream_address"].alias("stream")
    address, device = pl.col("stream_address"), pl.col("device").fill_null(0)
    handle = pl.when(address > LEGACY_STREAM).then(address).when(address >= 0).then(-device).alias("handle")
    streams = logged_streams(run).filter(pl.col("kind") != StreamKind.PER_THREAD).rename({"address": "stream_address"})
    streams = streams.select("process", handle, "stream", since=pl.col("created").fill_null(0)).sort("since")
    asked = buffers.select("process", handle, "since").with_row_index().sort("since")
    found = asked.join_asof(streams, on="since", by=["process", "handle"], check_sortedness=False)
    return found.sort("index")["stream"]


def hip_buffers(run: Run) -> pl.DataFrame:
    """The rows of `allocations` that HIP itself knows: all but the blocks of allocators."""
    return allocations(run).filter(pl.col("parent").is_null())


def is_live(event: int) -> pl.Expr:
    """True for the rows of `allocations` that were there just before it."""
    return (pl.col("since") < event) & (pl.col("destroyed") >= event).fill_null(True)


def live_buffers(run: Run, process: int, event: int) -> pl.DataFrame:
    return allocations(run).filter(is_live(event), process=process)


def resolve(
    run: Run, pointers: pl.DataFrame, address: str = "address", at: str = "id", *, blocks: bool = False
) -> pl.DataFrame:
    """For each row of `pointers`, in order, the latest buffer that held `address` before the event `at`.

    `pointers` also needs `process`. The result has `buffer`, `buffer_offset`, `buffer_kind`, `segment`, and `freed`:
    the call that had released the buffer by then, if one had. All are null for a pointer into no known buffer. With
    `blocks` it is the innermost buffer, as the program sees it, and without, the one that HIP knows.
    """
    if not pointers[address].count():
        return pl.DataFrame(schema=_RESOLVED).clear(len(pointers))
    buffers = (allocations(run) if blocks else hip_buffers(run)).sort("since", maintain_order=True)
    buffers = buffers.with_columns(end=pl.col("address") + pl.col("size_bytes").fill_null(1).clip(1))
    asked = pointers.select("process", pl.col(address).cast(pl.Int64).alias("address"), at=pl.col(at).cast(pl.Int64))
    # Pointers between the same two edges have the same answer, until the next buffer is made.
    edges = pl.concat([buffers["address"], buffers["end"]]).sort()
    keyed = asked.with_columns(
        cell=edges.search_sorted(asked["address"], "right"), made=buffers["since"].search_sorted(asked["at"], "right")
    )
    key = (pl.col("process") * (len(buffers) + 1) + pl.col("made")) * (len(edges) + 1) + pl.col("cell")
    keyed = keyed.with_columns(key=pl.when(pl.col("address").is_not_null(), pl.col("at").is_not_null()).then(key))
    questions = keyed.filter(pl.col("key").is_first_distinct()).drop_nulls("key").sort("made")
    answers = questions.select("key", row=pl.Series(_holders(buffers, questions), dtype=pl.UInt32))
    held = looked_up(keyed["key"], answers, "key")["row"]
    return buffers.select(pl.col("buffer", "address", "kind", "segment", "destroyed").gather(held)).select(
        "buffer",
        buffer_offset=asked["address"] - pl.col("address"),
        buffer_kind="kind",
        segment="segment",
        freed=pl.when(pl.col("destroyed") < asked["at"]).then("destroyed"),
    )


def _holders(buffers: pl.DataFrame, questions: pl.DataFrame) -> Iterator[int | None]:
    """The row of `buffers` for each question, in one sweep through time."""
    lines: defaultdict[int, PaintedLine[int]] = defaultdict(PaintedLine)
    unpainted = enumerate(buffers.select("process", "address", "end").iter_rows())
    painted = 0
    for process, address, made in questions.select("process", "address", "made").iter_rows():
        for row, (owner, start, end) in islice(unpainted, made - painted):
            lines[owner].paint(start, end, row)
        painted = made
        yield lines[process][address]
