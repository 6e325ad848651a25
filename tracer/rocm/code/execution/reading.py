"""Turns an operand into a function that gives its value, in the type that an opcode wants."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hipscope.tracer.rocm.code.execution.arithmetic import TYPES
from hipscope.tracer.rocm.code.execution.formulas import Numbers
from hipscope.tracer.rocm.code.execution.waves import Waves
from hipscope.tracer.rocm.code.execution.words import ALL_BITS, ALL_LANES, either
from hipscope.tracer.rocm.code.operands import Operand

Step = Callable[[Waves], None]
PARTS = {"WORD_0": (0, 16), "WORD_1": (16, 16), **{f"BYTE_{at}": (8 * at, 8) for at in range(4)}}
"""The first bit and the width of what gfx9 and gfx10 can select of a register."""
_LARGEST_INLINE_INTEGER = 64
_ZERO = np.uint32(0)


class Value(NamedTuple):
    numbers: Numbers
    unknown: Numbers | None = None
    unknown_high: Numbers | None = None
    """More lanes, in which only the high word of 64 bits is not known."""

    @property
    def any_unknown(self) -> Numbers | None:
        return either(self.unknown, self.unknown_high)


Reader = Callable[[Waves], Value | None]


def reader(operand: Operand, letter: str, part: str = "", needed_bits: int = ALL_BITS) -> Reader:
    kind = TYPES[letter]
    if operand.register is None:
        read = _always(constant(operand, letter, part))
    elif letter in "UId":
        read = _pair_reader(operand, kind)
    else:
        read = _word_reader(operand, operand.register, kind, part, needed_bits)
    if not operand.is_negated and not operand.is_absolute:
        return read
    if letter not in "fd":
        return _always(None)

    def with_sign(waves: Waves) -> Value | None:
        if value := read(waves):
            numbers = abs(value.numbers) if operand.is_absolute else value.numbers
            return value._replace(numbers=-numbers if operand.is_negated else numbers)
        return None

    return with_sign


def _always(value: Value | None) -> Reader:
    return lambda _: value


def constant(operand: Operand, letter: str, part: str = "") -> Value | None:
    number, kind = operand.number, TYPES[letter]
    if number is None or (isinstance(number, float) and letter in "hs"):
        return None
    if isinstance(number, float):
        bits: Numbers = (np.float64 if letter in "UId" else np.float32)(number)
    elif letter not in "UId":
        bits = _part_of(np.uint32(number & ALL_BITS), operand, part)
    elif _LARGEST_INLINE_INTEGER < number <= ALL_BITS:  # a literal has 32 bits
        bits = np.int64(np.int32(np.uint32(number))) if letter == "I" else np.uint64(number << 32 * (letter == "d"))
    else:
        bits = np.uint64(number % 2**64)
    return Value(kind(bits) if letter in "hs" else bits.view(kind))


def _part_of(values: Numbers, operand: Operand, part: str) -> Numbers:
    if part not in PARTS:
        return values
    start, width = PARTS[part]
    raised = values << 32 - start - width
    return (raised.view(np.int32) >> 32 - width).view(np.uint32) if operand.is_sign_extended else raised >> 32 - width


def _word_reader(operand: Operand, register: int, kind: type, part: str, needed_bits: int) -> Reader:
    part = "WORD_1" if operand.half else part
    is_narrow = np.dtype(kind).itemsize == 2
    start, width = PARTS.get(part, (0, 16 if is_narrow else 32))
    needed_bits = (needed_bits & (1 << width) - 1 if not operand.is_sign_extended else (1 << width) - 1) << start
    convert = kind if is_narrow else None if kind is np.uint32 else lambda values: values.view(kind)

    def read(waves: Waves) -> Value | None:
        if (word := waves.word(register)) is None:
            return None
        values = _part_of(word.values, operand, part) if part else word.values
        return Value(convert(values) if convert else values, word.lacking(needed_bits))

    return read


def _pair_reader(operand: Operand, kind: type) -> Reader:
    read_low, read_high = (reader(operand.word(index), "u") for index in (0, 1))

    def read(waves: Waves) -> Value | None:
        if (low := read_low(waves)) is None:
            return None
        high = read_high(waves) or Value(_ZERO, ALL_LANES)
        both = np.uint64(high.numbers) << 32 | low.numbers
        return Value(both if kind is np.uint64 else both.view(kind), low.unknown, high.unknown)

    return read
