"""The words that a function's parameters are written in, and where a call on x86-64 has each.

A word is a role, which the models read; a plain type, which is only shown; or one of the few that hold several.
Trailing parameters may be left out, and floating-point ones always are.
"""

from collections.abc import Iterator
from typing import NamedTuple

_OBJECTS = ("object", "stream", "event", "stop", "handle", "comm")
_ADDRESSES = (*_OBJECTS, "dst", "src", "_", "made", "pitch", "node", "scalar")
FORMATS = {
    **dict.fromkeys(_ADDRESSES, "q"),
    **dict.fromkeys(("size", "rows", "layers", "dpitch", "spitch", "n", "text"), "Q"),
    **dict.fromkeys(("gx", "gy", "gz", "ix", "iy", "iz", "bx", "by", "bz", "shared", "flags"), "I"),
    **dict.fromkeys(("device", "i", "kind", "option"), "i"),
    **dict.fromkeys(("grid", "block"), "3I"),
    **dict.fromkeys(("count", "step", "src_count", "src_first", "dst_count", "dst_first"), "q"),
    **dict.fromkeys(("datatype", "reduction", "root"), "i"),
    "short": "H",
    "byte": "B",
}
"""As `struct` spells them.

    object        the function, graph or context that is acted on
    gx, ix, bx    workgroups, work-items and the size of a workgroup along an axis
    dpitch        the distance between the rows at `dst`, and `spitch` at `src`
    _, n, i       any other pointer, size_t or int. `kind` is a hipMemcpyKind, and `text` a string
    option        one of rocBLAS's enums. `scalar` points to a number, on the host or the GPU as the handle's mode says
    made, pitch   pointers to results. `node` points to hipKernelNodeParams
    comm, count   RCCL's communicator; with `datatype` and those after it, the columns of `collectives`
"""
ADDRESSES = frozenset(_ADDRESSES)
NULL_STREAM_WORD = "+null"
"""No parameter: the call uses the null stream."""
# `values` and `extra`, which lead to a kernel's arguments, are recorded as those.
_POINTERS_TO = {
    "config": {0: "grid", 12: "block", 24: "shared", 32: "stream"},
    "dsts": {0: "dst"},
    "srcs": {0: "src"},
    "sizes": {0: "size"},
    "values": {},
    "extra": {},
}
_STRUCTS = {"extent": ("size", "rows", "layers"), "pitched": ("dst", "n", "n", "n")}
_REGISTERS = 6


class Operand(NamedTuple):
    role: str
    position: int
    """Among the words of the integer registers and then the stack, from 1."""
    offset: int | None = None
    """In what that word points to."""


def positions(prototype: str) -> list[tuple[str, int]]:
    """Where each parameter begins. A dim3 takes two registers or none, and a larger struct is on the stack."""
    found, register, slot = [], 1, _REGISTERS + 1
    for word in prototype.removesuffix(NULL_STREAM_WORD).split():
        count = len(_STRUCTS.get(word, "")) or 1 + (FORMATS.get(word) == "3I")
        if count <= 2 and register + count - 1 <= _REGISTERS:
            found.append((word, register))
            register += count
        else:
            found.append((word, slot))
            slot += count
    return found


def operands(prototype: str) -> Iterator[Operand]:
    for word, position in positions(prototype):
        if word in _POINTERS_TO:
            yield from (Operand(role, position, offset) for offset, role in _POINTERS_TO[word].items())
        else:
            yield from (Operand(role, position + index) for index, role in enumerate(_STRUCTS.get(word, [word])))
