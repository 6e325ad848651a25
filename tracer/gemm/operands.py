"""What a Tensile launch reads and writes, for the rules about races and lifetimes."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from tracer.gemm.launch import Launch, Sums
from tracer.gemm.launches import launches
from tracer.gemm.names import Role, type_bytes
from tracer.run import Run
from tracer.tables.events import KERNEL_ARGS

_ADDRESS_LIMIT = 1 << 62


class Operand(NamedTuple):
    role: str
    address: int
    is_written: bool
    size_bytes: int | None = None
    """Only if every byte of it is touched. A matrix with gaps may interleave with another."""


def operands(launch: Launch) -> list[Operand] | None:
    """None if its arguments were not understood. Arrays of pointers are only read."""
    is_shown = launch.is_grouped or "d" in launch.fields or "partials" in launch.fields
    if launch.name.role is Role.OTHER or not is_shown:
        return None
    found = _of_main(launch) if launch.name.role is Role.MAIN else _of_helper(launch)
    return [operand for operand in found if 0 < operand.address < _ADDRESS_LIMIT - (operand.size_bytes or 0)]


def _of_main(launch: Launch) -> Iterator[Operand]:
    fields, types = launch.fields, launch.name.types
    if launch.is_grouped:
        yield Operand("workspace", fields.get("problem_table", 0), False)
        return
    a, b = tuple(launch.name.transposes or "??")
    if fields.get("alpha") != 0 and fields.get("k") != 0:
        yield _matrix(launch, "a", {"N": "mk", "?": ""}.get(a, "km"), types and types.a)
        yield _matrix(launch, "b", {"N": "kn", "?": ""}.get(b, "nk"), types and types.b)
    if launch.partials is None:
        yield _matrix(launch, "d", "mn" if launch.sums is not Sums.UNKNOWN else "", types and types.d)
    else:
        yield Operand("workspace", launch.partials, True)
    if launch.sums is Sums.ONE_KERNEL:
        yield Operand("D", fields.get("output", 0), True)
        yield Operand("synchronizer", fields.get("synchronizer", 0), True)
    if launch.partials is None or launch.sums is Sums.ONE_KERNEL:
        if fields.get("beta") and launch.sums is not Sums.ATOMIC:
            yield _matrix(launch, "c", "mn", types and types.d)
        yield from _vectors(launch)
    if _shares_tiles(launch):
        yield Operand("workspace", fields.get("scratch", 0), True)
        yield Operand("workspace" if launch.name.is_classic else "synchronizer", fields.get("flags", 0), True)


def _of_helper(launch: Launch) -> Iterator[Operand]:
    fields = launch.fields
    yield Operand("workspace", fields.get("partials", 0), launch.name.role is Role.BETA_ONLY)
    yield Operand("D", _start(launch, "d"), not launch.has_pointer_arrays)
    if fields.get("beta") and not (launch.name.role is Role.BETA_ONLY and "partials" in fields):
        yield Operand("C", _start(launch, "c"), False)
    yield from _vectors(launch)


def _vectors(launch: Launch) -> Iterator[Operand]:
    """A gradient's bias is an output, but is taken as read, which can only hide a race."""
    yield Operand("bias", launch.fields.get("bias", 0), False)
    yield Operand("scale", launch.fields.get("alpha_vector", 0), False)


def _shares_tiles(launch: Launch) -> bool:
    """Stream-K needs its workspace and flags only if its grid does not divide the tiles."""
    if not (launch.is_stream_k and launch.sizes and launch.tile and launch.groups and launch.groups[0]):
        return False
    (m, n, batch), (tile_m, tile_n) = launch.sizes, launch.tile
    return bool(launch.fields.get("scratch")) and -(-m // tile_m) * -(-n // tile_n) * batch % launch.groups[0] != 0


def _start(launch: Launch, matrix: str, element_bytes: int | None = None) -> int:
    """Up to ROCm 5.x an offset in elements is passed apart. 0 if that leaves the address unknown."""
    pointer, offset = launch.fields.get(matrix, 0), launch.fields.get(f"offset_{matrix}", 0)
    if not offset or launch.has_pointer_arrays:
        return pointer
    return pointer + offset * element_bytes if element_bytes else 0


def _matrix(launch: Launch, matrix: str, shape: str, type_name: str | None) -> Operand:
    """`shape` names the sizes that are its rows and columns."""
    fields = launch.fields
    element_bytes = type_bytes(type_name or "")
    start = _start(launch, matrix, element_bytes)
    if launch.has_pointer_arrays:
        return Operand(matrix.upper(), start, False)
    size_bytes = None
    if shape and element_bytes and all(size in fields for size in shape) and not launch.name.has(r"SP[AB]\w*|ST[AB]"):
        elements, columns = fields[shape[0]], fields[shape[1]]
        if fields.get(f"ld{matrix}") == elements:
            elements *= columns
            elements *= fields.get("batch", 1) if fields.get(f"stride_{matrix}") == elements else 1
        size_bytes = elements * element_bytes or None
    return Operand(matrix.upper(), start, matrix == "d", size_bytes)


def gemm_pointers(run: Run) -> tuple[pl.Series, pl.DataFrame] | None:
    """The launches whose pointers are understood here, and a row for each pointer that they use.

    The rows have `launch`, `position` and the fields of `Operand`. A launch that only a dump shows has none, since
    its place among the HIP calls is unknown.
    """
    found = launches(run)
    if not found.decoded:
        return None
    known = {index: used for index, launch in enumerate(found.decoded) if (used := operands(launch)) is not None}
    schema = {"decoded": pl.Int64, "role": pl.String, "address": pl.Int64, "is_written": pl.Boolean}
    used_rows = [(index, *operand) for index, used in known.items() for operand in used]
    pointers = pl.LazyFrame(used_rows, schema | {"size_bytes": pl.Int64}, orient="row")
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
