"""Joins Tensile's dumps to the launches that other sources show. A dump that none shows becomes a dispatch.

A dump has no time, thread or pid, so the two sides are compared by kernel, grid, pointers, K and order.
"""

import polars as pl

from hipscope.tracer.link.linked_tables import LinkedTables
from hipscope.tracer.link.pairing import Pair, Sighting, pair
from hipscope.tracer.rocm.tensile.arguments import K_LABELS
from hipscope.tracer.rocm.tensile.names import TENSILE_KERNEL
from hipscope.tracer.tables.events import CALLS, DISPATCHES, KERNEL_ARGS, MESSAGES, PROCESSES
from hipscope.tracer.tables.gemm import BLAS_LINES, TENSILE_ARGS, TENSILE_DUMPS
from hipscope.tracer.tables.schema import BLOCK, GROUPS

_NAME, _VALUE = pl.col("name"), pl.col("value")
_SHAPE = pl.concat_str(*GROUPS, *BLOCK, separator=",")


def link_tensile_dumps(tables: LinkedTables) -> None:
    if not tables.has(TENSILE_DUMPS):
        return
    dumps = _with_marks(_untangled(tables), tables[TENSILE_ARGS]).sort("id").collect()
    sent = _sent(tables, dumps["kernel"].drop_nulls().unique())
    dumps = _placed(tables, dumps, sent)
    launched = dumps.filter(pl.col("kernel").is_not_null(), ~pl.col("skipped"))
    pairs = pair(_sightings(launched), _sightings(sent))
    paired = pl.DataFrame(pairs, dict(zip(Pair._fields, (pl.Int64, pl.Int64, pl.Boolean), strict=True)), orient="row")
    alone = launched.filter(~pl.col("id").is_in(paired["dump"].implode()))
    known = paired.filter("certain").join(sent, left_on="sent", right_on="id").select("dispatch", "call", id="dump")
    known = pl.concat([known, alone.select(dispatch="id", call="call", id="id")])
    tables[TENSILE_DUMPS] = dumps.drop("dispatch", "call").join(known, on="id", how="left").lazy()
    if not alone.is_empty():
        tables[DISPATCHES] = pl.concat([tables[DISPATCHES], DISPATCHES.conform(alone.lazy())])
    _supply_arguments(tables, known.join(dumps.select("id", "process"), on="id").drop_nulls("dispatch"))


def _untangled(tables: LinkedTables) -> pl.LazyFrame:
    """Where threads have mixed their lines, only a dump among whole neighbours is believed."""
    dumps = tables[TENSILE_DUMPS].sort("id").collect()
    if not dumps["mixed"].any():
        return dumps.lazy()

    def is_near(flaw: pl.Expr) -> pl.Expr:
        nearby = pl.any_horizontal(flaw.shift(offset, fill_value=False) for offset in range(-2, 3))
        return (nearby & pl.col("mixed").any()).over("process", "source")

    lacks_shape = pl.col("groups_x").is_null() & pl.col("kernel").is_not_null()
    dumps = dumps.with_columns(
        *(pl.when(~is_near(lacks_shape)).then(name) for name in (*GROUPS, *BLOCK)),
        doubtful=is_near(pl.col("mixed") | pl.col("has_gaps").fill_null(True) | lacks_shape),
    )
    doubtful = dumps.filter("doubtful")["id"].implode()
    tables[TENSILE_ARGS] = tables[TENSILE_ARGS].filter(~pl.col("launch").is_in(doubtful))
    return dumps.lazy()


def _with_marks(launches: pl.LazyFrame, arguments: pl.LazyFrame) -> pl.LazyFrame:
    """Adds what both sides spell alike: the first `pointer`, a sum of the first four `pointers`, and `depth`."""
    pointers = _VALUE.filter(_VALUE.is_between(1 << 40, 1 << 47))
    # The runtime's labels are wrong if the header is not declared first, and for a grouped GEMM.
    mislabelled = (_NAME == "Gemm info") & ((pl.col("position") != 0) | (_VALUE != 1))
    marks = (
        arguments.join(launches.select(launch="id"), on="launch", how="semi")
        .select("launch", "position", "name", "value")
        .sort("launch", "position")
        .group_by(id="launch")
        .agg(
            pointer=pointers.first(),
            pointers=pointers.head(4).sum(),
            depth=_VALUE.filter(_NAME.is_in(K_LABELS)).first() % (1 << 32),
            mislabelled=mislabelled.any(),
        )
        .filter(~pl.col("mislabelled"), pl.col("pointer").is_not_null())
    )
    return launches.join(marks, on="id", how="left")


def _sent(tables: LinkedTables, dumped: pl.Series) -> pl.DataFrame:
    """The dispatches that a dump may describe, and the launch calls with none: captured, refused or cut short."""
    columns = ["id", "process", "source", "call", *GROUPS, *BLOCK]
    replays = tables[CALLS].filter(_NAME.str.starts_with("hipGraphLaunch")).select(call="id")
    kernels = (
        tables[DISPATCHES]
        .filter(pl.col("kernel").is_in(dumped.implode()) | pl.col("kernel").str.contains(TENSILE_KERNEL))
        .join(replays, on="call", how="anti")
        .select(*columns, "kernel", dispatch="id")
    )
    nameless = tables[DISPATCHES].filter(pl.col("kernel").is_null()).select(*columns, dispatch="id")
    calls = (
        tables[CALLS]
        .filter(_NAME == "hipExtModuleLaunchKernel")
        .with_columns(call="id")
        .join(tables[DISPATCHES], on="call", how="anti")
        .select(columns)
    )
    sent = pl.concat([_with_marks(kernels, tables[KERNEL_ARGS]), nameless, calls], how="diagonal")
    return sent.sort("id").collect()


def _sightings(rows: pl.DataFrame) -> list[Sighting]:
    kernel = pl.col("kernel").hash()  # names run to 600 characters
    rows = rows.with_columns(shape=_SHAPE, kernel=pl.when(pl.col("kernel").is_not_null()).then(kernel))
    return [Sighting(*row) for row in rows.select(Sighting._fields).iter_rows()]


def _placed(tables: LinkedTables, dumps: pl.DataFrame, sent: pl.DataFrame) -> pl.DataFrame:
    """Gives a dump to the one process that launched with its pointers."""
    processes = tables[PROCESSES].collect()
    if len(processes) < 2:
        return dumps
    owners = sent.drop_nulls("pointers").group_by("pointers").agg(owner=pl.col("process").unique())
    owners = owners.filter(pl.col("owner").list.len() == 1).with_columns(pl.col("owner").list.first())
    dumps = dumps.join(owners, on="pointers", how="left", maintain_order="left")
    moves = _dissolve_strays(tables, processes, dumps)
    return dumps.with_columns(process=pl.coalesce("owner", pl.col("process").replace(moves)))


def _dissolve_strays(tables: LinkedTables, processes: pl.DataFrame, dumps: pl.DataFrame) -> dict[int, int]:
    """A stdout that was taken for a process of its own joins the one `owner` of its dumps. Gives the new numbers."""
    strays = processes.filter(pl.col("log_level").is_null(), pl.col("profiled").is_null(), pl.col("pid").is_null())
    votes = dumps.drop_nulls("owner").select("process", "owner").unique()
    unanimous = votes.filter(pl.col("process").is_unique()).join(strays, on="process", how="semi")
    moves = {old: new for old, new in unanimous.iter_rows() if old != new}
    if moves:
        tables[PROCESSES] = processes.lazy().filter(~pl.col("process").is_in(list(moves)))
        for table in filter(tables.has, (MESSAGES, BLAS_LINES)):
            tables[table] = tables[table].with_columns(pl.col("process").replace(moves))
    return moves


def _supply_arguments(tables: LinkedTables, dumps: pl.DataFrame) -> None:
    """A dump's arguments stand in for those without names, and take over the allocations printed beside them."""
    logged = tables[KERNEL_ARGS].join(dumps.lazy().select(launch="dispatch"), on="launch", how="semi")
    named = logged.filter(_NAME.is_not_null()).select(dispatch="launch")
    ranges = logged.drop_nulls("object_end").select("launch", "value", "object_start", "object_end")
    supplied = (
        tables[TENSILE_ARGS]
        .drop("process", "object_start", "object_end")
        .join(dumps.lazy().join(named, on="dispatch", how="anti"), left_on="launch", right_on="id")
        .with_columns(launch="dispatch")
        .join(ranges.unique(["launch", "value"]), on=["launch", "value"], how="left")
        .collect()
    )
    if not supplied.is_empty():
        kept = tables[KERNEL_ARGS].filter(~pl.col("launch").is_in(supplied["launch"].unique().implode()))
        tables[KERNEL_ARGS] = pl.concat([kept, KERNEL_ARGS.conform(supplied.lazy())])
