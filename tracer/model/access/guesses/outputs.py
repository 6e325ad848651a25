"""Which of a kernel's several writable pointers it writes, where the other half of an unordered pair tells."""

import polars as pl

from hipscope.tracer.model.access.terms import ACCESS, BUFFER, FIRST, SECOND, AccessColumns, Direction
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.kernels import Origin, is_from
from hipscope.tracer.rocm.signatures import parameters

_ARGUMENT = ("event", "position", "name")


def with_inferred_outputs(run: Run, accesses: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """Turns an unknown direction into a write where no correct program would look the same."""
    if not pairs.select((FIRST.is_undirected | SECOND.is_undirected).any()).item():
        return pairs
    clues, columns = _clues(run, accesses, pairs), pairs.columns
    for side in (FIRST, SECOND):
        named = clues.select(pl.all().name.prefix(side.prefix))
        pairs = pairs.join(named, on=[side.prefix + name for name in _ARGUMENT], how="left", maintain_order="left")
    return pairs.with_columns(_direction(FIRST, SECOND), _direction(SECOND, FIRST)).select(columns)


def _direction(own: AccessColumns, other: AccessColumns) -> pl.Expr:
    same_kernel = own["name"] == other["name"]
    other_role = ~same_kernel | (own["position"] != other["position"])
    # Memory that nothing has written is not worth reading, in a program that does set up its inputs.
    fills_new_buffer = own["is_new"] & ((other.reads & ~other["is_kernel"]) | (own["has_inputs"] & other_role))
    # A kernel with two pointers writes one of them, and between them the two launches have the buffer as both.
    swaps = same_kernel & other_role & (own["pointers"] == 2) & (own["position"] < other["position"])
    writes = (own["marks_inputs"] & other.reads) | fills_new_buffer | swaps
    is_open = own.is_undirected & (other.reads | other.is_undirected)
    direction = pl.when(is_open & writes).then(Direction.WRITE.column).otherwise(own["direction"])
    return direction.alias(f"{own.prefix}direction")


def _clues(run: Run, accesses: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """One row for each writable pointer of the pairs' kernels, if their parameters are all numbers or pointers."""
    names = pl.concat([pairs["first_name"], pairs["second_name"]]).drop_nulls().unique()
    # A library's kernels are templates over pointer types, so an input may lack the const that its neighbour has.
    declared = {name: parameters(name) for name in names if is_from(name, Origin.PROGRAM)}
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
        accesses.lazy()
        .join(made, on=BUFFER, how="left", maintain_order="left")
        .filter(pl.col("event").ne_missing(pl.col("created")))
        .with_columns(is_new=is_first & pl.col("created").is_not_null())
        .join(kernels, on="name")
        .with_columns(has_inputs=(~pl.col("is_new")).any().over("event"))
        .filter(ACCESS.is_undirected)
        .select(*_ARGUMENT, "marks_inputs", "pointers", "has_inputs", pl.col("is_new") & may_be_filled)
        .unique(_ARGUMENT)
        .collect()
    )
