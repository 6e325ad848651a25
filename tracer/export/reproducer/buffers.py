"""The buffers that a reproducer's pointers lead into. Each keeps its number, its kind and its size."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from hipscope.tracer.export.reproducer import cpp
from hipscope.tracer.model.objects.memory import allocations, resolve
from hipscope.tracer.model.run import Run

_ALLOCATORS = {"pinned": "hipHostMalloc", "managed": "hipMallocManaged"}


@dataclass
class Buffer:
    name: str
    kind: str
    address: int
    size_bytes: int
    device: int | None
    fixed_start: int = 0
    fixed_end: int | None = None
    """The offsets that it reaches from and to with the fix."""
    is_filled: bool = True
    is_allocated: bool = True
    """Before the steps. If not, one of them allocates it."""

    def at(self, address: int) -> str:
        offset = address - self.address
        return f"{self.name} {'+' if offset > 0 else '-'} {abs(offset)}" if offset else self.name

    def widen(self, first: int, end: int) -> None:
        """With the fix, it holds these addresses too."""
        self.fixed_start = min(self.fixed_start, (first - self.address) // 256 * 256)
        self.fixed_end = max(self.fixed_end or self.size_bytes, end - self.address)

    @property
    def size(self) -> str:
        return cpp.switched(self.size_bytes, self.fixed_end and self.fixed_end - self.fixed_start)

    def allocation(self, stream: str = "nullptr") -> str:
        if self.kind == "pool":
            return cpp.checked("hipMallocAsync", f"(void**)&{self.name}", self.size, stream)
        return cpp.checked(_ALLOCATORS.get(self.kind, "hipMalloc"), f"&{self.name}", self.size)

    def release(self) -> str:
        if self.kind == "pool":
            return cpp.checked("hipFreeAsync", self.name, "nullptr")
        return cpp.checked("hipHostFree" if self.kind == "pinned" else "hipFree", self.name)

    def fill(self) -> str:
        return cpp.checked("hipMemset", self.name, "0", self.size)

    def set_up(self) -> Iterator[str]:
        if self.is_allocated:
            yield f"{self.allocation()} {self.fill()}" if self.is_filled else self.allocation()
        if self.fixed_start:
            yield f"if (fixed) {self.name} += {-self.fixed_start};"


class Buffers:
    def __init__(self, run: Run, process: int, *, are_blocks_apart: bool) -> None:
        """With `are_blocks_apart`, each block of an allocator becomes an allocation of its own."""
        self._run, self._process, self._are_blocks_apart = run, process, are_blocks_apart
        self._rows = allocations(run).filter(process=process)
        self._by_number: dict[int, Buffer] = {}
        self._carved: list[Buffer] = []

    def __iter__(self) -> Iterator[Buffer]:
        return iter([*(buffer for _, buffer in sorted(self._by_number.items())), *self._carved])

    def numbered(self, number: int) -> Buffer:
        """Mappings that lie side by side become one allocation."""
        row = self._rows.row(by_predicate=pl.col("buffer") == number, named=True)
        if row["segment"] != number and not (self._are_blocks_apart and row["parent"] is not None):
            return self.numbered(row["segment"])
        place = row["address"], (row["limit"] or row["address"] + 1) - row["address"]
        return self._by_number.setdefault(number, Buffer(f"buf{number}", row["kind"], *place, row["device"]))

    def carve(self, name: str, address: int, size_bytes: int, device: int | None) -> Buffer:
        """Makes a range an allocation of its own, whatever it lay in."""
        self._carved.append(Buffer(name, "device", address, size_bytes, device))
        return self._carved[-1]

    def holding(self, address: int, event: int, *, even_if_freed: bool = True) -> Buffer | None:
        """At that event. A pointer to the end of a buffer is that buffer's, unless another begins there."""
        for buffer in self._carved:
            if address - buffer.address in range(buffer.size_bytes):
                return buffer
        number = self._number_at(address, event, even_if_freed)
        return None if number is None else self.numbered(number)

    def holds(self, address: int, event: int) -> bool:
        """Whether `holding` would find a live one. This adds none to the program."""
        return self._number_at(address, event, even_if_freed=False) is not None

    def _number_at(self, address: int, event: int, even_if_freed: bool) -> int | None:
        asked = pl.DataFrame({"process": self._process, "id": event, "address": [address, address - 1]})
        found = resolve(self._run, asked, blocks=self._are_blocks_apart).drop_nulls("buffer")
        return next(iter(found.filter(pl.col("freed").is_null() | even_if_freed)["buffer"]), None)
