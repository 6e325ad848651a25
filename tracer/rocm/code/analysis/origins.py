"""Where the 32 bits in a register may have come from. A set of origins is the bits of an integer."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import reduce
from operator import or_

from hipscope.tracer.rocm.code.kernel import Interface

Origins = int
MEMORY, SHARED, PRIVATE, RUNTIME, GLOBAL, GOT, ARGUMENTS = (1 << bit for bit in range(7))
"""Loaded from a buffer; or part of an address in shared memory, the stack, the runtime's own memory, a global variable,
the table of those, or the argument block."""
_FIRST_WORD_BIT = 7
_MOST_PLACES = 8


class Mark(Enum):
    """An origin that comes with a number."""

    ARGUMENTS_AT = auto()
    IMAGE_AT = auto()
    LANES_OF = auto()
    """Scalars that were put away in the lanes of that vector register."""


class OriginSpace:
    """The origins of one kernel: the fixed ones, each word of its arguments that may be half a pointer, and marks."""

    def __init__(self, interface: Interface) -> None:
        explicit = interface.explicit_arguments
        values = [one for one in explicit if one.kind == "by_value"]
        self.candidates = sorted(
            {one.offset for one in explicit if one.is_pointer}
            | {at for one in values for at in range(one.offset + 3 & ~3, one.end - 7, 4)}
        )
        """The offsets at which a pointer can start."""
        self._words = {at: 1 << _FIRST_WORD_BIT + at // 4 for start in self.candidates for at in (start, start + 4)}
        self._starts = self.union(self.candidates)
        self.declared = self.union([at for one in explicit if one.is_pointer for at in (one.offset, one.offset + 4)])
        in_structs = self.union([at for one in values if one.size_bytes > 8 for at in range(one.offset, one.end)])
        self.any_word = in_structs or union(self._words.values())
        """What a load from a varying place in the argument block may give."""
        hidden = [
            one for one in interface.arguments if one.is_hidden and one.size_bytes == 8 and "offset" not in one.kind
        ]
        self._words |= {at: RUNTIME for one in hidden for at in (one.offset, one.offset + 4)}
        self._first_mark_bit = _FIRST_WORD_BIT + interface.argument_bytes // 4 + 2
        self._marks: list[tuple[Mark, int]] = []
        self._bits: dict[tuple[Mark, int], Origins] = {}

    def word(self, offset: int) -> Origins:
        return self._words.get(offset, 0)

    def union(self, offsets: Sequence[int]) -> Origins:
        return union(map(self.word, offsets))

    def mark(self, kind: Mark, number: int) -> Origins:
        if (kind, number) not in self._bits:
            self._bits[kind, number] = 1 << self._first_mark_bit + len(self._marks)
            self._marks.append((kind, number))
        return self._bits[kind, number]

    def numbers(self, origins: Origins, kind: Mark) -> list[int]:
        marks = (self._marks[bit] for bit in _bits(origins >> self._first_mark_bit))
        return [number for own, number in marks if own is kind]

    def pointers(self, low: Origins, high: Origins) -> tuple[int, ...]:
        """A pointer must supply both halves of an address, which tells it from a 32-bit index."""
        return tuple(4 * (bit - _FIRST_WORD_BIT) for bit in _bits(low & high >> 1 & self._starts))

    def sum(self, terms: Sequence[Origins], constant: int | None) -> Origins:
        """A sum has the origins of its terms, but a declared pointer outranks the rest. `constant` is one more term."""
        every = union(terms)
        if any(term and term & self.declared == term for term in terms):
            return every & self.declared
        if not every >> self._first_mark_bit:
            return every
        moved = GLOBAL if self.numbers(every, Mark.IMAGE_AT) else 0
        places = self.numbers(every, Mark.ARGUMENTS_AT)
        if constant is not None and len(terms) == 1 and len(places) <= _MOST_PLACES:
            moved |= union(self.mark(Mark.ARGUMENTS_AT, place + constant) for place in places)
        elif places:
            moved |= ARGUMENTS
        return every & (1 << self._first_mark_bit) - 1 | moved


def union(sets: Iterable[Origins]) -> Origins:
    return reduce(or_, sets, 0)


def _bits(origins: Origins) -> Iterator[int]:
    while origins:
        lowest = origins & -origins
        yield lowest.bit_length() - 1
        origins ^= lowest
