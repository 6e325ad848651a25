"""The first pass: for each instruction that touches memory, which of the kernel's pointers it may go through.

It errs wide, so it can rule an access out and never shows that one happens.
"""

import heapq
from collections import defaultdict
from dataclasses import dataclass
from itertools import filterfalse

from hipscope.tracer.rocm.code.analysis.origins import ARGUMENTS, GLOBAL, PRIVATE, RUNTIME, SHARED, Mark, OriginSpace
from hipscope.tracer.rocm.code.analysis.tracing import Address, State, trace, trace_transfer
from hipscope.tracer.rocm.code.flow import Flow, Order, Place
from hipscope.tracer.rocm.code.instructions import Instruction, parse
from hipscope.tracer.rocm.code.kernel import AccessPoint, Given, Interface, Mode, UnreadableCode
from hipscope.tracer.rocm.code.operands import PRIVATE_BASE, SHARED_BASE

_MOST_STEPS = 2_000_000


@dataclass(frozen=True)
class Modes:
    points: dict[int, AccessPoint]
    addresses: dict[int, Address]
    """Also of the instructions that touch no buffer."""
    may_wait: bool
    waits_on_global: bool
    global_modes: frozenset[Mode]
    runtime_waits: set[int]
    """The instructions that wait on the runtime's own memory, for the host's answer or the rest of the grid."""
    callees: dict[int, set[int]]
    """By the address of each call."""


def modes_of(flow: Flow, interface: Interface) -> Modes:
    walk = _Walk(interface)
    walk.run(flow.start)
    points, may_wait, waits_on_global, global_modes, runtime_waits = {}, False, False, set(), set()
    for line in (line for block in flow.blocks for line in block.lines if line.address in walk.addresses):
        one, address = parse(line.text, interface.lanes), walk.addresses[line.address]
        is_in_wait = line.address in walk.repeated and _may_wait(one, address)
        if is_in_wait and address.bases == RUNTIME and not address.pointers:
            runtime_waits.add(line.address)
        may_wait |= is_in_wait and line.address not in runtime_waits
        waits_on_global |= is_in_wait and bool(address.bases & GLOBAL)
        if one.transfer and address.bases & GLOBAL:
            global_modes.add(one.transfer.mode)
        if (transfer := one.transfer) and (address.pointers or address.is_indirect):
            granule_bytes = max(transfer.opcode.size_bytes or 0, 4) if transfer.opcode.space == "s" else 4
            pointers = tuple(sorted(address.pointers))
            points[line.address] = AccessPoint(
                transfer.mode, pointers, address.is_indirect, is_in_wait, granule_bytes, transfer.opcode.is_exchange
            )
    addresses, callees = dict(walk.addresses), dict(walk.callees)
    return Modes(points, addresses, may_wait, waits_on_global, frozenset(global_modes), runtime_waits, callees)


def _may_wait(one: Instruction, address: Address) -> bool:
    mode = one.transfer and one.transfer.mode
    return mode is Mode.POLL or (mode is Mode.ATOMIC and bool(one.results) and not address.compares_loaded)


class _Walk:
    """Forward data flow, in which each register holds a set of origins."""

    def __init__(self, interface: Interface) -> None:
        self._interface = interface
        self.space = OriginSpace(interface)
        self.addresses: defaultdict[int, Address] = defaultdict(Address)
        self.repeated: set[int] = set()
        """Those of `addresses` that are in a loop."""
        self.callees: defaultdict[int, set[int]] = defaultdict(set)
        self._steps = 0

    def run(self, start: Place) -> None:
        states = {start.identity: self._first_state()}
        queued: dict[tuple[Order, ...], Place] = {start.order: start}
        orders = [start.order]
        while orders:
            place = queued.pop(heapq.heappop(orders))
            state = dict(states[place.identity])
            for following in self._through(place, state):
                known = states.get(following.identity)
                if known is None:
                    states[following.identity] = dict(state)
                if (known is None or _join(known, state)) and following.order not in queued:
                    queued[following.order] = following
                    heapq.heappush(orders, following.order)

    def _first_state(self) -> State:
        given = self._interface.given
        pairs = {SHARED_BASE: SHARED, PRIVATE_BASE: PRIVATE}
        whose = {
            Given.STACK_DESCRIPTOR: PRIVATE,
            Given.PACKET: RUNTIME,
            Given.QUEUE: RUNTIME,
            Given.ARGUMENTS: ARGUMENTS,
        }
        pairs |= {given[what]: origin for what, origin in whose.items() if what in given}
        state = {first + half: origin for first, origin in pairs.items() for half in (0, 1)}
        if Given.ARGUMENTS in given:
            state[given[Given.ARGUMENTS]] = self.space.mark(Mark.ARGUMENTS_AT, 0)
        return state | {register: self.space.word(offset) for register, offset in self._interface.preloaded.items()}

    def _through(self, place: Place, state: State) -> list[Place]:
        self._steps += len(place.block.lines) + len(state) // 8
        if self._steps > _MOST_STEPS:
            raise UnreadableCode("it is too long to follow")
        for line in place.block.lines:
            one = parse(line.text, self._interface.lanes)
            if one.opcode.is_unfollowed:
                raise UnreadableCode("it has an instruction that is not known")
            if one.transfer:
                trace_transfer(self.space, state, one, one.transfer, self.addresses[line.address])
                self.repeated.update([line.address] * place.is_in_loop)
            elif one.results and line.is_call:
                return self._call(place, state, one)
            elif one.results:
                trace(self.space, state, one)
        return place.successors()

    def _call(self, place: Place, state: State, one: Instruction) -> list[Place]:
        entries = [source.integer for source in one.sources if source.integer is not None]
        entries += [at for register in one.reads for at in self.space.numbers(state.get(register, 0), Mark.IMAGE_AT)]
        if not entries:
            raise UnreadableCode("it calls a function through a pointer")
        self.callees[place.block.lines[-1].address].update(entries)
        for register in one.writes:
            state.pop(register, None)
        return [place.call(entry) for entry in entries]


def _join(known: State, more: State) -> bool:
    """Whether that added anything."""
    differing = filterfalse(known.items().__contains__, more.items())
    added = {cell: known.get(cell, 0) | origins for cell, origins in differing if origins & ~known.get(cell, 0)}
    known.update(added)
    return bool(added)
