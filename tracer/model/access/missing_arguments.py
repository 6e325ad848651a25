"""The freed pointers that a log leaves out.

Up to ROCm 6.3 the runtime prints no line for a pointer that it does not know, be it null, freed or the host's.
"""

import polars as pl

from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.tables.events import KERNEL_ARGS


@per_run
def processes_omitting_freed_pointers(run: Run) -> list[int]:
    """Those that freed a buffer, on a release that may not print a freed pointer. The agent records them all."""
    exact = dispatches(run).group_by("process").agg(pl.col("exact_args").fill_null(False).all()).filter("exact_args")
    freeing = allocations(run).drop_nulls("destroyed").join(exact, on="process", how="anti")["process"].unique()
    return [
        one for one in freeing if processes(run)[one].logs_calls and processes(run)[one].releases.may_be_before(6, 4)
    ]


@per_run
def vanished_arguments(run: Run) -> pl.DataFrame:
    """Launches that lack an argument which, when the kernel last had it, pointed into a buffer that is freed by now.

    The columns are `process`, `event`, `name`, `position`, `address`, `buffer` and `earlier`, the launch that had it.
    """
    if not processes_omitting_freed_pointers(run):
        return pl.DataFrame()
    place = ["process", "name", "position"]
    buffers = allocations(run).lazy().select("process", "buffer", "destroyed")
    shown = accesses(run).lazy().filter("is_kernel", pl.col("process").is_in(processes_omitting_freed_pointers(run)))
    given = shown.select(*place, "address", "buffer", earlier="event").join(buffers, on=["process", "buffer"])
    launches = dispatches(run).lazy().filter(~pl.col("guessed"), pl.col("graph").is_null())
    logged = run.recorded(KERNEL_ARGS).select("launch", "position")
    return (
        launches.select("process", "launch", event="id", name="kernel")
        .join(given.drop_nulls("destroyed").select(place).unique(), on=["process", "name"])
        .join(logged, on=["launch", "position"], how="anti")
        .sort("event")
        .join_asof(given.sort("earlier"), left_on="event", right_on="earlier", by=place, check_sortedness=False)
        .filter(pl.col("destroyed").is_between("earlier", "event"))
        .collect()
    )
