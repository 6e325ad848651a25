"""A terminal's colour codes in a log."""

import re

# An escape as it is, and as pagers, the Windows console, syslog, JSON, Python and web pages spell it.
_ESCAPE = r"(?:\x1b|\^\[|ESC|[←␛�]|#033|\\(?:u001[bB]|x1[bB]|033|e))"
# Pasting may drop the escape.
COLOUR = rf"{_ESCAPE}(?:\[[0-9;:]*[mK]|\(B)|(?:\(B)?\[(?:(?:0?[01];)?(?:3[29]|00?)(?:;49|;00)*m|m\s*$)"


def without_colours(line: str) -> str:
    return re.sub(COLOUR, "", line).rstrip()
