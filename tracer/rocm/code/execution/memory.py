"""Memory instructions. Only the argument block, constants and the stack have known contents."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hipscope.tracer.rocm.code.execution import regions
from hipscope.tracer.rocm.code.execution.addresses import Addresses, locator
from hipscope.tracer.rocm.code.execution.batches import Batch
from hipscope.tracer.rocm.code.execution.computing import as_bits, set_half, set_part
from hipscope.tracer.rocm.code.execution.formulas import Numbers, ever, is_any
from hipscope.tracer.rocm.code.execution.waves import Waves
from hipscope.tracer.rocm.code.execution.words import ALL_BITS, Word, as_flags, as_lanes, whole_waves
from hipscope.tracer.rocm.code.instructions import Instruction, Transfer
from hipscope.tracer.rocm.code.kernel import Mode
from hipscope.tracer.rocm.code.operands import STACK, Operand

_LOWEST_MADE_UP = np.uint64(regions.ARGUMENT_BLOCK << 32)

Report = Callable[[Waves, Transfer, Addresses | None], None]
"""Told of each access to a buffer."""


class _MadeUp(NamedTuple):
    region: int
    offsets: Numbers


def transferring(one: Instruction, transfer: Transfer) -> Callable[[Waves, Batch, Report | None], None]:
    locate = locator(transfer)
    may_use_stack = transfer.opcode.space in ("flat", "scratch", "buffer")

    def step(waves: Waves, batch: Batch, report: Report | None) -> None:
        found = locate(waves)
        made_up = found and _made_up(waves, transfer, found)
        if not made_up and report:
            report(waves, transfer, found)
        words = made_up and _use_made_up(waves, batch, one, transfer, made_up)
        if words is None and transfer.stored and may_use_stack and _may_be_stack(waves, made_up, found):
            waves.forget(frozenset(register for register in waves.vectors if register >= STACK))
        if one.results and words and made_up:
            _set_loaded(waves, one, transfer, words, made_up.offsets)
        elif one.results:
            waves.forget(one.writes)

    return step


def _use_made_up(
    waves: Waves, batch: Batch, one: Instruction, transfer: Transfer, made_up: _MadeUp
) -> list[Word | None] | None:
    """The words that it loads. None if what it does is not known."""
    (region, offsets), indices = made_up, range(_word_count(transfer))
    if transfer.mode is Mode.ATOMIC:
        return None
    if region == regions.ARGUMENT_BLOCK:
        return [batch.argument((offsets >> 2) + index) for index in indices]
    if region == regions.IMAGE:
        return [batch.constant(offsets + 4 * index) for index in indices]
    if region == regions.PRIVATE and not offsets.ndim:
        return _use_stack(waves, one, transfer, int(offsets))
    return None


def _word_count(transfer: Transfer) -> int:
    return max((transfer.opcode.size_bytes or 0) // 4, 1)


def _may_be_stack(waves: Waves, made_up: _MadeUp | None, found: Addresses | None) -> bool:
    if made_up:
        return made_up.region == regions.PRIVATE
    if found is None or (found.unknown is not None and is_any(found.unknown & waves.possible_lanes)):
        return True
    return is_any(as_lanes(found.starts >> 32 == regions.PRIVATE) & waves.possible_lanes)


def _made_up(waves: Waves, transfer: Transfer, found: Addresses) -> _MadeUp | None:
    """The made-up region that all lanes go to, if there is one."""
    starts, is_scalar = found.starts, transfer.opcode.space == "s"
    if starts.max() < _LOWEST_MADE_UP:
        return None
    lanes = whole_waves(ever(waves.path)) if is_scalar else waves.possible_lanes
    if found.unknown is not None and is_any(found.unknown & lanes):
        return None
    if starts.ndim:
        shown, flags = np.broadcast_arrays(starts, as_flags(lanes, 1 if is_scalar else waves.lanes))
        if not (used := shown[flags]).size or is_any(used >> 32 != used[0] >> 32):
            return None
        starts = np.where(flags, starts, used[0]) if is_any(used != used[0]) else used[0]
    region = int(starts.flat[0] >> 32)
    return _MadeUp(region, np.uint32(starts)) if region in regions.ALL else None


def _use_stack(waves: Waves, one: Instruction, transfer: Transfer, offset: int) -> list[Word | None]:
    cells = range(STACK + offset // 4, STACK + offset // 4 + _word_count(transfer))
    if transfer.stored is None:
        return [waves.vectors.get(cell) for cell in cells]
    size_bytes = transfer.opcode.size_bytes or 0
    if offset % min(size_bytes, 4):
        waves.forget(frozenset([*cells, cells.stop]))
        return []
    for cell, register in zip(cells, transfer.stored.registers, strict=True):
        word = waves.vectors.get(register)
        word = word and word._replace(guard=None)
        if transfer.is_of_words:
            waves.set_vector(cell, word)
        else:
            part = word and _part(word, 16 * ("_hi" in one.name), size_bytes)
            set_part(waves, cell, 8 * (offset % 4), (1 << 8 * size_bytes) - 1, part)
    return []


def _part(word: Word, first_bit: Numbers, size_bytes: int, *, is_signed: bool = False) -> Word:
    spare = 32 - 8 * size_bytes
    needed_bits = ALL_BITS if np.ndim(first_bit) else ALL_BITS >> spare << int(first_bit)
    raised = word.values >> first_bit << spare
    values = (raised.view(np.int32) >> spare).view(np.uint32) if is_signed else raised >> spare
    return Word(values, word.lacking(needed_bits))


def _set_loaded(waves: Waves, one: Instruction, transfer: Transfer, words: list[Word | None], offsets: Numbers) -> None:
    result, size_bytes = one.results[0], transfer.opcode.size_bytes or 0
    if is_any(offsets % min(size_bytes, 4)):
        return waves.forget(one.writes)
    if not transfer.is_of_words:
        words = [words[0] and _part(words[0], 8 * (offsets & 3), size_bytes, is_signed=transfer.opcode.is_signed)]
    words = [word and word._replace(guard=None) for word in words]
    if "d16" in one.name:
        set_half(waves, Operand(result.register, half=int("_hi" in one.name)), words[0])
    elif result.is_vector:
        for register, word in zip(result.registers, words, strict=True):
            waves.set_vector(register, word)
    elif result.register is not None:
        waves.set_scalars(result.register, [word and as_bits(word.values, word.unknown) for word in words])
    return None
