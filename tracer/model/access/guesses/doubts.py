"""Weighs an unordered pair of which a side is a guess: could a correct program look the same?"""

from enum import Enum

import polars as pl

from hipscope.tracer.base.choices import first_that_holds
from hipscope.tracer.model.access.guesses.end_pointers import end_pointers
from hipscope.tracer.model.access.guesses.extents import with_extents
from hipscope.tracer.model.access.guesses.outputs import with_inferred_outputs
from hipscope.tracer.model.access.terms import FIRST, PLACE, SECOND, AccessColumns
from hipscope.tracer.model.objects.kernels import is_origin
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.kernels import Origin

_BOTH_WAYS = ((FIRST, SECOND), (SECOND, FIRST))


class AccessDoubt(Enum):
    """Why two accesses may not conflict after all. A table holds the name; the value is for the report."""

    IN_STRUCT = "The address is among the bytes of a struct argument, where it may be stale padding."
    END_POINTER = "The pointer may only mark the end of the range that the argument before it begins."
    NO_WRITE = "Neither is known to write: a pointer that is not const may still be only read."
    SIGNALS = "Both are kernels and the memory is the host's, so they may be signalling to each other through it."
    SLICES = "The kernel's integer arguments may be offsets that keep it to another part of the buffer."
    MASKED = "The kernel's bounds, flags, mask or indices may keep it from that part of the buffer."
    HALO = "So small a part at the start of the buffer may be a halo, which the kernel leaves to another."
    ATOMICS = "Both kernels may write through atomics, or to different parts of the buffer."


def weighed(run: Run, accesses: pl.DataFrame, rows: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """`pairs` of `rows` (some of `accesses`), with the directions that the circumstances show, and two more columns.

    `doubt` is an `AccessDoubt`'s name or null. `is_spanned`: they meet only if a kernel uses its whole buffer.
    """
    columns = pairs.columns
    ends = end_pointers(run, accesses).with_columns(may_be_end=True)
    described = with_extents(run, rows).join(ends, on=["event", "name", "position"], how="left")
    clues = described.select("access", pl.exclude(*rows.columns)).with_columns(pl.col("may_be_end").fill_null(False))
    for side, key in ((FIRST, "first"), (SECOND, "second")):
        named = clues.select(pl.all().name.prefix(side.prefix))
        pairs = pairs.join(named, left_on=key, right_on=f"{key}_access", maintain_order="left")
    pairs = with_inferred_outputs(run, accesses, pairs).with_columns(doubt=_doubt())
    # Kernels that write one buffer side by side show that the program divides it, as interior and halo kernels do.
    is_divided = ((pl.col("doubt") == AccessDoubt.ATOMICS.name) & (FIRST["name"] != SECOND["name"])).any().over(PLACE)
    may_miss = ~_either("is_whole") & ~(FIRST.surely_writes & SECOND.surely_writes) & is_divided
    return pairs.select(
        *columns,
        pl.col("doubt").fill_null(pl.when(may_miss).then(pl.lit(AccessDoubt.SLICES.name))),
        is_spanned=_is_spanned(FIRST) | _is_spanned(SECOND),
    )


def _either(name: str) -> pl.Expr:
    return FIRST[name] | SECOND[name]


def _both(name: str) -> pl.Expr:
    return FIRST[name] & SECOND[name]


def _is_spanned(side: AccessColumns) -> pl.Expr:
    """The side is a kernel that meets the other beyond its pointer."""
    return side["spans_buffer"] & side["size_bytes"].is_null() & (side["address"] < pl.col("address"))


def _doubt() -> pl.Expr:
    beside_copy = pl.any_horizontal(
        kernel["may_be_slice"] & ~kernel["has_no_offset"] & ~other["is_kernel"] & ~other["is_whole"]
        for kernel, other in _BOTH_WAYS
    )
    masked = pl.any_horizontal(
        kernel["may_skip_part"] & ~other["is_whole"] & (~other["is_kernel"] | _is_spanned(kernel))
        for kernel, other in _BOTH_WAYS
    )
    beside_halo = pl.any_horizontal(
        kernel["covers_most"] & other["is_sliver"] & ~other["is_kernel"] & other.writes for kernel, other in _BOTH_WAYS
    )
    other_slices = _both("may_be_slice") & (FIRST["integers"] != SECOND["integers"])
    # A library owns the whole operand that it writes, so the program's kernel has no part of it to keep to.
    of_library = [is_origin(Origin.BLAS, Origin.TENSILE, column=f"{side.prefix}origin") for side in (FIRST, SECOND)]
    both_guess = FIRST.is_guess & SECOND.is_guess
    both_write = both_guess & FIRST.writes & SECOND.writes
    return first_that_holds(
        {
            AccessDoubt.IN_STRUCT: FIRST.is_lookalike | SECOND.is_lookalike,
            AccessDoubt.END_POINTER: _either("may_be_end"),
            AccessDoubt.NO_WRITE: ~FIRST.writes & ~SECOND.writes,
            AccessDoubt.ATOMICS: both_write & ~_both("is_elementwise") & ~(of_library[0] ^ of_library[1]),
            AccessDoubt.SLICES: beside_copy | other_slices,
            AccessDoubt.MASKED: masked,
            AccessDoubt.HALO: beside_halo,
            AccessDoubt.SIGNALS: both_guess & (FIRST["buffer_kind"] == "pinned"),
        }
    )
