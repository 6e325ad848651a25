"""What the bytes of two accesses say of them."""

from enum import IntEnum, auto

import polars as pl

MEETING_SCHEMA = {
    "verdict": pl.Int8,
    **dict.fromkeys(("met_at", "shared_bytes", "first_mode", "second_mode"), pl.Int64),
}


class Verdict(IntEnum):
    APART = auto()
    UNKNOWN = auto()
    """Not all of a grid was run."""
    BLIND = auto()
    """One takes addresses from data."""
    CONDITIONAL = auto()
    """They meet if the data says so."""
    COVERED = auto()
    """Which bytes one touches depends on data, but the other touches about all of those that it could."""
    CONTAINED = auto()
    """One surely touches the buffer somewhere, and the other all of it."""
    MEET = auto()
