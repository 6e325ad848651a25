"""The registers of many waves that are at one place in the code."""

import operator
from dataclasses import dataclass, field

import numpy as np

from hipscope.tracer.rocm.code.execution.formulas import Bits, Formula, Numbers, always, between, combined, ever, is_any
from hipscope.tracer.rocm.code.execution.words import ALL_BITS, Word, chosen, some, whole_waves
from hipscope.tracer.rocm.code.flow import Order
from hipscope.tracer.rocm.code.operands import EXEC, VECTOR

_HIGH = np.uint64(32)


@dataclass(eq=False)
class Waves:
    lanes: int
    """Of each wave."""
    scalars: dict[int, Bits]
    vectors: dict[int, Word]
    """With the words of the stack. In both, a register of which nothing is known is absent."""
    path: Bits = np.True_
    """Whether each wave is here. The registers of one that is not mean nothing."""
    rounds: dict[tuple[object, Order, int], "Waves"] = field(default_factory=dict)
    """How they stood when last at each branch on data out of a loop that they are in."""

    def __post_init__(self) -> None:
        self._note_exec()

    def copy(self, path: Bits) -> "Waves":
        return Waves(self.lanes, dict(self.scalars), dict(self.vectors), path, dict(self.rounds))

    def _note_exec(self) -> None:
        self.exec: Bits = self.lane_mask(EXEC)
        self.on: Numbers = always(self.exec)
        self.maybe_on: Numbers = ever(self.exec)
        self.guard = self.exec if type(self.exec) is Formula else None
        is_off = (self.on != np.uint64(2**self.lanes - 1)) & ever(self.path)
        self._are_all_on = not is_any(is_off)

    @property
    def sure_lanes(self) -> Numbers:
        return self.on & whole_waves(always(self.path))

    @property
    def possible_lanes(self) -> Numbers:
        return self.maybe_on & whole_waves(ever(self.path))

    def bits(self, register: int) -> Bits:
        """A scalar. One of which nothing is known becomes a formula, so that its uses agree with each other."""
        if register not in self.scalars:
            self.scalars[register] = unknown_bits()
        return self.scalars[register]

    def lane_mask(self, register: int) -> Bits:
        if self.lanes == 32:
            return combined(np.uint64, self.bits(register))
        return combined(lambda low, high: np.uint64(high) << _HIGH | low, self.bits(register), self.bits(register + 1))

    def condition(self, register: int) -> tuple[Numbers, Numbers | None]:
        """The lanes of a mask that are set if they are on, and those that may or may not be."""
        mask = self.lane_mask(register)
        if type(mask) is not Formula:
            return mask, None
        surely = always(combined(lambda own, on: own | ~on, mask, self.exec))
        return surely, some(ever(combined(operator.and_, mask, self.exec)) & ~surely)

    def set_lane_mask(self, register: int | None, lanes: Bits) -> None:
        """Lanes that are off give 0."""
        if register is not None:
            mask = combined(operator.and_, lanes, self.exec)
            halves = (np.uint32, lambda both: np.uint32(both >> _HIGH))[: self.lanes // 32]
            self.set_scalars(register, [combined(half, mask) for half in halves])

    def set_scalars(self, first: int, values: list[Bits | None]) -> None:
        for register, value in enumerate(values, first):
            if value is None:
                self.scalars.pop(register, None)
            else:
                self.scalars[register] = value
        if first <= EXEC + 1 and first + len(values) > EXEC:
            self._note_exec()
            self._settle_guards()

    def _settle_guards(self) -> None:
        """A lane that comes back on may have missed what was written meanwhile."""
        guards = {word.guard for word in self.vectors.values() if word.guard}
        missed = {
            guard: ever(combined(lambda now, then: now & ~then, self.exec, guard)) & guard.ever & ~guard.always
            for guard in guards
        }
        for register, word in list(self.vectors.items()) if guards else ():
            if word.guard and is_any(lanes := missed[word.guard]):
                is_settled = not is_any(word.guard.ever & ~word.guard.always & ~lanes)
                self.vectors[register] = word.unguarded() if is_settled else word.without(lanes)

    def set_vector(self, register: int, word: Word | None) -> None:
        """In the lanes that are on."""
        if not self._are_all_on:
            old = self.vectors.get(register)
            if old and word and old.guard is not self.guard:
                old = old.unguarded()
            word = chosen(self.maybe_on, self.lanes, word and word._replace(guard=self.guard), old)
        if word is None or self._is_all_unknown(word):
            self.vectors.pop(register, None)
        else:
            self.vectors[register] = word

    def _is_all_unknown(self, word: Word) -> bool:
        return word.unknown is not None and not word.partly and not is_any(~word.unknown << np.uint64(64 - self.lanes))

    def forget(self, registers: frozenset[int]) -> None:
        for register in registers & self.scalars.keys():
            self.set_scalars(register, [None])
        for register in registers & self.vectors.keys():
            self.set_vector(register, None)

    def word(self, register: int) -> Word | None:
        """Any register, as lanes that are on see it."""
        if register >= VECTOR:
            return self.vectors.get(register)
        bits = self.scalars.get(register)
        if type(bits) is not Formula:
            return None if bits is None else Word(bits)
        is_known = bits.always == bits.ever
        return Word(bits.always, whole_waves(~is_known)) if is_any(is_known) else None


def unknown_bits() -> Bits:
    return between(np.uint32(0), np.uint32(ALL_BITS))
