"""The call that a job may have hung in, and the ranks that did not come to it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto

import polars as pl

from hipscope.tracer.base.prose import numbered
from hipscope.tracer.model.objects.collectives import IS_TRANSFER
from hipscope.tracer.model.ranks.accounts import Account
from hipscope.tracer.model.ranks.communicators import Call, Communicator, Seat
from hipscope.tracer.model.ranks.differences import PAIR, steps, transfers
from hipscope.tracer.rocm.collectives import TRANSFERS
from hipscope.tracer.tables.collectives import State, Witness

_MOST_PLACES = 4


class Sign(IntEnum):
    """What shows the hang. The earlier ones are surer."""

    TIMEOUT = auto()
    LEFT = auto()
    """A rank destroyed the communicator, or exited, without making the call."""
    DUMPS = auto()
    """No rank's dump has the call completed."""
    SHORTER_LOG = auto()
    """A rank's log ends before the call, as it also may when a healthy job is stopped."""
    RAGGED_LOGS = auto()
    """The same, but the others stop at no one place either, or share a file that may be cut between their lines."""


@dataclass(frozen=True)
class Stall:
    communicator: Communicator
    sign: Sign
    waiting: list[Call]
    """Of the ranks that are known to wait, by rank."""
    absent: list[int] = field(default_factory=list)
    """The ranks that are seen not to have made the call."""
    silent: list[int] = field(default_factory=list)
    """Those that the input says too little of."""
    level: frozenset[int] = frozenset()
    """The job's ranks that RCCL shows to have asked for all that any other did."""

    def in_job(self, ranks: list[int]) -> set[int]:
        return {rank for rank in map(self.communicator.job_rank, ranks) if rank is not None}

    def spell_waiting(self) -> str:
        """By their seats, since several groups may have been taken for one."""
        in_job = [self.communicator.seats[call["seat"]].job_rank for call in self.waiting]
        if self.communicator.is_ambiguous and None not in in_job:
            return numbered("rank", (rank or 0 for rank in in_job))
        return self.communicator.spell(self.waiting_ranks)

    @property
    def waiting_ranks(self) -> list[int]:
        return [call["rank"] for call in self.waiting]


def stalls(found: list[Communicator], accounts: Mapping[int, Account]) -> list[Stall]:
    """The likeliest cause first: one whose absent ranks do not themselves wait elsewhere."""
    of_pytorch = [stall for one in found if one.is_pytorchs and (stall := _unfinished(one))]
    of_pytorch += (stall for one in found if one.is_pytorchs for stall in _unanswered(one))
    stuck = {rank for stall in of_pytorch for rank in stall.in_job(stall.waiting_ranks)}
    of_rccl = [one for one in found if not one.is_pytorchs and not one.is_ambiguous]
    # Behind a call that hangs, the ranks go on asking for a while, and each gets as far as it happens to.
    lags = [
        lag
        for one in of_rccl
        for lag in (*_lag(one, accounts), *_unmatched(one, accounts))
        if stuck.isdisjoint(lag.in_job(lag.absent))
    ]
    level = _level_ranks(of_rccl)
    every = [
        replace(
            stall, silent=[rank for rank in stall.silent if stall.communicator.job_rank(rank) not in level], level=level
        )
        for stall in of_pytorch
    ]
    every += lags
    waiting = {rank for stall in every for rank in stall.in_job(stall.waiting_ranks)}

    def order(stall: Stall) -> tuple[bool, bool, bool, bool, Sign]:
        absent, silent = stall.in_job(stall.absent), stall.in_job(stall.silent)
        is_cause = bool(stall.absent) and not (absent and absent <= waiting)
        is_inside = not stall.absent and not stall.silent
        return not is_cause, not silent - waiting, not is_inside, not stall.absent, stall.sign

    every.sort(key=order)
    if of_pytorch or not every or _stands_alone(every, waiting):
        return every
    left = [stall for stall in every if stall.sign is Sign.LEFT]
    return [*left, *(replace(stall, sign=Sign.RAGGED_LOGS) for stall in every if stall.sign is not Sign.LEFT)]


def _unfinished(group: Communicator) -> Stall | None:
    timed_out = group.calls.filter(state=State.TIMED_OUT).sort("step", nulls_last=True, maintain_order=True)
    is_open = (pl.col("state") != State.COMPLETED).all().over("step")
    first = (
        timed_out if len(timed_out) else steps(group).filter(is_open).sort("step").head(1).collect(engine="in-memory")
    )
    if first.is_empty() or (group.is_ambiguous and timed_out.is_empty()) or group.size == 1:
        return None
    if len(timed_out) and not group.is_ambiguous:
        # A rank may be stuck in a call that the others have completed, so that they wait for it in a later one.
        places = timed_out.unique("rank", keep="first").drop_nulls(["step", "operation"])
        firsts = places.sort("step", "rank").unique("step", keep="first", maintain_order=True).head(_MOST_PLACES)
        tried = (_at(group, Sign.TIMEOUT, place) for place in firsts.iter_slices(1))
        if found := next((stall for stall in tried if stall.absent or stall.silent), None):
            return found
    return _at(group, Sign.TIMEOUT if len(timed_out) else Sign.DUMPS, first)


def _at(group: Communicator, sign: Sign, first: pl.DataFrame) -> Stall:
    """`first` begins with the call."""
    step = first["step"][0]
    ranks = [*group.by_rank, *group.missing]
    if step is None or first["operation"][0] is None or group.is_ambiguous:  # it need not be for all ranks
        alike = [pl.col(name).eq_missing(first[name][0]) for name in ("name", "count")]
        waiting = first.filter(alike).unique("rank", keep="first").sort("rank")
        return Stall(group, sign, waiting.to_dicts(), [], sorted(set(ranks) - set(first["rank"])))
    at_step = (
        steps(group).filter(pl.col("state") != State.COMPLETED, step=step).sort("rank").collect(engine="in-memory")
    )
    behind = sorted(rank for rank in ranks if (group.reached(rank) or 0) < step)
    absent = [rank for rank in behind if _says_how_far(group, rank)]
    return Stall(group, sign, at_step.to_dicts() or first.head(1).to_dicts(), absent, sorted({*behind} - {*absent}))


def _unanswered(group: Communicator) -> Iterator[Stall]:
    """Each rank's first send or receive that its dump has pending, and to which the other rank's has no answer."""
    moves = group.calls.filter(IS_TRANSFER, pl.col("root").is_not_null())
    if group.is_ambiguous or (pending := moves.filter(state=State.PENDING)).is_empty():
        return
    answers = moves.with_columns(
        rank="root", root="rank", operation=pl.col("operation").replace(TRANSFERS, TRANSFERS[::-1])
    )
    ends = ["rank", "root", "operation"]
    alone = pending.join(answers, on=[*ends, "step"], how="anti", maintain_order="left").join(
        answers.filter(state=State.PENDING), on=ends, how="anti", maintain_order="left"
    )
    dumped = {seat.member.rank for seat in group.seats if seat.member.witness is Witness.DUMP}
    for call in alone.unique("rank", keep="first", maintain_order=True).to_dicts():
        absent, silent = ([call["root"]], []) if call["root"] in dumped else ([], [call["root"]])
        yield Stall(group, Sign.DUMPS, [call], absent, silent)


def _says_how_far(communicator: Communicator, rank: int) -> bool:
    return communicator.reached(rank) is not None and not communicator.by_rank[rank].member.may_go_further


def _lag(communicator: Communicator, accounts: Mapping[int, Account]) -> Iterator[Stall]:
    reached = {rank: communicator.reached(rank) or 0 for rank in communicator.by_rank}
    least = min((step for rank, step in reached.items() if _says_how_far(communicator, rank)), default=None)
    if least is None or least == max(reached.values()):
        return
    at_last = steps(communicator).filter(step=least).collect(engine="in-memory")
    if at_last["unlogged"].n_unique() > 1:
        return
    behind = sorted([*(rank for rank, step in reached.items() if step <= least), *communicator.missing])
    absent = [rank for rank in behind if _says_how_far(communicator, rank)]
    waiting = steps(communicator).filter(step=least + 1).sort("rank").collect(engine="in-memory").to_dicts()
    if waiting and (sign := _sign(communicator, accounts, waiting, absent)):
        yield Stall(communicator, sign, waiting, absent, sorted({*behind} - {*absent}))


def _unmatched(communicator: Communicator, accounts: Mapping[int, Account]) -> Iterator[Stall]:
    """Each rank's first send without its receive, or the reverse."""
    if not communicator.has_transfers:
        return
    whole = [rank for rank in communicator.by_rank if _says_how_far(communicator, rank)]
    lacking = communicator.calls.filter(pl.col("unlogged") != 0)["rank"]
    known = pl.all_horizontal(pl.col(PAIR).is_in(sorted(set(whole) - set(lacking))))
    alone = transfers(communicator).filter(known).filter(pl.len().over(*PAIR, "step") == 1)
    for call in (
        alone.sort("step", "rank")
        .unique("rank", keep="first", maintain_order=True)
        .collect(engine="in-memory")
        .to_dicts()
    ):
        if sign := _sign(communicator, accounts, [call], [call["root"]]):
            yield Stall(communicator, sign, [call], [call["root"]])


def _sign(
    communicator: Communicator, accounts: Mapping[int, Account], waiting: list[Call], absent: list[int]
) -> Sign | None:
    """None if the others finished and the absent ranks did not: then their logs lack their ends."""
    ahead = [communicator.seats[call["seat"]] for call in waiting]
    behind = [communicator.by_rank[rank] for rank in absent]

    def has_finished(seat: Seat) -> bool:
        return seat.member.has_left or accounts[seat.process].exit_status == 0

    def has_failed(seat: Seat) -> bool:
        return bool(accounts[seat.process].exit_status) and all(seat.process != other.process for other in ahead)

    if any(has_finished(seat) or has_failed(seat) for seat in behind):
        return Sign.LEFT
    if any(map(has_finished, ahead)):
        return None
    shares_file = {seat.member.file for seat in ahead} & {seat.member.file for seat in behind}
    return Sign.RAGGED_LOGS if shares_file else Sign.SHORTER_LOG


def _stands_alone(lags: list[Stall], waiting: set[int]) -> bool:
    """Without a timeout. Ranks that hang stop at one place, and a healthy job that is stopped anywhere."""
    lag = lags[0]
    if lag.sign is Sign.LEFT:
        return True
    if any(other.in_job(other.absent) - waiting - lag.in_job(lag.absent) for other in lags):
        return False
    ends = {lag.communicator.reached(rank) for rank in lag.waiting_ranks}
    is_transfer = lag.waiting[0]["operation"] in TRANSFERS
    return len(ends) == 1 and len(lag.absent) <= len(lag.waiting) and not is_transfer


def _level_ranks(of_rccl: list[Communicator]) -> frozenset[int]:
    level: set[int] = set()
    behind: set[int] = set()
    for one in of_rccl:
        furthest = max(one.reached(rank) or 0 for rank in one.by_rank)
        for rank in one.by_rank if furthest else ():
            if (in_job := one.job_rank(rank)) is not None:
                (level if one.reached(rank) == furthest and len(one.by_rank) > 1 else behind).add(in_job)
    return frozenset(level - behind)
