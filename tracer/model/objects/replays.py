"""Pairs each kernel that a graph replayed with the node that the program made for it."""

import polars as pl

from hipscope.tracer.model.objects.graph_edits import edited_versions
from hipscope.tracer.model.objects.graphs import graphs
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.kernels import is_runtime_kernel
from hipscope.tracer.tables.events import GRAPH_NODES

_EDITS = r"^hipGraph(?:(?:Kernel)?NodeSetParams|DestroyNode)$"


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
        .filter(pl.col("graph").is_not_null(), ~is_runtime_kernel(pl.col("kernel")))
        .select("id", "process", "call", "graph", "kernel", "launch", "guessed")
        .join(known.launches.lazy().select("call", "version", "certain"), on="call", maintain_order="left")
        .with_columns(nth=nth.over("call", "kernel"), nodes=pl.len().over("call", "kernel"))
    )
    meant = (
        run.recorded(GRAPH_NODES)
        .filter(role="intended")
        .select("kernel", intended="id", builder="call")
        .join(known.builders.lazy(), on="builder")
        .join(edited_versions(run, _EDITS), on="version", how="anti")
        .sort("intended")
        .with_columns(nth=nth.over("version", "kernel"), nodes=pl.len().over("version", "kernel"), certain=True)
        .drop("builder")
    )
    paired = ran.join(meant, on=["version", "kernel", "nth", "nodes", "certain"], how="left", maintain_order="left")
    return paired.drop("nth", "nodes", "certain").collect()
