"""What an event reads and writes in each buffer, and what two events have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from hipscope.tracer.browse.byte_maps import ByteMap, Mark
from hipscope.tracer.browse.events import Event
from hipscope.tracer.browse.footprints import Touch, stated_stride, tile_stride
from hipscope.tracer.browse.pointees import pointee
from hipscope.tracer.model.access.bounds import NO_END
from hipscope.tracer.model.access.terms import verb
from hipscope.tracer.model.objects import naming
from hipscope.tracer.rocm.code.spans import Spans
from hipscope.views.explorer.ink import Line, Span
from hipscope.views.explorer.pictures.byte_map import BufferMap
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.widgets.sheet import Drawing, Page

_NOTHING = "This is no kernel, copy or fill whose pointers the input shows."
_NO_CODE = "`hipscope record` keeps kernels’ code, which says what they do with a pointer."
_LEAST_ROWS, _MOST_ROWS = 6, 24


@dataclass(frozen=True)
class Wrong:
    """The bytes that a finding is about."""

    meaning: str
    by_buffer: Mapping[int | None, Spans]


@dataclass(frozen=True)
class _Section:
    heading: Line
    link: Link | None
    captions: list[tuple[Span, str]]
    picture: BufferMap | None

    def draw(self, page: Page, most_rows: int) -> None:
        page.add(*self.heading, link=self.link)
        for name, text in self.captions:
            page.text(text, first=name)
        if self.picture:
            self.picture.draw(page, most_rows - 1 - len(self.captions))


def bytes_of_event(snapshot: Snapshot, event: Event, touches: Sequence[Touch], wrong: Wrong | None = None) -> Drawing:
    """The buffer that is wrong comes first, and then those that it writes."""
    faults = wrong.by_buffer if wrong else {}
    by_buffer: dict[int | None, list[Touch]] = {}
    for touch in sorted(touches, key=lambda one: (one.access["buffer"] not in faults, not one.written.possible)):
        by_buffer.setdefault(touch.access["buffer"], []).append(touch)
    sections = []
    for buffer, own in by_buffer.items():
        width = min(max(len(touch.name) for touch in own), 16)
        captions = [((f"  {touch.name[-width:]:{width}}  ", "bold"), _caption(touch)) for touch in own]
        tracks = [(touch.name, _marks(touch, Mark.READ, Mark.WRITTEN)) for touch in own]
        tracks += [("", {Mark.WRONG: faults[buffer]})] if faults.get(buffer) else []
        sections.append(_section(snapshot, event, own[0], captions, tracks, wrong.meaning if wrong else ""))
    matrices = sum(bool(one.picture and one.picture.cells.area.rows > 1) for one in sections)
    lacks_code = any(
        touch.access["is_kernel"] and not touch.access["shape"] and not touch.possible for touch in touches
    )

    def draw(page: Page) -> None:
        for number, section in enumerate(sections):
            if number and page.height > 12:
                page.gap()
            share = page.height // max(matrices, 1) - 1 if not wrong else page.height if number == 0 else 0
            section.draw(page, min(max(share, _LEAST_ROWS + len(section.captions)), _MOST_ROWS))
        if lacks_code or not sections:
            page.text(_NO_CODE if lacks_code else _NOTHING, "dim")

    return draw


def bytes_of_race(snapshot: Snapshot, event: Event, first: Sequence[Touch], second: Sequence[Touch]) -> Drawing | None:
    """Of the two sides' pointers into one buffer. None if the bytes of neither are known."""
    if not first or not second or not any(touch.possible for touch in (*first, *second)):
        return None
    captions, tracks = [], []
    for letter, mark, own, others in (("A", Mark.FIRST, first, second), ("B", Mark.SECOND, second, first)):
        meeting = [one for one in own if any(_may_conflict(one, other) for other in others)] or own
        captions += [((f"  {letter} ", "bold"), f"{_caption(touch)}, through {_pointer(touch)}") for touch in meeting]
        marks = [_marks(touch, mark, mark) for touch in own]
        tracks.append((letter, {one: Spans.union(each[one] for each in marks) for one in (mark, Mark.MAYBE)}))
    conflict = Spans.union(
        one.written.sure & other.sure | one.sure & other.written.sure for one in first for other in second
    )
    at_least = "" if all(touch.is_whole for touch in (*first, *second)) else "at least "
    tracks += [("both", {Mark.WRONG: conflict})] if conflict else []
    section = _section(
        snapshot, event, first[0], captions, tracks, f"both: {at_least}{naming.size(conflict.size_bytes)}"
    )
    return lambda page: section.draw(page, min(page.height, _MOST_ROWS))


def _may_conflict(one: Touch, other: Touch) -> bool:
    return bool(one.written.possible & other.possible or one.possible & other.written.possible)


def _pointer(touch: Touch) -> str:
    """A product's operands have the letters of a race's sides."""
    return f"operand {touch.name}" if touch.name in ("A", "B", "C", "D") else touch.name


def _marks(touch: Touch, reading: Mark, writing: Mark) -> dict[Mark, Spans]:
    marks = {reading: touch.read.sure, writing: touch.written.sure} if reading != writing else {reading: touch.sure}
    has_bytes = touch.possible or touch.is_blind
    maybe = touch.at_most(touch.read) | touch.at_most(touch.written) if has_bytes else Spans.NONE
    return marks | {Mark.MAYBE: maybe - touch.sure}


def _section(
    snapshot: Snapshot,
    event: Event,
    touch: Touch,
    captions: list[tuple[Span, str]],
    tracks: list[tuple[str, dict[Mark, Spans]]],
    wrong: str,
) -> _Section:
    access = touch.access
    if (buffer := access["buffer"]) is None:
        return _Section(
            [("In no known buffer", "bold"), ("  such as the host’s own memory", "dim")], None, captions, None
        )
    start = access["address"] - access["buffer_offset"]
    size = "" if access["end"] == NO_END else naming.size(access["end"] - start)
    known_by = (
        held.known_by if (held := pointee(snapshot.run, event, access["address"])) and held.buffer == buffer else ""
    )
    heading = [
        (f"buf {buffer}", "link bold"),
        (known_by and f"  {known_by}", ""),
        (f"  {size} {access['buffer_kind']}".removesuffix("unknown"), "dim"),
    ]
    picture = None
    if tracks := [(label, marks) for label, marks in tracks if any(marks.values())]:
        stride_bytes = None if access["role"] == "workspace" else stated_stride(snapshot.run, event.process, buffer)
        stride_bytes = stride_bytes or tile_stride(snapshot.run, touch)
        cells = ByteMap.of(range(access["start"], access["end"]), [marks for _, marks in tracks], stride_bytes)
        picture = BufferMap(cells, start, [label for label, _ in tracks], wrong)
    return _Section(heading, Link("memory", event.id, buffer=buffer), captions, picture)


def _caption(touch: Touch) -> str:
    access = touch.access
    start = access["address"] - (access["buffer_offset"] or 0)
    where = (lambda at: f"byte {at - start:,}") if access["buffer"] else naming.address
    ways = {"reads": touch.read, "writes": touch.written}
    if touch.read.sure and not touch.read.sure - touch.written.sure and not touch.written.sure - touch.read.sure:
        ways = {"reads and writes": touch.written}
    said, is_least = [], not touch.is_whole and not access["shape"]
    for does, reach in ways.items():
        if spans := reach.sure or reach.unsure:
            more = ", and maybe more" if reach.sure and (reach.is_blind or reach.unsure - reach.sure) else ""
            bound = "at least " * is_least if reach.sure else "by the data, up to "
            said.append(f"{does} {bound}{_extent(spans, touch.is_whole)} from {where(spans.first)}{more}")
        elif reach.is_blind:
            said.append(f"{does} at addresses that come from data")
    if not said:
        return (
            "is not used"
            if touch.is_whole
            else f"{verb(access)} it at {where(access['address'])}; how far is not known"
        )
    return "; ".join(said) + ("" if touch.is_whole or is_least else " (not every workgroup was run)")


def _extent(spans: Spans, is_whole: bool) -> str:
    first, *rest = islice(spans.strided(), 2)
    if rest or not is_whole:
        return naming.size(spans.size_bytes)
    return f"{first.rows:,} × {naming.size(first.size_bytes)}" if first.rows > 1 else naming.size(first.size_bytes)
