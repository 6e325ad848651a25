"""What a vector register holds, and sets of lanes. A set is 64 bits for each wave."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from hipscope.tracer.rocm.code.execution.formulas import Formula, Numbers, is_any

NO_LANES, ALL_LANES = np.uint64(0), np.uint64(2**64 - 1)
ALL_BITS = 0xFFFFFFFF


class Word(NamedTuple):
    """A register of which nothing is known has none."""

    values: Numbers
    unknown: Numbers | None = None
    """The lanes in which it is not wholly known."""
    guard: Formula | None = None
    """The mask that it was written under, if that depends on data. A lane has its value only if it was on."""
    partly: tuple[int, Numbers] | None = None
    """Some bits, and those of the unknown lanes in which these are known. 16-bit code leaves such registers."""

    def lacking(self, needed_bits: int) -> Numbers | None:
        """The lanes in which these bits are not known."""
        if self.partly and self.unknown is not None and not needed_bits & ~self.partly[0]:
            return some(self.unknown & ~self.partly[1])
        return self.unknown

    def without(self, lanes: Numbers | None) -> "Word":
        if lanes is None:
            return self
        partly = self.partly and (self.partly[0], self.partly[1] & ~lanes)
        return Word(self.values, either(self.unknown, lanes), self.guard, partly)

    def unguarded(self) -> "Word":
        if self.guard is None:
            return self
        return self.without(self.guard.ever & ~self.guard.always)._replace(guard=None)


def either(one: Numbers | None, other: Numbers | None) -> Numbers:
    """None only if both are."""
    return other if one is None else one if other is None else one | other


def some(lanes: Numbers | None) -> Numbers | None:
    return lanes if lanes is not None and is_any(lanes) else None


def whole_waves(are_chosen: Numbers) -> Numbers:
    return are_chosen * ALL_LANES


def as_flags(lanes: Numbers, count: int) -> Numbers:
    """A boolean for each of `count` lanes."""
    octets = np.ascontiguousarray(lanes, "<u8").reshape(lanes.shape or (1, 1, 1)).view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=count, bitorder="little").view(bool)


def as_lanes(flags: Numbers) -> Numbers:
    if not flags.ndim or flags.shape[-1] == 1:
        return whole_waves(flags)
    octets = np.packbits(flags.reshape(-1), bitorder="little")
    return octets.view(f"<u{flags.shape[-1] // 8}").astype(np.uint64).reshape(*flags.shape[:-1], 1)


def chosen(lanes: Numbers, count: int, yes: Word | None, no: Word | None) -> Word | None:
    """`yes` in `lanes`, and `no` in the rest."""
    if yes is None or no is None:
        return no and no.without(lanes) if yes is None else yes.without(~lanes)
    shares = [(word, own) for word, own in ((yes, lanes), (no, ~lanes)) if word.unknown is not None]
    unknown = reduce(either, (word.unknown & own for word, own in shares), None)
    partly = next(((word.partly[0], word.partly[1] & own) for word, own in shares if word.partly), None)
    values = yes.values if yes.values is no.values else np.where(as_flags(lanes, count), yes.values, no.values)
    return Word(values, some(unknown), yes.guard or no.guard, partly if partly and is_any(partly[1]) else None)
