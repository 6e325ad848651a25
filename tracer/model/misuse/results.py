"""Whether what a kernel writes is ever seen. A benchmark may well run on memory that nothing has set."""

import polars as pl

from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.terms import ACCESS
from hipscope.tracer.model.run import Run

_MOST_STEPS = 32


def reaches_host(run: Run, process: int, event: int) -> bool:
    """Follows the buffers that the operation writes, through whatever reads them later."""
    later = accesses(run).filter(pl.col("event") >= event, process=process)
    readers = pl.Series([event])
    for _ in range(_MOST_STEPS):
        written = later.filter(pl.col("event").is_in(readers.implode()), ~ACCESS.reads)
        if not written["buffer_kind"].is_in(["device", "pool"]).fill_null(False).all():
            return True
        since = written.group_by("buffer").agg(written_at=pl.col("event").min())
        touching = later.join(since, on="buffer").filter(pl.col("event") >= pl.col("written_at"))
        found = touching.filter(pl.col("is_kernel") | ACCESS.reads)["event"].unique()
        if len(found) <= len(readers):
            return False
        readers = found
    return True
