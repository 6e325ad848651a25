"""Where a kernel that runs over a whole buffer meets the copies and fills of its parts."""

import polars as pl

from hipscope.tracer.model.access.guesses.extents import is_sliver, with_extents
from hipscope.tracer.model.access.terms import ACCESS, BUFFER
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.run import Run

# A wait that is missing shows at a buffer's first chunks or at its last, and this keeps the work linear.
_PARTS_AT_EACH_END = 8


def places_spanned(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """Each such kernel's row of `rows` again, with the `address` of the chunks that do not start the buffer."""
    sizes = allocations(run).select(*BUFFER, buffer_bytes="size_bytes")
    nth = pl.int_range(pl.len())
    parts = (
        rows.filter(~pl.col("is_kernel"))
        .join(sizes, on=BUFFER, maintain_order="left")
        .filter(pl.col("buffer_offset") > 0, ~is_sliver())
        .select(*BUFFER, "address")
        .unique(maintain_order=True)
        .filter(pl.min_horizontal(nth, nth.reverse()).over(BUFFER) < _PARTS_AT_EACH_END)
    )
    if parts.is_empty():
        return rows.clear()
    kernels = with_extents(run, rows.filter("is_kernel", ~ACCESS.has_bytes).join(parts, on=BUFFER, how="semi"))
    return kernels.filter("spans_buffer").drop("address").join(parts, on=BUFFER).select(rows.columns)
