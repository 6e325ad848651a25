"""Which GPUs may touch which others' memory."""

import polars as pl

from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import SUCCESS, Action
from hipscope.tracer.tables.events import CALLS

_ENABLE, _DISABLE = "hipDeviceEnablePeerAccess", "hipDeviceDisablePeerAccess"
_OTHER_GRANTS = ("hipMemSetAccess", "hipMemPoolSetAccess", "hipCtxEnablePeerAccess", "hipIpcOpenMemHandle")


def out_of_reach(run: Run, process: int, at: int, pointers: pl.DataFrame) -> pl.DataFrame:
    """The `pointers` whose `buffer` is on another GPU than their `device`, which had no access to it before `at`."""
    calls = run.recorded(CALLS).filter(pl.col("id") < at, process=process, status=SUCCESS)
    if len(calls.filter(pl.col("name").is_in(_OTHER_GRANTS)).head(1).collect()):
        return pointers.clear()
    homes = allocations(run).filter(pl.col("kind").is_in(["device", "pool"]), process=process)
    placed = pointers.join(homes.select("buffer", peer="device"), on="buffer", maintain_order="left")
    foreign = placed.filter(pl.col("peer") != pl.col("device"))
    return foreign.join(_granted(run, process, calls), on=["device", "peer"], how="anti", maintain_order="left")


def _granted(run: Run, process: int, calls: pl.LazyFrame) -> pl.DataFrame:
    """`device` and `peer`. The call names the peer, and acts for its thread's current device."""
    switches = calls.filter(pl.col("name").is_in([_ENABLE, _DISABLE])).sort("id")
    peer = pl.col("args").str.extract(r"^(\d+)").cast(pl.Int64, strict=False)
    selected = operations(run).filter(is_action(Action.SET_DEVICE), ~pl.col("failed"), process=process)
    return (
        switches.select("id", "thread", "name", peer=peer)
        .collect()
        .join_asof(selected.select("id", "thread", "device"), on="id", by="thread", check_sortedness=False)
        .with_columns(pl.col("device").fill_null(0))
        .unique(["device", "peer"], keep="last")
        .filter(name=_ENABLE)
        .select("device", "peer")
    )
