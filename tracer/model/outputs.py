"""Which of a kernel's several writable pointers it writes, where the other half of an unordered pair tells."""

import polars as pl

from tracer.hip.signatures import parameters
from tracer.model.accesses import BUFFER, accesses
from tracer.model.memory import allocations
from tracer.model.pointer_uses import Use
from tracer.run import Run

# Their kernels are templates over pointer types, so an input may lack the const that its neighbour has.
_LIBRARIES = r"rocblas|rocsolver|rocsparse|rocprim|at::"
_ARGUMENT = ("event", "position", "name")


def with_inferred_outputs(run: Run, pairs: pl.DataFrame) -> pl.DataFrame:
    """Raises `first_use` and `second_use` from `UNKNOWN` to `OUTPUT` where no correct program would look the same."""
    if not pairs.select(pl.max_horizontal("first_use", "second_use").eq(Use.UNKNOWN).any()).item():
        return pairs
    clues, columns = _clues(run, pairs), pairs.columns
    for side in ("first", "second"):
        named = clues.select(pl.all().name.prefix(f"{side}_"))
        pairs = pairs.join(named, on=[f"{side}_{name}" for name in _ARGUMENT], how="left", maintain_order="left")
    return pairs.with_columns(_use("first", "second"), _use("second", "first")).select(columns)


def _use(side: str, other_side: str) -> pl.Expr:
    def own(name: str) -> pl.Expr:
        return pl.col(f"{side}_{name}")

    def other(name: str) -> pl.Expr:
        return pl.col(f"{other_side}_{name}")

    is_read = other("use") == Use.READ
    same_kernel = own("name") == other("name")
    other_role = ~same_kernel | (own("position") != other("position"))
    # Memory that nothing has written is not worth reading, in a program that does set up its inputs.
    fills_new_buffer = own("is_new") & ((is_read & ~other("is_kernel")) | (own("has_inputs") & other_role))
    # A kernel with two pointers writes one of them, and between them the two launches have the buffer as both.
    swaps = same_kernel & other_role & (own("pointers") == 2) & (own("position") < other("position"))
    writes = (own("marks_inputs") & is_read) | fills_new_buffer | swaps
    is_open = (own("use") == Use.UNKNOWN) & other("use").is_in([Use.READ, Use.UNKNOWN])
    return pl.when(is_open & writes).then(pl.lit(int(Use.OUTPUT), pl.Int8)).otherwise(own("use")).alias(f"{side}_use")


def _clues(run: Run, pairs: pl.DataFrame) -> pl.DataFrame:
    """One row for each writable pointer of the pairs' kernels, if their parameters are all numbers or pointers."""
    names = pl.concat([pairs["first_name"], pairs["second_name"]]).drop_nulls().unique()
    declared = {name: parameters(name) for name in names.filter(~names.str.contains(_LIBRARIES))}
    kernels = pl.LazyFrame(
        [
            (name, any(one.is_read_only for one in own), sum(one.is_pointer for one in own))
            for name, own in declared.items()
            if own and all(one.size_bytes for one in own)
        ],
        {"name": pl.String, "marks_inputs": pl.Boolean, "pointers": pl.Int64},
        orient="row",
    )
    made = allocations(run).lazy().filter(pl.col("kind").is_in(["device", "pool"])).select(*BUFFER, "created")
    is_first = pl.col("event") == pl.col("event").first().over(BUFFER)
    # What one kernel is given on several streams at once is their shared input.
    is_shared = pl.col("stream").n_unique().over(*BUFFER, "name", "position") > 1
    may_be_filled = (pl.col("buffer_offset") == 0) & ~is_shared
    return (
        accesses(run)
        .lazy()
        .join(made, on=BUFFER, how="left", maintain_order="left")
        .filter(pl.col("event").ne_missing(pl.col("created")))
        .with_columns(is_new=is_first & pl.col("created").is_not_null())
        .join(kernels, on="name")
        .with_columns(has_inputs=(~pl.col("is_new")).any().over("event"))
        .filter(pl.col("use") == Use.UNKNOWN)
        .select(*_ARGUMENT, "marks_inputs", "pointers", "has_inputs", pl.col("is_new") & may_be_filled)
        .unique(_ARGUMENT)
        .collect()
    )
