"""The arguments that graph nodes were replayed with, beside those that they were meant to have."""

import polars as pl

from tracer.hip.kernel_names import RUNTIME_KERNEL
from tracer.hip.signatures import parameters
from tracer.model.graphs import graphs
from tracer.model.work import dispatches
from tracer.run import Run, per_run
from tracer.tables.events import CALLS, GRAPH_NODES, KERNEL_ARGS

_EDITS = ("hipGraphKernelNodeSetParams", "hipGraphNodeSetParams", "hipGraphDestroyNode")


@per_run
def replays(run: Run) -> pl.DataFrame:
    """The program's own kernels in graph launches, by id.

    The columns are `id`, `process`, `call`, `graph`, `version`, `kernel`, `launch`, `guessed`, and `intended`: the
    node in `graph_nodes` with the arguments that the program gave. Only the agent records those. The nth launch of
    a kernel in a replay is paired with the graph's nth node of that kernel. A graph whose nodes may have been
    changed or removed has no `intended`, nor has a kernel that also runs from a cloned or a child graph.
    """
    known = graphs(run)
    nth = pl.int_range(pl.len())
    ran = (
        dispatches(run)
        .lazy()
        .filter(pl.col("graph").is_not_null(), ~pl.col("kernel").str.starts_with(RUNTIME_KERNEL))
        .select("id", "process", "call", "graph", "kernel", "launch", "guessed")
        .join(known.launches.lazy().select("call", "version", "certain"), on="call", maintain_order="left")
        .with_columns(nth=nth.over("call", "kernel"), nodes=pl.len().over("call", "kernel"))
    )
    meant = (
        run.recorded(GRAPH_NODES)
        .filter(role="intended")
        .select("kernel", intended="id", builder="call")
        .join(known.builders.lazy(), on="builder")
        .join(_edited_versions(run), on="version", how="anti")
        .sort("intended")
        .with_columns(nth=nth.over("version", "kernel"), nodes=pl.len().over("version", "kernel"), certain=True)
        .drop("builder")
    )
    paired = ran.join(meant, on=["version", "kernel", "nth", "nodes", "certain"], how="left", maintain_order="left")
    return paired.drop("nth", "nodes", "certain").collect()


def _edited_versions(run: Run) -> pl.LazyFrame:
    """Those whose process edited a node while they were being built. A captured node's handle is not recorded."""
    edits = run.recorded(CALLS).filter(pl.col("name").is_in(_EDITS)).select(edit="id").sort("edit")
    begun = graphs(run).builders.lazy().group_by("version").agg(pl.col("builder").min()).sort("builder")
    next_edit = begun.join_asof(edits, left_on="builder", right_on="edit", strategy="forward")
    return next_edit.filter(pl.col("edit") < pl.col("version"))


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


_MASKS = {size: (1 << 8 * size) - 1 for size in range(1, 8)}
