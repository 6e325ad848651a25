"""The instructions that follow a rule of `arithmetic`, scalar and vector alike."""

from collections.abc import Callable, Sequence

import numpy as np

from hipscope.tracer.rocm.code.execution.arithmetic import KEEPS_HALVES_APART, RULES, Rule
from hipscope.tracer.rocm.code.execution.formulas import Bits, Numbers, between, is_any
from hipscope.tracer.rocm.code.execution.reading import PARTS, Reader, Step, Value, reader
from hipscope.tracer.rocm.code.execution.waves import Waves
from hipscope.tracer.rocm.code.execution.words import ALL_BITS, ALL_LANES, NO_LANES, Word, either, some
from hipscope.tracer.rocm.code.instructions import Instruction
from hipscope.tracer.rocm.code.operands import SCC, Operand
from hipscope.tracer.rocm.code.targets import Family

_HARMLESS_MODIFIERS = {"src0_sel", "src1_sel", "dst_sel", "dst_unused", "bitop3"}
_SIXTEEN_BITS = 0xFFFF


def rule_for(one: Instruction) -> Rule | None:
    """None also if a modifier changes the result in a way that is not modelled."""
    modifiers = one.modifiers.keys() - _HARMLESS_MODIFIERS
    if "op_sel" in modifiers and any(operand.half is not None for operand in (*one.results, *one.sources)):
        modifiers.remove("op_sel")  # the operands' names say the same
    if one.modifiers.get("dst_unused", "UNUSED_PAD") != "UNUSED_PAD":
        return None
    if one.name.startswith("v_bitop3") and not modifiers:
        return Rule(
            3 * ("h" if one.name.endswith("16") else "u"), _truth_table(int(one.modifiers.get("bitop3", "0"), 0))
        )
    return RULES.get(" ".join([one.name, *sorted(modifiers)]))


def _truth_table(table: int) -> Callable[..., Numbers]:
    def compute(a: Numbers, b: Numbers, c: Numbers) -> Numbers:
        result = a ^ a
        for row in filter(lambda row: table >> row & 1, range(8)):
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return result

    return compute


def readers_for(one: Instruction, letters: str) -> list[Reader]:
    sources = [*one.sources, *[Operand(SCC)] * one.opcode.reads_scc]
    mask = next((source.integer for source in sources if source.integer is not None), None)
    needed_bits = mask & ALL_BITS if one.name == "v_and_b32" and mask is not None else ALL_BITS
    return [
        reader(source, letter, one.modifiers.get(f"src{index}_sel", ""), needed_bits)
        for index, (source, letter) in enumerate(zip(sources, letters, strict=False))
    ]


def gathered(readers: Sequence[Reader], waves: Waves) -> Value | None:
    """The sources' numbers as a list, and the lanes in which any is unknown."""
    numbers, unknown, unknown_high = [], None, None
    for read in readers:
        if (value := read(waves)) is None:
            return None
        numbers.append(value.numbers)
        unknown, unknown_high = either(unknown, value.unknown), either(unknown_high, value.unknown_high)
    return Value(numbers, unknown, unknown_high)


def as_bits(numbers: Numbers, unknown: Numbers | None, every: int = ALL_BITS) -> Bits:
    """A value for a scalar register."""
    if unknown is None:
        return numbers
    open_ = (unknown != 0) * np.uint32(every)
    return between(numbers & ~open_, numbers | open_)


def computing(one: Instruction, rule: Rule, family: Family) -> Step:
    readers, result = readers_for(one, rule.sources), one.results[0]
    keeps_low, first = one.name in KEEPS_HALVES_APART, result.register or 0
    shifts_left = one.name in ("v_lshlrev_b64", "s_lshl_b64")
    part = PARTS.get(one.modifiers.get("dst_sel", ""))
    others = one.writes - {*result.registers} - ({SCC} if rule.condition else set())

    def step(waves: Waves) -> None:
        if (sources := gathered(readers, waves)) is None:
            return waves.forget(one.writes) if result.half is None else set_half(waves, result, None)
        numbers, unknown = rule.compute(*sources.numbers), sources.any_unknown
        if shifts_left and not is_any(sources.numbers[one.name[0] == "s"] & 32 == 0):  # the high word is shifted out
            unknown = sources.unknown
        if rule.condition:
            waves.scalars[SCC] = as_bits(np.uint32(rule.condition(numbers, *sources.numbers)), unknown, 1)
        if numbers.itemsize == 2 and (result.half is not None or not family.clears_high_half) and not part:
            return set_half(waves, result, Word(np.uint32(numbers.view(np.uint16)), unknown))
        words = _words(numbers, sources.unknown if keeps_low else unknown, unknown)
        if part:
            words = [words[0]._replace(values=(words[0].values & (1 << part[1]) - 1) << part[0])]
        if result.is_vector:
            for register, word in zip(result.registers, words, strict=True):
                waves.set_vector(register, word)
        elif result.registers:
            waves.set_scalars(first, [as_bits(word.values, word.unknown) for word in words])
        if others:
            waves.forget(others)
        return None

    return step


def _words(numbers: Numbers, unknown_low: Numbers | None, unknown_high: Numbers | None) -> list[Word]:
    if numbers.itemsize == 4:
        return [Word(numbers if numbers.dtype == np.uint32 else numbers.view(np.uint32), unknown_low)]
    if numbers.itemsize == 2:
        return [Word(np.uint32(numbers.view(np.uint16)), unknown_low)]
    both = numbers.view(np.uint64)
    return [Word(np.uint32(both), unknown_low), Word(np.uint32(both >> 32), unknown_high)]


def set_half(waves: Waves, result: Operand, half: Word | None) -> None:
    set_part(waves, result.register or 0, 16 * (result.half or 0), _SIXTEEN_BITS, half)


def set_part(waves: Waves, register: int, shift: int, mask: int, part: Word | None) -> None:
    """Writes the bits `mask` of `part`, moved up by `shift`, and keeps the register's others."""
    old, own_bits = waves.vectors.get(register), mask << shift & ALL_BITS
    other_bits = ALL_BITS - own_bits
    old = old or Word(np.uint32(0), ALL_LANES)
    others_unknown = either(old.lacking(other_bits), NO_LANES)
    if part is None:
        word = Word(old.values, ALL_LANES, partly=(other_bits, ~others_unknown))
    else:
        own_unknown = either(part.lacking(mask), NO_LANES)
        values = old.values & other_bits | (part.values & mask) << shift
        partly = (own_bits, others_unknown & ~own_unknown)
        word = Word(values, some(own_unknown | others_unknown), partly=partly if is_any(partly[1]) else None)
    waves.set_vector(register, word)
