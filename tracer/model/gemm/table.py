"""The `gemms` table."""

import polars as pl

from hipscope.tracer.model.gemm.launch import Launch
from hipscope.tracer.model.gemm.launches import launches
from hipscope.tracer.model.gemm.requests import Requests, requests
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.tensile.names import KernelRole
from hipscope.tracer.tables.events import CALLS
from hipscope.tracer.tables.gemm import GEMMS

_SIZES = ("m", "n", "k", "batch")
_DESCRIBED = (*_SIZES, "transposes", "types")
# A profile line gives only a count. Beyond this many rows in all, each line gets an equal share.
_MOST_COUNTED_ROWS = 10_000_000


@per_run
def gemms(run: Run) -> pl.DataFrame:
    """In the order of the sources. What a BLAS log says of a product comes first, and its launch fills the rest."""
    launched, asked = _launched(run), _asked(run)
    if asked is not None and launched is not None:
        rows = _joined(asked, launched, claimed=list(requests(run).by_launch))
    elif (either := launched if asked is None else asked) is not None:
        rows = either
    else:
        return pl.DataFrame(schema=GEMMS.schema)
    return GEMMS.conform(rows.sort("order", "part")).collect()


def _joined(asked: pl.LazyFrame, launched: pl.LazyFrame, claimed: list[int]) -> pl.LazyFrame:
    """`claimed` are the dispatches that carried out something in `asked`."""
    both = asked.join(launched.unique("dispatch"), on="dispatch", how="left", suffix="_launched")
    both = both.with_columns(pl.coalesce(name, f"{name}_launched") for name in (*_DESCRIBED, "call"))
    # A launch without sizes may be any of the calls that have no launch.
    unmatched = asked.filter(pl.col("dispatch").is_null()).select("process", doubtful=True).unique()
    rest = launched.filter(~pl.col("dispatch").is_in(claimed)).join(unmatched, on="process", how="left")
    return pl.concat([both, rest.filter(pl.col("k").is_not_null() | pl.col("doubtful").is_null())], how="diagonal")


def _schema(*names: str) -> dict[str, pl.DataType]:
    return {name: GEMMS.schema.get(name, pl.Int64()) for name in names}


def _launched(run: Run) -> pl.LazyFrame | None:
    found = launches(run)
    described = [
        (index, part, *sizes, *_about(launch))
        for index, launch in enumerate(found.decoded)
        if launch.name.role is KernelRole.MAIN
        for part, sizes in enumerate(_sizes(launch))
    ]
    if not described:
        return None
    schema = _schema("decoded", "part", *_DESCRIBED, "kernel", "tile", "split_k")
    rows = found.rows.lazy().filter(kind="dispatch")
    rows = rows.select("decoded", "process", "call", "source", "line", dispatch="id", order="id")
    inside = run.recorded(CALLS).select("parent", call="id").drop_nulls()
    rows = rows.join(inside, on="call", how="left").with_columns(call=pl.coalesce("parent", "call"))
    return rows.join(pl.LazyFrame(described, schema, orient="row"), on="decoded")


def _sizes(launch: Launch) -> list[tuple[int | None, ...]]:
    if launch.problems:
        return [(m, n, k, batch) for m, n, batch, k in launch.problems]
    return [tuple(launch.fields.get(size) for size in _SIZES)]


def _about(launch: Launch) -> tuple[str | int | None, ...]:
    name = launch.name
    tile = f"{launch.tile.m}x{launch.tile.n}" if launch.tile else None
    return (
        name.transposes,
        name.types and str(name.types),
        name.text,
        tile,
        launch.split.slices if launch.split else None,
    )


def _asked(run: Run) -> pl.LazyFrame | None:
    asked = requests(run)
    rows = [
        (
            *(request.id, request.id, part, request.process, request.call, request.launch),
            *(product.m, product.n, product.k, product.batch, product.transposes, product.types and str(product.types)),
            *(product.workspace_bytes, request.source, request.line, product.count),
        )
        for request in asked.all
        for part, product in enumerate(request.products)
    ]
    if not rows:
        return None
    names = ("order", "mention", "part", "process", "call", "dispatch", *_DESCRIBED, "workspace_bytes")
    frame = pl.DataFrame(rows, _schema(*names, "source", "line", "count"), orient="row")
    return _counted_out(frame, asked) if (frame["count"] > 1).any() else frame.lazy()


def _counted_out(frame: pl.DataFrame, asked: Requests) -> pl.LazyFrame:
    """A row for each call that a profile line counts. The nth of them ran the nth launch that fits the line."""
    counts = frame["count"].filter(frame["count"] > 1).to_list()
    share = _MOST_COUNTED_ROWS if sum(counts) <= _MOST_COUNTED_ROWS else _MOST_COUNTED_ROWS // len(counts)
    ran = [(request.id, launch) for launch, request in asked.by_launch.items()]
    nth = pl.int_range(pl.len()).over("mention")
    return (
        frame.lazy()
        .drop("dispatch")
        .with_columns(nth=pl.int_ranges(pl.col("count").clip(1, max(share, 1))))
        .explode("nth")
        .join(
            pl.LazyFrame(ran, _schema("mention", "dispatch"), orient="row").with_columns(nth=nth),
            on=["mention", "nth"],
            how="left",
        )
    )
