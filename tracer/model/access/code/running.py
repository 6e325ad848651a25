"""Runs launches' code as far as a budget goes, once for each shape."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import polars as pl

from hipscope.tracer.base.findings import Dim3
from hipscope.tracer.model.access.code.kernels import codes
from hipscope.tracer.model.access.code.pointers import shapes
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.code.execution.budget import Budget
from hipscope.tracer.rocm.code.execution.launches import Launch, Part, launch_of
from hipscope.tracer.rocm.code.execution.program import Program
from hipscope.tracer.rocm.code.footprints import OVER_BUDGET, Footprint
from hipscope.tracer.rocm.code.running import footprints, groups_in_batch
from hipscope.tracer.tables.events import KERNEL_ARGS
from hipscope.tracer.tables.schema import BLOCK, GROUPS

_SURVEY_WORK = 1_000_000
_WHOLE_GRIDS_WORK = 400_000
_WORK_OF_LAUNCH = 60
_MOST_THREADS_SURVEYED = 1 << 13
"""A launch of up to this many is surveyed whole."""
_MOST_GROUPS_ON_EDGES = 1 << 12
_LAUNCHES_AT_ONCE = 256
_LARGEST_SHARE = 1 / 3


@dataclass(frozen=True, eq=False)
class Seen:
    """What is known of the bytes of one shape."""

    footprint: Footprint = Footprint({}, OVER_BUDGET)  # noqa: RUF009
    has_all_groups: bool = False

    @property
    def is_whole(self) -> bool:
        return self.has_all_groups and not self.footprint.gap


class Shapes:
    """Each shape's program and launch, made when it is first asked for."""

    def __init__(self, run: Run) -> None:
        self._programs = [Program(code) for code in codes(run).kernels]
        self.table = shapes(run).filter(pl.col("launch") == pl.col("shape"))
        given = run.recorded(KERNEL_ARGS).join(self.table.lazy(), on="launch", how="semi")
        listed = given.group_by("launch").agg("position", "value", "data").collect()
        self._rows = self.table.join(listed, on="launch", how="left", maintain_order="left")
        self._numbers: dict[int, int] = dict(self.table.select("shape", "number").iter_rows())
        self._launches: dict[int, Launch] = {}

    def program(self, shape: int) -> Program:
        return self._programs[self._numbers[shape]]

    def number(self, shape: int) -> int:
        return self._numbers[shape]

    def launch(self, shape: int) -> Launch:
        if shape not in self._launches:
            self._launches[shape] = self.launch_with(shape, None)
        return self._launches[shape]

    def launch_with(self, shape: int, groups: Dim3 | None) -> Launch:
        """On another grid, or its own."""
        row = self._rows.row(self._rows["shape"].search_sorted(shape), named=True)
        values = zip(row["position"] or (), row["value"] or (), row["data"] or (), strict=True)
        given = {position: _bytes_of(value, data) for position, value, data in values}
        own_groups, block = (tuple(row[name] for name in names) for names in (GROUPS, BLOCK))
        return launch_of(self.program(shape).code, given, groups or own_groups, block)


def _bytes_of(value: int | None, data: str | None) -> bytes:
    try:
        return (
            bytes.fromhex(data[: len(data) & ~1])
            if data
            else b""
            if value is None
            else value.to_bytes(8, "little", signed=True)
        )
    except ValueError:
        return b""


@per_run
def all_shapes(run: Run) -> Shapes:
    return Shapes(run)


def budget_for(run: Run, work: float) -> Budget:
    """Each question has its own, so that its answer does not depend on which others are asked."""
    return Budget(math.inf if run.code_options.is_thorough else work * max(len(processes(run)), 1))


class Runner:
    """Learns more of some shapes than `known` has."""

    def __init__(self, run: Run, work: float, known: Mapping[int, Seen]) -> None:
        self.shapes, self.budget = all_shapes(run), budget_for(run, work)
        self._most_at_once = self.budget.left * _LARGEST_SHARE
        self.known = dict(known)

    def seen(self, shape: int) -> Seen:
        return self.known.get(shape) or Seen()

    def share(self) -> Budget:
        """So that one long kernel leaves something for the others."""
        return self.budget.share(self._most_at_once)

    def survey(self, wanted: Iterable[int]) -> None:
        """Runs the corners of their grids. Kernels share the budget equally, and those with few shapes go first."""
        new = sorted((shape for shape in set(wanted) if self.seen(shape).footprint.gap == OVER_BUDGET), key=self._order)
        by_kernel = sorted((list(own) for _, own in groupby(new, self.shapes.number)), key=len)
        for done, own in enumerate(by_kernel):
            share = self.budget.share(min(3 * self.budget.left / (len(by_kernel) - done), self._most_at_once))
            for start in range(0, len(own), _LAUNCHES_AT_ONCE):
                if share.take(_WORK_OF_LAUNCH * len(some := own[start : start + _LAUNCHES_AT_ONCE])):
                    self._run({shape: _surveyed(self.shapes.launch(shape)) for shape in some}, share)

    def complete(self, wanted: Iterable[int], share: float = 1) -> None:
        """Runs their whole grids, the smallest first, with that share of what is left of the budget."""
        budget = self.budget.share(share * self.budget.left)
        new = [shape for shape in set(wanted) if not self.seen(shape).footprint.gap and not self.seen(shape).is_whole]
        small = {shape for shape in new if _is_one_batch(self.shapes.launch(shape))}
        for _, own in groupby(sorted(small, key=self._order), self.shapes.number):
            self._run({shape: _all_of(self.shapes.launch(shape)) for shape in own}, budget.share(self._most_at_once))
        for shape in sorted(set(new) - small, key=lambda shape: (self.shapes.launch(shape).thread_count, shape)):
            self._complete_large(shape, budget.share(self._most_at_once))

    def run_edges(self, shape: int) -> bool:
        """Whether the budget reached."""
        launch = self.shapes.launch(shape)
        if sum(launch.groups) > _MOST_GROUPS_ON_EDGES:
            return False
        (found,) = footprints(self.shapes.program(shape), [Part(launch, launch.edges)], self.share())
        self.learn(shape, found)
        return not found.gap

    def learn(self, shape: int, more: Footprint, *, has_all_groups: bool = False) -> None:
        seen = self.seen(shape)
        if has_all_groups and not more.gap:
            self.known[shape] = Seen(more, True)
        elif not seen.is_whole:
            reaches = Footprint.union([seen.footprint, more]).reaches if seen.footprint.reaches else more.reaches
            self.known[shape] = Seen(Footprint(reaches, seen.footprint.gap and more.gap))

    def _order(self, shape: int) -> tuple[int, int]:
        return self.shapes.number(shape), shape

    def _run(self, parts: Mapping[int, Part], budget: Budget) -> None:
        distinct = {part.launch: part for part in parts.values()}
        program = self.shapes.program(next(iter(parts)))
        found = dict(zip(distinct, footprints(program, list(distinct.values()), budget), strict=True))
        for shape, part in parts.items():
            self.learn(shape, found[part.launch], has_all_groups=len(part.groups) == part.launch.group_count)

    def _complete_large(self, shape: int, share: Budget) -> None:
        """It gives up as soon as the batches so far show that the rest would not fit."""
        launch = self.shapes.launch(shape)
        starts: Sequence[int] = range(0, launch.group_count, groups_in_batch(launch))
        allowed, found = share.left, []
        for done, start in enumerate(starts):
            if allowed <= 0 or (done and (allowed - share.left) / done * len(starts) > allowed):
                break
            groups = launch.numbered(range(start, min(start + groups_in_batch(launch), launch.group_count)))
            found += footprints(self.shapes.program(shape), [Part(launch, groups)], share)
        if found:
            self.learn(shape, Footprint.union(found), has_all_groups=len(found) == len(starts))


def _is_one_batch(launch: Launch) -> bool:
    return launch.group_count <= groups_in_batch(launch)


def _all_of(launch: Launch) -> Part:
    return Part(launch, launch.numbered(range(launch.group_count)))


def _surveyed(launch: Launch) -> Part:
    return _all_of(launch) if launch.thread_count <= _MOST_THREADS_SURVEYED else Part(launch, launch.corners)


@per_run
def surveys(run: Run) -> Mapping[int, Seen]:
    """What the corners of each launch's grid touch. Corners are witnesses, and no bounds."""
    runner = Runner(run, _SURVEY_WORK, {})
    runner.survey(runner.shapes.table["shape"])
    return runner.known


@per_run
def whole_grids(run: Run) -> Mapping[int, Seen]:
    """`surveys`, and all workgroups of as many launches as the budget allows."""
    runner = Runner(run, _WHOLE_GRIDS_WORK, surveys(run))
    runner.complete(runner.shapes.table["shape"], share=1 / 2)
    return runner.known
