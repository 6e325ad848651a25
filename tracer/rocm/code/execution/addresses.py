"""Where each lane of a memory instruction goes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hipscope.tracer.rocm.code.execution import regions
from hipscope.tracer.rocm.code.execution.computing import gathered
from hipscope.tracer.rocm.code.execution.formulas import Numbers, is_any
from hipscope.tracer.rocm.code.execution.reading import reader
from hipscope.tracer.rocm.code.execution.waves import Waves
from hipscope.tracer.rocm.code.execution.words import either, whole_waves
from hipscope.tracer.rocm.code.instructions import Transfer

_STACK = np.uint64(regions.PRIVATE << 32)
_SWIZZLED, _ADDS_LANE = 1 << 31, 1 << 23
"""Bits of a descriptor's second and fourth words that change how an offset is taken."""


class Addresses(NamedTuple):
    starts: Numbers
    unknown: Numbers | None
    sure_bytes: Numbers | None = None
    possible_bytes: Numbers | None = None
    """How much of the access a buffer descriptor lets through. None for all."""


Locate = Callable[[Waves], Addresses | None]


def locator(transfer: Transfer) -> Locate:
    if not transfer.address:
        return lambda _: None
    if transfer.opcode.space == "buffer":
        return _through_descriptor(transfer)
    terms = sorted(transfer.address, key=lambda term: term.is_vector)
    readers = [reader(term, "U" if term.width > 1 else "u") for term in terms if term.registers or term.number is None]
    constant = np.uint64((transfer.offset + sum(term.integer or 0 for term in terms)) % 2**64)

    def locate(waves: Waves) -> Addresses | None:
        if (values := gathered(readers, waves)) is None:
            return None
        starts = sum(values.numbers, constant)
        if transfer.opcode.space == "scratch":
            starts = _STACK | np.uint32(starts)
        elif transfer.opcode.space == "s" and transfer.is_of_words:
            starts = starts & ~np.uint64(3)
        return Addresses(starts, values.any_unknown)

    return locate


def _through_descriptor(transfer: Transfer) -> Locate:
    """Hardware drops what lies past the descriptor's size, word by word, and the edges of Tensile's tiles rely on it.

    Generations differ in whether the scalar offset counts for that. Only what passes either way is sure.
    """
    own, descriptor, shared = transfer.address
    read_offsets = [reader(own, "u"), reader(shared, "u")]
    read_high = reader(descriptor.word(1), "u")
    read_descriptor = [reader(descriptor.word(index), "u") for index in range(4)]
    size_bytes = transfer.opcode.size_bytes or 0
    unit = min(size_bytes, 4)

    def locate(waves: Waves) -> Addresses | None:
        if (offsets := gathered(read_offsets, waves)) is None:
            return None
        offset, extra = offsets.numbers[0] + np.uint32(transfer.offset), offsets.numbers[1]
        if (high := read_high(waves)) and not is_any(high.numbers != regions.PRIVATE):
            return Addresses(_STACK | offset + extra // waves.lanes, offsets.unknown)  # that one counts a wave's bytes
        if (words := gathered(read_descriptor, waves)) is None:
            return None
        low, top, limit, flags = words.numbers
        is_odd = (top & _SWIZZLED != 0) | (flags & _ADDS_LANE != 0)
        unknown = either(either(offsets.unknown, words.unknown), whole_waves(is_odd) if is_any(is_odd) else None)
        starts = (np.uint64(top & 0xFFFF) << 32 | low) + extra + offset
        room = np.int64(limit) - offset
        sure_room = (room - extra) * (offset >= transfer.offset)
        if sure_room.min() >= size_bytes:
            return Addresses(starts, unknown)
        sure, possible = (np.uint64(np.clip(each, 0, size_bytes)) for each in (sure_room, room + unit - 1))
        return Addresses(starts, unknown, sure // unit * unit, possible // unit * unit)

    return locate
