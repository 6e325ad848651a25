"""Decides which files, and which lines of them, are the same process."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import takewhile
from operator import attrgetter, or_
from typing import Any

import polars as pl

from hipscope.tracer.base.ranks import rank_in_name
from hipscope.tracer.link.timelines import TimedRecords, clock_offset, overlap, share_records, timeline
from hipscope.tracer.storage.part import Part
from hipscope.tracer.tables.events import PROCESSES
from hipscope.tracer.tables.shows import Shows

PID_IN_NAME = re.compile(r"_(\d{2,7})(?:\.(?:gz|zst|xz|bz2))?$")  # AMD_LOG_LEVEL_FILE's suffix
Facts = Mapping[str, Any]
"""A row of `processes`, or some of its columns."""
_NUMBERS = ("pid", "rank")
_STREAM_WORDS = re.compile(r"stderr|stdout|err|out", re.I)


@dataclass(eq=False)
class _Seen:
    """A process as one part knows it."""

    part: int
    file: str
    facts: dict[str, Any]
    rows: Part

    @cached_property
    def timeline(self) -> TimedRecords:
        return timeline(self.rows.scan, pl.col("process") == self.facts["process"])

    @property
    def has_runtime_log(self) -> bool:
        return self.facts["log_level"] is not None or self.is_recorded

    @property
    def is_recorded(self) -> bool:
        return Shows.RECORDS in Shows(self.facts["shows"] or 0)

    @property
    def is_profiled(self) -> bool:
        return bool(self.facts["profiled"])

    @property
    def rank(self) -> int | None:
        rank: int | None = self.facts["rank"]
        return rank

    @property
    def pid(self) -> int | None:
        """As stated, or else as the file's name suggests."""
        hint = PID_IN_NAME.search(self.file)
        return self.facts["pid"] or (int(hint[1]) if hint else None)


class _Groups:
    """Each is one process. A job has thousands, and a pid or a rank rules out most of them at once."""

    def __init__(self) -> None:
        self.all: list[list[_Seen]] = []
        self._places: dict[int, int] = {}
        self._with: defaultdict[tuple[str, int | None], set[int]] = defaultdict(set)

    def open_to(self, seen: _Seen) -> list[list[_Seen]]:
        stated = [name for name in _NUMBERS if seen.facts[name] is not None]
        choices = [(self._with[name, seen.facts[name]], self._with[name, None]) for name in stated]
        fewest = min(choices, key=lambda pair: len(pair[0]) + len(pair[1]), default=None)
        return [self.all[place] for place in sorted(fewest[0] | fewest[1])] if fewest else self.all

    def add(self, seen: _Seen, group: list[_Seen] | None) -> None:
        if group is None:
            self.all.append(group := [])
        place = self._places.setdefault(id(group), len(self.all) - 1)
        for name in _NUMBERS:
            if seen.facts[name] is not None or not group:
                self._with[name, None].discard(place)
                self._with[name, seen.facts[name]].add(place)
        group.append(seen)


def link_processes(parts: Sequence[Part]) -> tuple[list[dict[int, int]], pl.DataFrame]:
    """For each part, its processes' numbers in the run; and the run's `processes` table."""
    rows = (part.scan(PROCESSES) for part in parts)
    numbers, merged = link_facts(
        parts, [[] if own is None else own.collect().sort("process").to_dicts() for own in rows]
    )
    return numbers, pl.DataFrame(merged, PROCESSES.recorded_schema)


def link_facts(parts: Sequence[Part], facts: Sequence[Sequence[Facts]]) -> tuple[list[dict[int, int]], list[Facts]]:
    """The same, for rows of `processes` that are at hand."""
    found = _Groups()
    for seen in sorted(_all_seen(parts, facts), key=_precedence):
        found.add(seen, _group_for(seen, found.open_to(seen), len(found.all)))
    groups = sorted(found.all, key=lambda group: (group[0].rank is None, group[0].rank or 0))
    numbers: list[dict[int, int]] = [{} for _ in parts]
    rows: list[Facts] = []
    for number, group in enumerate(groups):
        merged: dict[str, Any] = {}
        for seen in reversed(group):
            numbers[seen.part][seen.facts["process"]] = number
            merged |= {name: value for name, value in seen.facts.items() if value is not None}
        rows.append(merged | {"process": number, "shows": reduce(or_, (seen.facts["shows"] or 0 for seen in group))})
    return numbers, rows


def _all_seen(parts: Sequence[Part], rows: Sequence[Sequence[Facts]]) -> list[_Seen]:
    found = []
    first_source = 0
    for index, part in enumerate(parts):
        for row in rows[index]:
            facts = dict.fromkeys(PROCESSES.recorded_schema) | dict(row)
            file = part.sources[facts["source"] or 0].file
            facts["source"] = (facts["source"] or 0) + first_source
            if facts["rank"] is None:
                facts["rank"] = rank_in_name(file)
            found.append(_Seen(index, file, facts, part))
        first_source += len(part.sources)
    return found


def _precedence(seen: _Seen) -> tuple[bool, ...]:
    """Runtime logs come first, then profiler files, then other output: of that, first what says whose it is."""
    is_output = not seen.has_runtime_log and not seen.is_profiled
    return (
        not seen.has_runtime_log,
        not seen.is_profiled,
        *(is_output and seen.facts[name] is None for name in _NUMBERS),
    )


def _group_for(seen: _Seen, groups: list[list[_Seen]], known_count: int) -> list[_Seen] | None:
    """The process that `seen` is more of."""
    fitting = [group for group in groups if all(_may_be_same(seen, other) for other in group)]
    for identity in (attrgetter("pid"), attrgetter("rank")):
        if (own := identity(seen)) is not None:
            same = [group for group in fitting if own in map(identity, group)]
            if len(same) == 1:
                return same[0]
    if seen.has_runtime_log or not fitting:
        return None
    if seen.is_profiled:
        shown = [group for group in fitting if any(not other.timeline.is_empty for other in group)]
        if len(shown) == 1:
            return shown[0]
        return fitting[0] if known_count == 1 else None
    likeness = [max(_likeness(seen, other) for other in group) for group in fitting]
    best = max(likeness)
    # Output that fits several processes equally well is not pinned on one of them.
    return fitting[likeness.index(best)] if likeness.count(best) == 1 else None


def _may_be_same(one: _Seen, other: _Seen) -> bool:
    for name in ("pid", "rank", "label", "host"):
        if None not in (one.facts[name], other.facts[name]) and one.facts[name] != other.facts[name]:
            return False
    if one.is_profiled and other.is_profiled:
        if one.part == other.part or not overlap(one.timeline, other.timeline):
            return False
        return (one.pid is not None and one.pid == other.pid) or share_records(one.timeline, other.timeline)
    if one.is_profiled and other.has_runtime_log and not other.timeline.is_empty:
        return clock_offset(other.timeline, one.timeline) is not None
    # With its log in a file, a process still prints level 0 to stderr. Two full logs are two processes or runs.
    return not all(seen.facts["log_level"] or seen.is_recorded for seen in (one, other))


def _likeness(one: _Seen, other: _Seen) -> int:
    """How far the files' names agree, as `job-3.out` and `job-3.err` do."""
    names = [_STREAM_WORDS.sub("", seen.file) for seen in (one, other)]
    shared = takewhile(lambda letters: letters[0] == letters[1], zip(*names, strict=False))
    return len(list(shared)) + (names[0] == names[1])
