"""The run's distinct kernels, each classified once."""

import polars as pl

from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.kernels import Origin, classify
from hipscope.tracer.tables.events import DISPATCHES, GRAPH_NODES

_SCHEMA = {"kernel": pl.String, "origin": pl.Int8, "workspace_position": pl.Int64}


@per_run
def kernels(run: Run) -> pl.DataFrame:
    """`kernel`, its `origin` and its `workspace_position`, for dispatches and graph nodes alike."""
    names = pl.concat(run.recorded(table).select("kernel").unique() for table in (DISPATCHES, GRAPH_NODES)).collect()
    known = {name: classify(name) for name in names["kernel"].drop_nulls()}
    rows = [(name, int(kernel.origin), kernel.workspace_position) for name, kernel in known.items()]
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def is_origin(*origins: Origin, column: str = "origin") -> pl.Expr:
    """False for what is no kernel."""
    return pl.col(column).is_in([int(origin) for origin in origins]).fill_null(False)
