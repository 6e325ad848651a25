"""What is known of the memory that a library handle owns, or is lent."""

import polars as pl

from hipscope.tracer.model.access.terms import ACCESS, BUFFER, PLACE, Basis, Direction
from hipscope.tracer.model.objects.handles import handles
from hipscope.tracer.model.objects.kernels import is_origin
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.kernels import Origin
from hipscope.tracer.tables.events import CALLS


def with_handle_workspaces(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """A kernel writes what it is given of a handle's workspace, unless the parameter is const."""
    owned = handles(run).filter(library="rocblas").select("process", "buffer", owned=True).unique()
    if owned.is_empty():
        return rows
    is_lent = (pl.col("address") - pl.col("lent")).is_between(0, pl.col("lent_bytes"), closed="left")
    in_workspace = (pl.col("owned").is_not_null() | is_lent) & pl.col("is_kernel")
    is_written = in_workspace & ACCESS.may_write
    return (
        rows.join(owned, on=["process", "buffer"], how="left", maintain_order="left")
        .join(_lent_workspaces(run), on="tick", how="left", maintain_order="left")
        .with_columns(
            role=pl.when(in_workspace).then(pl.lit("workspace")).otherwise("role"),
            direction=pl.when(is_written).then(Direction.WRITE.column).otherwise("direction"),
            basis=pl.when(is_written & (ACCESS.is_guess | ACCESS.is_from_code))
            .then(Basis.WORKSPACE.column)
            .otherwise("basis"),
        )
        .drop("owned", "lent", "lent_bytes")
    )


def _lent_workspaces(run: Run) -> pl.DataFrame:
    """For each call inside a routine, the range that rocblas_set_workspace had given its handle."""
    calls = run.recorded(CALLS)
    routines = calls.filter(pl.col("domain").is_in(["rocblas", "rocsolver"]), pl.col("dst").is_not_null())
    lent = routines.select(parent="id", lent="dst", lent_bytes="size_bytes")
    return calls.select("parent", tick="id").join(lent, on="parent").drop("parent").collect()


def as_borrowed(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """Each rocBLAS call borrows its handle's whole workspace. hipBLASLt clears its counters once, and never waits."""
    if rows.is_empty():
        return rows
    owned = handles(run).select(*BUFFER, "library", "workspace").unique(BUFFER)
    is_workspace = (pl.col("library") == "rocblas").fill_null(False) & (pl.col("address") >= pl.col("workspace"))
    holds_counters = (pl.col("library") == "hipblaslt") | (pl.col("role") == "synchronizer").any().over(BUFFER)
    is_clearing = pl.col("name").str.starts_with("hipMemset") & (pl.col("buffer_offset") == 0) & holds_counters
    # Of a workspace that the program lends, the log shows only the places that kernels known to need one are given.
    is_lent = (pl.col("role") == "workspace").any().over(PLACE) & is_origin(Origin.BLAS, Origin.TENSILE)
    is_scratch = pl.col("role").is_in(["workspace", "synchronizer"]).fill_null(False) & pl.col("is_kernel")
    return (
        rows.join(owned, on=BUFFER, how="left", maintain_order="left")
        .filter(~is_clearing.fill_null(False))
        .with_columns(
            address=pl.when(is_workspace).then("workspace").otherwise("address"),
            role=pl.when(is_workspace).then(pl.lit("workspace")).otherwise("role"),
        )
        .with_columns(
            role=pl.when(is_lent & (pl.col("role") != "synchronizer").fill_null(True))
            .then(pl.lit("workspace"))
            .otherwise("role")
        )
        .with_columns(pl.when(~is_scratch).then(pl.col("rows", "shape")).name.keep())
        .drop("library", "workspace")
    )
