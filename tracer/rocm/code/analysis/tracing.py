"""What one instruction does to the origins of the registers, and where its address comes from."""

from dataclasses import dataclass, field

from hipscope.tracer.rocm.code.analysis.derivations import Derivation, How, derivations
from hipscope.tracer.rocm.code.analysis.origins import (
    ARGUMENTS,
    GLOBAL,
    GOT,
    MEMORY,
    PRIVATE,
    RUNTIME,
    SHARED,
    Mark,
    Origins,
    OriginSpace,
    union,
)
from hipscope.tracer.rocm.code.instructions import Instruction, Transfer
from hipscope.tracer.rocm.code.opcodes import ADDRESS, GOT_ADDRESS
from hipscope.tracer.rocm.code.operands import STACK

State = dict[int, Origins]
"""By register. Past the stack's words come the lanes that hold scalars, and before 0 two more cells."""
_ANYWHERE_ON_STACK = -1
"""What was stored at a place on the stack that is not known."""
_ALL_ON_STACK = -2
_LANES = 1 << 30
_BASES = MEMORY | SHARED | PRIVATE | RUNTIME | GLOBAL | GOT | ARGUMENTS


@dataclass
class Address:
    """All that is known of where one instruction goes."""

    pointers: set[int] = field(default_factory=set)
    bases: Origins = 0
    argument_offsets: set[int] | None = field(default_factory=set)
    """Where it loads from the argument block. None if that varies."""
    compares_loaded: bool = False
    """It swaps if memory holds what was loaded before, which updates a value and takes no lock."""

    @property
    def is_indirect(self) -> bool:
        return bool(self.bases & MEMORY) or not (self.pointers or self.bases)


def trace(space: OriginSpace, state: State, one: Instruction) -> None:
    if one.name in ("v_writelane_b32", "v_readlane_b32") and len(one.sources) > 1:
        _trace_lane(space, state, one)
    elif one.name in (ADDRESS, GOT_ADDRESS) and one.sources:
        place = space.mark(Mark.IMAGE_AT, one.sources[0].integer or 0)
        state.update(
            zip(one.results[0].registers, (place, GLOBAL) if one.name == ADDRESS else (GOT, GOT), strict=False)
        )
    elif one.name.startswith("ds_") and not one.name.startswith(("ds_permute", "ds_bpermute", "ds_swizzle")):
        state.update(dict.fromkeys(one.writes, MEMORY))
    else:
        for register, origins in [(each.register, _derived(space, state, each)) for each in derivations(one)]:
            if origins:
                state[register] = origins
            elif register in state:
                del state[register]


def _derived(space: OriginSpace, state: State, derivation: Derivation) -> Origins:
    terms = [state.get(source, 0) for source in derivation.sources]
    if not any(terms):
        return 0
    if derivation.how is How.SUM:
        return space.sum(terms, derivation.constant)
    if derivation.how is How.DIFFERENCE:
        return (
            0
            if len(terms) > 1 and terms[0] & space.declared and terms[1] & space.declared
            else space.sum(terms[:1], None)
        )
    return union(terms) & (space.declared | SHARED | PRIVATE if derivation.how is How.MANGLED else -1)


def _trace_lane(space: OriginSpace, state: State, one: Instruction) -> None:
    """A compiler that runs out of scalar registers keeps them in the lanes of a vector one."""
    result, lane = one.results[0].register or 0, one.sources[1].integer
    given = state.get(one.sources[0].register or 0, 0) if one.sources[0].registers else 0
    if one.name == "v_readlane_b32":
        holders = space.numbers(given, Mark.LANES_OF)
        lanes = range(64) if lane is None else [lane]
        state[result] = (
            union(state.get(_LANES + 64 * at + each, 0) for at in holders for each in lanes) if holders else given
        )
    elif lane is None:
        state[result] = state.get(result, 0) | given
    else:
        state[_LANES + 64 * result + lane] = given
        state[result] = state.get(result, 0) | space.mark(Mark.LANES_OF, result)


def trace_transfer(space: OriginSpace, state: State, one: Instruction, transfer: Transfer, address: Address) -> None:
    base = transfer.base
    low, high = (state.get(register, 0) for register in base.registers[:2]) if base and base.registers else (0, 0)
    pointers = space.pointers(low, high)
    bases = PRIVATE if transfer.opcode.space == "scratch" else high & _BASES & (low | ~MEMORY)
    address.pointers.update(pointers)
    address.bases |= bases
    stored = [state.get(register, 0) for register in transfer.stored.registers] if transfer.stored else []
    address.compares_loaded |= "cmpswap" in one.name and bool(stored) and bool(stored[-1] & MEMORY)
    loaded = dict.fromkeys(one.results[0].registers if one.results else (), _loaded_through(bool(pointers), bases))
    if bases & ARGUMENTS:
        _load_arguments(space, transfer, low, loaded, address)
    if bases & PRIVATE:
        _use_stack(state, transfer, stored, loaded)
    state.update(loaded)


def _loaded_through(has_pointers: bool, bases: Origins) -> Origins:
    from_buffer = has_pointers or not bases or bases & (MEMORY | GLOBAL | SHARED)
    return (MEMORY if from_buffer else 0) | (GLOBAL if bases & GOT else 0) | bases & RUNTIME


def _load_arguments(space: OriginSpace, transfer: Transfer, low: Origins, loaded: State, address: Address) -> None:
    terms = [term.integer for term in transfer.address if term is not transfer.base]
    places = space.numbers(low, Mark.ARGUMENTS_AT)
    if None in terms or low & ARGUMENTS or not places:
        address.argument_offsets = None
        for register in loaded if transfer.is_of_words else ():
            loaded[register] |= space.any_word
        return
    offsets = [place + transfer.offset + sum(filter(None, terms)) for place in places]
    if address.argument_offsets is not None:
        address.argument_offsets.update(offsets)
    for index, register in enumerate(loaded):
        loaded[register] |= space.union([offset + 4 * index for offset in offsets])


def _use_stack(state: State, transfer: Transfer, stored: list[Origins], loaded: State) -> None:
    is_fixed = all(term.number == 0 for term in transfer.address if term.width < 4)
    slot = STACK + transfer.offset // 4
    for index, origins in enumerate(stored):
        state[_ALL_ON_STACK] = state.get(_ALL_ON_STACK, 0) | origins
        if is_fixed and transfer.is_of_words:
            state[slot + index] = origins
        else:
            state[_ANYWHERE_ON_STACK] = state.get(_ANYWHERE_ON_STACK, 0) | origins
    for index, register in enumerate(loaded):
        cells = (slot + index, _ANYWHERE_ON_STACK) if is_fixed else (_ALL_ON_STACK,)
        loaded[register] |= union(state.get(cell, 0) for cell in cells)
