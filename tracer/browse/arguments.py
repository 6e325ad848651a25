"""An event's arguments, decoded: pointers as buffer and offset, numbers as their declared type."""

import re
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from hipscope.tracer.browse.events import Event
from hipscope.tracer.browse.integers import integers
from hipscope.tracer.model.access.code.kernels import code_of
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.handles import handles
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.signatures import Parameter, parameters
from hipscope.tracer.tables.events import KERNEL_ARGS

_MOST_ARGUMENTS = 256
_LOWEST_POINTER = 1 << 32
_POINTER = re.compile(r"0x[0-9a-f]{9,15}\b")
_FLOAT_NAMES = re.compile(r"(?i)^(?:activation)?(?:alpha|beta)$")


@dataclass(frozen=True)
class Pointee:
    """What a pointer pointed into when it was used."""

    buffer: int
    offset: int
    size_bytes: int | None
    freed: bool
    handle: int | None

    def __str__(self) -> str:
        return f"buf {self.buffer}{self.offset:+#x}" if self.offset else f"buf {self.buffer}"


@dataclass(frozen=True)
class Argument:
    name: str
    type: str
    value: str
    address: int | None = None
    pointee: Pointee | None = None
    other_form: str = ""
    """For a number of unknown type, another way to read it."""


def arguments(run: Run, event: Event) -> list[Argument]:
    """A kernel's arguments, or those of a call that point into a buffer."""
    if event.launch is not None:
        return kernel_arguments(run, event, event.launch)
    given = dict.fromkeys(int(word, 16) for word in _POINTER.findall((event.text or "")[:4096]))
    found = pointees(run, event, given)
    return [Argument("", "", naming.address(address), address, found[address]) for address in given if address in found]


def kernel_arguments(run: Run, event: Event, launch: int) -> list[Argument]:
    table, launches = _kernel_args(run)
    first = bisect_left(launches, launch)
    rows = table.slice(first, min(bisect_right(launches, launch) - first, _MOST_ARGUMENTS))
    declared = parameters(event.name)
    found = pointees(run, event, {value for value in rows["value"] if (value or 0) >= _LOWEST_POINTER})
    code = code_of(run, launch)
    described = dict(enumerate(code.interface.explicit_arguments)) if code else {}
    decoded = []
    for position, name, size_bytes, value, data, is_pointer in rows.iter_rows():
        parameter = declared[position] if position is not None and 0 <= position < len(declared) else None
        if own := described.get(position):
            name, parameter = name or own.name, parameter or (Parameter(own.type) if own.type else None)
        is_number = parameter is not None and parameter.size_bytes and not parameter.is_pointer
        name, type_ = name or f"arg {position}", parameter.type if parameter else ""
        if data or value is None:
            decoded.append(Argument(name, type_, " ".join(re.findall(".{1,16}", (data or "?")[:256]))))
        elif is_pointer or (parameter and parameter.is_pointer) or (value in found and not is_number):
            decoded.append(Argument(name, type_, naming.address(value) if value else "null", value, found.get(value)))
        else:
            number, other_form = _scalar(value, name, size_bytes, parameter)
            decoded.append(Argument(name, type_, number, other_form=other_form))
    return decoded


def _scalar(value: int, name: str, size_bytes: int | None, parameter: Parameter | None) -> tuple[str, str]:
    """The `value` and `other_form` of an argument that is a number."""
    width = min((parameter and parameter.size_bytes) or size_bytes or 8, 8)
    raw = (value % 2**64).to_bytes(8, "little")[: max(width, 1)]
    if parameter and parameter.type in ("float", "double"):
        return f"{struct.unpack('<f' if width == 4 else '<d', raw)[0]:g}", ""
    if parameter and parameter.is_integer:
        return str(int.from_bytes(raw, "little", signed="unsigned" not in parameter.type)), ""
    number = int.from_bytes(raw, "little")
    if _FLOAT_NAMES.match(name) and 1 << 28 <= number < 1 << 32:  # the bits of any float but a tiny one
        return f"{number:#x}", f"{struct.unpack('<f', raw[:4])[0]:g} as a float"
    return str(number), f"{number:#x}" if number > 9 else ""


def pointees(run: Run, event: Event, addresses: Collection[int]) -> dict[int, Pointee]:
    """For each address that was in a buffer by then, the latest such buffer."""
    if not addresses:
        return {}
    start, end = pl.col("address"), pl.col("address") + pl.col("size_bytes").fill_null(1)
    holds = pl.any_horizontal((start <= address) & (end > address) for address in addresses)
    holders = _buffers(run).filter(pl.col("process") == event.process, pl.col("since") <= event.id, holds)
    found: dict[int, Pointee] = {}
    for _, _, buffer, first, size_bytes, destroyed, handle in holders.reverse().iter_rows():
        for address in addresses:
            if address not in found and first <= address < first + (size_bytes or 1):
                freed = destroyed is not None and destroyed < event.id
                found[address] = Pointee(buffer, address - first, size_bytes, freed, handle)
        if len(found) == len(addresses):
            break
    return found


@per_run
def _buffers(run: Run) -> pl.DataFrame:
    owners = handles(run).select("process", "buffer", "handle").unique(["process", "buffer"], keep="first")
    buffers = allocations(run).select("process", "since", "buffer", "address", "size_bytes", "destroyed")
    return buffers.join(owners, on=["process", "buffer"], how="left").sort("since")


@per_run
def _kernel_args(run: Run) -> tuple[pl.DataFrame, Sequence[int]]:
    name = pl.col("name").cast(pl.Categorical)
    columns = "launch", "position", name, "size_bytes", "value", "data", "is_pointer"
    rows = run.recorded(KERNEL_ARGS).select(columns).collect().sort("launch", "position")
    return rows.drop("launch"), integers(rows["launch"])
