"""The bytes of an access, from its stated range or from its kernel's code."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

from hipscope.tracer.model.access.bounds import Party
from hipscope.tracer.model.access.code.running import Runner, Seen
from hipscope.tracer.model.access.terms import Direction
from hipscope.tracer.rocm.code.execution.formulas import Numbers
from hipscope.tracer.rocm.code.execution.launches import Part
from hipscope.tracer.rocm.code.footprints import Reach
from hipscope.tracer.rocm.code.kernel import AccessPoint, Mode
from hipscope.tracer.rocm.code.running import footprints, run_batch
from hipscope.tracer.rocm.code.search import Wanted, Witness, groups_near, witness_among
from hipscope.tracer.rocm.code.spans import Spans
from hipscope.tracer.rocm.kernels import Origin

_MOST_STATED_SPANS = 1 << 20
_MOST_GROUPS_SEARCHED = 1 << 16
_WORK_OF_PARTY, _WORK_OF_SPAN = 40, 0.03


@dataclass(frozen=True, eq=False)
class Bytes:
    """Within the access's buffer."""

    reaches: dict[Mode, Reach]
    has_all: bool
    """Nothing is missing but what is blind."""
    is_blurred: bool = False
    """What is blind may be another pointer's."""

    def __getitem__(self, mode: Mode) -> Reach:
        return self.reaches.get(mode) or Reach()

    @cached_property
    def is_blind(self) -> bool:
        return any(reach.is_blind for reach in self.reaches.values())

    @cached_property
    def possible(self) -> Spans:
        return Spans.union(reach.possible for reach in self.reaches.values())

    @cached_property
    def hull(self) -> range:
        return range(self.possible.first, self.possible.end) if self.possible else range(0)

    @property
    def written(self) -> Reach:
        return Reach.union([self[Mode.WRITE], self[Mode.ATOMIC]])


def bytes_of(runner: Runner, party: Party) -> Bytes:
    """As far as the runner has looked."""
    runner.budget.take(_WORK_OF_PARTY)
    if party.shape is not None:
        return bytes_in(party, runner.seen(party.shape))
    repeats = [(party.rows or 1, party.stride_bytes or 0), (party.layers or 1, party.layer_bytes or 0)]
    count = repeats[0][0] * repeats[1][0]
    has_all = party.rows is not None and (
        count == 1 or (count <= _MOST_STATED_SPANS and runner.budget.take(_WORK_OF_SPAN * count))
    )
    spans = Spans.repeated(party.address, party.size_bytes or 0, *repeats if has_all else ())
    mode = Mode.READ if party.direction == Direction.READ else Mode.WRITE
    spans = spans.within(party.start, party.end)
    return Bytes({mode: Reach(spans, early=spans if mode is Mode.READ else Spans.NONE)}, has_all)


def bytes_in(party: Party, seen: Seen) -> Bytes:
    found: dict[Mode, list[Reach]] = {}
    is_blurred = False
    for point, reach in seen.footprint.reaches.items():
        if party.offset in point.pointers:
            own = reach.within(party.start, party.end)
            if reads_padding(point, party.origin):
                own = Reach(unsure=own.possible, is_blind=own.is_blind)
            is_blurred |= own.is_blind and (len(point.pointers) > 1 or point.is_indirect)
            found.setdefault(point.mode, []).append(own)
    return Bytes({mode: Reach.union(own) for mode, own in found.items()}, seen.is_whole, is_blurred)


def reads_padding(point: AccessPoint, origin: int | None) -> bool:
    """Tensile's kernels load what lies between a matrix's columns, and do not use it."""
    return origin == Origin.TENSILE and point.mode in (Mode.READ, Mode.POLL)


def _going_through(party: Party, modes: Collection[Mode]) -> Wanted:
    def is_wanted(point: AccessPoint) -> bool:
        return party.offset in point.pointers and point.mode in modes

    return is_wanted


def look_near(runner: Runner, party: Party, modes: Collection[Mode], address: int) -> None:
    """Makes the runner learn what the workgroups do that come closest to `address`."""
    if party.shape is not None and not runner.seen(party.shape).has_all_groups and runner.budget.left > 0:
        program, launch, budget = runner.shapes.program(party.shape), runner.shapes.launch(party.shape), runner.share()
        near = Part(launch, groups_near(program, launch, _going_through(party, modes), address, budget))
        runner.learn(party.shape, footprints(program, [near], budget)[0])


def has_narrow_store(runner: Runner, party: Party, most_bytes: int) -> bool:
    """Whether an instruction may write no more than that through the pointer: in all, or for a workgroup of several."""
    if party.shape is None:
        return False
    program, launch = runner.shapes.program(party.shape), runner.shapes.launch(party.shape)
    reaches, gap = run_batch(program, [Part(launch, launch.corners)], runner.share(), int)
    wanted = _going_through(party, (Mode.WRITE, Mode.ATOMIC))
    sizes = [own.possible.size_bytes for at, (own,) in reaches.items() if wanted(program.code.points[at]) and any(own)]
    groups = len(launch.corners) if launch.thread_count > launch.group_count else 1
    return bool(gap) or min(sizes, default=0) <= groups * most_bytes


def witness_of(runner: Runner, party: Party, modes: Collection[Mode], address: int) -> Witness | None:
    """A workgroup that surely touches `address` through the party's pointer."""
    if party.shape is None:
        return None
    program, launch, budget = runner.shapes.program(party.shape), runner.shapes.launch(party.shape), runner.share()
    wanted, spans = _going_through(party, modes), Spans.between(address, address + 1)
    tries: tuple[Callable[[], Numbers], ...] = (
        lambda: launch.corners,
        lambda: groups_near(program, launch, wanted, address, budget),
        lambda: launch.numbered(range(min(launch.group_count, _MOST_GROUPS_SEARCHED))),
    )
    found = (witness_among(program, Part(launch, groups()), wanted, spans, budget) for groups in tries)
    return next(filter(None, found), None)
