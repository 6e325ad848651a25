"""What a program does to a graph that the log cannot follow: a node's handle is never shown as it is made."""

import polars as pl

from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.objects.graphs import graphs
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.tables.events import CALLS

_MOVE_EDITS = r"^hipGraph(?:(?:Memcpy|Memset)?NodeSetParams|DestroyNode)"
_ORDERING_NODES = r"^hipGraphAdd(?:Event|Host|ExternalSemaphores|BatchMemOp)"


def edited_versions(run: Run, edit_names: str) -> pl.LazyFrame:
    """Each `version` that was being built during a call whose name matches the pattern `edit_names`."""
    edits = run.recorded(CALLS).filter(pl.col("name").str.contains(edit_names)).select(edit="id").sort("edit")
    begun = graphs(run).builders.lazy().group_by("version").agg(pl.col("builder").min()).sort("builder")
    next_edit = begun.join_asof(edits, left_on="builder", right_on="edit", strategy="forward")
    return next_edit.filter(pl.col("edit") < pl.col("version"))


@per_run
def builders_with_unedited_moves(run: Run) -> pl.DataFrame:
    """`Graphs.builders`, for the versions whose copies and fills are still as they were captured."""
    builders = graphs(run).builders
    if builders.is_empty():
        return builders
    return builders.join(edited_versions(run, _MOVE_EDITS).collect(), on="version", how="anti")


def replays_with_unseen_moves(run: Run) -> pl.Series:
    """The graph launches that may run copies or fills whose pointers are not known."""
    known = graphs(run)
    calls = operations(run)
    is_known = pl.col("certain") & pl.col("version").is_in(builders_with_unedited_moves(run)["version"].implode())
    captured = calls.filter(pl.col("stream_capture").is_not_null(), is_action(Action.COPY, Action.FILL))["process"]
    in_doubt = known.launches.filter(~is_known.fill_null(False)).join(
        calls.filter(pl.col("process").is_in(captured.implode())).select(call="id"), on="call"
    )
    added = calls.filter(is_action(Action.ADD_NODE), pl.col("name").str.contains("Memcpy|Memset")).select(builder="id")
    return pl.concat(
        [
            in_doubt["call"],
            known.launches.join(known.builders.join(added, on="builder"), on="version", how="semi")["call"],
        ]
    )


def streams_ordered_by_nodes(run: Run) -> pl.DataFrame:
    """`process` and `stream` of graph launches, in processes whose graphs have nodes that wait or signal."""
    calls = operations(run)
    launches = calls.filter(is_action(Action.LAUNCH_GRAPH)).select("process", "stream").unique()
    if launches.is_empty():
        return launches
    # With flags, a captured record may become a node that streams outside the graph wait for.
    signals = is_action(Action.HOST_FUNCTION, Action.UNKNOWN_WAIT) | (pl.col("name") == "hipEventRecordWithFlags")
    captured = calls.filter(signals, pl.col("stream_capture").is_not_null()).select("process")
    added = run.recorded(CALLS).filter(pl.col("name").str.contains(_ORDERING_NODES)).select("process").collect()
    return launches.join(pl.concat([captured, added]), on="process", how="semi")
