"""Workgroups that run side by side: of one kernel and one size, but of any launches."""

from collections.abc import Sequence
from math import prod

import numpy as np

from hipscope.tracer.rocm.code.execution import regions
from hipscope.tracer.rocm.code.execution.formulas import Bits, Numbers, compact
from hipscope.tracer.rocm.code.execution.launches import PACKET_BYTES, Part
from hipscope.tracer.rocm.code.execution.waves import Waves
from hipscope.tracer.rocm.code.execution.words import Word, as_lanes, some
from hipscope.tracer.rocm.code.kernel import Given, KernelCode
from hipscope.tracer.rocm.code.operands import EXEC, PRIVATE_BASE, SHARED_BASE, TRAP, VECTOR
from hipscope.tracer.rocm.code.targets import FAMILIES


class Batch:
    def __init__(self, code: KernelCode, parts: Sequence[Part]) -> None:
        interface, self._constants = code.interface, code.constants
        self._interface, self._block = interface, parts[0].launch.block
        self._groups = np.concatenate([part.groups for part in parts]).astype(np.uint32)
        self.part: Numbers = np.repeat(np.arange(len(parts)), [len(part.groups) for part in parts]).reshape(-1, 1, 1)
        """Which of the parts each workgroup is of."""
        self._words = np.array([np.frombuffer(part.launch.arguments, np.uint32) for part in parts])
        is_known = np.array([np.frombuffer(part.launch.is_known, bool) for part in parts])
        self._is_known = np.append(is_known.all(axis=0), False)
        self._is_uniform = (self._words == self._words[0]).all(axis=0)
        self.shape = (len(self._groups), -(-prod(self._block) // interface.lanes), interface.lanes)

    def argument(self, index: Numbers) -> Word | None:
        """A word of the argument block or the packet."""
        index = np.minimum(index, len(self._is_known) - 1).astype(np.intp)
        if not index.ndim:
            if not self._is_known[index]:
                return None
            return Word(self._words[0 if self._is_uniform[index] else self.part, index])
        values = self._words[self.part, np.minimum(index, len(self._is_uniform) - 1)]
        return Word(values, some(as_lanes(~self._is_known[index])))

    def constant(self, address: Numbers) -> Word | None:
        return None if address.ndim or address not in self._constants else Word(np.uint32(self._constants[address]))

    def first_waves(self) -> Waves:
        lanes = self._interface.lanes
        threads = np.arange(self.shape[1] * lanes, dtype=np.uint32).reshape(1, -1, lanes)
        width, height, _ = self._block
        ids: list[Numbers] = [threads % width, threads // width % height, threads // (width * height)][
            : self._interface.thread_axes
        ]
        if FAMILIES[self._interface.target].packs_thread_ids:
            ids = [sum(own << 10 * axis for axis, own in enumerate(ids))]
        on = compact(as_lanes(threads < prod(self._block)))
        scalars = self._given() | {EXEC: np.uint32(on), EXEC + 1: np.uint32(on >> 32)}
        for register, offset in self._interface.preloaded.items():
            if word := self.argument(np.intp(offset // 4)):
                scalars[register] = word.values
        return Waves(lanes, scalars, {VECTOR + axis: Word(own) for axis, own in enumerate(ids)})

    def _given(self) -> dict[int, Bits]:
        x, y, z = (compact(self._groups[:, axis].reshape(-1, 1, 1).copy()) for axis in range(3))
        given = {
            Given.STACK_DESCRIPTOR: (0, regions.PRIVATE),
            Given.PACKET: (4 * len(self._is_uniform) - PACKET_BYTES, regions.ARGUMENT_BLOCK),
            Given.ARGUMENTS: (0, regions.ARGUMENT_BLOCK),
            Given.STACK_OFFSET: (0,),
            Given.GROUP_X: (x,),
            Given.GROUP_Y: (y,),
            Given.GROUP_Z: (z,),
        }
        starts = {register: given.get(what, ()) for what, register in self._interface.given.items()}
        starts |= {SHARED_BASE: (0, regions.SHARED), PRIVATE_BASE: (0, regions.PRIVATE)}
        if FAMILIES[self._interface.target].has_group_ids_in_trap_registers:
            starts |= {TRAP + 7: (y | z << 16,), TRAP + 9: (x,)}
        return {
            first + index: np.uint32(value) for first, values in starts.items() for index, value in enumerate(values)
        }
