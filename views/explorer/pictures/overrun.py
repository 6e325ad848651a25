"""How far an access goes past the end of what it was given, and whose bytes those are."""

from collections.abc import Sequence
from itertools import cycle

from hipscope.tracer.browse.buffers import Owner
from hipscope.tracer.model.objects import naming
from hipscope.views.explorer.ink import Line, clip
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.widgets.sheet import Page

_WIDEST = 100
_MOST_OWNERS = 6


def overrun(page: Page, buffer: int | None, allowed_bytes: int, owners: Sequence[Owner]) -> None:
    """What is allowed is not to scale, or a few bytes too many would not show."""
    over_bytes = sum(owner.size_bytes for owner in owners)
    room = max(min(page.width, _WIDEST) - 10, 12)
    inside = round(room * min(max(allowed_bytes / (allowed_bytes + over_bytes), 0.3), 0.55))
    past = room - inside - 1
    page.add(
        ("reached  ", "dim"),
        _block(f"{naming.size(allowed_bytes)} allowed", inside, "block-second"),
        ("┃", "bold"),
        _block(f"{naming.size(over_bytes)} past the end", past, "block-error"),
    )
    holders: Line = []
    passed_bytes = used = 0
    for owner, role in zip(owners, cycle(("block-copy", "block-first")), strict=False):
        passed_bytes += owner.size_bytes
        cells = max(round(past * passed_bytes / over_bytes) - used, 0)
        used += cells
        holders.append(_block(_name(owner.buffer), cells, role if owner.buffer else "block-call"))
    page.add(("held by  ", "dim"), _block(_name(buffer), inside, "block-second"), ("┃", "bold"), *holders)
    for owner in owners[:_MOST_OWNERS]:
        whose = f"of buf {owner.buffer}, from its byte {owner.offset:,}" if owner.buffer else "in no live buffer"
        link = Link("memory", buffer=owner.buffer) if owner.buffer else None
        page.add(
            (" " * 9, ""), (f"✖ {naming.size(owner.size_bytes)} ", "error"), (whose, "link" if link else ""), link=link
        )
        if owner.known_by:
            page.add((f"{'':11}{owner.known_by}", "dim"))
    if len(owners) > _MOST_OWNERS:
        page.add((f"{'':9}and {len(owners) - _MOST_OWNERS:,} more stretches", "dim"))


def _name(buffer: int | None) -> str:
    return f"buf {buffer}" if buffer else "nothing"


def _block(text: str, cells: int, role: str) -> tuple[str, str]:
    return clip(f"▏{text}", cells).ljust(cells), role
