"""Puts the processes' accounts together, communicator by communicator."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from operator import eq
from typing import Any, NamedTuple

import polars as pl

from hipscope.tracer.base.prose import numbered
from hipscope.tracer.base.ranks import is_one_to_one
from hipscope.tracer.model.ranks.accounts import Account, Member
from hipscope.tracer.rocm.collectives import DEFAULT_GROUP, TRANSFERS
from hipscope.tracer.tables.collectives import Witness

Call = dict[str, Any]
"""A row of `Communicator.calls`."""
_MOST_MISSING = 10_000


class Seat(NamedTuple):
    process: int
    job_rank: int | None
    member: Member


@dataclass(frozen=True)
class Communicator:
    name: str | None
    """Without one, these ranks are only taken to belong together."""
    seats: list[Seat]
    """A rank has several if several sources tell of it, and then the best comes last."""
    job_size: int = 0
    """The largest size that the input gives any communicator."""
    beneath: "Communicator | None" = None
    """Of a process group, RCCL's communicator of the same ranks. The watchdog tells neither their number nor names."""

    @cached_property
    def by_rank(self) -> dict[int, Seat]:
        return {seat.member.rank: seat for seat in self.seats}

    @property
    def is_pytorchs(self) -> bool:
        return self.seats[0].member.witness in (Witness.DUMP, Witness.WATCHDOG)

    @cached_property
    def size(self) -> int | None:
        stated = (seat.member.ranks for seat in self.seats if seat.member.ranks)
        return max(stated, default=self.beneath.size if self.beneath else None)

    @cached_property
    def missing(self) -> list[int]:
        """The ranks that it must have, and of which no source tells."""
        if self.size is None and self.name != DEFAULT_GROUP and any(map(_is_dump, self.seats)):
            return []  # the job's ranks stand in for its own
        ranks = range(self.size or max(self.by_rank))
        return list(islice((rank for rank in ranks if rank not in self.by_rank), _MOST_MISSING))

    @property
    def unshown(self) -> list[int]:
        """The ranks whose calls no source lists."""
        bare = (rank for rank, seat in self.by_rank.items() if seat.member.calls.is_empty())
        return sorted([*self.missing, *(rank for rank in bare if self.reached(rank) is None)])

    @cached_property
    def is_ambiguous(self) -> bool:
        """It may be several communicators, or one of several runs."""
        claims = defaultdict(set)
        for seat in self.seats:
            if not self.is_pytorchs:
                claims[seat.member.rank].add(id(seat))
            elif self.name is None:
                claims[seat.member.rank].update(map(hash, seat.member.calls.select("step", "name").rows()))
            if self.is_pytorchs and seat.job_rank is not None:
                claims[-1 - seat.member.rank].add(seat.job_rank)
        is_partial = self.name is None and not self.is_pytorchs and bool(self.missing)
        return is_partial or any(len(own) > 1 for own in claims.values())

    @cached_property
    def calls(self) -> pl.DataFrame:
        """The members' calls, with their `seat` and `rank`."""
        seats = pl.DataFrame(
            [(index, seat.member.rank, len(seat.member.calls)) for index, seat in enumerate(self.seats)],
            dict.fromkeys(("seat", "rank", "calls"), pl.Int32),
            orient="row",
        )
        owners = seats.select(pl.col("seat", "rank").repeat_by("calls").explode())
        return pl.concat(seat.member.calls for seat in self.seats).hstack(owners)

    @cached_property
    def has_transfers(self) -> bool:
        return self.calls["operation"].is_in(TRANSFERS).any()

    def reached(self, rank: int) -> int | None:
        return self._reached.get(rank)

    @cached_property
    def _reached(self) -> dict[int, int]:
        known = sorted(
            (seat.member.reached, seat.member.rank) for seat in self.seats if seat.member.reached is not None
        )
        return {rank: step for step, rank in known}

    def job_rank(self, rank: int) -> int | None:
        return rank if self._has_ranks_of_job else self._job_ranks.get(rank)

    @cached_property
    def _job_ranks(self) -> dict[int, int]:
        listed = next((seat.member.job_ranks for seat in self.seats if seat.member.job_ranks), "")
        known = {seat.member.rank: seat.job_rank for seat in self.seats if seat.job_rank is not None}
        shown = known if len(set(known.values())) == len(known) else {}
        shown = (self.beneath._job_ranks if self.beneath else {}) | shown
        return shown | dict(enumerate(int(rank) for rank in listed.split() if rank.isdecimal()))

    @cached_property
    def _has_ranks_of_job(self) -> bool:
        """Or nothing says otherwise."""
        may_be_all = len(self._job_ranks) > 1 or (self.size or self.job_size) == self.job_size
        return self.name == DEFAULT_GROUP or (may_be_all and all(map(eq, self._job_ranks, self._job_ranks.values())))

    def spell(self, ranks: Iterable[int]) -> str:
        """As the job numbers them, if that is known."""
        own = list(ranks)
        in_job = [rank for rank in map(self.job_rank, own) if rank is not None]
        return numbered("rank", in_job) if len(in_job) == len(own) else f"the communicator's {numbered('rank', own)}"

    @property
    def title(self) -> str:
        kind = "process group" if self.is_pytorchs else "communicator"
        name = f"an unnamed {kind}" if self.name is None else self.name if self.is_pytorchs else f"{kind} {self.name}"
        return name + (f" of {self.size:,} ranks" if self.size else "")


def communicators(accounts: Mapping[int, Account]) -> list[Communicator]:
    in_job = job_ranks(accounts)
    seats = [Seat(number, in_job.get(number), member) for number, own in accounts.items() for member in own.members]
    grouped = defaultdict(list)
    for seat in sorted(_with_groups_of_timeouts(seats), key=_quality):
        member = seat.member
        is_pytorchs = member.witness in (Witness.DUMP, Witness.WATCHDOG)
        size = None if member.communicator or is_pytorchs else member.ranks
        grouped[member.communicator, is_pytorchs or member.witness, size].append(seat)
    job_size = max((seat.member.ranks or 0 for seat in seats), default=0)
    in_order = sorted(grouped.items(), key=lambda pair: str(pair[0]))
    return _with_what_is_beneath([Communicator(name, own, job_size) for (name, *_), own in in_order])


def _with_what_is_beneath(found: list[Communicator]) -> list[Communicator]:
    """It is one in which each of the group's known ranks has the same place, if all such have the same ranks."""
    holding = defaultdict(set)
    for index, one in enumerate(found):
        for rank in () if one.is_pytorchs else one.by_rank:
            holding[rank, one.job_rank(rank)].add(index)

    def beneath(group: Communicator) -> Communicator | None:
        fitting = set.intersection(*(holding[rank, group.job_rank(rank)] for rank in group.by_rank))
        alike = [found[index] for index in sorted(fitting)]
        if group.name == DEFAULT_GROUP:
            alike = [one for one in alike if one.size == one.job_size]
        is_clear = all((one.size, one._job_ranks) == (alike[0].size, alike[0]._job_ranks) for one in alike)
        return alike[0] if alike and is_clear else None

    return [replace(one, beneath=beneath(one)) if one.is_pytorchs and holding else one for one in found]


def job_ranks(accounts: Mapping[int, Account]) -> dict[int, int]:
    """By process: its rank in RCCL's largest communicator, if no other has that, unless the input states better.

    A stated rank is no better if it counts the nodes, or the ranks within one: then it repeats, or is too low.
    """
    held = [(number, member) for number, own in accounts.items() for member in own.members]
    of_rccl = [(number, member) for number, member in held if member.witness in (Witness.RECORDING, Witness.LOG)]
    largest = max((member.ranks or 0 for _, member in of_rccl), default=0)
    pairs = {(number, member.rank) for number, member in of_rccl if member.ranks == largest}
    told = dict(pairs) if is_one_to_one(pairs) else {}
    stated = {number: own.rank for number, own in accounts.items() if own.rank is not None}
    both = {(number, stated[number]) for number in told if number in stated}
    is_too_low = sum(rank - told[number] for number, rank in both) < 0
    return told | stated if is_one_to_one(both) and not is_too_low else stated | told


def _is_dump(seat: Seat) -> bool:
    return seat.member.witness is Witness.DUMP


def _quality(seat: Seat) -> tuple[bool, bool, int, bool, int]:
    has_sites = bool(_is_dump(seat) and seat.member.calls["site"].count())
    return (
        _is_dump(seat),
        seat.job_rank is not None,
        (seat.member.reached or 0) * _is_dump(seat),
        has_sites,
        seat.member.rank,
    )


def _with_groups_of_timeouts(seats: list[Seat]) -> list[Seat]:
    """A timeout whose group is not named is in the one group that is known to have got to its step."""
    groups = defaultdict(set)
    for seat in seats:
        if seat.member.witness in (Witness.DUMP, Witness.WATCHDOG) and seat.member.communicator:
            for step in seat.member.calls.filter(pl.col("state") != "completed")["step"].drop_nulls():
                groups[step].add(seat.member.communicator)

    def named(member: Member) -> Member:
        is_unnamed = member.witness is Witness.WATCHDOG and member.communicator is None
        names = groups[member.reached] if is_unnamed else set()
        return replace(member, communicator=min(names)) if len(names) == 1 else member

    return [seat._replace(member=named(seat.member)) for seat in seats]
