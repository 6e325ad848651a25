"""A recording's accesses by the host and by MPI."""

import polars as pl

from hipscope.tracer.readers.recording.batches import Batch
from hipscope.tracer.readers.recording.calls import Calls
from hipscope.tracer.readers.recording.definitions import Definitions, looked_up
from hipscope.tracer.storage.records import Kind

# `struct touch` in native/host.h.
_TOUCH = {"address": 8, "size_bytes": 8, "request": 8, "stack": 4, "has_holes": 4}


def touches(batch: Batch, calls: Calls, definitions: Definitions) -> pl.DataFrame:
    """`thread` is still a number."""
    records = batch.of_kind(Kind.TOUCH, sum(_TOUCH.values()))
    if records.is_empty():
        return records
    return batch.with_fields(calls.with_calls(records), _TOUCH).with_columns(
        pl.col("request", "stack").replace(0, None),
        id="line",
        way="value",
        has_holes=pl.col("has_holes") != 0,
        site=looked_up(pl.col("stack"), definitions.sites(), pl.String),
    )
