"""What a Tensile launch reads and writes, for the rules about races and lifetimes."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from hipscope.tracer.model.gemm.launch import Launch, Sums
from hipscope.tracer.model.gemm.launches import launches
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.tensile.arguments import Fields, queued_shared_tiles
from hipscope.tracer.rocm.tensile.names import KernelRole, type_bytes
from hipscope.tracer.tables.events import KERNEL_ARGS

_ADDRESS_LIMIT = 1 << 62
_Shape = tuple[str, str]
"""The fields that hold a matrix's numbers of rows and of columns."""
_OF_D = ("m", "n")
_POINTERS = {
    "decoded": pl.Int64,
    "role": pl.String,
    "address": pl.Int64,
    "is_written": pl.Boolean,
    **dict.fromkeys(("size_bytes", "rows", "stride_bytes", "layers", "layer_bytes"), pl.Int64),
}


class Operand(NamedTuple):
    role: str
    address: int
    is_written: bool
    size_bytes: int | None = None
    """Only if every byte of it is touched. A matrix with gaps may interleave with another."""
    rows: int | None = None
    stride_bytes: int | None = None
    layers: int | None = None
    layer_bytes: int | None = None
    """How that range repeats: for each column, and for each matrix of the batch."""


def operands(launch: Launch) -> list[Operand] | None:
    """None if its arguments were not understood. Arrays of pointers are only read."""
    is_shown = "d" in launch.fields or "partials" in launch.fields or launch.is_grouped
    if launch.name.role is KernelRole.OTHER or not is_shown:
        return None
    found = _of_main(launch) if launch.name.role is KernelRole.MAIN else _of_helper(launch)
    return [operand for operand in found if 0 < operand.address < _ADDRESS_LIMIT - (operand.size_bytes or 0)]


def _of_main(launch: Launch) -> Iterator[Operand]:
    fields, types = launch.fields, launch.name.types
    if launch.is_grouped:
        yield Operand("workspace", fields.get("problem_table", 0), False)
        return
    partials, sums = launch.partials, launch.sums
    if fields.get("alpha") != 0 and fields.get("k") != 0:
        of_a, of_b = _input_shapes(launch.name.transposes)
        yield _matrix(launch, "a", of_a, types and types.a)
        yield _matrix(launch, "b", of_b, types and types.b)
    if partials is None:
        yield _matrix(launch, "d", None if sums is Sums.UNKNOWN else _OF_D, types and types.d)
    else:
        yield Operand("workspace", partials, True)
    if sums is Sums.ONE_KERNEL:
        yield Operand("D", fields.get("output", 0), True)
        yield Operand("synchronizer", fields.get("synchronizer", 0), True)
    if partials is None or sums is Sums.ONE_KERNEL:
        if fields.get("beta") and sums is not Sums.ATOMIC:
            yield _matrix(launch, "c", _OF_D, types and types.d)
        yield from _vectors(launch)
    if launch.is_stream_k:
        yield from _of_stream_k(launch)


def _input_shapes(transposes: str | None) -> tuple[_Shape | None, _Shape | None]:
    """Of A and of B, as they are stored."""
    if not transposes:
        return None, None
    return ("m", "k") if transposes[0] == "N" else ("k", "m"), ("k", "n") if transposes[1] == "N" else ("n", "k")


def _of_helper(launch: Launch) -> Iterator[Operand]:
    fields = launch.fields
    yield Operand("workspace", fields.get("partials", 0), launch.name.role is KernelRole.BETA_ONLY)
    yield Operand("D", _start(launch, "d"), not launch.has_pointer_arrays)
    if fields.get("beta") and not (launch.name.role is KernelRole.BETA_ONLY and "partials" in fields):
        yield Operand("C", _start(launch, "c"), False)
    yield from _vectors(launch)


def _vectors(launch: Launch) -> Iterator[Operand]:
    """A gradient's bias is an output, but is taken as read, which can only hide a race."""
    for role, field in (("bias", "bias"), ("scale", "alpha_vector")):
        if field in launch.fields:
            yield Operand(role, launch.fields[field], False)


def _of_stream_k(launch: Launch) -> Iterator[Operand]:
    """Workgroups that share a tile use the workspace and the flags. A queue of work has its counters in the flags."""
    shared = queued_shared_tiles(launch.fields)
    shares_tiles = _has_uneven_grid(launch) if shared is None else shared > 0
    if shares_tiles:
        yield Operand("workspace", launch.fields.get("scratch", 0), True)
    if shares_tiles or shared is not None:
        yield Operand("workspace" if launch.name.is_classic else "synchronizer", launch.fields.get("flags", 0), True)


def _has_uneven_grid(launch: Launch) -> bool:
    if not (launch.sizes and launch.tile and launch.groups and launch.groups[0]):
        return False
    return bool(launch.fields.get("scratch")) and launch.tile.total(*launch.sizes) % launch.groups[0] != 0


def _start(launch: Launch, matrix: str, element_bytes: int | None = None) -> int:
    """Up to ROCm 5.x an offset in elements is passed apart. 0 if that leaves the address unknown."""
    pointer, offset = launch.fields.get(matrix, 0), launch.fields.get(f"offset_{matrix}", 0)
    if not offset or launch.has_pointer_arrays:
        return pointer
    return pointer + offset * element_bytes if element_bytes else 0


def _matrix(launch: Launch, matrix: str, shape: _Shape | None, type_name: str | None) -> Operand:
    element_bytes = type_bytes(type_name or "")
    start = _start(launch, matrix, element_bytes)
    if launch.has_pointer_arrays:
        return Operand(matrix.upper(), start, False)
    layout = _layout(launch.fields, matrix, shape) if shape and launch.name.has_plain_matrices else None
    if not layout or not element_bytes:
        return Operand(matrix.upper(), start, matrix == "d")
    size, rows, stride, layers, layer = layout
    operand = Operand(matrix.upper(), start, matrix == "d", size * element_bytes)
    if stride is None or layer is None or (rows * stride + layers * layer) * element_bytes >= _ADDRESS_LIMIT:
        return operand
    return operand._replace(
        rows=rows, stride_bytes=stride * element_bytes, layers=layers, layer_bytes=layer * element_bytes
    )


def _layout(fields: Fields, matrix: str, shape: _Shape) -> tuple[int, int, int | None, int, int | None] | None:
    """In elements: what comes before the first gap, and the counts and strides with which that repeats."""
    size, columns, batch = fields.get(shape[0]), fields.get(shape[1]), fields.get("batch", 1)
    if not size or not columns or not batch:
        return None
    stride, layer = fields.get(f"ld{matrix}"), fields.get(f"stride_{matrix}") if batch > 1 else 0
    if stride == size or columns == 1:
        size, columns, stride = size * columns, 1, 0
        if layer == size:
            size, batch = size * batch, 1
    return size, columns, stride, 1 if layer == 0 else batch, layer


def gemm_pointers(run: Run) -> tuple[pl.Series, pl.DataFrame] | None:
    """The launches whose pointers are understood here, and a row for each pointer that they use.

    The rows have `launch`, `position` and the fields of `Operand`. A launch that only a dump shows has none, since
    its place among the HIP calls is unknown.
    """
    found = launches(run)
    if not found.decoded:
        return None
    known = {index: used for index, launch in enumerate(found.decoded) if (used := operands(launch)) is not None}
    used_rows = [(index, *operand) for index, used in known.items() for operand in used]
    pointers = pl.LazyFrame(used_rows, _POINTERS, orient="row")
    rows = found.rows.drop_nulls("launch").filter(pl.col("decoded").is_in(list(known)) | ~pl.col("placed"))
    positions = (
        run.recorded(KERNEL_ARGS)
        .join(rows.lazy(), on="launch", how="semi")
        .group_by("launch", address="value")
        .agg(pl.col("position").min())
    )
    own = rows.lazy().filter("placed").unique("launch", keep="first").select("launch", "decoded")
    uses = own.join(pointers, on="decoded").join(positions, on=["launch", "address"], how="left")
    return rows["launch"], uses.drop("decoded").collect()
