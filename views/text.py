"""Makes text from a log safe to show, and short enough."""

import re

# Control characters, and those that reorder or hide what follows them.
_UNPRINTABLE = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str, *, keep_newlines: bool = False) -> str:
    """Safe to write to a terminal. Markup of any kind is the caller's to escape."""
    text = _UNPRINTABLE.sub(lambda match: " " if match[0] == "\t" else "\ufffd", text)
    return text if keep_newlines else text.replace("\n", " ")


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"
