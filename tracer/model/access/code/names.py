"""What kernels' metadata and debug information call their arguments."""

import polars as pl

from hipscope.tracer.model.access.code.kernels import codes
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.code.kernel import Argument, KernelCode

_SCHEMA = {"number": pl.Int64, "position": pl.Int64, "own_name": pl.String, "type": pl.String}


def with_argument_names(run: Run, arguments: pl.DataFrame) -> pl.DataFrame:
    """Fills in the `name` of rows of `kernel_args`, and adds their `type`."""
    known = codes(run)
    if not known.kernels:
        return arguments.with_columns(type=pl.lit(None, pl.String))
    rows = [
        (number, position, argument.name or None, argument.type or None)
        for number, code in enumerate(known.kernels)
        for position, argument in enumerate(code.interface.explicit_arguments)
    ]
    return (
        arguments.join(known.launches.select("launch", "number"), on="launch", how="left", maintain_order="left")
        .join(pl.DataFrame(rows, _SCHEMA, orient="row"), on=["number", "position"], how="left", maintain_order="left")
        .with_columns(pl.col("name").fill_null(pl.col("own_name")))
        .drop("number", "own_name")
    )


def pointer_at(code: KernelCode, offset: int) -> Argument | None:
    """The member of a struct that is there, or else the argument."""
    holders = (one for one in code.interface.explicit_arguments if one.offset <= offset < one.end)
    return code.members.get(offset) or next(holders, None)
