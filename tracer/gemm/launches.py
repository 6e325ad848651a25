"""Finds the Tensile launches of a run, and decodes each distinct one once."""

from dataclasses import dataclass, replace

import polars as pl

from tracer.gemm.arguments import Argument, decode, problem_table
from tracer.gemm.launch import Launch
from tracer.gemm.names import TENSILE_KERNEL, Role, kernel_name
from tracer.model.operations import operations
from tracer.model.work import dispatches
from tracer.run import Run, per_run
from tracer.tables.events import GRAPH_NODES, KERNEL_ARGS
from tracer.tables.gemm import TENSILE_ARGS, TENSILE_DUMPS
from tracer.tables.schema import GROUPS

_KERNEL = pl.col("kernel")
_SHAPE = [*GROUPS, "block_x"]
_DECODED_FROM = ["kernel", *_SHAPE, "tile", "dumped", "arguments", "table"]


@dataclass(frozen=True)
class Launches:
    rows: pl.DataFrame
    """One for each dispatch, each graph node, and each dump that is tied to no dispatch, by `id`.

    - `decoded`: its index in `decoded`. `launch`: its key in `kernel_args`. `dump`: the dump that describes it.
    - `kind`: `dispatch`, `node` or `dump`.
    - `placed`: its id has its true place among the process's HIP calls.
    - `process`, `call`, `stream`, `source` and `line`, as in `dispatches`.
    """
    decoded: tuple[Launch, ...]

    def of(self, event: int) -> Launch | None:
        found: list[int] = self.rows.filter(id=event)["decoded"].to_list() if self.decoded else []
        return self.decoded[found[0]] if found else None


@per_run
def launches(run: Run) -> Launches:
    rows = _sightings(run)
    if rows.is_empty():
        return Launches(rows, ())
    rows = _with_arguments(run, rows.lazy()).sort("id").collect()
    rows, distinct = _numbered(rows, _DECODED_FROM, "alone")
    alone = [_decoded(*row) for row in distinct.iter_rows()]
    rows, distinct = _numbered(_with_neighbours(rows, alone), ["alone", "after_beta_only", "reduction"], "decoded")
    decoded = tuple(
        _in_context(alone[own], after_beta_only, None if reduction is None else alone[reduction])
        for own, after_beta_only, reduction in distinct.iter_rows()
    )
    kept = ("id", "decoded", "launch", "dump", "kind", "placed", "process", "call", "stream", "source", "line")
    return Launches(rows.select(kept), decoded)


def _sightings(run: Run) -> pl.DataFrame:
    shown = dispatches(run)
    has_dumps = run.has(TENSILE_DUMPS)
    if not has_dumps and not run.has(GRAPH_NODES) and not shown["kernel"].str.contains(TENSILE_KERNEL).any():
        return pl.DataFrame()
    columns = ["id", "process", "call", "kernel", *_SHAPE, "source", "line"]
    is_tensile = _KERNEL.str.contains(TENSILE_KERNEL)
    nodes = run.recorded(GRAPH_NODES).filter(is_tensile).select(*columns, launch="id", kind=pl.lit("node"))
    # Without thread ids, the arguments beside a launch may be another's.
    sent = shown.lazy().select(
        *columns,
        "thread",
        "stream",
        "queue",
        launch=pl.when(~pl.col("guessed")).then("launch"),
        kind=pl.lit("dispatch"),
    )
    if not has_dumps:
        rows = pl.concat([sent.filter(is_tensile), nodes], how="diagonal")
        return rows.with_columns(dump=pl.lit(None, pl.Int64), tile=pl.lit(None, pl.String), placed=True).collect()
    dumps = run.recorded(TENSILE_DUMPS).filter(_KERNEL.is_not_null()).with_columns(dump="id")
    described = sent.join(dumps.select("dump", "tile", id="dispatch", named="kernel"), on="id", how="left")
    refused = operations(run).lazy().filter("failed").select(call="id")
    unsent = dumps.filter(pl.col("dispatch").is_null()).join(refused, on="call", how="anti")
    return (
        pl.concat(
            [
                described.filter(is_tensile | pl.col("dump").is_not_null()).with_columns(
                    _KERNEL.fill_null(pl.col("named"))
                ),
                unsent.select(*columns, "dump", "tile", kind=pl.lit("dump")),
                nodes,
            ],
            how="diagonal",
        )
        .with_columns(placed=pl.col("id").ne_missing(pl.col("dump")))
        .collect()
    )


def _with_arguments(run: Run, rows: pl.LazyFrame) -> pl.LazyFrame:
    """Adds each launch's `arguments` as one text, from its dump unless the HIP log shows more of them."""
    logged = _spelled(run.recorded(KERNEL_ARGS).join(rows, on="launch", how="semi"))
    rows = rows.join(logged, on="launch", how="left")
    if not run.has(TENSILE_ARGS):
        return rows.with_columns(dumped=False, table=pl.lit(None, pl.String))
    dumped = _spelled(run.recorded(TENSILE_ARGS)).rename({"launch": "dump"})
    # A table of problems is printed once, when the grouped GEMM is set up, and serves every launch until the next.
    latest_table = pl.when(_KERNEL.is_null()).then("id").forward_fill().over("process")
    tables = (
        run.recorded(TENSILE_DUMPS)
        .sort("id")
        .select(dump="id", table_id=latest_table)
        .join(dumped.select(table_id="dump", table="arguments"), on="table_id")
    )
    prefers_dump = pl.col("count_dumped").fill_null(-1) >= pl.col("count").fill_null(0) - 1
    prefers_dump |= pl.col("arguments_dumped").str.contains(",(?:argsPtr|DeviceUserArguments),").fill_null(False)
    return (
        rows.join(dumped, on="dump", how="left", suffix="_dumped")
        .join(tables, on="dump", how="left")
        .with_columns(
            dumped=prefers_dump, arguments=pl.when(prefers_dump).then("arguments_dumped").otherwise("arguments")
        )
        .with_columns(table=pl.when(pl.col("arguments").str.contains(",argsPtr,", literal=True)).then("table"))
    )


def _spelled(arguments: pl.LazyFrame) -> pl.LazyFrame:
    name = pl.col("name").str.replace_all("[,;]", "")
    parts = (part.cast(pl.String).fill_null("") for part in (pl.col("position"), name, pl.col("value"), pl.col("data")))
    spelled = arguments.select("launch", "position", text=pl.concat_str(parts, separator=","))
    grouped = spelled.group_by("launch").agg(
        arguments=pl.col("text").sort_by("position"), count=pl.len().cast(pl.Int64)
    )
    return grouped.with_columns(pl.col("arguments").list.join(";"))


def _parsed(text: str | None) -> list[Argument]:
    parts = (argument.split(",") for argument in text.split(";")) if text else ()
    return [Argument(int(at or -1), name, int(value) if value else None, data) for at, name, value, data in parts]


def _numbered(rows: pl.DataFrame, key: list[str], name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`rows` with the number of each one's `key`, and the distinct keys in that order."""
    distinct = rows.select(key).unique(maintain_order=True)
    numbers = distinct.with_columns(pl.int_range(pl.len()).alias(name))
    return rows.join(numbers, on=key, nulls_equal=True, maintain_order="left"), distinct


def _decoded(
    kernel: str,
    x: int | None,
    y: int | None,
    z: int | None,
    block_x: int | None,
    tile: str | None,
    dumped: bool,
    arguments: str | None,
    table: str | None,
) -> Launch:
    name = kernel_name(kernel)
    fields = decode(name, _parsed(arguments), dumped=dumped)
    problems = problem_table(_parsed(table))
    rows, columns, _ = map(int, tile.split(",")) if tile else (0, 0, 0)
    return Launch(
        name,
        None if x is None or y is None or z is None else (x, y, z),
        block_x,
        fields,
        dumped,
        (rows, columns) if rows and columns else None,
        problems if len(problems) == fields.get("gemm_count", 0) & 0x3FFFFFFF else (),
    )


def _in_context(launch: Launch, after_beta_only: bool, reduction: Launch | None) -> Launch:
    """A reduction of another workspace is another thread's. Its own has the sizes that ROCm 6 omits from the log."""
    fields = launch.fields
    written = fields.get("partials", fields.get("d"))
    if reduction and written and reduction.fields.get("partials", written) != written:
        reduction = None
    if reduction and written and reduction.sizes and "m" not in fields:
        fields = fields | dict(zip(("m", "n", "batch"), reduction.sizes, strict=True))
    return replace(launch, fields=fields, after_beta_only=after_beta_only, reduction=reduction)


def _with_neighbours(rows: pl.DataFrame, alone: list[Launch]) -> pl.DataFrame:
    """One library call launches a product's kernels one after another, on one stream."""
    roles = pl.Series([launch.name.role.value for launch in alone])
    role = pl.col("role")
    lane = ["process", "kind", "thread", "stream", "queue"]
    is_main = role == Role.MAIN.value
    return rows.with_columns(role=roles.gather(rows["alone"])).with_columns(
        after_beta_only=is_main & (role.shift().over(lane) == Role.BETA_ONLY.value).fill_null(False),
        reduction=pl.when(is_main & (role.shift(-1).over(lane) == Role.REDUCTION.value)).then(
            pl.col("alone").shift(-1).over(lane)
        ),
    )
