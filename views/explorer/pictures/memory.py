"""One buffer or address: its neighbours, how far an access reaches, and every use by stream."""

import polars as pl

from hipscope.tracer.base.findings import MemoryPicture, ValuePicture
from hipscope.tracer.browse.buffers import Buffers
from hipscope.tracer.model.access.terms import ACCESS, Direction, verb
from hipscope.tracer.model.objects import naming
from hipscope.views.explorer.ink import Line, clip, joined, pad
from hipscope.views.explorer.pictures.overrun import overrun
from hipscope.views.explorer.pictures.values import through_time
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.widgets.sheet import Drawing, Page
from hipscope.views.explorer.widgets.table import RowValues
from hipscope.views.explorer.wording import cited, stream_name, stream_of

_MOST_USES = 100
_MOST_STREAMS = 16
_STEPS = 240
_LETTERS = {0: "?", Direction.READ: "r", Direction.UNKNOWN: "u", Direction.WRITE: "W"}
_LEGEND = {"W": "writes", "r": "reads", "u": "is given it", "?": "may be given it", "!": "after release"}


def memory(
    snapshot: Snapshot, buffers: Buffers, buffer: int | None, fault: MemoryPicture | None, event: int
) -> Drawing:
    """`fault` is an access that a finding is about, made by `event`."""
    own = next(iter(buffers.table.filter(pl.col("buffer") == (buffer or 0)).to_dicts()), None)
    if own and not fault and not own["since"] <= event <= (own["destroyed"] or event):
        event = own["since"]
    place = fault_place(buffers, fault, event) if fault and not isinstance(fault, ValuePicture) else None
    values = through_time(snapshot, own["process"], buffer, event) if own else None
    near = buffers.neighbours(own["address"] if own else 0, event, buffer).to_dicts()
    uses = buffers.uses(buffer or 0)
    lanes = _lanes(buffers, uses)
    first = max(min(int(uses["event"].search_sorted(event)) - _MOST_USES // 2, len(uses) - _MOST_USES), 0)
    listed = uses.slice(first, _MOST_USES).to_dicts()

    def draw(page: Page) -> None:
        if own:
            page.add(*_summary(own))
        if place:
            page.gap()
            place(page)
        if values:
            values(page)
        if own:
            page.heading(f"{naming.counted(len(uses), 'use')}, by stream over the run")
            _use_lanes(page, snapshot, own, lanes)
            _use_list(page, snapshot, own, listed, len(uses))
        if not fault:
            _neighbours(page, near, buffer, None, event)

    return draw


def fault_place(buffers: Buffers, fault: MemoryPicture, event: int) -> Drawing:
    """An overrun with the owners of its bytes, or else the address among its neighbours."""
    allowed_bytes, end = fault.allowed_bytes, fault.address + (fault.size_bytes or 0)
    if allowed_bytes is not None and fault.address + allowed_bytes < end:
        owners = buffers.owners(fault.address + allowed_bytes, end, event)
        return lambda page: overrun(page, fault.buffer, allowed_bytes, owners)
    near = buffers.neighbours(fault.address, event, fault.buffer).to_dicts()
    return lambda page: _neighbours(page, near, fault.buffer, fault.address, event)


def size_text(size_bytes: int | None) -> str:
    return "?" if size_bytes is None else naming.size(size_bytes)


def kind_text(kind: str) -> str:
    """Beside a size, "unknown" would seem to be said of the size."""
    return "" if kind == "unknown" else kind


def _summary(own: RowValues) -> Line:
    owner = f"of {own['library']} handle {own['handles']}" if own["handle"] else ""
    size = f"{size_text(own['size_bytes'])} {kind_text(own['kind'])}".strip()
    facts = [(f"buf {own['buffer']}", "bold"), (naming.tensor(own), ""), (size, "")]
    return joined([*facts, (naming.address(own["address"]), "dim"), (owner, "")])


def _neighbours(page: Page, near: list[RowValues], buffer: int | None, fault: int | None, event: int) -> None:
    page.heading("By address, at that moment")
    end = None
    for row in near:
        if fault is not None and fault < row["address"]:
            page.add(*_fault(fault, "in no live buffer" if end is None else _past(end, fault)))
            fault = None
        elif end is not None and row["address"] > end:
            page.add((f"{'':18}┊ {naming.size(row['address'] - end)} between", "faint"))
        is_freed = row["destroyed"] is not None and row["destroyed"] < event
        role = "bold" if row["buffer"] == buffer else "dim"
        facts = [(f"{'░' if is_freed else '█'} buf {row['buffer']}", role), (size_text(row["size_bytes"]), role)]
        facts += [(kind_text(row["kind"]), "dim"), ("already freed" if is_freed else "", "error")]
        link = Link("memory", buffer=row["buffer"])
        page.add((f"{naming.address(row['address']):>16}  ", "dim"), *joined(facts, "  "), link=link)
        end = row["address"] + (row["size_bytes"] or 1)
        if fault is not None and fault < end:
            page.add(*_fault(fault, f"buf {row['buffer']}+{fault - row['address']:#x}"))
            fault = None
    if fault is not None:
        page.add(*_fault(fault, "no buffer is known" if end is None else _past(end, fault)))


def _past(end: int, address: int) -> str:
    """The GPU rounds a fault's address down to a page, so "1 byte" would claim more than is known."""
    return "just past the end" if address == end else f"{naming.size(address + 1 - end)} past the end"


def _fault(address: int, where: str) -> Line:
    return [(f"{naming.address(address):>16}  ✖ the access: {where}", "error bold")]


def _lanes(buffers: Buffers, uses: pl.DataFrame) -> dict[int | None, list[tuple[float, int]]]:
    """For each stream, the times of its uses with the strongest kind of each; thinned to what a row can show."""
    nth = pl.int_range(pl.len()).over("stream") * _STEPS // pl.len().over("stream")
    use = pl.when(ACCESS.is_lookalike).then(0).otherwise("direction")
    thinned = uses.group_by("stream", nth.alias("nth")).agg(pl.col("event").first(), use=use.max())
    lanes: dict[int | None, list[tuple[float, int]]] = {}
    for stream, _, event, strongest in thinned.sort("stream", "use").iter_rows():
        if stream in lanes or len(lanes) < _MOST_STREAMS:
            lanes.setdefault(stream, []).append((buffers.time_of(event), strongest))
    return lanes


def lifetime(born: float, died: float, width: int, glyph: str = "━") -> str:
    first = min(int(born * width), width - 1)
    return (" " * first + glyph * max(int(died * width) - first, 1)).ljust(width)


def _use_lanes(
    page: Page, snapshot: Snapshot, own: RowValues, lanes: dict[int | None, list[tuple[float, int]]]
) -> None:
    width = max(page.width - 14, 1)
    page.add((pad("allocated", 13), "dim"), (lifetime(own["born"], own["died"], width), "link"))
    drawn: set[str] = set()
    for stream, marks in lanes.items():
        row: Line = [("·", "faint")] * width
        for time, use in marks:
            is_late = own["destroyed"] is not None and time > own["died"]
            role = "error bold" if is_late else "warning" if use == Direction.WRITE else ""
            row[min(int(time * width), width - 1)] = "!" if is_late else _LETTERS[use], role
        drawn.update(letter for letter, _ in row)
        page.add((pad(stream_name(snapshot, own["process"], stream, brief=True) or "unknown", 13), ""), *row)
    if lanes:
        page.text(
            "  ".join(f"{letter} {text}" for letter, text in _LEGEND.items() if letter in drawn),
            "dim",
            first=(" " * 13, ""),
        )


def _use_list(page: Page, snapshot: Snapshot, own: RowValues, listed: list[RowValues], count: int) -> None:
    steps = [(own["created"], "allocates"), (own["destroyed"], "frees")]
    for use in listed:
        offset = f" +{use['buffer_offset']:#x}" if use["buffer_offset"] else ""
        steps.append((use["event"], f"{verb(use)}{offset}" + (f" as {use['role']}" if use["role"] else "")))
    page.gap()
    for event_id, said in sorted(dict.fromkeys(step for step in steps if step[0]), key=lambda step: step[0]):
        if event := snapshot.events.get(event_id):
            start = [cited(snapshot, event_id), (f"{event.line or event.id:>8}  ", "dim")]
            name = clip(snapshot.events.label(event), max(page.width - 26 - len(said), 12), middle=True)
            if caller := snapshot.events.library_call(event):  # last, so that it is what a narrow pane cuts
                said += f", in {caller.name}" + (f" on handle {caller.handle}" if caller.handle else "")
            line = [*start, (pad(stream_of(snapshot, event, brief=True), 13), ""), (name, "link"), (f"  {said}", "")]
            page.add(*line, link=Link("events", event_id))
    if count > len(listed):
        everything = Link("events", filter=snapshot.filter_in_process(f"buffer:{own['buffer']}", own["process"]))
        page.add((f"  List all {count:,} uses", "link"), link=everything)
