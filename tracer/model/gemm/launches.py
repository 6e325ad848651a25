"""Finds the Tensile launches of a run, and decodes each distinct one once."""

from dataclasses import dataclass, replace

import polars as pl

from hipscope.tracer.base.frames import collect_sorted, looked_up
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.calls.operations import operations
from hipscope.tracer.model.gemm.argument_sets import argument_sets
from hipscope.tracer.model.gemm.launch import Launch
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.tensile.arguments import Arguments, decode, problem_count, problem_table
from hipscope.tracer.rocm.tensile.names import TENSILE_KERNEL, KernelRole, kernel_name
from hipscope.tracer.rocm.tensile.shapes import Tile
from hipscope.tracer.tables.events import GRAPH_NODES, KERNEL_ARGS
from hipscope.tracer.tables.gemm import TENSILE_ARGS, TENSILE_DUMPS
from hipscope.tracer.tables.schema import GROUPS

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
    logged = argument_sets(run.recorded(KERNEL_ARGS).join(rows.lazy().select("launch"), on="launch", how="semi"))
    dumped = argument_sets(run.recorded(TENSILE_ARGS))
    described = _with_arguments(rows, logged.launches, dumped.launches, run.recorded(TENSILE_DUMPS))
    rows, distinct = _numbered(collect_sorted(described, "id"), _DECODED_FROM, "alone")
    arguments = logged.by_digest | dumped.by_digest
    alone = [_decoded(row, arguments) for row in distinct.iter_rows(named=True)]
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


def _with_arguments(
    rows: pl.DataFrame, logged: pl.LazyFrame, dumped: pl.LazyFrame, dumps: pl.LazyFrame
) -> pl.LazyFrame:
    """Adds the digests of `arguments`, from the dump unless the HIP log shows more, and of a `table` of problems."""
    dumped = dumped.rename({"launch": "dump"})
    # A table of problems is printed once, when the grouped GEMM is set up, and serves every launch until the next.
    latest_table = pl.when(_KERNEL.is_null()).then("id").forward_fill().over("process")
    tables = (
        dumps.sort("id")
        .select(dump="id", table_id=latest_table)
        .join(dumped.select(table_id="dump", table="digest"), on="table_id")
    )
    prefers_dump = pl.col("count_dumped").fill_null(-1) >= pl.col("count").fill_null(0) - 1
    prefers_dump |= pl.col("is_grouped_dumped").fill_null(False)

    def preferred(name: str) -> pl.Expr:
        return pl.when(prefers_dump).then(f"{name}_dumped").otherwise(name)

    return (
        rows.with_columns(
            *looked_up(rows["launch"], logged.collect(), "launch"),
            *looked_up(rows["dump"], dumped.collect(), "dump").select(pl.all().name.suffix("_dumped")),
            *looked_up(rows["dump"], tables.collect(), "dump").select("table"),
        )
        .lazy()
        .with_columns(
            dumped=prefers_dump, arguments=preferred("digest"), table=pl.when(preferred("has_table")).then("table")
        )
    )


def _numbered(rows: pl.DataFrame, key: list[str], name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`rows` with the number of each one's `key`, and the distinct keys in that order."""
    first = rows.select(key).with_row_index().select(pl.col("index").first().over(key)).to_series()
    is_first = first == pl.int_range(len(rows), eager=True)
    numbers = (is_first.cum_sum().cast(pl.Int64) - 1).gather(first)
    return rows.with_columns(numbers.alias(name)), rows.select(key).filter(is_first)


def _decoded(row: Row, by_digest: dict[int, Arguments]) -> Launch:
    name = kernel_name(row["kernel"])
    arguments, table = by_digest.get(row["arguments"]), by_digest.get(row["table"])
    fields = decode(name, arguments, dumped=row["dumped"]) if arguments else {}
    problems = problem_table(table) if table else ()
    groups = row["groups_x"], row["groups_y"], row["groups_z"]
    return Launch(
        name,
        None if None in groups else groups,
        row["block_x"],
        fields,
        row["dumped"],
        _stated_tile(row["tile"]) if row["tile"] else None,
        problems if len(problems) == problem_count(fields) else (),
    )


def _stated_tile(text: str) -> Tile | None:
    m, n, _depth = map(int, text.split(","))
    return Tile(m, n) if m and n else None


def _in_context(launch: Launch, after_beta_only: bool, reduction: Launch | None) -> Launch:
    """A reduction of another workspace is another thread's. Its own has the sizes that ROCm 6 omits from the log."""
    if not (after_beta_only or reduction):
        return launch
    fields = launch.fields
    written = fields.get("partials", fields.get("d"))
    if reduction and written and reduction.fields.get("partials", written) != written:
        reduction = None
    if reduction and written and reduction.sizes and "m" not in fields:
        fields = fields | reduction.sizes._asdict()
    return replace(launch, fields=fields, after_beta_only=after_beta_only, reduction=reduction)


def _with_neighbours(rows: pl.DataFrame, alone: list[Launch]) -> pl.DataFrame:
    """Adds `after_beta_only` and `reduction`. A library call launches a product's kernels in a row, on one stream."""
    roles = pl.Series([launch.name.role.value for launch in alone])
    if not roles.is_in([KernelRole.BETA_ONLY.value, KernelRole.REDUCTION.value]).any():
        return rows.with_columns(after_beta_only=False, reduction=pl.lit(None, pl.Int64))
    role = pl.col("role")
    lane = ["process", "kind", "thread", "stream", "queue"]
    is_main = role == KernelRole.MAIN.value
    return rows.with_columns(role=roles.gather(rows["alone"])).with_columns(
        after_beta_only=is_main & (role.shift().over(lane) == KernelRole.BETA_ONLY.value).fill_null(False),
        reduction=pl.when(is_main & (role.shift(-1).over(lane) == KernelRole.REDUCTION.value)).then(
            pl.col("alone").shift(-1).over(lane)
        ),
    )
