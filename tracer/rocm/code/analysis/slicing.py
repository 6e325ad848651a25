"""Cuts a kernel down to the instructions that decide its addresses and branches.

What is left out is replaced by `forget`, so a mistake here can lose an address but never change one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from hipscope.tracer.rocm.code.analysis.modes import Modes
from hipscope.tracer.rocm.code.analysis.origins import ARGUMENTS, PRIVATE
from hipscope.tracer.rocm.code.flow import Block, Flow
from hipscope.tracer.rocm.code.instructions import Instruction, parse
from hipscope.tracer.rocm.code.kernel import Interface
from hipscope.tracer.rocm.code.listing import Line
from hipscope.tracer.rocm.code.opcodes import FORGET
from hipscope.tracer.rocm.code.operands import EXEC, STACK, VECTOR

Registers = int
"""A bit for each. That of `STACK` stands for all of the stack."""
_THE_STACK = 1 << STACK
_EVERYTHING = 2 * _THE_STACK - 1
_SCALARS = (1 << VECTOR) - 1
_EXEC = 3 << EXEC


@dataclass(frozen=True)
class Slice:
    lines: list[Line]
    deciding_words: frozenset[int] | None


@dataclass(frozen=True, slots=True)
class _Effect:
    line: Line
    writes: Registers
    reads: Registers
    """If its result is needed."""
    needs: Registers | None
    """What it reads in any case. None if it matters only for its result."""

    def is_kept(self, live_after: Registers) -> bool:
        return self.needs is not None or bool(self.writes & live_after)

    def live_before(self, live_after: Registers) -> Registers:
        for_result = self.reads if self.writes & live_after else 0
        return live_after & ~(self.writes & ~_THE_STACK) | for_result | (self.needs or 0)


def slice_of(flow: Flow, interface: Interface, modes: Modes) -> Slice:
    effects = {block: [_effect(line, interface, modes) for line in block.lines] for block in flow.blocks}
    live_in = _live_at_starts(effects)
    lines: list[Line] = []
    words: set[int] | None = {at for register, at in interface.preloaded.items() if live_in[flow.entry] >> register & 1}
    for block, own in effects.items():
        live = [_live_after(block, live_in)]
        for effect in reversed(own):
            live.append(effect.live_before(live[-1]))
        lines += _kept(own, live[::-1])
        for effect, after in zip(own, reversed(live[:-1]), strict=True):
            loaded = _argument_words(effect, after, modes)
            words = None if words is None or loaded is None else words | loaded if loaded else words
    return Slice(lines, None if words is None else frozenset(words))


@lru_cache(maxsize=1 << 16)
def _registers(numbers: frozenset[int]) -> Registers:
    return sum(1 << number for number in numbers if number < STACK)


def _effect(line: Line, interface: Interface, modes: Modes) -> _Effect:
    one: Instruction = parse(line.text, interface.lanes)
    writes, reads = _registers(one.writes), _registers(one.reads)
    if line.is_call or one.name == "s_setpc_b64":
        return _Effect(line, writes, reads, _EVERYTHING)
    if line.ends_block or one.writes_exec or one.opcode.is_unfollowed:
        return _Effect(line, writes, reads, reads)
    if not one.transfer:
        return _Effect(line, writes, reads, None)
    terms = _registers(frozenset(at for term in one.transfer.address for at in term.registers))
    if line.address in modes.addresses and modes.addresses[line.address].bases & PRIVATE:
        writes, reads = (writes | _THE_STACK, reads) if one.transfer.stored else (writes, reads | _THE_STACK)
    return _Effect(line, writes, reads, terms if line.address in modes.points else None)


def _live_after(block: Block, live_in: dict[int, Registers]) -> Registers:
    live = _EXEC
    for successor in block.successors:
        live |= live_in.get(successor, 0)
    return live


def _live_at_starts(effects: dict[Block, list[_Effect]]) -> dict[int, Registers]:
    live_in = {block.address: 0 for block in effects}
    predecessors: dict[int, list[Block]] = {}
    for block in effects:
        for successor in block.successors:
            predecessors.setdefault(successor, []).append(block)
    stale = dict.fromkeys(effects)
    while stale:
        block, _ = stale.popitem()
        live = _live_after(block, live_in)
        for effect in reversed(effects[block]):
            live = effect.live_before(live)
        if live != live_in[block.address]:
            live_in[block.address] = live
            stale.update(dict.fromkeys(predecessors.get(block.address, ())))
    return live_in


def _kept(effects: list[_Effect], live: list[Registers]) -> Iterator[Line]:
    """`live` has what is live before each effect, and after the last. Dead scalars go too: paths then merge quickly."""
    at = effects[0].line.address
    lost, held = 0, live[0]
    is_first = True
    for effect, after in zip(effects, live[1:], strict=True):
        if not effect.is_kept(after):
            lost |= effect.writes & ~_THE_STACK
            continue
        if effect.line.ends_block:
            lost |= held & _SCALARS & ~after & ~(effect.needs or 0)
        is_due = effect.line.ends_block or effect.writes & _EXEC or lost & effect.reads
        if (lost and is_due) or (is_first and effect.line.address != at):
            yield _forgetting(at, lost)
            lost = 0
        yield effect.line
        at, lost, held, is_first = effect.line.address, lost & ~effect.writes, held | effect.writes, False
    if not effects[-1].line.ends_block and ((lost := lost | held & _SCALARS & ~live[-1]) or is_first):
        yield _forgetting(at, lost)


def _forgetting(address: int, registers: Registers) -> Line:
    numbers = [number for number, bit in enumerate(reversed(f"{registers:b}")) if bit == "1"]
    return Line(address, f"{FORGET} {', '.join(f'r{number}' for number in numbers)}".strip())


def _argument_words(effect: _Effect, live_after: Registers, modes: Modes) -> set[int] | None:
    """Those that it loads and that are needed."""
    address, needed = modes.addresses.get(effect.line.address), effect.writes & live_after & ~_THE_STACK
    if not needed or not address or not address.bases & ARGUMENTS:
        return set()
    if address.argument_offsets is None:
        return None
    first = (effect.writes & -effect.writes).bit_length() - 1
    indices = [index for index in range(needed.bit_length() - first) if needed >> first + index & 1]
    return {offset + 4 * index & ~3 for offset in address.argument_offsets for index in indices}
