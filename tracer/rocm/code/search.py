"""Looks for a workgroup that touches given bytes, in a grid too large to run whole."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hipscope.tracer.base.findings import Dim3
from hipscope.tracer.rocm.code.execution.budget import Budget
from hipscope.tracer.rocm.code.execution.formulas import Numbers
from hipscope.tracer.rocm.code.execution.launches import Launch, Part
from hipscope.tracer.rocm.code.execution.program import Program
from hipscope.tracer.rocm.code.kernel import AccessPoint
from hipscope.tracer.rocm.code.running import footprints, run_batch
from hipscope.tracer.rocm.code.spans import Spans

_WAYS = 24
Wanted = Callable[[AccessPoint], bool]


@dataclass(frozen=True)
class Witness:
    """A workgroup, and an instruction with which it surely touches some bytes."""

    group: Dim3
    point: AccessPoint
    spans: Spans


def witness_among(program: Program, part: Part, wanted: Wanted, target: Spans, budget: Budget) -> Witness | None:
    """The first of the part's workgroups that surely touches `target`."""
    groups = part.groups
    while len(groups) > 1:
        shares = np.array_split(groups, min(_WAYS, len(groups)))
        touched = _touched(program, part.launch, shares, wanted, budget)
        groups = next((share for share, own in zip(shares, touched, strict=True) if own & target), groups[:0])
    reaches = run_batch(program, [Part(part.launch, groups)], budget, int)[0] if len(groups) else {}
    for address, (reach,) in reaches.items():
        if wanted(point := program.code.points[address]) and (spans := reach.sure & target):
            return Witness(tuple(groups[0].tolist()), point, spans)
    return None


def groups_near(program: Program, launch: Launch, wanted: Wanted, address: int, budget: Budget) -> Numbers:
    """The workgroups that come closest to `address`, if addresses rise or fall along each axis of the grid."""
    axes = _axes_by_spread(program, launch, wanted, budget)
    shape = [launch.groups[axis] for axis in axes]

    def at(numbers: Numbers) -> Numbers:
        return np.stack(np.unravel_index(numbers, shape), axis=1)[:, np.argsort(axes)]

    first, last = 0, launch.group_count - 1
    while last - first >= _WAYS and budget.left > 0:
        numbers = np.linspace(first, last, _WAYS).astype(np.int64)
        touched = _touched(program, launch, at(numbers)[:, np.newaxis], wanted, budget)
        best = int(np.argmin([_distance_below(own, address) for own in touched]))
        first, last = int(numbers[max(best - 1, 0)]), int(numbers[min(best + 1, _WAYS - 1)])
    return at(np.arange(first, min(last + 1, first + _WAYS)))


def _touched(program: Program, launch: Launch, shares: Numbers, wanted: Wanted, budget: Budget) -> list[Spans]:
    found = footprints(program, [Part(launch, share) for share in shares], budget)
    return [Spans.union(reach.sure for point, reach in one.reaches.items() if wanted(point)) for one in found]


def _axes_by_spread(program: Program, launch: Launch, wanted: Wanted, budget: Budget) -> list[int]:
    """The one that moves addresses furthest comes first."""
    ends = np.vstack([np.zeros(3, np.int64), np.diag(np.array(launch.groups) // 2)])
    origin, *others = _touched(program, launch, ends[:, np.newaxis], wanted, budget)
    spreads = [abs(own.first - origin.first) if own and origin else axis for axis, own in enumerate(others)]
    return sorted(range(3), key=spreads.__getitem__, reverse=True)


def _distance_below(spans: Spans, address: int) -> float:
    below = int(np.searchsorted(spans.starts, address, "right"))
    return max(address + 1 - int(spans.ends[below - 1]), 0) if below else math.inf
