"""A recording's calls to RCCL, as rows of `collectives` and `communicator_changes`."""

import polars as pl

from hipscope.tracer.readers.collectives.rccl_fields import with_meanings
from hipscope.tracer.rocm.collectives import ACCEPTED
from hipscope.tracer.tables.collectives import Change, Witness

_WITNESS = pl.lit(Witness.RECORDING.value)


def collectives(calls: pl.DataFrame) -> pl.DataFrame:
    """One that RCCL refused is none."""
    asked = calls.filter(pl.col("datatype").is_not_null(), pl.col("status").is_in(ACCEPTED).fill_null(True))
    if asked.is_empty():
        return asked
    numbered = asked.with_columns(pl.col("step").replace(0, None), call="id", witness=_WITNESS)
    return with_meanings(numbered)


def destructions(calls: pl.DataFrame) -> pl.DataFrame:
    return calls.filter(name="ncclCommDestroy").with_columns(change=pl.lit(Change.LEFT.value), witness=_WITNESS)
