"""What each launch does with the pointers that it is given, from the best source that there is for it."""

import polars as pl

from hipscope.tracer.model.access.code.kernels import codes
from hipscope.tracer.model.access.code.pointers import argument_offsets, code_accesses, shapes
from hipscope.tracer.model.access.guesses import guessed_accesses
from hipscope.tracer.model.access.terms import ACCESS, Basis, Direction
from hipscope.tracer.model.gemm.operands import gemm_pointers
from hipscope.tracer.model.objects.kernels import is_origin, kernels
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.kernels import Origin
from hipscope.tracer.tables.events import DISPATCHES, GRAPH_NODES, KERNEL_ARGS

_SCHEMA = {
    **dict.fromkeys(("launch", "position", "address", "size_bytes", "shape", "offset"), pl.Int64),
    **dict.fromkeys(("rows", "stride_bytes", "layers", "layer_bytes"), pl.Int64),
    **dict.fromkeys(("direction", "basis", "origin"), pl.Int8),
    "role": pl.String,
}


@per_run
def argument_accesses(run: Run) -> pl.DataFrame:
    """The columns of `accesses` that a launch's arguments decide, by `launch`, for dispatches and graph nodes alike.

    The runtime's own kernels count as the call that they serve, and RCCL's arguments say nothing of its buffers.
    """
    described = pl.concat([run.recorded(table).select("kernel", launch="id") for table in (DISPATCHES, GRAPH_NODES)])
    described = described.join(kernels(run).lazy(), on="kernel", how="left")
    launches = described.filter(~is_origin(Origin.RUNTIME, Origin.COLLECTIVE)).collect()
    found, arguments = [pl.DataFrame(schema=_SCHEMA)], run.recorded(KERNEL_ARGS)
    if gemm := gemm_pointers(run):
        understood, operands = gemm
        launches = launches.filter(~pl.col("launch").is_in(understood.implode()))
        found.append(_of_gemms(operands))
    with_code = codes(run).launches.select("launch")
    found.append(
        _with_workspaces(guessed_accesses(launches.join(with_code, on="launch", how="anti"), arguments), launches)
    )
    if with_code.is_empty():
        return pl.concat(found, how="diagonal")
    found.append(_with_workspaces(code_accesses(run, launches), launches))
    return _with_shapes(run, pl.concat(found, how="diagonal"))


def _with_shapes(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """Code also gives the bytes of a GEMM's operand for which its sizes do not."""
    offsets = argument_offsets(run).rename({"offset": "argument_offset"})
    return (
        rows.drop("shape")
        .join(offsets, on=["launch", "position"], how="left", maintain_order="left")
        .with_columns(pl.col("offset").fill_null(pl.col("argument_offset")))
        .join(shapes(run).select("launch", "shape"), on="launch", how="left", maintain_order="left")
        .with_columns(shape=pl.when(pl.col("rows").is_null(), pl.col("offset").is_not_null()).then("shape"))
        .drop("argument_offset")
    )


def _of_gemms(operands: pl.DataFrame) -> pl.DataFrame:
    direction = pl.when("is_written").then(Direction.WRITE.column).otherwise(Direction.READ.column)
    origin = pl.lit(int(Origin.TENSILE), pl.Int8)
    return operands.with_columns(direction=direction, basis=Basis.GEMM.column, origin=origin).drop("is_written")


def _with_workspaces(rows: pl.DataFrame, launches: pl.DataFrame) -> pl.DataFrame:
    is_workspace = pl.col("position") == pl.col("workspace_position")
    return (
        rows.join(launches.drop("kernel"), on="launch", maintain_order="left")
        .with_columns(
            role=pl.when(is_workspace).then(pl.lit("workspace")),
            direction=pl.when(is_workspace & ACCESS.is_guess).then(Direction.WRITE.column).otherwise("direction"),
            basis=pl.when(is_workspace).then(Basis.WORKSPACE.column).otherwise("basis"),
        )
        .drop("workspace_position")
    )
