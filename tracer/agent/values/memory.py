"""The buffers that a running process has now. No range may leave one, or its download would fail."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Mapping
from dataclasses import dataclass, field

from hipscope.tracer.agent.values.ranges import Range, Work
from hipscope.tracer.rocm.code.spans import Strided
from hipscope.tracer.rocm.elements import element_named
from hipscope.tracer.tables.values import Outcome, RangeBasis, Use


@dataclass(eq=False)
class Buffer:
    start: int
    end: int
    is_hosts: bool = False
    element: str | None = None
    """As its allocator declared."""
    written_as: dict[int, tuple[int, str | None]] = field(default_factory=dict)
    """By the start of each range that a step wrote, its end and its element."""


class Buffers:
    """They do not overlap."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._by_start: dict[int, Buffer] = {}

    def add(self, buffer: Buffer) -> None:
        self.remove(buffer.start, buffer.end)
        insort(self._starts, buffer.start)
        self._by_start[buffer.start] = buffer

    def remove(self, start: int, end: int) -> None:
        first = bisect_left(self._starts, holder.start if (holder := self.at(start)) else start)
        doomed = slice(first, bisect_left(self._starts, end))
        for each in self._starts[doomed]:
            del self._by_start[each]
        del self._starts[doomed]

    def at(self, address: int) -> Buffer | None:
        index = bisect_right(self._starts, address)
        buffer = self._by_start[self._starts[index - 1]] if index else None
        return buffer if buffer and address < buffer.end else None


class Memory:
    def __init__(self) -> None:
        self._buffers = Buffers()
        self._blocks = Buffers()

    def allocate(self, start: int, size_bytes: int, *, is_hosts: bool) -> None:
        if start and size_bytes:
            self._buffers.add(Buffer(start, start + size_bytes, is_hosts))

    def free(self, start: int, size_bytes: int = 1) -> None:
        if buffer := self._buffers.at(start):
            for each in (self._buffers, self._blocks):
                each.remove(start, max(buffer.end, start + size_bytes))

    def declare(self, action: str, start: int, size_bytes: int, text: str) -> None:
        """What an allocator says of a block, as in `memory_events`."""
        element = element_named(text.partition("[")[0]) if text else None
        if action == "allocate":
            self._blocks.add(Buffer(start, start + size_bytes, element=element))
        elif action == "free":
            self._blocks.remove(start, start + 1)
        elif action == "disown":
            self._blocks = Buffers()
        elif action == "describe" and (block := self._blocks.at(start)):
            block.element = element

    def at(self, address: int) -> Buffer | None:
        """The innermost."""
        buffer, block = self._buffers.at(address), self._blocks.at(address)
        return block if buffer and block and buffer.start <= block.start and block.end <= buffer.end else buffer

    def note_writes(self, work: Work) -> None:
        for one in work.ranges:
            if one.use not in (Use.READ, Use.BEYOND) and (buffer := self.at(one.place.address)):
                buffer.written_as[one.place.address] = one.end, one.element if one.is_sure else None

    def of_move(self, name: str, operands: Mapping[str, int]) -> Work:
        """The sides of a copy or a fill that are on a device. They have the type that the source was written as."""
        if "size" not in operands or "layers" in operands:
            return Work(Outcome.UNKNOWN)
        size_bytes = operands["size"] * (4 if "D32" in name else 2 if "D16" in name else 1)
        ranges, element, is_whole = [], None, "Batch" not in name
        for side, pitch, use in (("src", "spitch", Use.READ), ("dst", "dpitch", Use.WRITE)):
            place = repeated(operands.get(side, 0), size_bytes, operands.get("rows", 1), operands.get(pitch, 0))
            buffer = self.at(place.address)
            if not buffer or self._is_hosts(buffer) or not place.size_bytes * place.rows:
                continue
            one = Range(place, use, RangeBasis.CALL, True)
            end, written = buffer.written_as.get(place.address, (0, None))
            element = buffer.element or (written if use is Use.READ and one.end <= end else element)
            is_whole &= one.end <= buffer.end
            ranges += [one._replace(element=element)] * (one.end <= buffer.end)
        return Work(Outcome.WHOLE if is_whole else Outcome.PARTIAL, ranges)

    def _is_hosts(self, block: Buffer) -> bool:
        return (self._buffers.at(block.start) or block).is_hosts


def repeated(address: int, size_bytes: int, rows: int, stride_bytes: int) -> Strided:
    """Rows that touch or overlap are one."""
    if rows > 1 and stride_bytes > size_bytes:
        return Strided(address, size_bytes, rows, stride_bytes)
    return Strided(address, rows and size_bytes + (rows - 1) * stride_bytes)
