"""Pairs of operations that nothing is seen to order, and of which it is not known whether they conflict.

While there is one, a race check that found nothing has not shown that there is nothing.
"""

from enum import IntEnum, auto

import polars as pl

from hipscope.tracer.base.frames import looked_up
from hipscope.tracer.model.access.accesses import kernels_run
from hipscope.tracer.model.access.code.kernels import codes
from hipscope.tracer.model.access.terms import ACCESS, FIRST, SECOND, SEGMENT
from hipscope.tracer.model.access.unseen import Unseen, unseen_accesses
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.order.clocks import Ordering, ordering
from hipscope.tracer.model.order.waits import WaitCause, waits
from hipscope.tracer.model.races.contested import contested, follows_signals
from hipscope.tracer.model.races.grading import Doubt, Grade, conflicts
from hipscope.tracer.model.races.judging import judged
from hipscope.tracer.model.races.neighbours import nearest_pairs
from hipscope.tracer.model.races.verdicts import Verdict
from hipscope.tracer.model.races.windows import pairs_with_bytes
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rocm.code.kernel import Mode
from hipscope.tracer.rocm.kernels import is_runtime_kernel


class Open(IntEnum):
    """Why a pair of operations whose buffers are known is undecided. The numbers go on from those of `Unseen`."""

    STREAM = len(Unseen) + 1
    """The stream of one is not known."""
    ASSUMED_WAIT = auto()
    LOOKALIKE = auto()
    DIRECTION = auto()
    EXTENT = auto()
    DATA = auto()
    """The code of one takes addresses or conditions from data."""
    BUDGET = auto()
    GLOBALS = auto()
    """Both use `__device__` variables, and one changes some."""


_SIDES = ("first", "second")
_COLUMNS = ("process", *(f"{side}_{name}" for side in _SIDES for name in ("stream", "tick", "name")), "why")
_WORK = (Action.LAUNCH, Action.COPY, Action.FILL, Action.LAUNCH_GRAPH, Action.POOL_FREE)
_NO_STREAM = -2
"""It and the numbers below stand for unknown streams, a new one each time if the process has several.

Only the host's waits order such a stream after anything, and nothing is ordered after it.
"""


@per_run
def undecided_pairs(run: Run) -> pl.DataFrame:
    """`process`, `why` (an `Unseen` or an `Open`), and each side's `stream`, `tick` and `name`, as `first_…`.

    It lists neighbours only, so there may be more pairs, but there are none if it is empty. By `why` and time.
    """
    work = _work(run)
    if work.group_by("process").agg(pl.col("stream").n_unique())["stream"].max() in (None, 1):
        return pl.DataFrame(schema=_COLUMNS)
    found = [_unordered(run, pairs) for pairs in (_beside_unseen(run, work), _in_one_segment(run), *_on_globals(run))]
    found += _by_bytes(run)
    ticks = ["first_tick", "second_tick"]
    if len(graded := conflicts(run)):
        firm = graded.filter(pl.col("grade") > Grade.POSSIBLE)
        found = [pairs.join(firm, on=ticks, how="anti") for pairs in (*found, _doubtful(graded))]
    return pl.concat(found).sort("why", "second_tick", "first_tick").unique(ticks, keep="first", maintain_order=True)


def _work(run: Run) -> pl.DataFrame:
    """`process`, `tick`, `stream` and `name` of the calls that gave work to the GPU, by the first two."""
    calls = operations(run)
    several = calls.group_by("process").agg(pl.col("stream").drop_nulls().n_unique()).filter(pl.col("stream") > 1)
    has_several = pl.col("process").is_in(several["process"].implode())
    stream = pl.col("stream").fill_null(_NO_STREAM - pl.col("id") * has_several)
    is_work = is_action(*_WORK) & ~pl.col("failed") & pl.col("stream_capture").is_null()
    return calls.lazy().filter(is_work).select("process", stream, "name", tick="id").collect()


def _beside_unseen(run: Run, work: pl.DataFrame) -> pl.DataFrame:
    """Work whose buffers are not all known may conflict with any other. A launch gets its kernel's name."""
    unseen = unseen_accesses(run).select("tick", "why", unseen_name="name")
    own = dispatches(run).select("graph", "kernel", "tick")
    if unseen.is_empty() and not (work["stream"] <= _NO_STREAM).any():
        work, own = work.clear(), own.clear()
    own = own.filter(pl.col("graph").is_null(), ~is_runtime_kernel(pl.col("kernel"))).unique("tick", keep="first")
    work = work.with_columns(name=looked_up(work["tick"], own, "tick")["kernel"].fill_null(work["name"]))
    rows = work.join(unseen, on="tick", how="left", maintain_order="left").with_columns(
        pl.col("why").fill_null(pl.when(pl.col("stream") <= _NO_STREAM).then(Open.STREAM)),
        name=pl.coalesce("unseen_name", "name"),
    )
    pairs = nearest_pairs(rows, ["process"], "tick", [(pl.col("why").is_not_null(), pl.lit(True))])
    described = _described(pairs, rows.with_columns(number="tick"))
    return described.with_columns(why=pl.min_horizontal(FIRST["why"], SECOND["why"])).select(_COLUMNS)


def _on_globals(run: Run) -> list[pl.DataFrame]:
    known = codes(run)

    def uses(*modes: Mode) -> pl.Expr:
        return pl.col("number").is_in([at for at, code in enumerate(known.kernels) if code.global_modes & {*modes}])

    if not any(code.global_modes & {Mode.WRITE, Mode.ATOMIC} for code in known.kernels):
        return []
    ran = kernels_run(run).join(known.launches.lazy().filter(uses(*Mode)), on="launch").drop_nulls("stream")
    rows = ran.sort("process", "tick", "event").with_columns(row=pl.int_range(pl.len())).collect()
    kinds = [(uses(Mode.WRITE), pl.lit(True)), (uses(Mode.ATOMIC), uses(Mode.READ))]
    pairs = _described(nearest_pairs(rows, ["process"], "row", kinds), rows.with_columns(number="row"))
    return [pairs.with_columns(why=pl.lit(Open.GLOBALS, pl.Int8)).select(_COLUMNS)]


def _in_one_segment(run: Run) -> pl.DataFrame:
    """Accesses to one range of memory, of which one may write. `conflicts` has those that are seen to meet."""
    assuming = [number for number, own in waits(run).items() if (own["cause"] == WaitCause.ASSUMED).any()]
    is_open = (pl.col("address").n_unique() > 1) | ACCESS.is_lookalike.any() | pl.col("process").first().is_in(assuming)
    rows = contested(run).filter(is_open.over(SEGMENT)).sort(*SEGMENT, "access")
    has_bytes, is_assuming = ACCESS.has_bytes, pl.col("process").is_in(assuming)
    kinds = [
        (~has_bytes & ~ACCESS.reads, pl.lit(True)),
        (~has_bytes & ACCESS.reads, ~ACCESS.reads),
        (has_bytes & ACCESS.writes, ~has_bytes | is_assuming),
        (has_bytes & ACCESS.reads, ~has_bytes & ~ACCESS.reads),
    ]
    pairs = _described(nearest_pairs(rows, SEGMENT, "access", kinds), rows.with_columns(number="access"))
    # A kernel is taken to reach only upwards from its pointer.
    is_apart = pl.any_horizontal(
        low.is_one_range & (low["address"] + low["size_bytes"] <= high["address"])
        for low, high in ((FIRST, SECOND), (SECOND, FIRST))
    )
    lookalike = pl.when(FIRST.is_lookalike | SECOND.is_lookalike).then(Open.LOOKALIKE)
    why = lookalike.when(~FIRST.has_bytes | ~SECOND.has_bytes).then(Open.EXTENT)
    return pairs.filter(~is_apart).with_columns(why=why.cast(pl.Int8)).select(_COLUMNS)


def _by_bytes(run: Run) -> list[pl.DataFrame]:
    """The pairs whose bytes were compared to no result, and those that were too many to compare."""
    unlisted = pairs_with_bytes(run).unlisted.with_columns(number="access").sort(*SEGMENT, "access")
    found = []
    if len(unlisted):
        pairs = nearest_pairs(unlisted, SEGMENT, "access", [(ACCESS.writes, pl.lit(True))])
        found.append(_described(pairs, unlisted).with_columns(why=pl.lit(Open.BUDGET, pl.Int8)).select(_COLUMNS))
    if len(pairs := judged(run).pairs):
        why = pl.when(verdict=Verdict.UNKNOWN).then(Open.BUDGET).otherwise(Open.DATA).cast(pl.Int8)
        found.append(pairs.filter(pl.col("verdict") <= Verdict.CONDITIONAL).with_columns(why=why).select(_COLUMNS))
    return found


def _described(pairs: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    for side in _SIDES:
        pairs = pairs.join(rows.select(pl.all().name.prefix(f"{side}_")), left_on=side, right_on=f"{side}_number")
    return pairs


def _unordered(run: Run, pairs: pl.DataFrame) -> pl.DataFrame:
    """The pairs that no certain wait orders. One without a `why` is kept only if an assumed wait does."""
    found = [pairs.clear()]
    for (process,), own in pairs.partition_by("process", as_dict=True).items():
        points = own.select(f"{side}_{name}" for side in _SIDES for name in ("stream", "tick"))
        order = ordering(run, process)
        is_ordered = is_sure = order.ordered(points)
        if len(sure := order.waits.filter(pl.col("cause") != WaitCause.ASSUMED)) < len(order.waits):
            is_signalled = is_ordered & points.select(follows_signals(run, "second_tick")).to_series()
            is_sure = Ordering(sure).ordered(points) | is_signalled
        why = pl.when(is_ordered).then(pl.lit(Open.ASSUMED_WAIT, pl.Int8)).otherwise("why")
        found.append(own.with_columns(why=why).filter(~is_sure).drop_nulls("why"))
    return pl.concat(found)


def _doubtful(graded: pl.DataFrame) -> pl.DataFrame:
    """The pairs that meet, and are only notes."""
    why = (
        pl.when(pl.col("doubt").is_in([doubt.name for doubt in Doubt]))
        .then(Open.ASSUMED_WAIT)
        .when(pl.col("verdict").is_not_null())
        .then(Open.DATA)
        .when(FIRST.is_lookalike | SECOND.is_lookalike)
        .then(Open.LOOKALIKE)
        .when(~FIRST.writes & ~SECOND.writes)
        .then(Open.DIRECTION)
        .otherwise(Open.EXTENT)
    )
    doubtful = graded.filter(pl.col("doubt") != Doubt.SAME_BYTES.name)
    return doubtful.with_columns(why=why.cast(pl.Int8)).select(_COLUMNS)
