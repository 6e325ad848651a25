"""Streams whose kernels may be ordered through flags in memory, which no call shows."""

import polars as pl

from hipscope.tracer.model.access.accesses import accesses, kernels_run
from hipscope.tracer.model.access.code.kernels import codes
from hipscope.tracer.model.access.terms import ACCESS, SEGMENT
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.objects.kernels import is_origin
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rocm.kernels import Origin

_NEAR_BYTES = 4096


def streams_waiting_for_flags(run: Run) -> pl.DataFrame:
    """`process` and `stream` of each kernel that waits in a loop on memory which something else may change."""
    known = codes(run)
    waits = [
        (number, point)
        for number, code in enumerate(known.kernels)
        for point in code.points.values()
        if point.is_in_wait
    ]
    on_unknown = {number for number, point in waits if point.is_indirect}
    on_unknown |= {number for number, code in enumerate(known.kernels) if code.waits_on_global}
    if not waits and not on_unknown:
        return pl.DataFrame(schema={"process": pl.Int64, "stream": pl.Int64})
    anywhere = kernels_run(run).join(known.launches.lazy().filter(pl.col("number").is_in(on_unknown)), on="launch")
    pointers = [(number, offset) for number, point in waits for offset in point.pointers]
    polled = known.launches.join(
        pl.DataFrame(pointers, {"number": pl.Int64, "offset": pl.Int64}, orient="row"), on="number"
    )
    flags = (
        accesses(run)
        .filter(~is_origin(Origin.TEMPLATES))  # rocPRIM's workgroups wait only for those of their own launch
        .join(polled, on=["launch", "offset"], how="semi")
        .select(*SEGMENT, "stream", "address", "buffer_kind")
        .unique()
    )
    is_on_device = pl.col("buffer_kind").is_in(["device", "pool"]).fill_null(False)
    found = [anywhere.collect(), flags.filter(~is_on_device), _set_from_elsewhere(run, flags.filter(is_on_device))]
    return pl.concat(rows.select("process", "stream") for rows in found).unique()


def _set_from_elsewhere(run: Run, flags: pl.DataFrame) -> pl.DataFrame:
    """A scan's workgroups wait for each other, on memory that only its own stream writes."""
    written = accesses(run).filter(~ACCESS.reads).select("process", "address", setter="stream")
    by_value = operations(run).filter(is_action(Action.OTHER_WORK)).select("process", address="dst", setter="stream")
    setters = pl.concat([written, by_value.drop_nulls("address")]).unique().sort("address")
    others = flags.join(setters.select("process", "setter").unique(), on="process").filter(
        pl.col("setter") != pl.col("stream")
    )
    return (
        others.sort("address")
        .join_asof(
            setters.with_columns(is_set=True),
            on="address",
            by=["process", "setter"],
            strategy="nearest",
            tolerance=_NEAR_BYTES,
            check_sortedness=False,
        )
        .filter("is_set")
    )
