"""Whether graph nodes were replayed with their own arguments. Each function takes rows of `replays`."""

import polars as pl

from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.objects.graphs import graphs
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rocm.signatures import parameters
from hipscope.tracer.tables.events import KERNEL_ARGS

_MASKS = {size: (1 << 8 * size) - 1 for size in range(1, 8)}


def comparable_arguments(run: Run, launches: pl.DataFrame) -> pl.DataFrame:
    """`launch`, `position`, `value`, `data` and `is_pointer` for the rows (`launch`, `kernel`) of `launches`.

    Up to ROCm 5.7 the log prints 8 bytes of every value, so a narrower one is cut to its declared size. Where
    neither the log nor the kernel's name gives a size, only the lowest byte is sure to be the argument's own.
    """
    sizes = [
        (kernel, position, parameter.size_bytes)
        for kernel in launches["kernel"].drop_nulls().unique()
        for position, parameter in enumerate(parameters(kernel))
    ]
    declared = pl.LazyFrame(sizes, {"kernel": pl.String, "position": pl.Int64, "declared": pl.Int64}, orient="row")
    mask = pl.coalesce("size_bytes", "declared", 1).replace_strict(_MASKS, default=-1, return_dtype=pl.Int64)
    return (
        run.recorded(KERNEL_ARGS)
        .join(launches.lazy().select("launch", "kernel").unique(), on="launch")
        .join(declared, on=["kernel", "position"], how="left")
        .select(
            "launch",
            "position",
            "is_pointer",
            "data",
            pl.col("value") & mask,
            is_sized=pl.coalesce("size_bytes", "declared").is_not_null(),
        )
        .sort("launch", "position")
        .collect()
    )


def misreplayed_arguments(run: Run, known: pl.DataFrame) -> pl.DataFrame:
    """The arguments that differ from their `intended` node's: `value` from `meant`, or `data` from `meant_data`.

    Branches of a graph run in any order, so a replay is wrong only if a kernel's arguments differ as a set.
    """
    ran = comparable_arguments(run, known)
    meant = comparable_arguments(run, known.select("kernel", launch="intended")).filter("is_sized")
    # A log may show only the start of a struct.
    is_whole = pl.col("data").str.len_bytes() == pl.col("meant_data").str.len_bytes()

    def spelled(value: str, data: str) -> pl.Expr:
        return pl.when(is_whole).then(data).otherwise(pl.col(value).cast(pl.String))

    compared = (
        known.join(ran.drop_nulls("value"), on="launch")
        .join(
            meant.select("position", intended="launch", meant="value", meant_data="data"), on=["intended", "position"]
        )
        .filter("is_sized")
        .with_columns(shown=spelled("value", "data"), meant_shown=spelled("meant", "meant_data"))
        .sort("id", "position")
    )
    differs = (pl.col("shown").sort() != pl.col("meant_shown").sort()).any().over("call", "kernel", "position")
    return compared.filter(differs, pl.col("shown") != pl.col("meant_shown"))


def overwritten_replays(run: Run, ran: pl.DataFrame) -> pl.DataFrame:
    """The replays in `ran` whose `builder` was followed, before the launch, by a call `again` for the same kernel.

    A captured launch names its host function and an added node names nothing, whereas a replay names the kernel.
    So a call gets its kernel from its own dispatch, or else from the replay at its place in the graph.
    """
    calls = operations(run).filter(
        is_action(Action.LAUNCH) | (pl.col("name") == "hipGraphAddKernelNode"), ~pl.col("failed")
    )
    function = pl.when(is_action(Action.LAUNCH)).then("object_address")
    calls = calls.select("process", builder="id", function=function)
    nth = pl.int_range(pl.len())
    nodes = graphs(run).builders.join(calls, on="builder").sort("builder").with_columns(nth=nth.over("version"))
    placed = ran.with_columns(nth=nth.over("call")).join(nodes.drop("process"), on=["version", "nth"])
    kernels = placed.select("builder", named="kernel").unique("builder")
    identity = pl.coalesce(pl.col("function").cast(pl.String), "named")
    given = (
        calls.join(kernels, on="builder", how="left")
        .sort("builder")
        .with_columns(identity=identity)
        .drop_nulls("identity")
    )
    next_given = given.select("builder", again=pl.col("builder").shift(-1).over("process", "identity"))
    return placed.join(next_given, on="builder").filter(pl.col("again") < pl.col("call"))
