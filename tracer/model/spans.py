"""Where a kernel that runs over a whole buffer meets the copies and fills of its parts."""

import polars as pl

from tracer.model.accesses import BUFFER
from tracer.model.extents import with_extents
from tracer.model.memory import allocations
from tracer.run import Run

# A smaller part may be a halo or a padding, which the kernel leaves alone.
_MOST_PARTS = 16


def places_spanned(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """Each such kernel's row of `rows` again, with the `address` of each large part that does not start the buffer."""
    sizes = allocations(run).select(*BUFFER, buffer_bytes="size_bytes")
    parts = (
        rows.filter(~pl.col("is_kernel"), pl.col("buffer_offset") > 0)
        .join(sizes, on=BUFFER)
        .filter(pl.col("size_bytes") * _MOST_PARTS >= pl.col("buffer_bytes"))
        .select(*BUFFER, "address")
        .unique(maintain_order=True)
        .filter(pl.int_range(pl.len()).over(BUFFER) < _MOST_PARTS)
    )
    if parts.is_empty():
        return rows.clear()
    kernels = with_extents(run, rows.filter("is_kernel").join(parts, on=BUFFER, how="semi"))
    return kernels.filter("spans_buffer").drop("address").join(parts, on=BUFFER).select(rows.columns)
