"""Compares the bytes of unordered accesses. It runs no more of their code than a verdict needs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from hipscope.tracer.model.access.bounds import Party
from hipscope.tracer.model.access.code.bytes import Bytes, bytes_of, look_near
from hipscope.tracer.model.access.code.running import Runner, surveys
from hipscope.tracer.model.races.verdicts import Verdict
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.code.footprints import Reach
from hipscope.tracer.rocm.code.kernel import Mode
from hipscope.tracer.rocm.code.spans import Spans

_WORK = 1_500_000
_WORK_OF_COMPARISON, _WORK_OF_SPAN = 30, 0.03
_MOST = 0.9
_ALIGNMENT_BYTES = 512
"""Allocators round sizes up to about this."""
_ONE_WAY = [(Mode.WRITE, Mode.READ), (Mode.WRITE, Mode.ATOMIC), (Mode.ATOMIC, Mode.READ), (Mode.WRITE, Mode.POLL)]
_CONFLICTS = [(Mode.WRITE, Mode.WRITE), *_ONE_WAY, *((second, first) for first, second in _ONE_WAY)]
_FINAL = (Verdict.APART, Verdict.MEET)
_Pair = tuple[Party, Party]


class Meeting(NamedTuple):
    verdict: Verdict
    address: int | None = None
    shared_bytes: int | None = None
    """Of those that were looked at. They need not be consecutive."""
    first_mode: Mode | None = None
    second_mode: Mode | None = None


def meetings(run: Run, pairs: Sequence[_Pair], array_ends: dict[Party, int]) -> list[Meeting]:
    """`array_ends` says how far the array at a pointer probably goes."""
    judge = _Judge(Runner(run, _WORK, surveys(run)), array_ends)
    found = dict.fromkeys(pairs, Meeting(Verdict.UNKNOWN))

    def still_open() -> list[_Pair]:
        found.update({pair: judge.meeting(*pair) for pair, one in found.items() if one.verdict not in _FINAL})
        return [pair for pair, one in found.items() if one.verdict not in _FINAL]

    judge.runner.survey(_shapes(found))
    if close := [pair for pair in still_open() if judge.are_close(*pair)]:
        judge.runner.complete(_shapes(close), share=1 / 3)
        for pair in filter(set(close).__contains__, still_open()):
            judge.search(*pair)
    judge.runner.complete(_shapes(still_open()))
    still_open()
    return [found[pair] for pair in pairs]


def _shapes(pairs: Iterable[_Pair]) -> set[int]:
    return {party.shape for pair in pairs for party in pair if party.shape is not None}


class _Judge:
    def __init__(self, runner: Runner, array_ends: dict[Party, int]) -> None:
        self.runner, self._array_ends = runner, array_ends
        self._bytes: dict[tuple[Party, object], Bytes] = {}
        self._meetings: dict[tuple[Bytes, Bytes], Meeting] = {}

    def _of(self, party: Party) -> Bytes:
        key = party, party.shape and self.runner.known.get(party.shape)
        if key not in self._bytes:
            self._bytes[key] = _without_own_atomics(bytes_of(self.runner, party))
        return self._bytes[key]

    def meeting(self, first: Party, second: Party) -> Meeting:
        both = one, other = self._of(first), self._of(second)
        if not _overlap(one.hull, other.hull) and not one.is_blind and not other.is_blind:
            return Meeting(Verdict.APART if one.has_all and other.has_all else _if_idle(one, other))
        if both not in self._meetings:
            self.runner.budget.take(_WORK_OF_COMPARISON + _WORK_OF_SPAN * min(len(one.possible), len(other.possible)))
            each = (self._in_modes(first, second, modes) for modes in _CONFLICTS)
            self._meetings[both] = max(each, key=lambda meeting: meeting.verdict)
        return self._meetings[both]

    def _in_modes(self, first: Party, second: Party, modes: tuple[Mode, Mode]) -> Meeting:
        one, other = self._of(first), self._of(second)
        mine, theirs = one[modes[0]], other[modes[1]]
        if any(
            own.has_all and not reach.is_blind and not reach.possible for own, reach in ((one, mine), (other, theirs))
        ):
            return Meeting(Verdict.APART)
        if Mode.POLL not in modes:
            if shared := mine.sure & theirs.sure:
                return Meeting(Verdict.MEET, shared.first, shared.size_bytes, *modes)
            for party, unsure, sure in ((first, mine, theirs.sure), (second, theirs, mine.sure)):
                if sure and (verdict := self._if_covered(party, unsure, sure)):
                    return Meeting(verdict, (unsure.possible & sure or sure).first, None, *modes)
        if shared := mine.possible & theirs.possible:
            return Meeting(Verdict.CONDITIONAL, shared.first, None, *modes)
        if (mine.is_blind and any(theirs)) or (theirs.is_blind and any(mine)):
            return Meeting(Verdict.BLIND, None, None, *modes)
        return Meeting(Verdict.APART if one.has_all and other.has_all else Verdict.UNKNOWN)

    def _if_covered(self, party: Party, own: Reach, others: Spans) -> Verdict | None:
        """`others` are the bytes that the other side surely touches."""
        if own.is_blind:
            if self._of(party).is_blurred:
                return None
            if own.is_surely_blind and others.size_bytes >= party.end - party.start:
                return Verdict.CONTAINED
            array = Spans.between(party.address, max(self._array_ends[party] - _ALIGNMENT_BYTES, party.address + 1))
            return Verdict.COVERED if (array & others).size_bytes >= _MOST * array.size_bytes else None
        is_covered = own.unsure and (own.unsure & others).size_bytes >= _MOST * own.unsure.size_bytes
        return Verdict.COVERED if is_covered else None

    def are_close(self, first: Party, second: Party) -> bool:
        """What is known of them so far does not suggest that they keep apart."""
        one, other = self._of(first), self._of(second)
        return not one.hull or not other.hull or _overlap(one.hull, other.hull) or first.address == second.address

    def search(self, first: Party, second: Party) -> None:
        """Looks in each one's grid for a workgroup at a byte that the other is known to touch."""
        for party, other in ((first, second), (second, first)):
            for modes, address in _targets(self._of(party), self._of(other)):
                if self.meeting(first, second).verdict not in _FINAL:
                    look_near(self.runner, party, modes, address)


def _targets(own: Bytes, other: Bytes) -> Iterator[tuple[list[Mode], int]]:
    for their_mode, reach in other.reaches.items():
        modes = [mine for mine, theirs in _CONFLICTS if theirs is their_mode and (mine in own.reaches or not own.hull)]
        inside = reach.sure.within(own.hull.start, own.hull.stop) if own.hull else reach.sure
        if modes and inside and not own.has_all:
            yield modes, inside.end - 1 if inside.first == own.hull.start else inside.first


def _without_own_atomics(own: Bytes) -> Bytes:
    """An atomic update can be a plain load, and a loop that swaps."""
    atomics, reads = own[Mode.ATOMIC], own[Mode.READ]
    if not any(atomics) or not any(reads):
        return own
    rest = (
        Reach()
        if atomics.is_blind
        else reads._replace(sure=reads.sure - atomics.possible, unsure=reads.unsure - atomics.possible)
    )
    return replace(own, reaches=own.reaches | {Mode.READ: rest})


def _if_idle(one: Bytes, other: Bytes) -> Verdict:
    return Verdict.APART if any(own.has_all and not own.possible for own in (one, other)) else Verdict.UNKNOWN


def _overlap(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop
