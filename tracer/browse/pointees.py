"""Which buffer an address meant at an event. It is quick enough to ask for every row on the screen."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from hipscope.tracer.browse.events import Event
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.handles import handles
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.run import Run, per_run


@dataclass(frozen=True)
class Pointee:
    """What a pointer pointed into when it was used."""

    buffer: int
    offset: int
    size_bytes: int | None
    freed: bool
    handle: int | None
    tensor: str
    """Its name, or else its type and shape. Empty for a plain buffer."""
    known_by: str
    """All of that, and where it was made."""

    def __str__(self) -> str:
        return f"buf {self.buffer}{self.offset:+#x}" if self.offset else f"buf {self.buffer}"


def tensor_name(buffer: Row) -> str:
    return str(buffer["name"] or (buffer["dtype"] or "") + (buffer["shape"] or ""))


class _Buffers:
    """One process's, by address."""

    def __init__(self, rows: pl.DataFrame) -> None:
        self._rows = rows.select(
            "buffer", "address", "size_bytes", "destroyed", "handle", "name", "dtype", "shape", "site"
        )
        self._starts, self._since = rows["address"].to_numpy(), rows["since"].fill_null(0).to_numpy()
        self._ends = self._starts + rows["size_bytes"].fill_null(1).to_numpy()
        self._reach = np.maximum.accumulate(self._ends)

    def at(self, address: int, event: int) -> Pointee | None:
        near = slice(self._reach.searchsorted(address, "right"), self._starts.searchsorted(address, "right"))
        holders = near.start + np.flatnonzero((self._ends[near] > address) & (self._since[near] <= event))
        if not len(holders):
            return None
        latest = holders[::-1][self._since[holders][::-1].argmax()]
        row = self._rows.row(int(latest), named=True)
        is_freed = row["destroyed"] is not None and row["destroyed"] < event
        names = tensor_name(row), naming.tensor(row)
        return Pointee(row["buffer"], address - row["address"], row["size_bytes"], is_freed, row["handle"], *names)


@per_run
def indexed_buffers(run: Run) -> dict[int, _Buffers]:
    owners = handles(run).select("process", "buffer", "handle").unique(["process", "buffer"], keep="first")
    rows = allocations(run).join(owners, on=["process", "buffer"], how="left").sort("address", "buffer")
    return {key[0]: _Buffers(own) for key, own in rows.partition_by("process", as_dict=True).items()}


def pointee(run: Run, event: Event, address: int | None) -> Pointee | None:
    """The latest buffer that the address was in by then."""
    buffers = indexed_buffers(run).get(event.process)
    return buffers.at(address, event.id) if buffers and address and 0 < address < 2**63 else None
