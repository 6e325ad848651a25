"""Scalar instructions that move, combine or compare bits. They keep formulas, as masks pass through them."""

import operator
import re
from collections.abc import Callable
from functools import reduce

import numpy as np

from hipscope.tracer.rocm.code.execution.arithmetic import BITWISE, COMPARED, COMPARISONS
from hipscope.tracer.rocm.code.execution.computing import as_bits, gathered, readers_for
from hipscope.tracer.rocm.code.execution.formulas import Bits, Formula, Numbers, always, between, combined, ever
from hipscope.tracer.rocm.code.execution.reading import Step, constant
from hipscope.tracer.rocm.code.execution.regions import IMAGE
from hipscope.tracer.rocm.code.execution.waves import Waves, unknown_bits
from hipscope.tracer.rocm.code.instructions import Instruction
from hipscope.tracer.rocm.code.opcodes import ADDRESS
from hipscope.tracer.rocm.code.operands import EXEC, SCC, Operand

_Words = Callable[[Waves], list[Bits]]


def scalar_step(one: Instruction) -> Step | None:
    if re.fullmatch(r"s_(?:mov|cmov|cselect)_b\d\d", one.name):
        return _select(one)
    if (match := re.fullmatch(r"s_([a-z12]+)(_saveexec|_wrexec)?_b(32|64)", one.name)) and match[1] in BITWISE:
        return _bitwise(one, BITWISE[match[1]], match[2], int(match[3]) // 32)
    if (match := re.fullmatch(r"s_cmp(k?)_(\w+)_(\w+)", one.name)) and match[2] in COMPARISONS and match[3] in COMPARED:
        letter = COMPARED[match[3]]
        return _compare(one, letter + ({"i": "s", "u": "h"}[letter] if match[1] else letter), COMPARISONS[match[2]])
    if match := re.fullmatch(r"s_bitcmp([01])_b(32|64)", one.name):
        wanted, last = int(match[1]), int(match[2]) - 1
        return _compare(one, "uu" if last == 31 else "Uu", lambda bits, at: bits >> (at & last) & 1 == wanted)
    if one.name == ADDRESS:
        words = [np.uint32(one.sources[0].word(0).number or 0), np.uint32(IMAGE)]
        return lambda waves: _set(waves, one.results[0], words, None)
    return None


def _words(operand: Operand, count: int) -> _Words:
    if operand.register is not None:
        registers = range(operand.register, operand.register + count)
        return lambda waves: [waves.bits(register) for register in registers]
    value = constant(operand, "uU"[count - 1])
    if value is None:
        return lambda _: [unknown_bits() for _ in range(count)]
    words = [np.uint32(value.numbers >> 32 * index) for index in range(count)]
    return lambda _: words


def _set(waves: Waves, result: Operand, words: list[Bits], condition: Bits | None) -> None:
    if result.register is not None:
        waves.set_scalars(result.register, words)
    waves.set_scalars(SCC, [condition])


def _select(one: Instruction) -> Step:
    result, count = one.results[0], int(one.name[-2:]) // 32
    sources = [_words(source, count) for source in one.sources]

    def step(waves: Waves) -> None:
        words = sources[0](waves)
        if len(sources) > 1:
            is_set, others = combined(lambda scc: scc & 1 != 0, waves.bits(SCC)), sources[1](waves)
            if type(is_set) is Formula or is_set.ndim:
                words = [combined(np.where, is_set, *pair) for pair in zip(words, others, strict=True)]
            elif not is_set:
                words = others
        if result.register is not None:
            waves.set_scalars(result.register, words)

    return step


def _bitwise(one: Instruction, operation: Callable[..., Numbers], suffix: str | None, count: int) -> Step:
    sources = [_words(source, count) for source in (*one.sources, *[Operand(EXEC)] * bool(suffix))]

    def step(waves: Waves) -> None:
        terms = [read(waves) for read in sources]
        words = [combined(operation, *own) for own in zip(*terms, strict=True)]
        surely, possibly = (np.uint32(reduce(operator.or_, map(bound, words)) != 0) for bound in (always, ever))
        _set(waves, one.results[0], terms[-1] if suffix == "_saveexec" else words, between(surely, possibly))
        if suffix:
            waves.set_scalars(EXEC, words)

    return step


def _compare(one: Instruction, letters: str, test: Callable[..., Numbers]) -> Step:
    readers = readers_for(one, letters)

    def step(waves: Waves) -> None:
        values = gathered(readers, waves)
        waves.set_scalars(SCC, [values and as_bits(np.uint32(test(*values.numbers)), values.any_unknown, 1)])

    return step
