"""Launches whose code may touch memory that none of its arguments points to."""

import polars as pl

from hipscope.tracer.model.access.code.kernels import codes
from hipscope.tracer.model.access.code.pointers import shapes
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.code.kernel import AccessPoint, Mode


@per_run
def indirect_launches(run: Run) -> pl.DataFrame:
    """`launch`, and whether it `may_write` there. Running it clears one whose modes were only too wide, as at -O0."""
    known = codes(run)
    points = {
        number: [one for one in code.points.values() if one.is_indirect] for number, code in enumerate(known.kernels)
    }
    launches = known.launches.filter(pl.col("number").is_in([number for number, own in points.items() if own]))
    if launches.is_empty():
        return launches.select("launch", may_write=pl.lit(False))
    from hipscope.tracer.model.access.code.running import surveys

    shaped = launches.join(shapes(run).select("launch", "shape"), on="launch", how="left")
    found = []
    for number, shape in shaped.select("number", "shape").unique().iter_rows():
        open_ = points[number]
        if (seen := surveys(run).get(shape)) and seen.is_whole:
            reaches = seen.footprint.reaches.items()
            open_ = [point for point, reach in reaches if point.is_indirect and (reach.is_blind or not point.pointers)]
        found += [(number, shape, any(map(_writes, open_)))] * bool(open_)
    schema = {"number": pl.Int64, "shape": pl.Int64, "may_write": pl.Boolean}
    rows = shaped.join(pl.DataFrame(found, schema, orient="row"), on=["number", "shape"], nulls_equal=True)
    return rows.select("launch", "may_write")


def _writes(point: AccessPoint) -> bool:
    return point.mode in (Mode.WRITE, Mode.ATOMIC)
