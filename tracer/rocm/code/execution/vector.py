"""Vector instructions that read or write masks of lanes, or move values between lanes and registers."""

import re
from collections.abc import Callable

import numpy as np

from hipscope.tracer.rocm.code.execution.arithmetic import COMPARED, COMPARISONS
from hipscope.tracer.rocm.code.execution.computing import as_bits, gathered, readers_for, set_half
from hipscope.tracer.rocm.code.execution.formulas import Bits, Numbers, between, compact, is_any
from hipscope.tracer.rocm.code.execution.reading import Step, Value, reader
from hipscope.tracer.rocm.code.execution.waves import Waves
from hipscope.tracer.rocm.code.execution.words import (
    ALL_LANES,
    NO_LANES,
    Word,
    as_flags,
    as_lanes,
    chosen,
    either,
    some,
    whole_waves,
)
from hipscope.tracer.rocm.code.instructions import Instruction
from hipscope.tracer.rocm.code.operands import EXEC, Operand

_ONE = np.uint64(1)


def vector_step(one: Instruction) -> Step | None:
    is_plain = all(name.startswith("src") or value in ("DWORD", "UNUSED_PAD") for name, value in one.modifiers.items())
    if one.name == "v_pk_mov_b32":
        picks = [*map(int, re.findall("[01]", one.modifiers.get("op_sel", ""))), 0, 0]
        return _moves(one, [source.word(pick) for source, pick in zip(one.sources, picks, strict=False)])
    if match := re.fullmatch(r"v_cmpx?_(\w+)_(\w+)", one.name):
        is_known = is_plain and match[1] in COMPARISONS and match[2] in COMPARED
        return _compare(one, 2 * COMPARED[match[2]], COMPARISONS[match[1]]) if is_known else _compare(one, "", None)
    if not is_plain:
        return None
    if one.name == "v_mov_b32" and one.sources[0].is_vector and not one.modifiers:
        return _moves(one, [*one.sources])
    if one.name == "v_mov_b64" and not isinstance(one.sources[0].number, float):
        return _moves(one, [one.sources[0].word(0), one.sources[0].word(1)])
    if re.fullmatch(r"v_(?:addc?|subb?(?:rev)?)_co_u32", one.name):
        return _carry(one)
    make = _BY_NAME.get(one.name)
    return make(one) if make else None


def _word(waves: Waves, operand: Operand, read: Callable[[Waves], Value | None]) -> Word | None:
    if operand.is_vector:
        word = waves.vectors.get(operand.register or 0)
        return word and word._replace(guard=None)
    value = read(waves)
    return value and Word(value.numbers, value.unknown)


def _moves(one: Instruction, sources: list[Operand]) -> Step:
    readers = [reader(source, "u") for source in sources]
    results = [register for result in one.results for register in result.registers]

    def step(waves: Waves) -> None:
        words = [_word(waves, source, read) for source, read in zip(sources, readers, strict=True)]
        for register, word in zip(results, words, strict=True):
            waves.set_vector(register, word)

    return step


def _mask(flags: Numbers, unknown: Numbers | None) -> Bits:
    lanes = as_lanes(flags)
    return lanes if unknown is None else between(lanes & ~unknown, lanes | unknown)


def _condition(waves: Waves, operand: Operand) -> tuple[Numbers, Numbers | None]:
    if operand.register is not None:
        return waves.condition(operand.register)
    return (NO_LANES, ALL_LANES) if operand.integer is None else (np.uint64(operand.integer % 2**64), None)


def _compare(one: Instruction, letters: str, test: Callable[..., Numbers] | None) -> Step:
    readers = readers_for(one, letters)
    registers = [result.register for result in one.results] + [EXEC] * one.opcode.writes_exec

    def step(waves: Waves) -> None:
        values = gathered(readers, waves)
        mask = _mask(test(*values.numbers), values.any_unknown) if values and test else between(NO_LANES, ALL_LANES)
        for register in registers:
            waves.set_lane_mask(register, mask)

    return step


def _carry(one: Instruction) -> Step:
    readers = readers_for(one, "uu")[:: -1 if "rev" in one.name else 1]
    result, carry_out = one.results

    def step(waves: Waves) -> None:
        if (values := gathered(readers, waves)) is None:
            return waves.forget(one.writes)
        (a, b), unknown = values.numbers, values.unknown
        total = a - b if "sub" in one.name else a + b
        carries = b > a if "sub" in one.name else total < a
        if len(one.sources) > 2:
            lanes, doubtful = _condition(waves, one.sources[2])
            unknown = either(unknown, doubtful)
            if is_any(lanes):
                carry_in = as_flags(lanes, waves.lanes)
                carries = carries | carry_in & ((total if "sub" in one.name else ~total) == 0)
                total = total - carry_in if "sub" in one.name else total + carry_in
        waves.set_vector(result.register or 0, Word(total, unknown))
        return waves.set_lane_mask(
            carry_out.register, _mask(carries, unknown) if is_any(carries) or unknown is not None else NO_LANES
        )

    return step


def _choose(one: Instruction) -> Step:
    is_half = one.name.endswith("16")
    read_no, read_yes = readers_for(one, "hh" if is_half else "uu")

    def step(waves: Waves) -> None:
        no, yes = (
            value and Word(np.uint32(value.numbers), value.unknown) for value in (read_no(waves), read_yes(waves))
        )
        word = None
        if no or yes:
            lanes, doubtful = _condition(waves, one.sources[2])
            word = chosen(lanes, waves.lanes, yes, no) if is_any(lanes) else no
            word = word and word.without(doubtful)
        if is_half:
            set_half(waves, one.results[0], word)
        else:
            waves.set_vector(one.results[0].register or 0, word)

    return step


def _count_lower_lanes(one: Instruction) -> Step:
    readers = readers_for(one, "uu")
    lower = (_ONE << np.arange(64, dtype=np.uint64).reshape(1, 1, 64)) - _ONE
    own_half: Numbers = np.uint32(lower >> 32 * ("_hi_" in one.name))

    def step(waves: Waves) -> None:
        word = None
        if values := gathered(readers, waves):
            mask, start = values.numbers
            word = Word(np.bitwise_count(mask & own_half[..., : waves.lanes]) + start, values.unknown)
        waves.set_vector(one.results[0].register or 0, word)

    return step


def _across_lanes(word: Word, lanes: int) -> Numbers:
    return np.broadcast_to(word.values, (*(word.values.shape[:2] or (1, 1)), lanes))


def _lane_number(waves: Waves, operand: Operand) -> int | None:
    value = reader(operand, "u")(waves)
    is_one = value is not None and value.unknown is None and not compact(value.numbers).ndim
    return int(compact(value.numbers)) % waves.lanes if value and is_one else None


def _read_lane(one: Instruction) -> Step:
    def step(waves: Waves) -> None:
        word, lane = waves.vectors.get(one.sources[0].register or 0), _lane_number(waves, one.sources[1])
        bits = None
        if word and lane is not None:
            unknown = word.unguarded().unknown
            values = compact(_across_lanes(word, waves.lanes)[..., lane : lane + 1].copy())
            bits = as_bits(values, None if unknown is None else some(unknown >> lane & _ONE))
        waves.set_scalars(one.results[0].register or 0, [bits])

    return step


def _write_lane(one: Instruction) -> Step:
    register, read = one.results[0].register or 0, reader(one.sources[0], "u")

    def step(waves: Waves) -> None:
        old, lane, value = waves.vectors.pop(register, None), _lane_number(waves, one.sources[1]), read(waves)
        new = value and Word(value.numbers, value.unknown)
        if lane is not None and (word := chosen(_ONE << lane, waves.lanes, new, old and old.unguarded())):
            waves.vectors[register] = word

    return step


def _read_first_lane(one: Instruction) -> Step:
    read = reader(one.sources[0], "u")

    def step(waves: Waves) -> None:
        bits = None
        if value := read(waves):
            lanes = waves.maybe_on | (waves.maybe_on == 0)
            first = lanes & ~(lanes - _ONE)
            values = np.where(as_flags(first, waves.lanes), value.numbers, np.uint32(0)).max(axis=-1, keepdims=True)
            candidates = np.where(waves.on & first != 0, first, lanes)
            doubtful = either(as_lanes(value.numbers != values), value.unknown) & candidates
            bits = as_bits(compact(values), some(whole_waves((doubtful != 0) & (waves.possible_lanes != 0))))
        waves.set_scalars(one.results[0].register or 0, [bits])

    return step


_BY_NAME: dict[str, Callable[[Instruction], Step]] = {
    "v_cndmask_b16": _choose,
    "v_cndmask_b32": _choose,
    "v_mbcnt_lo_u32_b32": _count_lower_lanes,
    "v_mbcnt_hi_u32_b32": _count_lower_lanes,
    "v_readlane_b32": _read_lane,
    "v_writelane_b32": _write_lane,
    "v_readfirstlane_b32": _read_first_lane,
    "v_swap_b32": lambda one: _moves(one, [*one.results[::-1]]),
}
