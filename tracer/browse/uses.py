"""Every use of memory that has an event: the GPU's work, MPI's transfers, and what the host was seen to touch."""

import polars as pl

from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.host import host_accesses, is_way, with_transfers
from hipscope.tracer.model.access.terms import Basis, Direction
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.tables.host import TOUCHES, Way

_NAMES = {
    **dict.fromkeys((Way.READS, Way.TESTS, Way.READS_AGAIN), "host reads"),
    Way.WRITES: "host writes",
    Way.UPDATES: "host updates",
    Way.HAS_CHANGED: "host has changed",
}


def named_touches(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Those of `TOUCHES` that are the host's own, with a `name`."""
    names = {int(way): name for way, name in _NAMES.items()}
    return rows.filter(is_way(*_NAMES)).with_columns(name=pl.col("way").replace_strict(names, default=None))


@per_run
def uses(run: Run) -> pl.DataFrame:
    """`accesses`, with the host's."""
    of_gpu = accesses(run)
    if not run.has(TOUCHES):
        return of_gpu
    role = pl.when(pl.col("direction") == Direction.READ).then(pl.lit("a load")).otherwise(pl.lit("a store"))
    own = named_touches(host_accesses(run).lazy()).collect()
    own = own.with_columns(event="id", tick="id", since="id", role=role, is_kernel=False, basis=Basis.CALL.column)
    shared = own.select(pl.col(name).cast(dtype) for name, dtype in of_gpu.schema.items() if name in own.columns)
    return pl.concat([with_transfers(run, of_gpu), shared], how="diagonal").sort("tick", "event", maintain_order=True)
