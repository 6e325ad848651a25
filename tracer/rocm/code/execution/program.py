"""Runs a batch through a kernel's blocks."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np

from hipscope.tracer.rocm.code.execution import regions
from hipscope.tracer.rocm.code.execution.batches import Batch
from hipscope.tracer.rocm.code.execution.branching import branched, drop_finished_rounds
from hipscope.tracer.rocm.code.execution.budget import Budget
from hipscope.tracer.rocm.code.execution.formulas import compact, ever, is_any
from hipscope.tracer.rocm.code.execution.memory import transferring
from hipscope.tracer.rocm.code.execution.merging import merged
from hipscope.tracer.rocm.code.execution.reading import reader
from hipscope.tracer.rocm.code.execution.steps import step_of
from hipscope.tracer.rocm.code.execution.touches import Touches
from hipscope.tracer.rocm.code.execution.waves import Waves
from hipscope.tracer.rocm.code.flow import Block, Flow, Order, Place
from hipscope.tracer.rocm.code.instructions import Instruction, parse
from hipscope.tracer.rocm.code.kernel import KernelCode, UnreadableCode
from hipscope.tracer.rocm.code.listing import Line, from_text
from hipscope.tracer.rocm.code.targets import FAMILIES

# What things cost, in a budget's units.
_BLOCK, _SCALAR_STEP, _VECTOR_STEP, _LANE_OF_STEP, _FIRST_VISIT_OF_STEP = 20, 6, 15, 0.001, 25
_GUARDED_TIMES = 4


@dataclass(frozen=True)
class _Compiled:
    steps: list[Callable[[Waves, Batch, Touches[Any]], None]]
    vector_steps: int
    last: Instruction


class Program:
    def __init__(self, code: KernelCode) -> None:
        self.code = code
        self._flow: Flow | None = None
        self._compiled: dict[Block, _Compiled] = {}

    def run(self, batch: Batch, touches: Touches[Any], budget: Budget) -> None:
        """Raises `OverBudget` or `UnreadableCode` where it cannot go on. `touches` has what came before."""
        try:
            with np.errstate(all="ignore"):
                self._walk(batch, touches, budget)
        except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError) as error:
            raise UnreadableCode("an instruction has operands that make no sense") from error

    def _walk(self, batch: Batch, touches: Touches[Any], budget: Budget) -> None:
        self._flow = self._flow or Flow(from_text(self.code.listing), self.code.interface.entry)
        start = self._flow.start
        waiting: dict[tuple[Order, ...], tuple[Place, Waves]] = {start.order: (start, batch.first_waves())}
        orders = [start.order]
        vector_step = _VECTOR_STEP + _LANE_OF_STEP * prod(batch.shape)
        while orders:
            place, waves = waiting.pop(heapq.heappop(orders))
            block = self._compile(place.block, budget)
            work = _BLOCK + _SCALAR_STEP * len(block.steps) + vector_step * block.vector_steps
            budget.spend(work * (_GUARDED_TIMES if waves.guard else 1))
            if waves.rounds:
                drop_finished_rounds(place, waves)
            for step in block.steps:
                step(waves, batch, touches)
            for following, own in _following(place, waves, block.last):
                if following.order in waiting:
                    budget.spend(vector_step * len(own.vectors) + _SCALAR_STEP * len(own.scalars))
                    own = merged(waiting[following.order][1], own)
                else:
                    heapq.heappush(orders, following.order)
                waiting[following.order] = following, own

    def _compile(self, block: Block, budget: Budget) -> _Compiled:
        if block not in self._compiled:
            budget.spend(_FIRST_VISIT_OF_STEP * len(block.lines))
            steps = [self._step(line) for line in block.lines if not line.ends_block]
            vector_steps = sum(not line.text.startswith(("s_", "forget")) for line in block.lines)
            self._compiled[block] = _Compiled(
                steps, vector_steps, parse(block.lines[-1].text, self.code.interface.lanes)
            )
        return self._compiled[block]

    def _step(self, line: Line) -> Callable[[Waves, Batch, Touches[Any]], None]:
        one = parse(line.text, self.code.interface.lanes)
        if one.opcode.is_unfollowed:
            raise UnreadableCode("it has an instruction that is not known")
        if one.transfer is None:
            step = step_of(one, FAMILIES[self.code.interface.target])
            return lambda waves, _batch, _touches: step(waves)
        transfer, is_point = transferring(one, one.transfer), line.address in self.code.points
        return lambda waves, batch, touches: transfer(
            waves, batch, partial(touches.add, line.address) if is_point else None
        )


def _following(place: Place, waves: Waves, last: Instruction) -> list[tuple[Place, Waves]]:
    if last.name.startswith("s_cbranch"):
        return branched(place, waves, last.name.removeprefix("s_cbranch_"))
    if last.opcode.is_unfollowed:
        raise UnreadableCode("it has an instruction that is not known")
    if last.name == "s_trap" and is_any(waves.possible_lanes):
        raise UnreadableCode("it may stop at a trap")
    if place.block.lines[-1].is_call:
        entry = _callee(waves, last)
        waves.forget(last.writes)
        return [(place.call(entry), waves)]
    return [(following, waves) for following in place.successors()]


def _callee(waves: Waves, call: Instruction) -> int:
    if (entry := call.sources[0].integer) is not None:
        return entry
    target = reader(call.sources[0], "U")(waves)
    if target and (target.any_unknown is None or not is_any(target.any_unknown * ever(waves.path))):
        addresses, are_here = np.broadcast_arrays(target.numbers, ever(waves.path))
        if not (address := compact(addresses[are_here])).ndim and address >> 32 == regions.IMAGE:
            return int(np.uint32(address))
    raise UnreadableCode("it calls a function through a pointer")
