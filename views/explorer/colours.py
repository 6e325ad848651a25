"""What each role looks like. Colours are of the 256 that any terminal has, and none is the only sign of anything."""

from functools import lru_cache

from rich.style import Style
from textual.theme import Theme

DARK = Theme(
    "hipscope-dark", primary="#5fafff", accent="#5fafff", foreground="#dadada", background="#121212",
    surface="#1c1c1c", panel="#303030", error="#ff5f5f", warning="#ffaf00", success="#87d787",
)  # fmt: skip
LIGHT = Theme(
    "hipscope-light", primary="#005faf", accent="#005faf", foreground="#1c1c1c", background="#ffffff",
    surface="#eeeeee", panel="#dadada", error="#d70000", warning="#af5f00", success="#008700", dark=False,
)  # fmt: skip

# Role: on a dark ground, on a light one, and without colour.
_ROLES = {
    "dim": ("#949494", "#6c6c6c", "dim"),
    "faint": ("#585858", "#b2b2b2", "dim"),
    "rule": ("#444444", "#c6c6c6", "dim"),
    "bold": ("bold", "bold", "bold"),
    "heading": ("bold #b2b2b2", "bold #4e4e4e", "bold"),
    "key": ("bold #5fafff", "bold #005faf", "bold"),
    "link": ("#5fafff", "#005faf", "none"),
    "error": ("#ff5f5f", "#d70000", "bold"),
    "warning": ("#ffaf00", "#af5f00", "bold"),
    "note": ("#5fd7d7", "#008787", "none"),
    "good": ("#87d787", "#008700", "none"),
    "kernel": ("#87d7af", "#00875f", "none"),
    "copy": ("#d7afff", "#8700af", "none"),
    "marker": ("#d7d787", "#878700", "none"),
    "bar": ("on #262626", "on #e4e4e4", "none"),
    "cursor": ("on #3a3a3a", "on #d0d0d0", "reverse"),
    "resting": ("on #262626", "on #eeeeee", "underline"),
    "active": ("bold #121212 on #5fafff", "bold #ffffff on #005faf", "bold reverse"),
    "match": ("#121212 on #ffd75f", "#121212 on #ffd75f", "underline bold"),
    "block-call": ("#dadada on #444444", "#1c1c1c on #d0d0d0", "reverse dim"),
    "block-kernel": ("#121212 on #5faf87", "#121212 on #87d7af", "reverse"),
    "block-copy": ("#121212 on #af87d7", "#121212 on #d7afff", "reverse"),
    "block-marker": ("#121212 on #afaf5f", "#121212 on #d7d787", "reverse dim"),
    "block-first": ("#dadada on #005f87", "#1c1c1c on #87d7ff", "none"),
    "block-second": ("#dadada on #005f00", "#1c1c1c on #afd787", "none"),
    "block-error": ("bold #ffffff on #d70000", "bold #ffffff on #d70000", "reverse bold"),
}


def base_style(theme: Theme, *, raised: bool) -> Style:
    """A theme of the terminal's own colours leaves them alone."""
    return Style.parse(
        "none" if theme.ansi else f"{theme.foreground} on {theme.surface if raised else theme.background}"
    )


@lru_cache(maxsize=4096)
def style(roles: str, base: Style, dark: bool, colourless: bool) -> Style:
    column = 2 if colourless else 0 if dark else 1
    return Style.chain(base, *(Style.parse(_ROLES[role][column]) for role in roles.split()))
