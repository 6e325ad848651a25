"""What the recorder sees of the host's own use of memory."""

from enum import IntEnum, auto

from hipscope.tracer.tables.schema import ID, ORIGIN, PROCESS, THREAD, Column, Holds, Table


class Way(IntEnum):
    """As in native/host.h. Captures hold these numbers."""

    READS = auto()
    WRITES = auto()
    TESTS = auto()
    """It reads an integer and branches on it."""
    READS_AGAIN = auto()
    """The same code reads the same byte as last time, and the GPU has been given nothing since."""
    HAS_CHANGED = auto()
    """The byte is no longer what it was when its upload was queued."""
    SENDS = auto()
    RECEIVES = auto()
    COMPLETES = auto()
    """The transfers of `request` are over."""
    WATCHES = auto()
    """No access: from here on, the process is recorded with --watch-host."""
    OVERLOOKS = auto()
    """Some accesses were not recorded: those of the MPI `call`, or without one, on pages that were opened for good."""
    UPDATES = auto()
    """An atomic instruction."""


TOUCHES = Table(
    "agent_touches",
    "One row per access by the host or by MPI that the recorder saw.",
    (
        ID,
        PROCESS,
        THREAD,
        Column("way", Holds.INTEGER, "A `Way`"),
        Column("call", Holds.EVENT, "The call that it was made inside"),
        Column("address", Holds.ADDRESS, "The first byte"),
        Column("size_bytes", Holds.INTEGER, "How far it reaches. 1 for an instruction, whose width is not known"),
        Column("has_holes", Holds.BOOLEAN, "It leaves out some bytes between its first and its last"),
        Column("request", Holds.INTEGER, "The number of a transfer that outlasts its call"),
        Column("site", Holds.TEXT, "Where the program made it"),
        Column("stack", Holds.INTEGER, "Its rows in `stacks`"),
        *ORIGIN,
    ),
)
