"""Joins the words of a finding."""

from collections.abc import Iterable

_LONGEST_QUOTE = 200


def listed(names: Iterable[str], most: int = 6) -> str:
    """`a, b and c`, without repeats."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) > most:
        distinct[most:] = [f"{len(distinct) - most} more"]
    return " and ".join(filter(None, (", ".join(distinct[:-1]), *distinct[-1:])))


def sentences(*parts: str | None) -> str:
    """Those that are not empty."""
    return " ".join(filter(None, parts))


def in_quotes(text: str) -> str:
    words = " ".join(text.split())
    return f'"{words[:_LONGEST_QUOTE]}…"' if len(words) > _LONGEST_QUOTE else f'"{words}"'
