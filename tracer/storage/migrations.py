"""Brings the parts of an older capture to the present format, in memory. Each step knows only its own format."""

from collections.abc import Callable

import polars as pl

from hipscope.tracer.storage.part import Part
from hipscope.tracer.tables.agent import PROCESS_FACTS
from hipscope.tracer.tables.events import CALLS, DISPATCHES, KERNEL_ARGS, MESSAGES, PROCESSES
from hipscope.tracer.tables.gemm import BLAS_LINES, TENSILE_DUMPS
from hipscope.tracer.tables.schema import Table
from hipscope.tracer.tables.shows import Shows


def migrate(part: Part, version: int) -> None:
    for step in _STEPS[version - 1 :]:
        step(part)


def _declare_what_is_shown(part: Part) -> None:
    """Format 1 has no `processes.shows`."""
    if (processes := part.scan(PROCESSES)) is None:
        return

    def having(table: Table, *conditions: pl.Expr, least: int = 1) -> pl.Expr:
        if (rows := part.scan(table)) is None:
            return pl.lit(False)
        counts = rows.filter(*conditions or [True]).group_by("process").len().filter(pl.col("len") >= least)
        return pl.col("process").is_in(counts.collect(engine="in-memory")["process"].implode())

    text, is_text = pl.col("text"), pl.col("profiled").is_null()
    starts = (pl.col("origin") == "runtime") & text.str.contains(r"^Initi?alizing (?:HSA|runtime) stack")
    has_calls = having(CALLS, pl.col("domain") == "hip")
    conditions = {
        Shows.OUTPUT: is_text,
        Shows.ERRORS: pl.col("log_level").is_not_null(),
        Shows.CALLS | Shows.KERNELS: is_text & has_calls,
        Shows.CALL_TIMES: has_calls,
        Shows.START: having(MESSAGES, starts),
        Shows.KERNELS: having(DISPATCHES) | having(TENSILE_DUMPS),
        Shows.ARGUMENTS: having(KERNEL_ARGS),
        Shows.LIBRARY_CALLS: having(BLAS_LINES),
        Shows.ERRORS | Shows.ENDING | Shows.UNEDITED: having(PROCESS_FACTS),
        Shows.FULL_LOG: pl.col("log_level") >= 5,
        Shows.SEVERAL_RUNS: having(MESSAGES, starts, least=2),
        Shows.KERNELS_APART: having(MESSAGES, text.str.ends_with("Direct Dispatch: 0")),
    }
    shows = pl.lit(0, pl.Int64)
    for bits, condition in conditions.items():
        shows |= pl.when(condition).then(int(bits)).otherwise(0)
    part.batches[PROCESSES.name] = [processes.with_columns(shows=shows).collect(engine="in-memory")]


_STEPS: tuple[Callable[[Part], None], ...] = (_declare_what_is_shown,)
