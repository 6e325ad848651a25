"""The typed columns of calls, and their arguments as text, from the bytes of their operands."""

import struct
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import polars as pl

from hipscope.tracer.readers.recording.definitions import Definitions, Function
from hipscope.tracer.readers.runtime.operands import NUMBER_COLUMNS, POINTER_COLUMNS, TRIPLES, adjusted
from hipscope.tracer.rocm.collectives import REDUCTIONS, TYPES
from hipscope.tracer.rocm.library_calls import ROCBLAS_OPTIONS
from hipscope.tracer.rocm.prototypes import ADDRESSES, FORMATS, NULL_STREAM_WORD
from hipscope.tracer.tables.schema import BLOCK, GROUPS

_COLUMNS = {
    **POINTER_COLUMNS,
    **NUMBER_COLUMNS,
    "handle": "handle_address",
    "comm": "handle",
    **{role: role for role in ("count", "datatype", "reduction", "root", "step")},
    **{role: role for role in ("src_count", "src_first", "dst_count", "dst_first")},
    **dict(zip(TRIPLES["grid"] + TRIPLES["block"], GROUPS + BLOCK, strict=True)),
}
_SCHEMA = {
    **dict.fromkeys(("name", "domain", "args"), pl.String),
    **dict.fromkeys(_COLUMNS.values(), pl.Int64),
    **dict.fromkeys(("on_null_stream", "is_ragged"), pl.Boolean),
}
_COPY_KINDS = {
    0: "hipMemcpyHostToHost",
    1: "hipMemcpyHostToDevice",
    2: "hipMemcpyDeviceToHost",
    3: "hipMemcpyDeviceToDevice",
    4: "hipMemcpyDefault",
    1024: "hipMemcpyDeviceToDeviceNoCU",
}
_NAMED = {
    "kind": _COPY_KINDS,
    "datatype": dict(enumerate(TYPES)),
    "reduction": dict(enumerate(REDUCTIONS)),
    "option": ROCBLAS_OPTIONS,
}
_LABELLED = ("stream", "event", "handle", "comm")


def operands(definitions: Definitions, calls: Iterable[tuple[int, bytes]]) -> pl.DataFrame:
    """A row for each function's number and payload. It has no `name` if the two do not fit."""
    rows = pl.DataFrame([_row(definitions, definitions.functions.get(number), data) for number, data in calls], _SCHEMA)
    return adjusted(rows.lazy()).collect().with_columns(rows["name"])


@cache
def _layout(roles: tuple[str, ...]) -> struct.Struct:
    return struct.Struct("<" + "".join(FORMATS[role] for role in roles))


def operand_values(function: Function, data: bytes) -> list[tuple[str, int]]:
    """Each with its role, in order."""
    roles = tuple(role for role in function.roles if role in FORMATS)
    parts = (part for role in roles for part in TRIPLES.get(role, [role]))
    return list(zip(parts, _layout(roles).unpack_from(data), strict=True))


def _row(definitions: Definitions, function: Function | None, data: bytes) -> dict[str, Any]:
    roles = tuple(role for role in function.roles if role in FORMATS) if function else ()
    if function is None or len(data) < _layout(roles).size:
        return {}
    numbers = iter(_layout(roles).unpack_from(data))
    shown = []
    values: dict[str, int] = {}
    for role in roles:
        own = {part: next(numbers) for part in TRIPLES.get(role, [role])}
        if role != "step":
            shown.append(_shown(definitions, role, *own.values()))
        values |= own
    return {
        "name": function.name,
        "domain": function.domain,
        "args": None if "..." in function.roles else ", ".join(shown),
        "on_null_stream": NULL_STREAM_WORD in function.roles,
        "is_ragged": any(values.get(f"i{axis}", 0) % (values.get(f"b{axis}") or 1) for axis in "xyz"),
        **dict(_columns(values)),
    }


def _columns(values: dict[str, int]) -> Iterator[tuple[str, int]]:
    for role, value in values.items():
        if role in _COLUMNS:
            yield _COLUMNS[role], (value + 2**63) % 2**64 - 2**63
        elif role in ("ix", "iy", "iz") and (block := values.get(f"b{role[1]}")):
            yield _COLUMNS[f"g{role[1]}"], -(-value // block)


def _shown(definitions: Definitions, role: str, value: int, *more: int) -> str:
    """Much as the runtime logs it."""
    if more:
        return f"{{{value},{more[0]},{more[1]}}}"
    if role in ADDRESSES:
        return (f"{role}:" if role in _LABELLED else "") + (f"{value % 2**64:#x}" if value else "<null>")
    names = definitions.texts if role == "text" else _NAMED.get(role, {})
    return names.get(value, str(value))
