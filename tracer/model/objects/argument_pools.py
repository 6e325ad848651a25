"""Ties a graph's replay to its instantiation by where the kernels' arguments lie.

From ROCm 6.2 an instantiation allocates a pool and writes its nodes' arguments there. At level 4 the log shows that
allocation, and each replayed packet's pointer into it.
"""

import polars as pl

from hipscope.tracer.base.numbers import hexadecimal
from hipscope.tracer.base.ranges import points_within
from hipscope.tracer.model.calls.operations import is_action
from hipscope.tracer.model.calls.processes import messages
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rocm.kernels import is_runtime_kernel
from hipscope.tracer.tables.events import DISPATCHES

_ALLOCATION = r"^Allocate hsa (?:device|host) memory (?:0x)?(?<start>[0-9a-fA-F]+), size 0x(?<size_bytes>[0-9a-f]+)"


def instantiations_replayed(run: Run, calls: pl.DataFrame) -> dict[int, int]:
    """By call among `calls` that uses a graph, the instantiation among them whose pool that graph's replays use."""
    unnamed = calls.filter(is_action(Action.INSTANTIATE), pl.col("created").is_null(), ~pl.col("guessed"))
    if len(unnamed) < 2:
        return {}
    launches = calls.lazy().filter(is_action(Action.LAUNCH_GRAPH), ~pl.col("guessed")).select(call="id")
    packets = (
        run.recorded(DISPATCHES)
        .join(launches, on="call", how="semi")
        .filter(~is_runtime_kernel(pl.col("kernel")), pl.col("kernarg_address").is_not_null())
        .group_by("process", "call")
        .agg(address=pl.col("kernarg_address").min())
        .sort("call")
    )
    pools = points_within(_pools(run, unnamed), packets, ["process"]).sort("instantiation")
    # The memory of a destroyed graph's pool is used again.
    found = packets.join_asof(
        pools, left_on="call", right_on="instantiation", by=["process", "address"], check_sortedness=False
    )
    handle = ["process", "object_address"]
    uses = (
        calls.lazy()
        .filter(is_action(Action.UPDATE_GRAPH, Action.LAUNCH_GRAPH, Action.DESTROY_GRAPH))
        .with_columns(life=is_action(Action.DESTROY_GRAPH).cum_sum(reverse=True).over(handle))
        .join(found.select("instantiation", id="call"), on="id", how="left", maintain_order="left")
        .select("id", pl.col("instantiation").backward_fill().over(*handle, "life"))
    )
    return dict(uses.drop_nulls().collect().iter_rows())


def _pools(run: Run, instantiations: pl.DataFrame) -> pl.LazyFrame:
    thread = pl.col("thread").fill_null(0)
    inside = instantiations.lazy().select("process", thread, "end_id", instantiation="id")
    return (
        messages(run)
        .lazy()
        .select("id", "process", thread, pl.col("text").str.extract_groups(_ALLOCATION).struct.unnest())
        .drop_nulls("start")
        .join_asof(inside, left_on="id", right_on="instantiation", by=["process", "thread"], check_sortedness=False)
        .filter(pl.col("id") < pl.col("end_id"))
        .select(
            "process", "instantiation", *(hexadecimal(pl.col(name)).alias(name) for name in ("start", "size_bytes"))
        )
    )
