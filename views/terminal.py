"""Width, colour and wrapping for text output. Click drops the colours when the output is no terminal."""

import os
import shutil
import textwrap
from typing import Any

import click

from hipscope.views.text import printable

_USUAL_WIDTH = 120


def terminal_width(narrowest: int = 40, widest: int = _USUAL_WIDTH) -> int:
    return min(max(shutil.get_terminal_size((_USUAL_WIDTH, 24)).columns, narrowest), widest)


def styled(text: str, **style: Any) -> str:
    return click.style(text, **style) if text and not os.environ.get("NO_COLOR") else text


def wrapped(text: str, width: int, indent: str = "  ", heading: str = "", **style: Any) -> str:
    """Lines after the first hang under the text that follows `heading`."""
    hanging = indent + " " * min(len(heading), 6)
    wrapper = textwrap.TextWrapper(width, indent + heading, hanging, break_long_words=False, break_on_hyphens=False)
    lines = []
    for paragraph in printable(text, keep_newlines=True).splitlines():
        lines.append(wrapper.fill(paragraph))
        wrapper.initial_indent = hanging
    return "\n".join(lines).replace(heading, styled(heading, **style) if style else heading, 1)
