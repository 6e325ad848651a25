"""Joins the words of a finding."""

from collections.abc import Iterable
from itertools import groupby

_LONGEST_QUOTE = 200


def listed(names: Iterable[str], most: int = 6) -> str:
    """`a, b and c`, without repeats."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) > most:
        distinct[most:] = [f"{len(distinct) - most} more"]
    return " and ".join(filter(None, (", ".join(distinct[:-1]), *distinct[-1:])))


def numbered(singular: str, numbers: Iterable[int], plural: str = "") -> str:
    """`rank 3`, or `ranks 0-6, 8-63`."""
    distinct = sorted(set(numbers))
    runs = groupby(enumerate(distinct), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in pairs] for _, pairs in runs)
    spelled = ", ".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)
    return f"{singular if len(distinct) == 1 else plural or singular + 's'} {spelled}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentences(*parts: str | None) -> str:
    """Those that are not empty."""
    return " ".join(filter(None, parts))


def in_quotes(text: str) -> str:
    words = " ".join(text.split())
    return f'"{words[:_LONGEST_QUOTE]}…"' if len(words) > _LONGEST_QUOTE else f'"{words}"'
