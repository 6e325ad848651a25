"""Tells a program that tries GPUs on purpose from one that overlooks a failed `hipSetDevice`."""

import polars as pl

from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import SUCCESS, Action, names_of
from hipscope.tracer.tables.events import CALLS

_SELECTS = names_of(Action.SET_DEVICE)
_CLEARS = ("hipGetLastError", "hipExtGetLastError")
_USES_THE_DEVICE = names_of(
    *(Action.LAUNCH, Action.LAUNCH_GRAPH, Action.COPY, Action.FILL),
    *(Action.ALLOCATE, Action.POOL_ALLOCATE, Action.CREATE_STREAM),
)


@per_run
def probing_processes(run: Run) -> set[int]:
    """Those that dealt with every failed selection before the thread next used a device, and then went on.

    To deal with it is to select again, or to clear the error. A program that gives up may clear the error too.
    """
    name, thread = pl.col("name"), ("process", "thread")
    is_refused = name.is_in(_SELECTS) & (pl.col("status") != SUCCESS).fill_null(False)
    is_dealt_with = name.is_in([*_SELECTS, *_CLEARS]).shift(-1, fill_value=False).over(thread)
    goes_on = pl.col("id") < pl.when(~name.is_in(_CLEARS) & ~is_refused).then("id").max().over(thread)
    verdicts = (
        run.recorded(CALLS)
        .filter(name.is_in([*_SELECTS, *_CLEARS, *_USES_THE_DEVICE]))
        .sort("id")
        .with_columns(is_probe=is_dealt_with & goes_on.fill_null(False))
        .filter(is_refused)
        .group_by("process")
        .agg(pl.col("is_probe").all())
    )
    return set(verdicts.filter("is_probe").collect()["process"])
