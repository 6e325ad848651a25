"""Which pointers a launch's code may go through, and in which direction."""

from collections import defaultdict
from collections.abc import Iterator

import polars as pl

from hipscope.tracer.base.numbers import little_endian
from hipscope.tracer.model.access.code.kernels import codes
from hipscope.tracer.model.access.terms import Basis, Direction
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.code.kernel import KernelCode, Mode
from hipscope.tracer.tables.events import CALLS, DISPATCHES, GRAPH_NODES, KERNEL_ARGS
from hipscope.tracer.tables.schema import BLOCK, GROUPS

_LOWEST_POINTER = 1 << 32
_USED = dict.fromkeys(("number", "position", "offset", "inside"), pl.Int64) | {
    "is_declared": pl.Boolean,
    "direction": pl.Int8,
}
_MOST_THREADS_IN_GROUP = 1024
_MOST_THREADS = 2.0**62


def code_accesses(run: Run, launches: pl.DataFrame) -> pl.DataFrame:
    """`launch`, `position`, `offset`, `address`, `direction` and `basis`, for those of `launches` that have code."""
    known = codes(run)
    used = [(number, *row) for number, code in enumerate(known.kernels) for row in _used(code)]
    inside = pl.col("data").str.slice(2 * pl.col("inside"), 16)
    address = pl.when(inside.str.len_bytes() == 16).then(little_endian(inside)).when(inside=0).then("value")
    return (
        known.launches.lazy()
        .join(launches.lazy(), on="launch", how="semi")
        .join(pl.LazyFrame(used, _USED, orient="row"), on="number")
        .join(run.recorded(KERNEL_ARGS).select("launch", "position", "value", "data"), on=["launch", "position"])
        .select("launch", "position", "offset", "direction", "is_declared", address=address, basis=Basis.CODE.column)
        .filter(pl.col("is_declared") | (pl.col("address") >= _LOWEST_POINTER))
        .drop("is_declared")
        .sort("launch", "offset")
        .collect()
    )


def _used(code: KernelCode) -> Iterator[tuple[int, int, int, bool, int]]:
    modes: defaultdict[int, set[Mode]] = defaultdict(set)
    for point in code.points.values():
        for offset in point.pointers:
            modes[offset].add(point.mode)
    for position, argument in enumerate(code.interface.explicit_arguments):
        for offset in filter(lambda offset: argument.offset <= offset < argument.end, modes):
            own = modes[offset]
            direction = (
                Direction.WRITE if Mode.WRITE in own else Direction.ATOMIC if Mode.ATOMIC in own else Direction.READ
            )
            yield position, offset, offset - argument.offset, argument.is_pointer, int(direction)


def argument_offsets(run: Run) -> pl.DataFrame:
    """`launch`, `position` and `offset`, for launches with code."""
    known = codes(run)
    rows = [
        (number, position, argument.offset)
        for number, code in enumerate(known.kernels)
        for position, argument in enumerate(code.interface.explicit_arguments)
    ]
    layouts = pl.DataFrame(rows, dict.fromkeys(("number", "position", "offset"), pl.Int64), orient="row")
    return known.launches.join(layouts, on="number").select("launch", "position", "offset")


@per_run
def shapes(run: Run) -> pl.DataFrame:
    """For each `launch` whose code can be run: its `shape`, the first launch that is sure to touch the same bytes.

    It also has the `number` of the code, and the columns of `GROUPS` and `BLOCK`.
    """
    known = codes(run)
    rows = [(number, position) for number, code in enumerate(known.kernels) for position in _deciding_positions(code)]
    deciding = pl.LazyFrame(rows, {"number": pl.Int64, "position": pl.Int64}, orient="row")
    digests = (
        run.recorded(KERNEL_ARGS)
        .join(known.launches.lazy(), on="launch")
        .join(deciding, on=["number", "position"], how="semi")
        .group_by("launch")
        .agg(digest=pl.struct("position", "value", "data").hash().sum())
    )
    grids = pl.concat(
        run.recorded(table).select(*GROUPS, *BLOCK, "call", launch="id") for table in (DISPATCHES, GRAPH_NODES)
    )
    ragged = run.recorded(CALLS).filter("is_ragged").select(call="id")
    return (
        grids.filter(_is_possible_grid())
        .join(ragged, on="call", how="anti")
        .join(known.launches.lazy(), on="launch")
        .join(digests, on="launch", how="left")
        .select(
            "launch", "number", *GROUPS, *BLOCK, shape=pl.col("launch").min().over("number", "digest", *GROUPS, *BLOCK)
        )
        .sort("launch")
        .collect()
    )


def _deciding_positions(code: KernelCode) -> Iterator[int]:
    for position, argument in enumerate(code.interface.explicit_arguments):
        words = range(argument.offset & ~3, argument.end, 4)
        if code.deciding_words is None or not code.deciding_words.isdisjoint(words):
            yield position


def _is_possible_grid() -> pl.Expr:
    def product(*names: str) -> pl.Expr:
        return pl.fold(pl.lit(1.0), lambda total, size: total * size, names)

    are_sizes = pl.all_horizontal(pl.col(*GROUPS, *BLOCK).is_between(1, 2**32 - 1))
    return are_sizes & (product(*BLOCK) <= _MOST_THREADS_IN_GROUP) & (product(*GROUPS, *BLOCK) < _MOST_THREADS)
