"""The first step at which the ranks of a communicator ask for different things."""

from dataclasses import dataclass

import polars as pl

from hipscope.tracer.model.objects.collectives import IS_TRANSFER
from hipscope.tracer.model.ranks.communicators import Call, Communicator
from hipscope.tracer.rocm.collectives import MEETING, REDUCING, TRANSFERS, Operation

_IS_SEND = pl.col("operation") == Operation.SEND
PAIR = ("sender", "receiver")


def _differs(column: str) -> pl.Expr:
    return pl.col(column).drop_nulls().n_unique() > 1


# What only moves bytes works with any count and type that make as many.
_BYTES_MAY_AGREE = (
    ~pl.col("operation").is_in(REDUCING).any() & ~_differs("size_bytes") & ~pl.col("size_bytes").has_nulls()
)
_ASPECTS = {
    "operation": _differs("operation"),
    "count": _differs("count") & ~_BYTES_MAY_AGREE,
    "datatype": _differs("datatype") & ~_BYTES_MAY_AGREE,
    "reduction": _differs("reduction"),
    "root": _differs("root"),
}


@dataclass(frozen=True)
class Difference:
    communicator: Communicator
    aspect: str
    """The column that differs."""
    calls: list[Call]
    """One of each rank that is known to have taken the step, by rank."""

    @property
    def leading(self) -> Call:
        """One whose step is the difference's."""
        return min(self.calls, key=lambda call: call["operation"] in TRANSFERS)


def first_difference(communicator: Communicator) -> Difference | None:
    """Whatever follows it is out of step, and says nothing more."""
    if communicator.is_ambiguous or len(communicator.by_rank) < 2:
        return None
    of_collectives = _first(communicator, steps(communicator), ["step", "unlogged"], _ASPECTS)
    if not communicator.has_transfers:
        return of_collectives
    found = _crossing(communicator), of_collectives
    return min(filter(None, found), key=lambda one: one.leading["step"], default=None) or _first(
        communicator,
        transfers(communicator).filter(pl.col("unlogged").fill_null(0) == 0),
        ["step", *PAIR],
        {aspect: _ASPECTS[aspect] for aspect in ("count", "datatype")},
    )


def steps(communicator: Communicator) -> pl.LazyFrame:
    """Each rank's call at each step: the best source's, and of a batch its last.

    Ranks whose logs lack different numbers of launches, and so differ in `unlogged`, may be at different steps.
    """
    calls = communicator.calls.lazy().filter(~IS_TRANSFER, pl.col("step").is_not_null())
    return calls.unique(["rank", "step"], keep="last", maintain_order=True) if communicator.is_pytorchs else calls


def transfers(communicator: Communicator) -> pl.LazyFrame:
    """The sends and receives that move anything, with their `sender` and `receiver`."""
    calls = communicator.calls.lazy().filter(IS_TRANSFER, pl.col("step").is_not_null())
    ends = pl.when(_IS_SEND).then("rank").otherwise("root"), pl.when(_IS_SEND).then("root").otherwise("rank")
    return calls.with_columns(**dict(zip(PAIR, ends, strict=True)))


def _crossing(communicator: Communicator) -> Difference | None:
    """A rank receives from one that first makes a collective, which waits for the receiver.

    In RCCL's log, an all-to-all against another collective looks like that. Within a group, order means nothing.
    """
    calls = communicator.calls.filter(pl.col("count").ne_missing(0))
    is_known = pl.col("step").is_not_null().all() & pl.col("unlogged").eq_missing(0).all() & IS_TRANSFER.any()
    if not calls.select(is_known).item():
        return None
    own = calls.lazy().filter(~IS_TRANSFER)
    launched = own.group_by("rank", "launches").agg(taken=pl.col("step").max()).sort("launches")

    def after_steps(rows: pl.LazyFrame, *, with_own_group: bool) -> pl.LazyFrame:
        return rows.sort("launches").join_asof(
            launched, on="launches", by="rank", allow_exact_matches=with_own_group, check_sortedness=False
        )

    moves = transfers(communicator)
    sends = after_steps(moves.filter(_IS_SEND), with_own_group=False)
    receives = after_steps(moves.filter(~_IS_SEND), with_own_group=True)
    meetings = own.filter(pl.col("operation").is_in(MEETING)).select(sender="rank", before="step")
    crossed = (
        receives.with_columns(before=pl.col("taken").fill_null(0) + 1)
        .join(sends.select(*PAIR, "step", sent_after=pl.col("taken").fill_null(0)), on=[*PAIR, "step"], how="left")
        .filter((pl.col("sent_after") >= pl.col("before")).fill_null(True))
        .join(meetings, on=["sender", "before"], how="semi")
        .filter(pl.col("before") == pl.col("before").min())
        .sort("step", "sender")
        .unique("rank", keep="first")
        .collect(engine="in-memory")
    )
    if crossed.is_empty():
        return None
    others = (
        own.filter(step=crossed["before"][0]).join(crossed.lazy(), on="rank", how="anti").collect(engine="in-memory")
    )
    both = pl.concat([crossed.select(others.columns), others]).sort("rank")
    return None if others.is_empty() else Difference(communicator, "operation", both.to_dicts())


def _first(
    communicator: Communicator, calls: pl.LazyFrame, step: list[str], aspects: dict[str, pl.Expr]
) -> Difference | None:
    kinds = calls.unique([*step, *_ASPECTS, "size_bytes"])
    differing = kinds.filter(pl.len().over(step) > 1).group_by(step).agg(**aspects).filter(pl.any_horizontal(*aspects))
    first = differing.sort(step).head(1).collect(engine="in-memory")
    if first.is_empty():
        return None
    own = calls.join(first.lazy().select(step), on=step, nulls_equal=True).sort("rank").collect(engine="in-memory")
    return Difference(communicator, next(aspect for aspect in aspects if first[aspect].item()), own.to_dicts())
