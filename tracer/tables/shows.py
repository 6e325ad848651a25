"""What a source can show of a process. Readers declare it, and rules say which of it they need."""

from enum import IntFlag

import polars as pl


class Shows(IntFlag):
    """Captures hold these numbers, so a bit never changes its meaning."""

    NOTHING = 0
    OUTPUT = 1 << 0
    """Some of what the process printed."""
    ERRORS = 1 << 1
    """All that ROCm prints when something fails."""
    CALLS = 1 << 2
    """Each HIP call, with its operands and its status."""
    CALL_TIMES = 1 << 3
    """When HIP calls began and returned."""
    START = 1 << 4
    """The run from the runtime's start, so every object's creation."""
    KERNELS = 1 << 5
    """Which kernels were launched."""
    ARGUMENTS = 1 << 6
    """What kernels were given."""
    LIBRARY_CALLS = 1 << 7
    """Calls of the maths libraries."""
    ENDING = 1 << 8
    """How the process ended, and where it crashed."""
    UNEDITED = 1 << 9
    """The recorder wrote it, so nobody has taken lines out."""
    FULL_LOG = 1 << 10
    """The most that the runtime logs. A higher level would add nothing."""
    SEVERAL_RUNS = 1 << 11
    """More than one process or run, which it does not tell apart."""
    KERNELS_APART = 1 << 12
    """Kernels as a thread of the runtime's sent them, apart from their launches."""
    RECORDS = 1 << 20
    """All that the preloaded library records. Recording again would add nothing."""


USE_OF_ROCM = Shows.CALLS | Shows.CALL_TIMES | Shows.KERNELS | Shows.LIBRARY_CALLS


def showing(shows: Shows) -> pl.Expr:
    """True for the rows of `processes` that show all of it."""
    return (pl.col("shows") & int(shows)) == int(shows)
