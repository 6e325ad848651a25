"""Whether the GPU's side of a pair touches the host's bytes."""

import polars as pl

from hipscope.tracer.model.access.bounds import NO_END, Party, parties_of
from hipscope.tracer.model.access.terms import AccessColumns
from hipscope.tracer.model.races.verdicts import MEETING_SCHEMA, Verdict
from hipscope.tracer.model.run import Run

GPU = AccessColumns("gpu_")


def with_verdicts(run: Run, pairs: pl.DataFrame) -> pl.DataFrame:
    """Adds `verdict`, which is null if only the GPU's pointer is known, and `met_at`, `shared_bytes` and `gpu_mode`."""
    start = pl.max_horizontal("address", GPU["address"])
    end = pl.min_horizontal(pl.col("address") + pl.col("size_bytes"), GPU["address"] + GPU["size_bytes"])
    pairs = pairs.with_row_index("pair")
    stated = pairs.filter(GPU.is_one_range).select(
        "pair",
        verdict=pl.when(end > start).then(Verdict.MEET).otherwise(Verdict.APART).cast(pl.Int8),
        met_at=start,
        shared_bytes=end - start,
    )
    found = pl.concat([_meetings(run, pairs.filter(GPU.has_bytes, ~GPU.is_one_range)), stated], how="diagonal")
    return pairs.join(found, on="pair", how="left", maintain_order="left").drop("pair")


def _meetings(run: Run, pairs: pl.DataFrame) -> pl.DataFrame:
    found = []
    if len(pairs):
        from hipscope.tracer.model.races.meeting import meetings  # it loads numpy and the engine

        gpu = parties_of(pairs, GPU.prefix)
        host = [_party(*row) for row in pairs.select("address", "size_bytes", "direction").iter_rows()]
        found = meetings(run, list(zip(gpu, host, strict=True)), {party: party.end for party in gpu})
    rows = pl.DataFrame(found, MEETING_SCHEMA, orient="row")
    return rows.with_columns(pairs["pair"]).rename({"first_mode": "gpu_mode"}).drop("second_mode")


def _party(address: int, size_bytes: int, direction: int) -> Party:
    known = {"address": address, "size_bytes": size_bytes, "direction": direction, "rows": 1, "start": 0, "end": NO_END}
    return Party._make(map(known.get, Party._fields))
