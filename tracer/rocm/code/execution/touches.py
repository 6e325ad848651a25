"""Collects the bytes that a batch touches, for each of its parts."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np

from hipscope.tracer.rocm.code.execution.addresses import Addresses
from hipscope.tracer.rocm.code.execution.batches import Batch
from hipscope.tracer.rocm.code.execution.budget import Budget
from hipscope.tracer.rocm.code.execution.formulas import Numbers, is_any, is_same
from hipscope.tracer.rocm.code.execution.regions import ADDRESS_BITS
from hipscope.tracer.rocm.code.execution.waves import Waves
from hipscope.tracer.rocm.code.execution.words import ALL_LANES, as_flags, as_lanes, either
from hipscope.tracer.rocm.code.footprints import Reach
from hipscope.tracer.rocm.code.instructions import Transfer
from hipscope.tracer.rocm.code.kernel import Mode
from hipscope.tracer.rocm.code.spans import Spans

Key = TypeVar("Key", bound=Hashable)
MOST_PARTS = 1 << 14
_PART = 1 << ADDRESS_BITS + 1
"""Each part's addresses are moved up by a multiple of this, so that one sort serves them all."""
_MOST_LOOSE_SPANS = 1 << 20
_COST, _COST_OF_LANE, _COST_OF_SPAN = 60, 0.004, 0.04


@dataclass
class _Loose:
    starts: list[Numbers] = field(default_factory=list)
    ends: list[Numbers] = field(default_factory=list)
    room: int = _MOST_LOOSE_SPANS

    def add(self, starts: Numbers, ends: Numbers) -> None:
        self.starts.append(starts)
        self.ends.append(ends)
        self.room -= len(starts)
        if self.room < 0:
            spans = self.spans()
            self.starts, self.ends, self.room = [spans.starts], [spans.ends], max(_MOST_LOOSE_SPANS, len(spans))

    def spans(self) -> Spans:
        return Spans.of(np.concatenate(self.starts), np.concatenate(self.ends)) if self.starts else Spans.NONE


@dataclass
class _Channel:
    early: _Loose = field(default_factory=_Loose)
    late: _Loose = field(default_factory=_Loose)
    unsure: _Loose = field(default_factory=_Loose)
    is_blind: Numbers = np.False_
    is_surely_blind: Numbers = np.False_


class Touches(Generic[Key]):
    def __init__(self, batch: Batch, key: Callable[[int], Key], budget: Budget) -> None:
        """`key` says which instructions, by address, are taken together."""
        self._batch, self._key, self._budget = batch, key, budget
        self._moves = np.uint64(batch.part * _PART) if batch.part[-1] else None
        self._channels: defaultdict[Key, _Channel] = defaultdict(_Channel)
        self._has_written = False

    def add(self, address: int, waves: Waves, transfer: Transfer, found: Addresses | None) -> None:
        sure, possible, lanes = waves.sure_lanes, waves.possible_lanes, waves.lanes
        if transfer.opcode.space == "s":
            sure, possible, lanes = np.uint64(sure != 0), np.uint64(possible != 0), 1
        if not is_any(possible):
            return
        channel, unknown = self._channels[self._key(address)], found.unknown if found else ALL_LANES
        if found and found.starts.max() >> ADDRESS_BITS:
            unknown = either(unknown, as_lanes(found.starts >> ADDRESS_BITS != 0))
        if unknown is not None:
            channel.is_blind = channel.is_blind | (unknown & possible != 0)
            if transfer.opcode.space != "buffer":  # a descriptor may drop it
                channel.is_surely_blind = channel.is_surely_blind | (unknown & sure != 0)
            sure, possible = sure & ~unknown, possible & ~unknown
        overwrites = transfer.mode is Mode.WRITE or transfer.opcode.is_exchange
        own = channel.late if self._has_written or overwrites else channel.early
        self._has_written |= transfer.mode in (Mode.WRITE, Mode.ATOMIC)
        if found:
            size = np.uint64(transfer.opcode.size_bytes or 0) if found.sure_bytes is None else found.sure_bytes
            self._add(own, found.starts, size, sure, lanes)
            if found.possible_bytes is None or is_same(found.possible_bytes, size):
                self._add(channel.unsure, found.starts, size, possible & ~sure, lanes)
            else:
                self._add(channel.unsure, found.starts, found.possible_bytes, possible, lanes)

    def _add(self, loose: _Loose, starts: Numbers, sizes: Numbers, chosen: Numbers, lanes: int) -> None:
        if not is_any(chosen):
            return
        if self._moves is not None:
            starts = starts + self._moves
        if sizes.ndim or is_any(chosen != np.uint64(2**lanes - 1)) or not sizes:
            starts, sizes, flags = np.broadcast_arrays(starts, sizes, as_flags(chosen, lanes) & (sizes != 0))
            starts, sizes = starts[flags], sizes[flags]
        if not (starts := np.ravel(starts).view(np.int64)).size:
            return
        ends = starts + sizes.view(np.int64)
        breaks = np.flatnonzero((starts[1:] > ends[:-1]) | (starts[1:] < starts[:-1]) | (ends[1:] < ends[:-1]))
        loose.add(np.concatenate([starts[:1], starts[breaks + 1]]), np.concatenate([ends[breaks], ends[-1:]]))
        self._budget.spend(_COST + _COST_OF_LANE * len(starts) + _COST_OF_SPAN * len(breaks))

    def reaches(self, part_count: int) -> Iterator[tuple[Key, list[Reach]]]:
        edges = np.arange(part_count + 1) * _PART
        for key, channel in self._channels.items():
            kinds = (_by_part(loose.spans(), edges) for loose in (channel.early, channel.late, channel.unsure))
            blind, surely_blind = (self._parts_with(flags) for flags in (channel.is_blind, channel.is_surely_blind))
            parts = enumerate(zip(*kinds, strict=True))
            yield (
                key,
                [
                    Reach(early | late, unsure, at in blind, at in surely_blind, early)
                    for at, (early, late, unsure) in parts
                ],
            )

    def _parts_with(self, are_set: Numbers) -> set[int]:
        parts, flags = np.broadcast_arrays(self._batch.part, are_set)
        return set(parts[flags].tolist())


def _by_part(spans: Spans, edges: Numbers) -> list[Spans]:
    firsts: Numbers = np.searchsorted(spans.starts, edges).tolist()
    starts, ends = spans.starts % _PART, spans.ends % _PART
    return [
        Spans(starts[first:last], ends[first:last]) if last > first else Spans.NONE for first, last in pairwise(firsts)
    ]
