"""The bytes that some of a launch's workgroups touch."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from hipscope.tracer.rocm.code.kernel import AccessPoint
from hipscope.tracer.rocm.code.spans import Spans

OVER_BUDGET = "it takes more than the budget allows"


class Reach(NamedTuple):
    """Where some instructions go."""

    sure: Spans = Spans.NONE
    """Their addresses, and every condition before them, are known."""
    unsure: Spans = Spans.NONE
    """Touched or not, by the data."""
    is_blind: bool = False
    """They may also go to addresses that come from data."""
    is_surely_blind: bool = False
    early: Spans = Spans.NONE
    """Those of `sure` whose old contents are read before the workgroup has written anything."""

    @property
    def possible(self) -> Spans:
        return self.sure | self.unsure

    def within(self, start: int, end: int) -> "Reach":
        sure = self.sure.within(start, end)
        early = sure if self.early is self.sure else self.early.within(start, end)
        return self._replace(sure=sure, unsure=self.unsure.within(start, end), early=early)

    @staticmethod
    def union(reaches: Iterable["Reach"]) -> "Reach":
        parts = list(reaches)
        if len(parts) == 1:
            return parts[0]
        sure, unsure, is_blind, is_surely_blind, early = zip(Reach(), *parts, strict=True)
        all_sure = Spans.union(sure)
        all_early = all_sure if all(map(operator.is_, sure, early)) else Spans.union(early)
        return Reach(all_sure, Spans.union(unsure), any(is_blind), any(is_surely_blind), all_early)


@dataclass(frozen=True, eq=False)
class Footprint:
    reaches: Mapping[AccessPoint, Reach]
    """Points that differ only in their lines are one."""
    gap: str = ""
    """Why the workgroups were not run to their ends. What they touched before still holds."""

    @staticmethod
    def union(footprints: Iterable["Footprint"]) -> "Footprint":
        parts = list(footprints)
        if len(parts) == 1:
            return parts[0]
        points = dict.fromkeys(point for part in parts for point in part.reaches)
        reaches = {
            point: Reach.union(part.reaches[point] for part in parts if point in part.reaches) for point in points
        }
        return Footprint(reaches, next((part.gap for part in parts if part.gap), ""))
