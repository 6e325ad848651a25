"""A running process's machine code, and the bytes that it touches on a launch's arguments."""

from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hipscope.tracer.rocm.code.execution.budget import Budget
from hipscope.tracer.rocm.code.execution.launches import Launch, Part
from hipscope.tracer.rocm.code.execution.program import Program
from hipscope.tracer.rocm.code.extraction import Extractor
from hipscope.tracer.rocm.code.files.code_objects import CodeObject
from hipscope.tracer.rocm.code.files.debug_info import Allowance
from hipscope.tracer.rocm.code.files.disassembler import Disassembler
from hipscope.tracer.rocm.code.footprints import Footprint
from hipscope.tracer.rocm.code.kernel import UnreadableCode
from hipscope.tracer.rocm.code.running import footprints, groups_in_batch
from hipscope.tracer.storage.code import SAVED_CODE

_WORK = 200_000
_MOST_LAUNCHES_KEPT = 1 << 14


class Touched(NamedTuple):
    grid: Footprint
    beyond: Footprint
    """Of the first workgroup past the grid's end, along each axis that it has."""


class Code:
    def __init__(self, recording: Path, runtime_folders: list[Path]) -> None:
        self._folder = recording / SAVED_CODE
        self._disassembler, self._allowance = Disassembler(runtime_folders), Allowance()
        self._extractor = lru_cache(8)(self._new_extractor)
        self.program = cache(self._new_program)
        self.touched = lru_cache(_MOST_LAUNCHES_KEPT)(_touched)

    def close(self) -> None:
        self._disassembler.close()

    def _new_extractor(self, digest: str) -> Extractor:
        return Extractor(CodeObject((self._folder / digest).read_bytes()), self._disassembler, self._allowance)

    def _new_program(self, digest: str | None, symbol: str) -> Program | None:
        with suppress(OSError, UnreadableCode):
            return Program(self._extractor(digest).kernel(symbol)) if digest else None
        return None


def _touched(program: Program, launch: Launch) -> Touched | None:
    """None if the grid takes too long, as its first batch shows."""
    budget, size, found = Budget(_WORK), groups_in_batch(launch), []
    for start in range(0, launch.group_count, size):
        groups = launch.numbered(range(start, min(start + size, launch.group_count)))
        found += footprints(program, [Part(launch, groups)], budget)
        done = start + len(groups)
        if found[-1].gap or (_WORK - budget.left) * launch.group_count > _WORK * done:
            return None
    axes = [axis for axis in range(3) if axis == 0 or launch.groups[axis] * launch.block[axis] > 1]
    (beyond,) = footprints(program, [Part(launch, np.diag(launch.groups)[axes])], Budget(_WORK))
    return Touched(Footprint.union(found), beyond)
