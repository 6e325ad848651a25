"""Help for the current view, made from the same bindings that act."""

from collections.abc import Iterator, Sequence

from textual.binding import Binding
from textual.keys import key_to_character
from textual.widget import Widget
from textual.widgets import TextArea

from hipscope.views.explorer.ink import pad
from hipscope.views.explorer.panels.view import View
from hipscope.views.explorer.widgets.sheet import Drawing, Page
from hipscope.views.explorer.widgets.surface import Surface

Hint = tuple[str, str]
"""A key and what it does."""

_NAMES = {"left": "←", "right": "→", "up": "↑", "down": "↓", "escape": "Esc", "space": "Space", "enter": "Enter"}
_NAMES |= {"pageup": "PgUp", "pagedown": "PgDn", "slash": "/", "backspace": "Bksp", "plus": "+", "minus": "-"}
_GENERAL_HINTS = (
    ("( )", "writer, reader"), ("/", "search"), ("f", "filter"), ("[", "back"), ("v", "edit"), ("u", "uses"),
    ("e", "next finding"), ("m", "mark"), ("b", "bookmark"), ("y", "copy"), (":", "commands"), ("?", "help"),
    ("q", "quit"),
)  # fmt: skip
_HINTS_WITHOUT_CONTENT = (("[", "back"), (":", "commands"), ("?", "help"), ("q", "quit"))
_EDITOR_HINTS = (
    ("Enter", "run"), ("Ctrl-J", "new line"), ("Ctrl-R", "history"), ("Tab", "next pane"), ("Esc", "leave the editor"),
)  # fmt: skip
_MOVING = (
    ("↑ ↓ j k", "Move; PgUp PgDn by a page, Home End g G to either end"),
    ("Enter", "Open what is under the cursor"),
    ("Tab", "The next pane"),
    ("1-8 D S", "The views, as in the top line"),
)
_FILTERS = (
    ("memset", "A word in the name, arguments or status, in any case"),
    ("kernel:Cijk*", "Also name:, status:, text:. With = instead, exactly that"),
    ("site:train.py:12", "A place or a function anywhere in the stack. Also operator:aten::mm"),
    ("stream:1,2", "Also device, process, rank, thread, queue, graph, id, line, buffer, handle, pointer"),
    ("grid.y=1", "Also block.x, size>1MiB, duration>=2ms, with = != < <= > >="),
    ("gemm:4096x16x*", "Products of that M, N and K"),
    ("kind:kernel", "Or call, copy, node, marker, memory, message"),
    ("is:finding", "Or failed, routine"),
    ("-name:hipEvent", "A minus leaves out what matches"),
)


def key_names(keys: str) -> str:
    return " ".join(map(_key_name, keys.split(",")))


def _key_name(key: str) -> str:
    if key.startswith("ctrl+"):
        return f"Ctrl-{key.removeprefix('ctrl+').upper()}"
    return _NAMES.get(key) or key_to_character(key) or key


def own_bindings(view: View) -> Iterator[tuple[Widget, Binding]]:
    """The keys that only this view has."""
    for widget in view.walk_children(Widget, with_self=True):
        if isinstance(widget, Surface | View):
            inherited = (one for kind in reversed(type(widget).__mro__) for one in vars(kind).get("BINDINGS", ()))
            yield from ((widget, one) for one in inherited if isinstance(one, Binding) and one.tooltip)


def keys_of(view: View) -> list[Hint]:
    """For the key bar, the most useful first."""
    if isinstance(view.screen.focused, TextArea):  # where letters are text
        return list(_EDITOR_HINTS)
    if view.notice.display:
        return list(_HINTS_WITHOUT_CONTENT)
    own = [(key_names(one.key.split(",")[0]), one.description) for _, one in own_bindings(view) if one.show]
    first = [("p", "picture")] if view.NAME in ("findings", "events") else []
    return [*first, ("Enter", view.enter_opens()), *own, *_GENERAL_HINTS]


def help_page(view: View, commands: Sequence[Hint]) -> Drawing:
    sections = {
        "Keys here": [(key_names(binding.key), binding.tooltip) for _, binding in own_bindings(view)],
        "Keys everywhere": [*_MOVING, *((key_names(keys), title) for keys, title in commands)],
        "Filters: all terms must hold": list(_FILTERS),
    }

    def draw(page: Page) -> None:
        page.text(view.HELP)
        for title, rows in sections.items():
            if rows:
                page.heading(title)
            for keys, text in rows:
                page.text(text, first=(pad(keys, 18), "key"))

    return draw
