"""Joins waves that reach one place by different paths, or in different rounds of a loop."""

import operator

import numpy as np

from hipscope.tracer.rocm.code.execution.formulas import (
    Bits,
    Formula,
    Numbers,
    always,
    between,
    combined,
    compact,
    ever,
    is_any,
    is_same,
)
from hipscope.tracer.rocm.code.execution.waves import Waves
from hipscope.tracer.rocm.code.execution.words import NO_LANES, Word, as_lanes, chosen, either, some, whole_waves
from hipscope.tracer.rocm.code.operands import EXEC


def merged(one: Waves, other: Waves) -> Waves:
    from_one, from_both = whole_waves(ever(one.path)), whole_waves(ever(one.path) & ever(other.path))
    are_apart = is_any(ever(one.path) ^ ever(other.path))
    registers = one.scalars.keys() | other.scalars.keys() if are_apart else one.scalars.keys() & other.scalars.keys()
    scalars = {register: _merged_scalar(one, other, register) for register in registers}
    vectors = {}
    for register in one.vectors.keys() | other.vectors.keys():
        mine, theirs = one.vectors.get(register), other.vectors.get(register)
        if mine is not theirs:
            mine, theirs = _with_one_guard(mine, theirs)
            doubtful = _differing(mine, theirs) & from_both if is_any(from_both) else None
            mine = chosen(from_one, one.lanes, mine, theirs)
            mine = mine and mine.without(some(doubtful))
        if mine:
            vectors[register] = mine
    path = combined(operator.or_, one.path, other.path)
    rounds = {key: kept for key, kept in one.rounds.items() if other.rounds.get(key, kept) is kept}
    only_theirs = {key: kept for key, kept in other.rounds.items() if key not in one.rounds}
    return Waves(one.lanes, scalars, vectors, path if type(path) is Formula else compact(path), rounds | only_theirs)


def _merged_scalar(one: Waves, other: Waves, register: int) -> Bits:
    mine, theirs = one.bits(register), other.bits(register)
    if mine is theirs:
        return mine
    bits = combined(np.where, one.path, mine, theirs)
    if type(one.path) is Formula:  # a path that has grown too long is loosened, and may then overlap the other
        overlap = ever(combined(operator.and_, one.path, other.path))
        if is_any(overlap):
            return between(always(mine) & always(theirs), ever(mine) | ever(theirs))
    return bits if type(bits) is Formula else compact(bits)


def _with_one_guard(one: Word | None, other: Word | None) -> tuple[Word | None, Word | None]:
    return (one.unguarded(), other.unguarded()) if one and other and one.guard is not other.guard else (one, other)


def _differing(one: Word | None, other: Word | None) -> Numbers:
    if one is None or other is None:
        return ~NO_LANES
    return either(either(one.unknown, other.unknown), as_lanes(one.values != other.values))


def widened(now: Waves, before: Waves) -> Waves | None:
    """`now`, with what has changed since `before` unknown. None if `before` already allowed for all of it.

    A mask that depends on data stays as it is: it must still fit the mask that restores its lanes.
    """
    here = ever(now.path)
    scalars, is_wider = {}, False
    for register, old in before.scalars.items():
        new = now.bits(register)
        least, most = always(old) & always(new), ever(old) | ever(new)
        is_wider |= is_any(((least != always(old)) | (most != ever(old))) & here)
        if register in (EXEC, EXEC + 1) or (is_same(least, always(new)) and is_same(most, ever(new))):
            scalars[register] = new
        elif type(new) is Formula or not is_same(least, most):
            scalars[register] = between(least, most)
    vectors = {}
    for register, earlier in before.vectors.items():
        word = now.vectors.get(register)
        unknown = _differing(word, earlier)
        is_wider |= is_any(unknown & ~either(earlier.unknown, NO_LANES) & now.possible_lanes)
        if word:
            vectors[register] = word.without(some(unknown))
    masks = {
        register: bits for register, bits in now.scalars.items() if type(bits) is Formula and register not in scalars
    }
    return Waves(now.lanes, scalars | masks, vectors, now.path, now.rounds) if is_wider else None
