"""Follows NaNs, or infinities, from step to step, back to where each came from."""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import islice
from typing import Literal, NamedTuple

import polars as pl

from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.model.values.arguments import nan_arguments
from hipscope.tracer.model.values.steps import Step, steps_in_order
from hipscope.tracer.model.values.table import values
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rocm.elements import FLOAT_BYTES
from hipscope.tracer.tables.values import RangeBasis

Special = Literal["nans", "infinities"]
_MOST_WRITES_SEARCHED = 512
_UNSURE_BYTES = 2048
"""`unchanged_bytes` can fall short by a KiB at either end of what was written."""
_HOSTS = ("pinned", "managed")


class Source(Enum):
    COMPUTED = auto()
    UPLOADED = auto()
    GIVEN = auto()
    """It was among the kernel's arguments."""
    UNTYPED = auto()
    """A step wrote it from inputs of no known type, or where no type was known or no values were taken."""
    UNSEEN = auto()
    """No step wrote it, and yet the memory has changed. The host can have, or a kernel that loads its pointers."""
    FILLED = auto()
    UNWRITTEN = auto()


@dataclass(eq=False)
class Origin:
    source: Source
    step: Step | None
    seen: Row | None = None
    """The first row of `values` that showed any from here."""
    readers: set[int] = field(default_factory=set)
    """Their calls."""
    spread: list[Row] = field(default_factory=list)
    """An output of each later step that passed them on."""
    download: Row | None = None
    is_absorbed: bool = False
    """The last step that read them gave only numbers."""


class _Write(NamedTuple):
    row: Row
    origin: Origin | None
    """None if it was seen to hold none."""


@per_run
def origins(run: Run, special: Special) -> list[Origin]:
    """In the order in which they showed."""
    if not values(run).select((pl.col(special) > 0).any()).item():
        return []
    follower = _Follower(special, nan_arguments(run) if special == "nans" else ())
    for step in steps_in_order(run):
        follower.follow(step)
    return follower.found


def _end(row: Row) -> int:
    return int(row["address"] + (row["rows"] - 1) * (row["stride_bytes"] or 0) + row["size_bytes"])


def _holds(row: Row, address: int) -> bool:
    offset = address - row["address"]
    return row["address"] <= address < _end(row) and offset % (row["stride_bytes"] or 1) < row["size_bytes"]


def _is_unchanged(row: Row) -> bool:
    return bool(row["unchanged_bytes"] == row["size_bytes"] * row["rows"])


class _Follower:
    def __init__(self, special: Special, given_one: Container[int]) -> None:
        self._special, self._given_one = special, given_one
        self._writes: defaultdict[tuple[int, int], dict[object, _Write]] = defaultdict(dict)
        self.found: list[Origin] = []

    def follow(self, step: Step) -> None:
        shown = [self._shown_by(row) for row in step.inputs if row[self._special]]
        hidden = [write.origin for row in step.inputs if not row["type"] for write in islice(self._under(row), 1)]
        carried = min([*shown, *(one for one in hidden if one and one.seen)], key=_is_harmless, default=None)
        gives_numbers = bool(step.outputs) and all(row["type"] and not row[self._special] for row in step.outputs)
        for origin in shown:
            origin.readers.add(step.call)
            origin.is_absorbed = gives_numbers
        if step.action is not Action.COPY:
            self._computed(step, carried)
        elif step.outputs:
            self._note(step.outputs[0], carried or self._copied(step))
        elif shown:
            shown[0].download = shown[0].download or step.inputs[0]

    def _copied(self, step: Step) -> Origin | None:
        if not step.inputs:
            return Origin(Source.UPLOADED, step)
        earlier = next(self._under(step.inputs[0]), None)
        return earlier.origin if earlier else Origin(Source.UNWRITTEN, None)

    def _computed(self, step: Step, carried: Origin | None) -> None:
        if bad := next(filter(lambda row: self._has_own(row, is_carried=bool(carried)), step.outputs), None):
            if carried:
                carried.spread.append(bad)
            else:
                carried = self._seen(Origin(self._source(step, bad), step), bad)
            carried.download = carried.download or (bad if bad["buffer_kind"] in _HOSTS else None)
        for row in step.outputs:
            if row[self._special] == 0:
                self._note(row, None)
            elif row[self._special] is None and not _is_unchanged(row):
                self._note(
                    row, carried or Origin(Source.FILLED if step.action is Action.FILL else Source.UNTYPED, step)
                )
            elif self._has_own(row, is_carried=bool(carried)):
                self._note(row, carried)

    def _source(self, step: Step, bad: Row) -> Source:
        if step.action is Action.FILL or self._fills(step, bad):
            return Source.FILLED
        if step.event in self._given_one:
            return Source.GIVEN
        return Source.UNTYPED if step.inputs and not any(row["type"] for row in step.inputs) else Source.COMPUTED

    def _has_own(self, row: Row, *, is_carried: bool) -> bool:
        """What a step has left as it was is not its own."""
        count, old = row[self._special] or 0, row[f"old_{self._special}"] or 0
        is_all_new = row["basis"] == RangeBasis.CODE and row["unchanged_bytes"] == 0
        return count > old or (count > 0 and row["is_sure"] and (is_carried or is_all_new))

    def _fills(self, step: Step, row: Row) -> bool:
        """A kernel that reads nothing, and writes only NaNs. One alone, inside a buffer, is no fill."""
        if self._special != "nans" or step.inputs:
            return False
        nan_bytes, size_bytes = row["nans"] * FLOAT_BYTES.get(row["type"], 0), row["size_bytes"] * row["rows"]
        if row["is_sure"]:
            return bool(nan_bytes == size_bytes and (row["nans"] > 1 or row["buffer_offset"] == 0))
        others_bytes = size_bytes - (row.get("unchanged_bytes") or 0) - nan_bytes
        return bool(others_bytes < min(nan_bytes, _UNSURE_BYTES) or step.event in self._given_one)

    def _shown_by(self, row: Row) -> Origin:
        address = row["first_nan"] if self._special == "nans" else None
        writes = self._under(row)
        write = next((one for one in writes if (_holds(one.row, address) if address else one.origin)), None)
        origin = write.origin if write else None
        if origin is None:
            origin = Origin(Source.UNSEEN if write or row["buffer_kind"] in _HOSTS else Source.UNWRITTEN, None)
            self._note(row, origin)
        elif not origin.seen and origin.source is Source.UNTYPED and origin.step:
            origin.source = Source.FILLED if self._fills(origin.step, row) else Source.UNTYPED
        return self._seen(origin, row)

    def _seen(self, origin: Origin, row: Row) -> Origin:
        if not origin.seen:
            origin.seen = row
            self.found.append(origin)
        return origin

    def _under(self, row: Row) -> Iterator[_Write]:
        """The writes that reach into it, the latest first."""
        latest = islice(reversed(self._writes[row["process"], row["buffer"]].values()), _MOST_WRITES_SEARCHED)
        return (one for one in latest if one.row["address"] < _end(row) and row["address"] < _end(one.row))

    def _note(self, row: Row, origin: Origin | None) -> None:
        writes, place = self._writes[row["process"], row["buffer"]], (row["address"], row["size_bytes"], row["rows"])
        writes.pop(place, None)
        writes[place] = _Write(row, origin)


def _is_harmless(origin: Origin) -> bool:
    return origin.source in (Source.FILLED, Source.UNWRITTEN)
