"""A Tensile launch's arguments under one set of names, from a dump or from the HIP log."""

import re
import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from hipscope.tracer.rocm.tensile.names import KernelName, KernelRole, type_bytes
from hipscope.tracer.rocm.tensile.shapes import Problem


class Arguments(NamedTuple):
    """A launch's arguments by columns, in order. The source may have left some out."""

    positions: Sequence[int]
    labels: Sequence[str]
    """Empty for an argument without a name."""
    values: Sequence[int | None]
    data: Sequence[str | None]
    """The bytes in hex, of those that are wider than 8."""

    def by_position(self) -> dict[int, int]:
        return {at: value for at, value in zip(self.positions, self.values, strict=True) if value is not None}


Fields = dict[str, int]
"""By the keys of `_NARROW`, `_WIDE` and `STRIDES`, with `alpha` and `beta` as bits. What is not shown is absent."""

STRIDES = ("ldd", "stride_d", "ldc", "stride_c", "lda", "stride_a", "ldb", "stride_b")
"""In elements, in the order that they are passed, under the names of the bench programs' flags."""

_WORD = 0xFFFFFFFF
_ALL_BITS = -1
_SIZES = ("m", "n", "batch", "k")
_HEADER = ("gemm_count", "internal", "internal1", "groups")
# `gemm_count` has the number of problems in its low bits, and above them how the operands are passed.
_COUNT_BITS = 30
_IN_A_TABLE, _IN_USER_MEMORY, _AS_POINTER_ARRAYS = 1, 2, 3
# A hybrid stream-K kernel has the labels of a static one. With this bit, the rest of that argument counts shared tiles.
_DYNAMIC_MODE = 1 << 30

# Each field's spellings: in a dump, in a custom call's dump, and in the code object, which is what HIP logs.
_NARROW = {
    "m": "size_0 SizeFree0 SizesFree0",
    "n": "size_1 SizeFree1 SizesFree1",
    "batch": "size_2 SizeFree2 SizesFree2",
    "k": "size_3 sizeSum SizeSum SizesSum SizesSum0",
    "gemm_count": "gemm_count GemmCount Gemminfo",
    "internal": "internalArgs TensileInternalArg0 kernelinfo kernelinfo0",
    "internal1": "internalArgs1 TensileInternalArg1 kernelinfo1",
    "groups": "numWorkGroups NumWorkGroups numWG",
    "tiles_m": "problemNumGroupTiles0 NumWorkGroups0",
    "tiles_n": "problemNumGroupTiles1 NumWorkGroups1",
    "split_k": "gsu GSU",
    "stream_k": "itersPerTile ItersPerTile skGrid SKGrid",
    "queued_items": "TotalItems",
    "stream_k_mode": "SKTiles SKTiles|ModeBit MagicShiftItersPerTile",
    "persistent": "gridNumWorkGroups0 GridNumWorkGroups0 PersistentGrid ComputeUnits",
    "packed": "magicNumberSizeI magicNumberSizeJ magicNumberSizeK MagicNumberSizeI MagicNumberSizeJ MagicNumberSizeK",
    "batch_mode": "batchMode",
}
_WIDE = {
    "d": "d D AddressD",
    "c": "c C AddressC",
    "a": "a A AddressA",
    "b": "b B AddressB",
    "partials": "ws_d WS",
    "output": "dstD AddressTD",
    "scratch": "ws AddressWS AddressWorkspace",
    "synchronizer": "Synchronizer AddressSynchronizer",
    "flags": "Flags AddressFlags",
    "bias": "bias AddressBias",
    "alpha_vector": "scaleAlphaVec AddressScaleAlphaVec",
    "pointer_arrays": "batchD",
    "problem_table": "argsPtr DeviceUserArguments",
    **{f"offset_{x}": f"offset{x.upper()} Offset{x.upper()}" for x in "dcab"},
    "alpha": "alpha Alpha",
    "beta": "beta Beta",
}
_FIELDS = {spelling: field for field, spellings in (_NARROW | _WIDE).items() for spelling in spellings.split()}
K_LABELS = _NARROW["k"].split()


class _Slot(NamedTuple):
    """Where in a launch's values a field is."""

    argument: int
    field: str
    shift: int = 0
    mask: int = _WORD


def decode(name: KernelName, arguments: Arguments, *, dumped: bool) -> Fields:
    labels = arguments.labels
    if not any(labels):
        fields = _by_position(name, arguments)
    elif not dumped and "Gemm info" in labels and arguments.positions[labels.index("Gemm info")] != 0:
        fields = _by_offset(name, arguments)
    else:
        fields = _by_label(arguments, dumped)
        is_verified = dumped or "gemm_count" in fields or "tiles_m" in fields or name.is_always_3d
        if not is_verified and not _strides_cover_rows(name, fields):
            return {}  # a header was passed that the labels leave out
    if is_grouped(fields):  # the runtime logs the declared arguments, which lie beyond those that were passed
        return {field: fields[field] for field in (*_HEADER, "problem_table") if field in fields}
    if name.has_narrow_scalars:
        fields |= {scalar: fields[scalar] & _WORD for scalar in ("alpha", "beta") if scalar in fields}
    return fields


def problem_count(fields: Fields) -> int | None:
    return fields["gemm_count"] % (1 << _COUNT_BITS) if "gemm_count" in fields else None


def is_grouped(fields: Fields) -> bool:
    is_elsewhere = "problem_table" in fields or _passing(fields) in (_IN_A_TABLE, _IN_USER_MEMORY)
    return is_elsewhere or problem_count(fields) not in (None, 1)


def has_pointer_arrays(fields: Fields) -> bool:
    return "pointer_arrays" in fields or _passing(fields) == _AS_POINTER_ARRAYS


def queued_shared_tiles(fields: Fields) -> int | None:
    """How many tiles are split, if stream-K takes its work from a queue. None if the work is assigned statically."""
    mode = fields.get("stream_k_mode", 0)
    return mode % _DYNAMIC_MODE if "queued_items" in fields or mode & _DYNAMIC_MODE else None


def _passing(fields: Fields) -> int:
    return fields.get("gemm_count", 0) >> _COUNT_BITS


def _by_label(arguments: Arguments, dumped: bool) -> Fields:
    labels, values = arguments.labels, arguments.values
    fields = {
        field: value >> shift & mask
        for argument, field, shift, mask in _slots(tuple(labels), dumped)
        if (value := values[argument]) is not None
    }
    if "SizesFree" in labels and len(data := arguments.data[labels.index("SizesFree")] or "") == 24:
        fields["m"], fields["n"], fields["batch"] = struct.unpack("<3I", bytes.fromhex(data))
    return fields


@lru_cache(maxsize=1 << 10)
def _slots(labels: tuple[str, ...], dumped: bool) -> tuple[_Slot, ...]:
    """Backwards, so that of two arguments for one field the first is read last, and stands."""
    slots = [slot for argument, label in enumerate(labels) for slot in _slots_of(argument, label, dumped)]
    return tuple(reversed(slots))


def _slots_of(argument: int, label: str, dumped: bool) -> Iterator[_Slot]:
    """Up to ROCm 5.7 the runtime reads 8 bytes of every value, so narrow ones are masked."""
    if field := _FIELDS.get(label.replace(" ", "")):
        yield _Slot(argument, field, mask=_WORD if field in _NARROW else _ALL_BITS)
    elif both := re.fullmatch("Strides([DCAB])", label):
        yield _Slot(argument, f"ld{both[1].lower()}")
        yield _Slot(argument, f"stride_{both[1].lower()}", shift=32)
    elif one := re.fullmatch("(?:stride|Stride|strideW_)([DCAB])([0-9])", label):
        # A dump counts strides from 1. A custom call's dump and the code object count from 0.
        axis = int(one[2]) - (dumped and label.startswith("s"))
        if axis in (0, 1):
            yield _Slot(argument, ("ld", "stride_")[axis] + one[1].lower())


def _by_offset(name: KernelName, arguments: Arguments) -> Fields:
    """The header is passed first though it is declared later, so every label before it is wrong."""
    header = _HEADER if "kernel info1" in arguments.labels else _HEADER[:2]
    halves = (f"{pointer}{half}" for pointer in "dcab" for half in ("_low", "_high"))
    read = dict(zip((*header, *_SIZES, *halves, *STRIDES, "alpha", "beta"), _words(arguments), strict=False))
    fields = {field: word for field, word in read.items() if word is not None}
    for pointer in "dcab":
        low, high = fields.pop(f"{pointer}_low", None), fields.pop(f"{pointer}_high", None)
        if low is not None and high is not None and high < 1 << 31:
            fields[pointer] = high << 32 | low
    if name.has_free_grid or not (is_grouped(fields) or _strides_cover_rows(name, fields)):
        return {}
    if name.types and type_bytes(name.types.compute) != 4:
        fields.pop("beta", None)
    return fields


def _words(arguments: Arguments) -> list[int | None]:
    """The start of the argument block, which is declared as four sizes, four pointers, then 4-byte values.

    Up to ROCm 6.3 there is no line for a "pointer" into no allocation.
    """
    values = arguments.by_position()
    words: list[int | None] = []
    for position in range(4 + 4 + 14):
        value = values.get(position)
        shifts = (0, 32) if 4 <= position < 8 else (0,)
        words += (None if value is None else value >> shift & _WORD for shift in shifts)
    return words


def _strides_cover_rows(name: KernelName, fields: Fields) -> bool:
    """Guards a layout that was inferred and not read."""
    a, b = tuple(name.transposes or "NN")
    rows = {"ldd": "m", "lda": "m" if a == "N" else "k", "ldb": "k" if b == "N" else "n"}
    return "ldd" in fields and all(fields.get(ld, _WORD) >= fields.get(size, 0) for ld, size in rows.items())


def _by_position(name: KernelName, arguments: Arguments) -> Fields:
    """Helpers and classic source kernels declare no names. Up to ROCm 5.x four offsets follow the pointers."""
    if name.role is KernelRole.REDUCTION and len(arguments.data) == 1:
        return _from_struct(bytes.fromhex(arguments.data[0] or ""))
    values = arguments.by_position()
    for layout in _layouts(name):
        fields = {
            field: values[position] if field in _WIDE else values[position] & _WORD
            for position, field in enumerate(layout)
            if field and position in values
        }
        if _fits(name, fields, len(layout) == arguments.positions[-1] + 1):
            return fields
    return {}


def _from_struct(data: bytes) -> Fields:
    """TensileLite passes its reduction one struct, of which the log shows only the start."""
    if len(data) < struct.calcsize("<3q"):
        return {}
    return dict(zip(("d", "partials", "c"), struct.unpack_from("<3q", data), strict=True))


def _layouts(name: KernelName) -> list[tuple[str, ...]]:
    """The fields that its arguments may be, in order. An empty name is an argument of no interest."""
    scalars = ("alpha", "beta")
    if name.role is KernelRole.MAIN:
        offsets = ("offset_d", "offset_c", "offset_a", "offset_b")
        return [
            (*"dcab", *moved, *scalars, *STRIDES, *_SIZES, *stagger, "tiles_m", "tiles_n")
            for moved in ((), offsets)
            for stagger in ((), ("",))
        ]
    if name.has(r"Bias\w*|Scale\w*|HAS?"):
        return []
    pointers: tuple[str, ...] = ("d", "c")
    rest: tuple[str, ...] = (*STRIDES[:4], *_SIZES[:3], "beta")
    if name.role is KernelRole.REDUCTION:
        pointers = ("d", "partials", "c")
        rest = (*scalars, "ldd", "stride_d", "", "", "ldc", "stride_c", *_SIZES[:3], "split_k")
    elif name.has("GA"):
        pointers = ("partials", "c")
    return [(*pointers, *moved, *rest) for moved in ((), ("offset_d", "offset_c"))]


def _fits(name: KernelName, fields: Fields, is_whole: bool) -> bool:
    m, n = fields.get("m"), fields.get("n")
    if not m or not n or fields.get("ldd", 0) < m:
        return False
    if name.role is not KernelRole.MAIN:
        return is_whole
    tiles = name.tile and name.tile.counts(m, n)
    return tiles == (fields.get("tiles_m"), fields.get("tiles_n")) and _strides_cover_rows(name, fields)


def problem_table(arguments: Arguments) -> tuple[Problem, ...]:
    """The problems of a grouped GEMM. A name that repeats gains `_1`, `_2` and so on."""
    values = dict(zip(arguments.labels, arguments.values, strict=True))
    problems: list[Problem] = []
    while True:
        suffix = f"_{len(problems)}" if problems else ""
        m, n, batch, k = (values.get(f"size_{index}{suffix}") for index in range(4))
        if m is None or n is None or batch is None or k is None:
            return tuple(problems)
        problems.append(Problem(m, n, batch, k))
