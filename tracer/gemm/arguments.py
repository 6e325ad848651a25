"""A Tensile launch's arguments under one set of names, from a dump or from the HIP log."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from tracer.gemm.names import KernelName, Role, type_bytes


class Argument(NamedTuple):
    position: int
    name: str
    value: int | None
    data: str
    """Its bytes in hex, if it is wider than 8."""


Fields = dict[str, int]
"""By the keys of `_NARROW` and `_WIDE`, plus `alpha` and `beta` as bits. What the source does not show is absent."""

_WORD = 0xFFFFFFFF
_STRIDES = ("ldd", "stride_d", "ldc", "stride_c", "lda", "stride_a", "ldb", "stride_b")
_SIZES = ("m", "n", "batch", "k")
_HEADER = ("gemm_count", "internal", "internal1", "groups")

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


def decode(name: KernelName, arguments: Sequence[Argument], *, dumped: bool) -> Fields:
    if not arguments:
        return {}
    labels = [argument.name for argument in arguments]
    if not any(labels):
        fields = _by_position(name, arguments)
    elif not dumped and "Gemm info" in labels and arguments[labels.index("Gemm info")].position != 0:
        fields = _by_offset(name, arguments)
    else:
        fields = _by_name(arguments, dumped)
        is_verified = dumped or "gemm_count" in fields or "tiles_m" in fields or name.is_classic or name.is_legacy
        if not is_verified and not _strides_cover_rows(name, fields):
            return {}  # a header was passed that the labels leave out
    if is_grouped(fields):  # the runtime logs the declared arguments, which lie beyond those that were passed
        return {field: fields[field] for field in (*_HEADER, "problem_table") if field in fields}
    compute_bytes = type_bytes(name.types.compute) if name.types else 8 if name.has("[DCZ]") else 4
    if (compute_bytes or 4) <= 4:
        fields |= {scalar: fields[scalar] & _WORD for scalar in ("alpha", "beta") if scalar in fields}
    return fields


def is_grouped(fields: Fields) -> bool:
    count = fields.get("gemm_count", 1)
    return "problem_table" in fields or count >> 30 in (1, 2) or count & 0x3FFFFFFF != 1


def _by_name(arguments: Sequence[Argument], dumped: bool) -> Fields:
    """Up to ROCm 5.7 the runtime reads 8 bytes of every value, so narrow ones are masked."""
    fields: Fields = {}
    for _, label, value, data in arguments:
        if value is None:
            continue
        if field := _FIELDS.get(label.replace(" ", "")):
            fields.setdefault(field, value & _WORD if field in _NARROW else value)
        elif label == "SizesFree" and len(data) == 24:
            fields |= zip(_SIZES, struct.unpack("<3I", bytes.fromhex(data)), strict=False)
        elif label[:-1] == "Strides" and label[-1] in "DCAB":
            fields |= {f"ld{label[-1].lower()}": value & _WORD, f"stride_{label[-1].lower()}": value >> 32 & _WORD}
        elif label[:-2] in ("stride", "Stride", "strideW_") and label[-2] in "DCAB" and label[-1].isdigit():
            # A dump counts strides from 1. A custom call's dump and the code object count from 0.
            index = int(label[-1]) - (dumped and label[0] == "s")
            if index in (0, 1):
                fields[("ld", "stride_")[index] + label[-2].lower()] = value & _WORD
    return fields


def _by_offset(name: KernelName, arguments: Sequence[Argument]) -> Fields:
    """The header is passed first though it is declared later, so every label before it is wrong."""
    words = _words(arguments)
    has_second = any(argument.name == "kernel info1" for argument in arguments)
    header = _HEADER if has_second else _HEADER[:2]
    halves = (f"{pointer}{half}" for pointer in "dcab" for half in ("_low", "_high"))
    read = dict(zip((*header, *_SIZES, *halves, *_STRIDES, "alpha", "beta"), words, strict=False))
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


def _words(arguments: Sequence[Argument]) -> list[int | None]:
    """The start of the argument block, which is declared as four sizes, four pointers, then 4-byte values.

    Up to ROCm 6.3 there is no line for a "pointer" into no allocation.
    """
    values = {argument.position: argument.value for argument in arguments}
    words: list[int | None] = []
    for position in range(22):
        value = values.get(position)
        shifts = (0, 32) if 4 <= position < 8 else (0,)
        words += (None if value is None else value >> shift & _WORD for shift in shifts)
    return words


def _strides_cover_rows(name: KernelName, fields: Fields) -> bool:
    """Guards a layout that was inferred and not read."""
    a, b = tuple(name.transposes or "NN")
    rows = {"ldd": "m", "lda": "m" if a == "N" else "k", "ldb": "k" if b == "N" else "n"}
    return "ldd" in fields and all(fields.get(ld, _WORD) >= fields.get(size, 0) for ld, size in rows.items())


def _by_position(name: KernelName, arguments: Sequence[Argument]) -> Fields:
    """Helpers and classic source kernels declare no names. Up to ROCm 5.x four offsets follow the pointers."""
    if name.role is Role.REDUCTION and len(arguments) == 1:  # TensileLite passes one struct
        data = bytes.fromhex(arguments[0].data)
        return (
            dict(zip(("d", "partials", "c"), struct.unpack_from("<3q", data), strict=True)) if len(data) >= 24 else {}
        )
    values = {argument.position: argument.value for argument in arguments if argument.value is not None}
    for layout in _layouts(name):
        fields = {
            field: values[position] if field in _WIDE else values[position] & _WORD
            for position, field in enumerate(layout)
            if field and position in values
        }
        if _fits(name, fields, len(layout) == arguments[-1].position + 1):
            return fields
    return {}


def _layouts(name: KernelName) -> list[tuple[str, ...]]:
    scalars = ("alpha", "beta")
    if name.role is Role.MAIN:
        offsets = ("offset_d", "offset_c", "offset_a", "offset_b")
        return [
            (*"dcab", *moved, *scalars, *_STRIDES, *_SIZES, *stagger, "tiles_m", "tiles_n")
            for moved in ((), offsets)
            for stagger in ((), ("",))
        ]
    if name.has(r"Bias\w*|Scale\w*|HAS?"):
        return []
    pointers: tuple[str, ...] = ("d", "c")
    rest: tuple[str, ...] = (*_STRIDES[:4], *_SIZES[:3], "beta")
    if name.role is Role.REDUCTION:
        pointers = ("d", "partials", "c")
        rest = (*scalars, "ldd", "stride_d", "", "", "ldc", "stride_c", *_SIZES[:3], "split_k")
    elif name.has("GA"):
        pointers = ("partials", "c")
    return [(*pointers, *moved, *rest) for moved in ((), ("offset_d", "offset_c"))]


def _fits(name: KernelName, fields: Fields, is_whole: bool) -> bool:
    m, n = fields.get("m"), fields.get("n")
    if not m or not n or fields.get("ldd", 0) < m:
        return False
    if name.role is not Role.MAIN:
        return is_whole
    tiles = name.tile and (-(-m // name.tile[0]), -(-n // name.tile[1]))
    return tiles == (fields.get("tiles_m"), fields.get("tiles_n")) and _strides_cover_rows(name, fields)


def problem_table(arguments: Sequence[Argument]) -> tuple[tuple[int, int, int, int], ...]:
    """M, N, batch and K of each problem of a grouped GEMM. A name that repeats gains `_1`, `_2` and so on."""
    values = {argument.name: argument.value for argument in arguments}
    problems: list[tuple[int, int, int, int]] = []
    while True:
        suffix = f"_{len(problems)}" if problems else ""
        m, n, batch, k = (values.get(f"size_{index}{suffix}") for index in range(4))
        if m is None or n is None or batch is None or k is None:
            return tuple(problems)
        problems.append((m, n, batch, k))
