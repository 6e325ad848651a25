"""The second pass: the bytes that workgroups touch, on a launch's real arguments."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import prod

from hipscope.tracer.rocm.code.execution.batches import Batch
from hipscope.tracer.rocm.code.execution.budget import Budget, OverBudget
from hipscope.tracer.rocm.code.execution.launches import Launch, Part
from hipscope.tracer.rocm.code.execution.program import Program
from hipscope.tracer.rocm.code.execution.touches import MOST_PARTS, Key, Touches
from hipscope.tracer.rocm.code.footprints import OVER_BUDGET, Footprint, Reach
from hipscope.tracer.rocm.code.kernel import UnreadableCode

_LANES_OF_BATCH = 1 << 16
_COST_OF_BATCH, _COST_OF_REACH = 300, 6


def footprints(program: Program, parts: Sequence[Part], budget: Budget) -> list[Footprint]:
    pieces: list[list[Footprint]] = [[] for _ in parts]
    for batch in _batches(parts):
        reaches, gap = run_batch(program, [piece for _, piece in batch], budget, program.code.points.__getitem__)
        for at, (index, _) in enumerate(batch):
            own = {point: each[at] for point, each in reaches.items() if any(each[at])}
            pieces[index].append(Footprint(own, gap))
    return [Footprint.union(own) for own in pieces]


def run_batch(
    program: Program, parts: Sequence[Part], budget: Budget, key: Callable[[int], Key]
) -> tuple[dict[Key, list[Reach]], str]:
    """For each `key` of an instruction's address, each part's reach; and the gap."""
    if budget.left <= 0:
        return {}, OVER_BUDGET
    batch = Batch(program.code, parts)
    touches, gap = Touches(batch, key, budget), ""
    try:
        budget.spend(_COST_OF_BATCH + _COST_OF_REACH * len(parts) * len({*program.code.points.values()}))
        program.run(batch, touches, budget)
    except OverBudget:
        gap = OVER_BUDGET
    except UnreadableCode as error:
        gap = str(error)
    return dict(touches.reaches(len(parts))), gap


def groups_in_batch(launch: Launch) -> int:
    return min(max(_LANES_OF_BATCH // max(prod(launch.block), 64), 1), MOST_PARTS)


def _batches(parts: Sequence[Part]) -> Iterator[list[tuple[int, Part]]]:
    """Pieces of the parts, with their numbers."""
    alike: defaultdict[object, list[tuple[int, Part]]] = defaultdict(list)
    for index, part in enumerate(parts):
        alike[part.launch.block, part.launch.is_known].append((index, part))
    for own in alike.values():
        most = groups_in_batch(own[0][1].launch)
        batch: list[tuple[int, Part]] = []
        room = most
        for index, part in own:
            for start in range(0, len(part.groups), most):
                piece = Part(part.launch, part.groups[start : start + most])
                if len(piece.groups) > room:
                    yield batch
                    batch, room = [], most
                batch.append((index, piece))
                room -= len(piece.groups)
        if batch:
            yield batch
