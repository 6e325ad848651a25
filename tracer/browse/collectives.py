"""A communicator's calls as a grid: a row for each step and a column for each rank."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Mapping
from functools import cached_property

import polars as pl

from hipscope.tracer.browse.integers import integers
from hipscope.tracer.model.ranks.accounts import Account
from hipscope.tracer.model.ranks.communicators import Call, Communicator, communicators
from hipscope.tracer.model.ranks.differences import PAIR, first_difference, steps, transfers
from hipscope.tracer.model.ranks.stalls import Stall, stalls

_MOST_RANKS_APART = 4
_MOST_COLUMNS = 64
_ROW = (*PAIR, "step")
_CELL = (*_ROW, "operation", "count", "datatype", "reduction", "root", "state")


class RankGrid:
    """The collectives come first, and then the transfers. In a large job, ranks that did the same share a column."""

    def __init__(self, communicator: Communicator, stall: Stall | None) -> None:
        self.communicator = communicator
        difference = first_difference(communicator)
        self.aspect = difference.aspect if difference else ""
        """What differs where they part. Empty if some wait there."""
        self.parting_calls = [difference.leading, *difference.calls] if difference else stall.waiting if stall else []
        self.absent = set(stall.absent if stall and not difference else ())
        self.odd = self._odd_ranks()

    def _odd_ranks(self) -> set[int]:
        """With no majority, all are."""
        values = {call["rank"]: call[self.aspect] for call in self.parting_calls if self.aspect}
        camps = Counter(value for value in values.values() if value is not None).most_common(2)
        usual = camps[0][0] if len(camps) == 2 and camps[0][1] > camps[1][1] else None
        return {rank for rank, value in values.items() if value not in (usual, None)}

    @cached_property
    def _calls(self) -> pl.DataFrame:
        """With their `row`."""
        calls = pl.concat([steps(self.communicator), transfers(self.communicator)], how="diagonal")
        ordered = calls.sort(pl.col(PAIR[0]).is_not_null(), "step", *PAIR)
        return ordered.with_columns(row=pl.struct(_ROW).rle_id()).collect()

    @cached_property
    def columns(self) -> list[list[int]]:
        """The ranks of each. If they do not all fit a screen, those at fault come first."""
        ranks = sorted({*self.communicator.by_rank, *self.communicator.missing})
        if len(ranks) <= _MOST_RANKS_APART:
            return [[rank] for rank in ranks]
        doings = dict(self._calls.group_by("rank").agg(pl.struct(_CELL).hash().sum()).rows())
        alike: dict[object, list[int]] = {}
        for rank in ranks:
            alike.setdefault((doings.get(rank), rank in self.absent), []).append(rank)
        at_fault = self.odd | self.absent
        found = list(alike.values())
        if len(found) > _MOST_RANKS_APART:
            found.sort(key=lambda own: (own[0] not in at_fault, -len(own)))
        return found[:_MOST_COLUMNS]

    @cached_property
    def _shown(self) -> pl.DataFrame:
        return self._calls.filter(pl.col("rank").is_in([ranks[0] for ranks in self.columns]))

    @cached_property
    def parting(self) -> int | None:
        """The row where the ranks part."""
        for call in self.parting_calls[:1]:
            own = (pl.col(name).eq_missing(call[name]) for name in ("seat", "step", "operation", "root"))
            return next(iter(self._calls.filter(own)["row"]), None)
        return None

    def __len__(self) -> int:
        return self._calls["row"][-1] + 1 if len(self._calls) else 0

    def rows(self, start: int, stop: int) -> list[dict[int, Call]]:
        """By the first rank of each column."""
        numbers = integers(self._shown["row"])
        first, end = bisect_left(numbers, start), bisect_right(numbers, stop - 1)
        found: list[dict[int, Call]] = [{} for _ in range(start, stop)]
        for call in self._shown.slice(first, end - first).iter_rows(named=True):
            found[call["row"] - start][call["rank"]] = call
        return found

    def place_of(self, call: Call) -> tuple[str, int | None]:
        """Its file and line."""
        return self.communicator.seats[call["seat"]].member.file, call["line"]


def rank_grids(accounts: Mapping[int, Account]) -> list[RankGrid]:
    """Those whose ranks part come first, from the likeliest cause."""
    found = communicators(accounts)
    stalled = {id(stall.communicator): stall for stall in reversed(stalls(found, accounts))}
    order = {key: place for place, key in enumerate(reversed(stalled))}
    grids = [grid for one in found if len(grid := RankGrid(one, stalled.get(id(one))))]
    return sorted(grids, key=lambda grid: (not grid.aspect, order.get(id(grid.communicator), len(order))))
