"""The ranges of a launch: from a GEMM's sizes, or from its code, or else the whole of each buffer that it is given."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from hipscope.tracer.agent.values.code import Code, Touched
from hipscope.tracer.agent.values.gemms import gemm_work
from hipscope.tracer.agent.values.launches import IntendedLaunch, Pointer
from hipscope.tracer.agent.values.memory import Buffer, Memory
from hipscope.tracer.agent.values.ranges import Range, Work
from hipscope.tracer.rocm.code.execution.launches import launch_of
from hipscope.tracer.rocm.code.footprints import Footprint, Reach
from hipscope.tracer.rocm.code.kernel import KernelCode, Mode
from hipscope.tracer.rocm.code.spans import Spans, Strided
from hipscope.tracer.rocm.kernels import Origin, is_from
from hipscope.tracer.tables.values import Outcome, RangeBasis, Use

_MOST_PIECES = 8
_LEAST_BEYOND_BYTES = 64 << 10
_READING, _WRITING = {Mode.READ, Mode.POLL, Mode.ATOMIC}, {Mode.WRITE, Mode.ATOMIC}


def launch_work(launch: IntendedLaunch, memory: Memory, code: Code) -> Work:
    if is_from(launch.name, Origin.TENSILE) and (work := gemm_work(launch, memory)):
        return work
    program = code.program(launch.kernel.code, launch.kernel.symbol)
    pointers = list(launch.pointers(memory, program.code if program else None))
    if not program:
        uses = {one: Use.READ if one.is_const else None for one in pointers}
        return _work(pointers, (_whole(one, one.buffer, use, uses) for one, use in uses.items() if one.buffer))
    uses = {one: use for one in pointers if (use := _use(program.code, one))}
    given = dict(enumerate(launch.values))
    touched = code.touched(program, launch_of(program.code, given, *launch.shape)) if launch.shape else None
    ranges = (each for one in uses for each in _of_pointer(one, uses, touched))
    return _work(uses, ranges, is_indirect=any(point.is_indirect for point in program.code.points.values()))


def _work(pointers: Iterable[Pointer], ranges: Iterable[Range], *, is_indirect: bool = False) -> Work:
    is_whole = not is_indirect and all(one.buffer for one in pointers)
    return Work(Outcome.WHOLE if is_whole else Outcome.PARTIAL, list(ranges))


def _use(code: KernelCode, pointer: Pointer) -> Use | None:
    modes = {point.mode for point in code.points.values() if pointer.offset in point.pointers}
    reads, writes = modes & _READING, modes & _WRITING
    return Use.UPDATE if reads and writes else Use.READ if reads else Use.WRITE if writes else None


def _whole(pointer: Pointer, buffer: Buffer, use: Use | None, uses: dict[Pointer, Use | None]) -> Range:
    """It has no one type if the launch uses it for several."""
    is_mixed = any(one.buffer is buffer and one.element != pointer.element for one in uses)
    place = Strided(buffer.start, buffer.end - buffer.start)
    return Range(place, use, RangeBasis.BUFFER, False, None if is_mixed else pointer.element, pointer.fields)


def _of_pointer(pointer: Pointer, uses: dict[Pointer, Use | None], touched: Touched | None) -> Iterator[Range]:
    if not (buffer := pointer.buffer):
        return
    grid = touched.grid if touched else Footprint({})
    read, written = (_reach(grid, pointer, buffer, modes) for modes in (_READING, _WRITING))
    if not touched or read.is_blind or written.is_blind:
        yield _whole(pointer, buffer, uses[pointer], uses)
        return
    is_shared = any(_may_stand_in(grid, one, pointer) for one in uses)
    blank = Range(Strided(0, 0), None, RangeBasis.CODE, False, None if is_shared else pointer.element, pointer.fields)
    reads, writes = (list(_pieces(blank, reach)) for reach in (read, written))
    yield from (one._replace(use=Use.READ) for one in reads if one not in writes)
    yield from (one._replace(use=Use.UPDATE if one in reads else Use.WRITE) for one in writes)
    if missed := _reach(touched.beyond, pointer, buffer, _WRITING).sure - written.possible:
        end = min(missed.first + max(written.possible.size_bytes, _LEAST_BEYOND_BYTES), buffer.end)
        rest = _places(Spans.between(missed.first, end) - written.possible)
        yield from (blank._replace(place=place, use=Use.BEYOND) for place in rest[:_MOST_PIECES])


def _may_stand_in(footprint: Footprint, other: Pointer, pointer: Pointer) -> bool:
    """An instruction may go through either, so the other's bytes may be among the pointer's."""
    is_rival = other.buffer is pointer.buffer and other.element != pointer.element
    return is_rival and any({other.offset, pointer.offset} <= set(point.pointers) for point in footprint.reaches)


def _reach(footprint: Footprint, pointer: Pointer, buffer: Buffer, modes: set[Mode]) -> Reach:
    points = footprint.reaches.items()
    own = (reach for point, reach in points if pointer.offset in point.pointers and point.mode in modes)
    return Reach.union(own).within(buffer.start, buffer.end)


def _places(spans: Spans) -> Sequence[Strided]:
    """One more than `_MOST_PIECES`, if there are more."""
    return list(islice(spans.strided(), _MOST_PIECES + 1))


def _pieces(blank: Range, reach: Reach) -> Iterator[Range]:
    spans = reach.possible
    if len(places := _places(spans)) > _MOST_PIECES:
        yield blank._replace(place=Strided(spans.first, spans.end - spans.first))
    else:
        is_sure = spans.size_bytes == reach.sure.size_bytes
        yield from (blank._replace(place=place, is_sure=is_sure) for place in places)
