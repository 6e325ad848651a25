"""How much memory each process took from HIP, and what it did not give back."""

import polars as pl

from hipscope.tracer.model.calls.gaps import gaps
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.failures.endings import How, ending
from hipscope.tracer.model.objects.holders import Holders, fullest_moments, holders_at
from hipscope.tracer.model.objects.memory import hip_buffers
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.summary.kernels import known_sum
from hipscope.tracer.tables.events import CALLS

_SCHEMA = {
    "process": pl.Int64,
    "kind": pl.String,
    **dict.fromkeys(("allocations", "allocated_bytes", "peak_bytes", "unfreed", "unfreed_bytes"), pl.Int64),
    "caveat": pl.String,
    "reserved_free_bytes": pl.Int64,
}
_HOLDERS = {"process": pl.Int64, "site": pl.String, "buffers": pl.Int64, "size_bytes": pl.Int64}
_SIZE = pl.col("size_bytes")
_ALLOCATES = is_action(Action.ALLOCATE, Action.POOL_ALLOCATE)


def memory_totals(run: Run) -> pl.DataFrame:
    """By process, for `device` and for `pinned` memory. Without a `caveat`, what is unfreed has leaked."""
    calls = operations(run).filter(~pl.col("failed"), pl.col("stream_capture").is_null())
    rows = _buffers(run, calls)
    if rows.is_empty():
        return pl.DataFrame(schema=_SCHEMA)
    frees = calls.filter(is_action(Action.FREE, Action.POOL_FREE))
    blind = set(frees["process"]) - set(frees.drop_nulls("dst")["process"])
    caveats = _caveats(run)
    totals = []
    for (process, own_kind), own in rows.sort("process", "kind").partition_by("process", "kind", as_dict=True).items():
        total = own.select(allocations=pl.len(), allocated_bytes=known_sum(_SIZE)).row(0, named=True)
        if process in blind or not own["placed"].any():
            total["caveat"] = "The input does not give the pointers that were allocated and freed."
        else:
            total |= _lifetimes(own.filter("placed")) | {"caveat": caveats[process]}
            if not (total["caveat"] or own["placed"].all()):
                total["caveat"] = "Some allocations do not show their pointer, so the peak may be higher."
        if own_kind == "device" and (holders := _fullest(run).get(process)):
            total["reserved_free_bytes"] = holders.free_bytes
        totals.append({"process": process, "kind": own_kind, **total})
    return pl.DataFrame(totals, _SCHEMA)


def holder_totals(run: Run) -> pl.DataFrame:
    """The device memory that each line held, when its process's lines held the most."""
    each = (own.lines.with_columns(process=pl.lit(process, pl.Int64)) for process, own in _fullest(run).items())
    return pl.concat([pl.DataFrame(schema=_HOLDERS), *each], how="diagonal")


@per_run
def _fullest(run: Run) -> dict[int, Holders]:
    return {process: holders_at(run, process, event) for process, event in fullest_moments(run).items()}


def _buffers(run: Run, calls: pl.DataFrame) -> pl.DataFrame:
    """What the program allocated. Unless a buffer is `placed`, the input lacks its pointer, and so its release."""
    is_pinned = pl.col("name").str.contains("Host", literal=True)
    asked_kind = pl.when(is_pinned).then(pl.lit("pinned")).otherwise(pl.lit("device"))
    asked = calls.filter(_ALLOCATES).select("process", "size_bytes", kind=asked_kind, created="id")
    kind = pl.when(pl.col("kind") == "pinned").then("kind").otherwise(pl.lit("device"))
    buffers = hip_buffers(run).drop_nulls("created").select("process", kind, "size_bytes", "created", "destroyed")
    # Where calls are traced, a profiler's other allocations are the runtime's own.
    is_traced = pl.col("process").is_in(calls["process"].unique().implode())
    buffers = buffers.filter(~is_traced | pl.col("created").is_in(asked["created"].implode()))
    unplaced = asked.join(buffers, on="created", how="anti")
    return pl.concat([buffers.with_columns(placed=True), unplaced.with_columns(placed=False)], how="diagonal")


def _lifetimes(buffers: pl.DataFrame) -> dict[str, int | None]:
    changes = pl.concat(
        [
            buffers.select(at="created", change=_SIZE),
            buffers.drop_nulls("destroyed").select(at="destroyed", change=-_SIZE),
        ]
    )
    left = buffers.filter(pl.col("destroyed").is_null())
    return {
        "peak_bytes": changes.sort("at").select(pl.col("change").cum_sum().max()).item(),
        "unfreed": len(left),
        "unfreed_bytes": left.select(known_sum(_SIZE)).item() if len(left) else 0,
    }


def _caveats(run: Run) -> dict[int, str | None]:
    # The runtime unregisters a program's kernels as it exits.
    last = (
        run.recorded(CALLS)
        .filter(domain="hip")
        .group_by("process")
        .agg(pl.col("id").max(), pl.col("name").max_by("id"))
        .collect()
    )
    exited = {
        process
        for process, call, name in last.select("process", "id", "name").iter_rows()
        if name == "__hipUnregisterFatBinary" or ending(run, process, call).how is How.EXITED
    }
    thinned = set(gaps(run)["process"])
    found: dict[int, str | None] = {}
    for number, process in processes(run).items():
        doubts = []
        if process.logs_calls and (not process.is_whole or number in thinned):
            doubts.append("The log lacks its start or other lines, or mixes runs, so the peak may be off.")
        elif not process.logs_calls:
            doubts.append("What was allocated before the profiler started is not counted.")
        if number not in exited or process.is_cut:
            doubts.append("The input does not show the program's exit, so what is unfreed may be freed later.")
        found[number] = " ".join(doubts) or None
    return found
