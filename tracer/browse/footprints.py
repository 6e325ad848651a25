"""The bytes that one event touches through each of its pointers."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from hipscope.tracer.base.findings import Dim3
from hipscope.tracer.browse.byte_maps import stride_of
from hipscope.tracer.browse.events import Event
from hipscope.tracer.browse.integers import integers
from hipscope.tracer.browse.merging import event_list
from hipscope.tracer.browse.uses import uses
from hipscope.tracer.model.access.bounds import NO_END, party_of, with_bounds
from hipscope.tracer.model.access.code.bytes import bytes_in, bytes_of, look_near, witness_of
from hipscope.tracer.model.access.code.kernels import code_of
from hipscope.tracer.model.access.code.names import pointer_at
from hipscope.tracer.model.access.code.running import Runner, Seen
from hipscope.tracer.model.access.terms import Direction
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.code.execution.launches import Part
from hipscope.tracer.rocm.code.footprints import Footprint, Reach
from hipscope.tracer.rocm.code.kernel import Mode
from hipscope.tracer.rocm.code.running import footprints, groups_in_batch
from hipscope.tracer.rocm.code.spans import Spans
from hipscope.tracer.rocm.kernels import Origin, is_from

_WORK = 6_000_000
_MOST_POINTERS = 32
_AGREEING_SHARE = 0.8


@dataclass(frozen=True, eq=False)
class Touch:
    """What one pointer is used for, within its buffer."""

    access: Row
    """Of `with_bounds`."""
    name: str
    read: Reach
    written: Reach
    is_whole: bool
    """Otherwise not every workgroup was run, or only the pointer is known."""

    @property
    def sure(self) -> Spans:
        return self.read.sure | self.written.sure

    @property
    def possible(self) -> Spans:
        return self.read.possible | self.written.possible

    @property
    def is_blind(self) -> bool:
        return self.read.is_blind or self.written.is_blind

    def at_most(self, reach: Reach) -> Spans:
        """All that `read` or `written` may come to. Workgroups that were not run are taken to lie among the others."""
        if reach.is_blind or not (self.is_whole or self.possible):
            is_given = reach.is_blind or reach is self.read or self.access["direction"] != Direction.READ
            return Spans.between(self.access["address"], self.access["end"]) if is_given else Spans.NONE
        spans = reach.possible
        return spans if self.is_whole or not spans else Spans.between(spans.first, spans.end)


@per_run
def _order(run: Run) -> tuple[Sequence[int], Sequence[int]]:
    return integers(uses(run)["tick"]), integers(uses(run)["event"])


def rows_of(run: Run, event: Event) -> range:
    """Among `uses`. A call stands for its kernel if it has one only, and the runtime's own kernel for its call."""
    ticks, events = _order(run)
    first, end = bisect_left(ticks, event.tick), bisect_right(ticks, event.tick)
    own = range(bisect_left(events, event.id, first, end), bisect_right(events, event.id, first, end))
    stands_for = first < end and events[first] == events[end - 1] and event.tick in (event.id, events[first])
    return range(first, end) if stands_for else own


def accesses_of(run: Run, event: Event) -> list[Row]:
    rows = rows_of(run, event)[:_MOST_POINTERS]
    return with_bounds(run, uses(run).slice(rows.start, len(rows))).to_dicts()


def asked_by(run: Run, event: Event, address: int | None) -> Event:
    """For RCCL's kernel, the program's call that gave it that address. Any other event stands for itself."""
    if not is_from(event.name, Origin.COLLECTIVE):
        return event
    rows = [row for row in accesses_of(run, event) if address is None or row["start"] <= address < row["end"]]
    calls = filter(None, (event_list(run).get(row["since"]) for row in rows))
    return next((call for call in calls if call.name.startswith("nccl")), event)


@per_run
def _seen(_run: Run) -> dict[int, Seen]:
    return {}


class Toucher:
    """Runs code for one question, within a budget. A launch that it has run whole is remembered for the next."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.runner = Runner(run, _WORK / max(len(processes(run)), 1), _seen(run))

    def glance(self, access: Row) -> Touch:
        """From the corners of the grid."""
        self.runner.survey(filter(None, [access["shape"]]))
        own = bytes_of(self.runner, party_of(access))
        read = Reach.union([own[Mode.READ], own[Mode.POLL]])
        return Touch(access, self._name(access), read, own.written, own.has_all)

    def study(self, access: Row, address: int | None = None) -> Touch:
        """From the whole grid if that fits the budget, and else at least from the workgroups near `address`."""
        if not self.glance(access).is_whole and (shape := access["shape"]):
            self.runner.complete([shape])
            if self.runner.seen(shape).is_whole:
                _seen(self._run)[shape] = self.runner.seen(shape)
            elif address is not None:
                look_near(self.runner, party_of(access), list(Mode), address)
        return self.glance(access)

    def _name(self, access: Row) -> str:
        code = code_of(self._run, access["launch"]) if access["offset"] is not None else None
        named = pointer_at(code, access["offset"]) if code else None
        if access["role"] or not access["is_kernel"]:
            return access["role"] or ("src" if access["direction"] == Direction.READ else "dst")
        name = (named.name if named else "") or f"arg {access['position']}"
        return f"{name}+{access['offset'] - named.offset}" if named and access["offset"] > named.offset else name


def touches(run: Run, event: Event, address: int | None = None) -> list[Touch]:
    toucher = Toucher(run)
    return [toucher.study(access, address) for access in accesses_of(run, event)]


def line_touching(run: Run, event: Event, address: int) -> str:
    """The kernel's line that surely touches the address, by preference one that writes. Empty if none is found."""
    toucher = Toucher(run)
    for modes in ([Mode.WRITE, Mode.ATOMIC], [Mode.READ, Mode.POLL]):
        for access in accesses_of(run, event):
            anywhere = access | {"start": 0, "end": NO_END}
            touch = toucher.glance(anywhere)
            is_near = touch.at_most(touch.written if Mode.WRITE in modes else touch.read).within(address, address + 1)
            if is_near and (found := witness_of(toucher.runner, party_of(anywhere), modes, address)):
                return found.point.line
    return ""


def left_unwritten(run: Run, own: Sequence[Touch], expected: Dim3) -> dict[Touch, Spans]:
    """What the workgroups that a grid lacks would write, as far as the budget goes, and no other workgroup does."""
    written = [touch for touch in own if touch.access["shape"] and touch.written.sure]
    if not written:
        return {}
    runner, shape = Toucher(run).runner, written[0].access["shape"]
    launch, budget, found = runner.shapes.launch(shape), runner.share(), []
    whole = replace(launch, groups=expected)
    for start in range(0, whole.group_count, step := groups_in_batch(launch)):
        groups = whole.numbered(range(start, min(start + step, whole.group_count)))
        missing = groups[(groups >= launch.groups).any(axis=1)]
        found += footprints(runner.shapes.program(shape), [Part(launch, missing)], budget) if len(missing) else []
        if not budget.take(len(groups) / 100):
            break
    seen = Seen(Footprint.union(found)) if found else Seen()
    return {one: bytes_in(party_of(one.access), seen).written.sure - one.at_most(one.written) for one in written}


def tile_stride(run: Run, touch: Touch) -> int | None:
    """The distance between the rows that one workgroup of a 2D launch touches. Whole rows of tiles do not show it."""
    if not (shape := touch.access["shape"]) or not touch.sure:
        return None
    runner = Toucher(run).runner
    launch = runner.shapes.launch(shape)
    if launch.block[1] < 2:
        return None
    found = footprints(runner.shapes.program(shape), [Part(launch, launch.numbered(range(1)))], runner.share())
    own = bytes_in(party_of(touch.access), Seen(Footprint.union(found)))
    return stride_of([own.written.sure, own[Mode.READ].sure])


def stated_stride(run: Run, process: int, buffer: int) -> int | None:
    """The leading dimension that nearly all copies and products give the buffer. A workspace or a pool has none."""
    strides = uses(run).filter(pl.col("rows") > 1, process=process, buffer=buffer)["stride_bytes"].drop_nulls()
    usual: int | None = strides.mode().sort().item(0) if len(strides) else None
    return usual if usual and (strides == usual).sum() >= _AGREEING_SHARE * len(strides) else None
