"""Buffers as address ranges with lifetimes, and which buffer a pointer meant at a moment.

Buffers nest: an allocator's block lies in a buffer from HIP, and has a lifetime of its own. Buffers also join: mappings
of virtual memory that lie side by side are one range to a kernel. Either way they share a `segment`.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import polars as pl

from hipscope.tracer.base.painted_line import PaintedLine
from hipscope.tracer.model.objects.memory_steps import Step, memory_steps
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.tables.objects import ALLOCATIONS


@dataclass(eq=False)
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
    blocks: dict[int, "_Buffer"] = field(default_factory=dict)
    """The live ones in it, by address."""

    @property
    def end(self) -> int:
        return self.address + (self.size_bytes or 1)


class _Memory:
    """Follows one process's buffers through its steps."""

    def __init__(self) -> None:
        self._buffers: list[_Buffer] = []
        self._latest: dict[int, _Buffer] = {}
        self._holders: PaintedLine[_Buffer] = PaintedLine()
        self._loose_blocks: dict[int, _Buffer] = {}
        """Those whose buffer the sources do not show."""
        self._neighbours: list[tuple[_Buffer, _Buffer]] = []
        self._last_free = 0

    def take(self, step: Step) -> None:
        known = self._latest.get(step.address)
        if step.is_block:
            self._take_block(step)
        elif step.step == "free":
            self._last_free = step.at
            if known:
                _destroy(known, step.call)
        elif step.step == "reset":
            for buffer in self._latest.values():
                _destroy(buffer, step.call)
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
        parent = self._live_at(step.address)
        blocks = parent.blocks if parent else self._loose_blocks
        if earlier := blocks.pop(step.address, None):
            earlier.destroyed = step.call
        if step.step == "allocate":
            block = blocks[step.address] = self._add(step, step.at)
            block.parent = parent.buffer if parent else 0
            if parent:
                block.kind, block.device, block.segment = parent.kind, parent.device, parent.buffer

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


def _destroy(buffer: _Buffer, call: int | None) -> None:
    for one in (buffer, *buffer.blocks.values()):
        if one.destroyed is None:
            one.destroyed = call


@per_run
def allocations(run: Run) -> pl.DataFrame:
    """The `allocations` table. Buffers whose creation is not in the source come from the ranges beside arguments.

    `parent` is 0 for a block whose buffer the sources do not show.
    """
    memories: defaultdict[int, _Memory] = defaultdict(_Memory)
    for step in memory_steps(run):
        memories[step.process].take(step)
    buffers = [buffer for memory in memories.values() for buffer in memory.finish()]
    return pl.DataFrame(
        {name: [getattr(one, name) for one in buffers] for name in ALLOCATIONS.schema}, ALLOCATIONS.schema
    )


def hip_buffers(run: Run) -> pl.DataFrame:
    """The rows of `allocations` that HIP itself knows: all but the blocks of allocators."""
    return allocations(run).filter(pl.col("parent").is_null())


def resolve(
    run: Run, pointers: pl.DataFrame, address: str = "address", at: str = "id", *, blocks: bool = False
) -> pl.DataFrame:
    """For each row of `pointers`, in order, the latest buffer that held `address` before the event `at`.

    `pointers` also needs `process`. The result has `buffer`, `buffer_offset`, `buffer_kind`, `segment`, and `freed`:
    the call that had released the buffer by then, if one had. All are null for a pointer into no known buffer. With
    `blocks` it is the innermost buffer, as the program sees it, and without, the one that HIP knows.
    """
    buffers = (allocations(run) if blocks else hip_buffers(run)).sort("since", maintain_order=True)
    buffers = buffers.with_columns(end=pl.col("address") + pl.col("size_bytes").fill_null(1).clip(1))
    asked = pointers.select("process", pl.col(address).cast(pl.Int64).alias("address"), at=pl.col(at).cast(pl.Int64))
    # Pointers between the same two edges have the same answer, until the next buffer is made.
    edges = pl.concat([buffers["address"], buffers["end"]]).sort()
    keyed = asked.with_columns(
        cell=edges.search_sorted(asked["address"], "right"), made=buffers["since"].search_sorted(asked["at"], "right")
    )
    questions = keyed.drop_nulls().unique(["process", "cell", "made"]).sort("made")
    answers = questions.select("process", "cell", "made", row=pl.Series(_holders(buffers, questions), dtype=pl.UInt32))
    rows = keyed.join(answers, on=["process", "cell", "made"], how="left", maintain_order="left")
    held = rows.select(pl.when(pl.col("address", "at").is_not_null().pipe(pl.all_horizontal)).then("row")).to_series()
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
