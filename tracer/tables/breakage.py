"""Lines that reached the file in pieces, and could not be made whole."""

from enum import StrEnum

from hipscope.tracer.tables.schema import ID, ORIGIN, PROCESS, Column, Holds, Table


class Breakage(StrEnum):
    """Captures hold these values."""

    TORN = "torn"
    WRAPPED = "wrapped"
    CUT = "cut"
    MALFORMED = "malformed"
    """Nothing shows which of the others it was."""

    @property
    def phrase(self) -> str:
        return {
            Breakage.TORN: "torn by processes or threads that share a pipe or a file",
            Breakage.WRAPPED: "wrapped at a fixed width, as by a terminal",
            Breakage.CUT: "cut at a fixed width, as by a pager",
            Breakage.MALFORMED: "cut short, or torn by other output",
        }[self]


BROKEN_LINES = Table(
    "broken_lines",
    "Lines of which only the beginning is certain.",
    (ID, PROCESS, Column("breakage", Holds.TEXT, "A value of `Breakage`"), *ORIGIN),
)
