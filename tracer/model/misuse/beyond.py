"""What the workgroups past the end of a grid would write, had they been launched."""

from collections.abc import Collection, Sequence
from itertools import groupby

import numpy as np

from hipscope.tracer.base.findings import Dim3
from hipscope.tracer.model.access.bounds import NO_END, Party
from hipscope.tracer.model.access.code.bytes import bytes_in, bytes_of
from hipscope.tracer.model.access.code.running import Runner, Seen
from hipscope.tracer.model.misuse.writers import may_be_written
from hipscope.tracer.rocm.code.execution.launches import Part
from hipscope.tracer.rocm.code.footprints import Footprint
from hipscope.tracer.rocm.code.kernel import Given, KernelCode
from hipscope.tracer.rocm.code.running import footprints
from hipscope.tracer.rocm.code.spans import Spans
from hipscope.tracer.rocm.code.targets import FAMILIES

_WAYS = 16
_MOST_THREADS = 1 << 30
_GROUP_IDS = (Given.GROUP_X, Given.GROUP_Y, Given.GROUP_Z)


class NextGroups:
    def __init__(self, runner: Runner, shapes: Collection[int]) -> None:
        """Runs the first missing workgroup along each axis, with up to half of the budget."""
        self._runner = runner
        self.unfinished: set[int] = set()
        """The shapes that may be short, and for which the budget ran out."""
        self._next: dict[int, dict[int, Footprint]] = {}
        budget = runner.budget.share(runner.budget.left / 2)
        surveyed = [shape for shape in shapes if not runner.seen(shape).footprint.gap]
        by_kernel = groupby(
            sorted(surveyed, key=lambda shape: (runner.shapes.number(shape), shape)), runner.shapes.number
        )
        for own in sorted((list(own) for _, own in by_kernel), key=len):
            asked = [(shape, axis) for shape in own for axis in self._axes(shape)]
            parts = [self._part(shape, axis, runner.shapes.launch(shape).groups[axis]) for shape, axis in asked]
            self._next |= {shape: {} for shape in own}
            for (shape, axis), found in zip(
                asked, footprints(runner.shapes.program(own[0]), parts, budget), strict=True
            ):
                self._next[shape][axis] = found

    def has_run(self, shape: int) -> bool:
        return shape in self._next and not any(one.gap for one in self._next[shape].values())

    def missing(self, party: Party) -> tuple[Dim3, Spans] | None:
        """The grid that the kernel's own bounds call for, and some bytes that only its further workgroups write."""
        shape = party.shape or 0
        needed, spans = list(self._runner.shapes.launch(shape).groups), Spans.NONE
        for axis, footprint in self._next[shape].items():
            new = self._unwritten(party, axis, footprint) - spans  # two axes may lead to the same work
            if new and (count := self._needed(party, axis)):
                (last,) = self._at(shape, axis, [count - 1])
                needed[axis], spans = count, spans | new | self._unwritten(party, axis, last)
        return ((needed[0], needed[1], needed[2]), spans) if spans else None

    def _unwritten(self, party: Party, axis: int, footprint: Footprint) -> Spans:
        """The rows of a grid that is too narrow have their gaps between those that it does write.

        If it cannot be run whole, its edges stand for it.
        """
        runner, shape, spans = self._runner, party.shape or 0, _written(party, footprint)
        if not (spans := spans - bytes_of(runner, party).written.possible) or spans - may_be_written(runner, party):
            return spans and spans - may_be_written(runner, party)
        runner.complete([shape], share=1 / 4)
        if runner.seen(shape).is_whole or bytes_of(runner, party).written.is_blind:
            return spans - may_be_written(runner, party)
        if runner.run_edges(shape):
            return spans - bytes_of(runner, party).written.possible
        self.unfinished.update([shape] * bool(self._needed(party, axis)))
        return Spans.NONE

    def _axes(self, shape: int) -> list[int]:
        interface = self._runner.shapes.program(shape).code.interface
        has_all = FAMILIES[interface.target].has_group_ids_in_trap_registers
        return [axis for axis, given in enumerate(_GROUP_IDS) if has_all or given in interface.given]

    def _part(self, shape: int, axis: int, index: int) -> Part:
        shapes, group = self._runner.shapes, np.eye(3, dtype=np.int64)[axis : axis + 1] * index
        launch = shapes.launch(shape)
        if _asks_for_remainder(shapes.program(shape).code):
            x, y, z = np.maximum(launch.groups, group[0] + 1).tolist()
            launch = shapes.launch_with(shape, (x, y, z))
        return Part(launch, group)

    def _at(self, shape: int, axis: int, indices: Sequence[int]) -> list[Footprint]:
        parts = [self._part(shape, axis, index) for index in indices]
        found = footprints(self._runner.shapes.program(shape), parts, self._runner.share())
        self.unfinished.update(shape for one in found if one.gap)
        return found

    def _needed(self, party: Party, axis: int) -> int | None:
        """The first workgroup that the kernel's bounds stop. None if none is, or it overruns the buffer before."""
        shape = party.shape or 0
        launch = self._runner.shapes.launch(shape)
        working, idle = launch.groups[axis], None
        indices = [
            working + step
            for step in (1, 2, *(4**power for power in range(1, 14)))
            if (working + step) * launch.block[axis] < _MOST_THREADS
        ]
        while indices:
            for index, footprint in zip(indices, self._at(shape, axis, indices), strict=True):
                anywhere = bytes_in(party._replace(start=0, end=NO_END), Seen(footprint)).written
                if (
                    footprint.gap
                    or anywhere.is_blind
                    or anywhere.sure.within(party.start, party.end) is not anywhere.sure
                ):
                    return None
                if not anywhere.possible:
                    idle = index
                    break
                working = index
            indices = list(range(working + 1, idle, -(-(idle - working) // _WAYS))) if idle else []
        return idle


def _asks_for_remainder(code: KernelCode) -> bool:
    """As code at -O0 does. It takes that, which is 0, for the size of any workgroup past the grid's end."""
    words = {one.offset & ~3 for one in code.interface.arguments if one.kind.startswith("hidden_remainder")}
    return not words.isdisjoint(code.deciding_words or words)


def _written(party: Party, footprint: Footprint) -> Spans:
    return bytes_in(party, Seen(footprint)).written.sure
