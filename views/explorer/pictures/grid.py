"""Launched against expected workgroups, as a map."""

from itertools import pairwise, starmap
from math import ceil, prod

from hipscope.tracer.base.findings import Dim3, GridPicture
from hipscope.tracer.model.objects import naming
from hipscope.views.explorer.ink import Line, Span, joined, merged
from hipscope.views.explorer.widgets.sheet import Drawing, Page

_RAN, _PARTLY, _MISSING, _EXTRA = ("■", "good"), ("◧", "warning"), ("·", "error"), ("+", "warning")
_LABEL_CELLS = 8
_ROWS_FOR_TEXT = 2


def grid(picture: GridPicture) -> Drawing:
    def draw(page: Page) -> None:
        page.add(*_verdict(picture.launched, picture.expected))
        steps = Page(page.width, 0)
        for step in picture.steps:
            steps.text(step, first=("  ", ""))
        is_roomy = page.height > 30
        if is_roomy:
            page.gap()
        _map(page, picture, max(page.height - _ROWS_FOR_TEXT - (3 if is_roomy else 0) - len(steps.lines), 4))
        if is_roomy:
            page.heading("How the expected grid follows")
        page.extend(steps.lines)

    return draw


def _verdict(launched: Dim3, expected: Dim3) -> Line:
    if launched == expected:
        return [(f"launched {naming.dim3(launched)} workgroups", "bold"), (", as expected", "good")]
    right = prod(map(min, launched, expected))
    missing, extra = prod(expected) - right, prod(launched) - right
    count = f"{missing:,} of {prod(expected):,} never run" if missing else f"{extra:,} too many"
    return joined([(f"launched {naming.dim3(launched)}, expected {naming.dim3(expected)}", "bold"), (count, "error")])


def _map(page: Page, picture: GridPicture, most_rows: int) -> None:
    """A flat grid is folded into rows, so that its tail shows."""
    launched, expected = picture.launched, picture.expected
    is_flat = prod(launched[1:]) == prod(expected[1:]) == 1
    across, down, deep = (max(one, other, 1) for one, other in zip(launched, expected, strict=True))
    room = max(page.width - _LABEL_CELLS - 2, 8)
    if is_flat:
        rows = picture.slices if picture.slices > 1 and across % picture.slices == 0 else ceil(across / 64)
        across, down = ceil(across / rows), rows
    step_x, step_y = ceil(across / room), ceil(down * deep / most_rows)
    gap = " " if 2 * ceil(across / step_x) < room else ""

    edge_x, edge_y = (0, 0) if is_flat else map(min, launched[:2], expected[:2])
    columns, bands = _stretches(across, step_x, edge_x), _stretches(down * deep, step_y, edge_y)

    def covered(sizes: Dim3, xs: range, ys: range) -> tuple[bool, bool]:
        """Of the workgroups in a cell, whether its first and its last are within `sizes`."""
        corners = (xs[0], ys[0]), (xs[-1], ys[-1])
        if is_flat:
            first, last = (row * across + x < sizes[0] for x, row in corners)
        else:
            first, last = (x < sizes[0] and row % down < sizes[1] and row // down < sizes[2] for x, row in corners)
        return first, last

    used = set()
    for ys in bands:
        row = ys[0]
        label = str(row * across) if is_flat else f"y {row}" if deep == 1 else f"y{row % down} z{row // down}"
        line: Line = [(f"{label:>{_LABEL_CELLS - 1}} ", "dim")]
        for xs in columns:
            cell = _cell(covered(launched, xs, ys), covered(expected, xs, ys))
            used.add(cell)
            line.append((cell[0] + gap, cell[1]))
        page.add(*merged(line))
    meanings = {_RAN: "runs", _PARTLY: "some run", _MISSING: "never runs", _EXTRA: "not expected"}
    legend = [(f"{glyph} {text}", role) for (glyph, role), text in meanings.items() if (glyph, role) in used]
    scale = f"a cell is up to {step_x}×{step_y} workgroups" if step_x * step_y > 1 else "a cell is a workgroup"
    page.add(
        (" " * _LABEL_CELLS, ""),
        *joined([*legend, (f"{scale}; x across" + (", folded" if is_flat and down > 1 else ""), "dim")]),
    )


def _stretches(count: int, step: int, edge: int) -> list[range]:
    """None lies across `edge`, where the grids part."""
    return list(starmap(range, pairwise([*range(0, edge, step), *range(edge, count, step), count])))


def _cell(ran: tuple[bool, bool], wanted: tuple[bool, bool]) -> Span:
    if ran == wanted:
        return _RAN if any(ran) else (" ", "")
    if sum(ran) > sum(wanted):
        return _EXTRA
    return _PARTLY if any(ran) else _MISSING
