"""A kernel's arguments, decoded: pointers as buffer and offset, numbers as their declared type."""

import re
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from hipscope.tracer.browse.events import Event
from hipscope.tracer.browse.integers import integers
from hipscope.tracer.browse.pointees import Pointee, pointee
from hipscope.tracer.model.access.code.kernels import code_of
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.code import kernel
from hipscope.tracer.rocm.signatures import Parameter, parameters
from hipscope.tracer.tables.events import KERNEL_ARGS

_MOST_ARGUMENTS = 256
_MOST_WORDS = 32
_LOWEST_POINTER = 1 << 32
_FLOAT_NAMES = re.compile(r"(?i)^(?:activation)?(?:alpha|beta)$")
_LIKELY_FLOATS = range(0x3000_0000, 0x5000_0000)
"""The bits of floats from about 1e-9 to 1e10."""
_WHOLE_BYTES = re.compile(r"(?:[0-9a-fA-F]{2})*")


@dataclass(frozen=True)
class Argument:
    name: str
    type: str
    value: str
    other_form: str = ""
    """Another way to read it, as for a number of unknown type."""
    address: int | None = None
    pointee: Pointee | None = None
    members: tuple["Argument", ...] = ()
    """Of a struct: its members if it was built with `-g`, and else its words that are not 0."""


def kernel_arguments(run: Run, event: Event, launch: int) -> list[Argument]:
    table, launches = _kernel_args(run)
    first = bisect_left(launches, launch)
    rows = table.slice(first, min(bisect_right(launches, launch) - first, _MOST_ARGUMENTS))
    declared = parameters(event.name)
    code = code_of(run, launch)
    described = dict(enumerate(code.interface.explicit_arguments)) if code else {}
    decoded = []
    for position, name, size_bytes, value, data, is_pointer in rows.iter_rows():
        parameter = declared[position] if position is not None and 0 <= position < len(declared) else None
        if own := described.get(position):
            name, parameter = name or own.name, parameter or (Parameter(own.type) if own.type else None)
        name = name or f"arg {position}"
        if data or value is None:
            digits = "".join(_WHOLE_BYTES.findall(data or "")[:1])
            members = _members(run, event, bytes.fromhex(digits), list(_inside(code, own)) if code and own else [])
            words = " ".join(re.findall(".{1,16}", (data or "?")[:256]))
            decoded.append(Argument(name, parameter.type if parameter else "", words, members=tuple(members)))
        else:
            decoded.append(_decoded(run, event, name, value, size_bytes, parameter, is_pointer=is_pointer))
    return decoded


def _decoded(
    run: Run,
    event: Event,
    name: str,
    value: int,
    size_bytes: int | None,
    parameter: Parameter | None,
    *,
    is_pointer: bool,
) -> Argument:
    type_ = parameter.type if parameter else ""
    is_number = parameter is not None and parameter.size_bytes and not parameter.is_pointer
    found = pointee(run, event, value) if value >= _LOWEST_POINTER else None
    if is_pointer or (parameter and parameter.is_pointer) or (found and not is_number):
        return Argument(name, type_, naming.address(value) if value else "null", address=value, pointee=found)
    return Argument(name, type_, *_scalar(value, name, size_bytes, parameter))


def _inside(code: kernel.KernelCode, argument: kernel.Argument) -> Iterator[kernel.Argument]:
    """With offsets and names within the argument."""
    for offset, member in sorted(code.members.items()):
        if argument.offset <= offset < argument.end:
            yield replace(member, offset=offset - argument.offset, name=member.name.removeprefix(argument.name))


def _members(run: Run, event: Event, data: bytes, known: list[kernel.Argument]) -> Iterator[Argument]:
    words = (kernel.Argument(at, min(8, len(data) - at), "", f"+{at}") for at in range(0, len(data), 8))
    for member in known or [word for word in words if any(data[word.offset : word.end])][:_MOST_WORDS]:
        if member.end <= len(data):
            value = int.from_bytes(data[member.offset : member.end], "little")
            parameter = Parameter(member.type) if member.type else None
            yield _decoded(run, event, member.name, value, member.size_bytes, parameter, is_pointer=member.is_pointer)


def _scalar(value: int, name: str, size_bytes: int | None, parameter: Parameter | None) -> tuple[str, str]:
    """The `value` and `other_form` of an argument that is a number."""
    width = min((parameter and parameter.size_bytes) or size_bytes or 8, 8)
    raw = (value % 2**64).to_bytes(8, "little")[: max(width, 1)]
    if parameter and parameter.type in ("float", "double") and width in (4, 8):
        return f"{struct.unpack('<f' if width == 4 else '<d', raw)[0]:g}", ""
    if parameter and parameter.is_integer:
        return str(int.from_bytes(raw, "little", signed="unsigned" not in parameter.type)), ""
    number = int.from_bytes(raw, "little")
    if _FLOAT_NAMES.match(name) and 1 << 28 <= number < 1 << 32:  # the bits of any float but a tiny one
        return f"{number:#x}", f"{struct.unpack('<f', raw[:4])[0]:g} as a float"
    if not parameter and number < 1 << 32 and number & 0x7FFF_FFFF in _LIKELY_FLOATS:
        return str(number), f"{struct.unpack('<f', raw[:4])[0]:g} as a float"
    return str(number), f"{number:#x}" if number > 9 else ""


@per_run
def _kernel_args(run: Run) -> tuple[pl.DataFrame, Sequence[int]]:
    name = pl.col("name").cast(pl.Categorical)
    columns = "launch", "position", name, "size_bytes", "value", "data", "is_pointer"
    rows = run.recorded(KERNEL_ARGS).select(columns).collect().sort("launch", "position")
    return rows.drop("launch"), integers(rows["launch"])
