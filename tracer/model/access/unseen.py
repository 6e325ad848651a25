"""The work that may touch memory which `accesses` does not list, and why."""

from collections.abc import Iterator
from enum import IntEnum, auto

import polars as pl

from hipscope.tracer.model.access.accesses import kernels_run
from hipscope.tracer.model.access.code.indirect import indirect_launches
from hipscope.tracer.model.access.code.kernels import codes
from hipscope.tracer.model.access.collectives import collective_accesses, rccl_kernels
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.gemm.launches import launches
from hipscope.tracer.model.objects.graph_edits import replays_with_unseen_moves
from hipscope.tracer.model.objects.graphs import graphs
from hipscope.tracer.model.objects.kernels import is_origin, kernels
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rocm.kernels import Origin, is_runtime_kernel
from hipscope.tracer.rocm.signatures import parameters
from hipscope.tracer.tables.events import KERNEL_ARGS
from hipscope.tracer.tables.shows import Shows


class Unseen(IntEnum):
    """In the order in which they matter."""

    ARGUMENTS = auto()
    """The kernel's arguments are not shown."""
    OWNER = auto()
    """They are, but may be another thread's or another graph's."""
    KERNELS = auto()
    """What the launch ran is not shown."""
    LIBRARY = auto()
    """The kernel is RCCL's, whose buffers are not among its arguments."""
    STRUCT = auto()
    """Some of a struct's bytes are not shown. Before ROCm 7 a log has none or 8, and from then on 64."""
    TABLE = auto()
    """The kernel loads pointers from memory."""
    POINTERS = auto()
    """A pointer or the size of the copy or fill is not shown."""
    GRAPH_MOVES = auto()
    """The graph may have copies and fills that are not known."""


_IS_DONE = ~pl.col("failed") & pl.col("stream_capture").is_null()


@per_run
def unseen_accesses(run: Run) -> pl.DataFrame:
    """`process`, `tick`, `name` (the kernel or the call) and `why`, an `Unseen`: the first reason for each tick."""
    return _unseen(run, indirect_launches(run))


def unseen_writes(run: Run) -> pl.DataFrame:
    """The same, without the kernels whose code only reads through pointers from memory."""
    return _unseen(run, indirect_launches(run).filter("may_write"))


def _unseen(run: Run, indirect: pl.DataFrame) -> pl.DataFrame:
    found = [unshown_launches(run).lazy(), *_of_arguments(run, indirect["launch"]), *_of_moves(run)]
    return pl.concat(found).sort("why", "tick").unique("tick", keep="first", maintain_order=True).collect()


@per_run
def unshown_launches(run: Run) -> pl.DataFrame:
    """The rows of `unseen_accesses` for launches whose arguments are not known at all, by `why`."""
    own = dispatches(run).lazy().filter(~is_runtime_kernel(pl.col("kernel").fill_null("")))
    takes_none = [name for name in kernels(run)["kernel"] if name.endswith(")") and not parameters(name)]
    bare = (
        kernels_run(run)
        .filter(~(is_runtime_kernel(pl.col("name")) | pl.col("name").is_in(takes_none)).fill_null(False))
        .join(run.recorded(KERNEL_ARGS), on="launch", how="anti")
    )
    found = {
        Unseen.ARGUMENTS: bare,
        Unseen.OWNER: own.filter("guessed").rename({"kernel": "name"}),
        Unseen.KERNELS: _launches_without_kernels(run),
    }
    return pl.concat(_because(why, rows) for why, rows in found.items()).collect()


def _because(why: Unseen, work: pl.LazyFrame) -> pl.LazyFrame:
    return work.select("process", "tick", "name").with_columns(why=pl.lit(int(why), pl.Int8))


def _launches_without_kernels(run: Run) -> pl.LazyFrame:
    """Where replays show their kernels, one without any is of a graph that has none."""
    hide_replays = [
        number
        for number, process in processes(run).items()
        if process.releases.may_be_from(7, 1) and not process.shows & (Shows.FULL_LOG | Shows.UNEDITED)
    ]
    is_node = is_action(Action.ADD_NODE) | (is_action(Action.LAUNCH) & pl.col("stream_capture").is_not_null())
    may_be_hidden = pl.col("process").is_in(hide_replays) & is_node.any().over("process")
    is_launch = is_action(Action.LAUNCH) | (is_action(Action.LAUNCH_GRAPH) & may_be_hidden)
    shown = pl.concat([dispatches(run).lazy().select("tick"), kernels_run(run).select("tick")])
    launched = operations(run).lazy().filter(is_launch, "returned", _IS_DONE).rename({"id": "tick"})
    return launched.join(shown, on="tick", how="anti")


def unexplained_collectives(run: Run) -> pl.LazyFrame:
    """The rows of `kernels_run` for RCCL's kernels whose bytes no recorded call gives."""
    explained = collective_accesses(run).filter("is_whole")["event"].implode()
    return kernels_run(run).filter(pl.col("name").is_in(rccl_kernels(run).implode()), ~pl.col("event").is_in(explained))


def _of_arguments(run: Run, indirect: pl.Series) -> Iterator[pl.LazyFrame]:
    known = kernels(run).filter(~is_origin(Origin.RUNTIME))
    ran = kernels_run(run).join(known.lazy(), left_on="name", right_on="kernel")
    yield _because(Unseen.LIBRARY, unexplained_collectives(run))
    ran = ran.filter(~is_origin(Origin.COLLECTIVE))

    declared = [(name, *each) for name in known["kernel"] for each in enumerate(parameters(name))]
    types = pl.LazyFrame(
        [(name, position, one.may_hold_pointers) for name, position, one in declared],
        {"name": pl.String, "position": pl.Int64, "is_struct": pl.Boolean},
        orient="row",
    )
    is_whole_value = pl.col("value").is_not_null() & (pl.col("size_bytes") <= 8)
    is_shown = (is_whole_value | (pl.col("data").str.len_bytes() >= 2 * pl.col("size_bytes"))).fill_null(False)
    cut = run.recorded(KERNEL_ARGS).filter(~is_shown).select("launch", "position", "size_bytes", "value")
    is_struct = pl.col("is_struct").fill_null(pl.col("value").is_null() | (pl.col("size_bytes") > 8))
    given = (
        ran.filter(~is_origin(Origin.TENSILE)).join(cut, on="launch").join(types, on=["name", "position"], how="left")
    )
    yield _because(Unseen.STRUCT, given.filter(is_struct))

    with_tables = [name for name, _, one in declared if one.pointee and one.pointee.is_pointer]
    has_code = pl.col("launch").is_in(codes(run).launches["launch"].implode())
    is_indirect = pl.col("launch").is_in(indirect.implode()) & ~is_origin(Origin.TENSILE)
    takes_table = is_indirect | (pl.col("name").is_in(with_tables) & ~has_code)
    if (gemms := launches(run)).decoded:
        batched = [index for index, one in enumerate(gemms.decoded) if one.has_pointer_arrays or one.is_grouped]
        takes_table |= pl.col("launch").is_in(gemms.rows.filter(pl.col("decoded").is_in(batched))["launch"].implode())
    yield _because(Unseen.TABLE, ran.filter(takes_table))


def _of_moves(run: Run) -> Iterator[pl.LazyFrame]:
    calls = operations(run).lazy().filter(_IS_DONE).rename({"id": "tick"})
    lacks_side = pl.col("dst").is_null() | (is_action(Action.COPY) & pl.col("src").is_null())
    is_unknown = pl.col("size_bytes").is_null() | (lacks_side & (pl.col("size_bytes") > 0))
    yield _because(Unseen.POINTERS, calls.filter(is_action(Action.COPY, Action.FILL), is_unknown))
    if not graphs(run).launches.is_empty():
        replays = calls.filter(pl.col("tick").is_in(replays_with_unseen_moves(run).implode()))
        yield _because(Unseen.GRAPH_MOVES, replays)
