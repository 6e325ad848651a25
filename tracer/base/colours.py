"""A terminal's colour codes in a log."""

import re

# An escape as it is, and as pagers, the Windows console, syslog and JSON spell it. Pasting may drop it.
_ESCAPE = r"(?:\x1b|\^\[|ESC|←|#033|\\u001b)"
COLOUR = rf"{_ESCAPE}(?:\[[0-9;]*[mK]|\(B)|\[(?:32|0)m"


def without_colours(line: str) -> str:
    return re.sub(COLOUR, "", line).rstrip()
