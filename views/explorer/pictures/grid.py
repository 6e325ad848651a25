"""Launched against expected workgroups, as a map."""

from math import ceil, prod

from tracer import naming
from tracer.browse.events import Event
from tracer.findings import Dim3, GridPicture
from views.explorer.ink import Line, clip, joined
from views.explorer.places import Link
from views.explorer.snapshot import Snapshot
from views.explorer.widgets.sheet import Drawing, Page
from views.explorer.wording import stream_name

_RAN, _PARTLY, _MISSING, _EXTRA = ("■", "good"), ("◧", "warning"), ("·", "error"), ("+", "warning")
_LABEL_CELLS = 8
_ROWS_FOR_TEXT = 3


def grid(snapshot: Snapshot, event: Event | None, picture: GridPicture) -> Drawing:
    launched, expected = picture.launched, picture.expected

    def draw(page: Page) -> None:
        page.add(*_verdict(launched, expected))
        if event:
            place = f"  {stream_name(event.stream)}  {snapshot.place(event.source, event.line)}"
            name = clip(snapshot.events.label(event), page.width - len(place), middle=True)
            page.add((name, "link"), (place, "dim"), link=Link("events", event.id))
        steps = Page(page.width, 0)
        for step in picture.steps:
            steps.text(step, first=("  ", ""))
        is_roomy = page.height > 30
        if is_roomy:
            page.gap()
        _map(page, picture, max(page.height - _ROWS_FOR_TEXT - 3 * is_roomy - len(steps.lines), 4))
        if is_roomy:
            page.heading("How the expected grid follows")
        page.extend(steps.lines)

    return draw


def _verdict(launched: Dim3, expected: Dim3) -> Line:
    if launched == expected:
        return [(f"launched {naming.dim3(launched)} workgroups", "bold"), (", as expected", "good")]
    missing = prod(expected) - prod(launched)
    count = f"{missing:,} of {prod(expected):,} never run" if missing > 0 else f"{-missing:,} too many" * (missing < 0)
    return joined([(f"launched {naming.dim3(launched)}, expected {naming.dim3(expected)}", "bold"), (count, "error")])


def _map(page: Page, picture: GridPicture, most_rows: int) -> None:
    """A flat grid is folded into rows, so that its tail shows."""
    launched, expected = picture.launched, picture.expected
    is_flat = prod(launched[1:]) == prod(expected[1:]) == 1
    across, down, deep = (max(one, other, 1) for one, other in zip(launched, expected, strict=True))
    room = max(page.width - _LABEL_CELLS - 1, 8)
    if is_flat:
        rows = picture.slices if picture.slices > 1 and across % picture.slices == 0 else ceil(across / 64)
        across, down = ceil(across / rows), rows
    step_x, step_y = ceil(across / room), ceil(down * deep / most_rows)
    gap = " " * (2 * ceil(across / step_x) <= room)

    def share(sizes: Dim3, x: int, row: int) -> tuple[int, int]:
        """Of the workgroups in a cell, whether its first and its last are within `sizes`."""
        corners = (x, row), (min(x + step_x, across) - 1, min(row + step_y, down * deep) - 1)
        if is_flat:
            first, last = (row * across + x < sizes[0] for x, row in corners)
        else:
            first, last = (x < sizes[0] and row % down < sizes[1] and row // down < sizes[2] for x, row in corners)
        return first, last

    used = set()
    for row in range(0, down * deep, step_y):
        label = str(row * across) if is_flat else f"y {row}" if deep == 1 else f"y{row % down} z{row // down}"
        line: Line = [(f"{label:>{_LABEL_CELLS - 1}} ", "dim")]
        for x in range(0, across, step_x):
            ran, wanted = share(launched, x, row), share(expected, x, row)
            cell = _cell(ran, wanted)
            used.add(cell)
            if line[-1][1] == cell[1] and len(line) > 1:
                line[-1] = line[-1][0] + cell[0] + gap, cell[1]
            else:
                line.append((cell[0] + gap, cell[1]))
        page.add(*line)
    meanings = {_RAN: "runs", _PARTLY: "some run", _MISSING: "never runs", _EXTRA: "not expected"}
    legend = [(f"{glyph} {text}", role) for (glyph, role), text in meanings.items() if (glyph, role) in used]
    scale = f"a cell is {step_x}×{step_y} workgroups" if step_x * step_y > 1 else "a cell is a workgroup"
    page.add(
        (" " * _LABEL_CELLS, ""),
        *joined([*legend, (f"{scale}; x across" + ", folded" * (is_flat and down > 1), "dim")]),
    )


def _cell(ran: tuple[int, int], wanted: tuple[int, int]) -> tuple[str, str]:
    if ran == wanted:
        return _RAN if any(ran) else (" ", "")
    if sum(ran) > sum(wanted):
        return _EXTRA
    return _PARTLY if any(ran) else _MISSING
