"""What an access is: a direction, a range of bytes, and the basis on which those are known."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

import polars as pl

from hipscope.tracer.rocm.code.kernel import Mode

BUFFER = ("process", "buffer")
PLACE = (*BUFFER, "address")
SEGMENT = ("process", "segment")
SPOT = (*SEGMENT, "address")
"""One byte of memory, through whichever buffer it is reached."""
_POOL_VERBS = {"hipMallocAsync": "allocates", "hipMallocFromPoolAsync": "allocates", "hipFreeAsync": "frees"}


class Direction(IntEnum):
    READ = auto()
    UNKNOWN = auto()
    WRITE = auto()
    ATOMIC = auto()
    """It writes, but only through atomic operations."""

    @property
    def column(self) -> pl.Expr:
        return pl.lit(int(self), pl.Int8)


DIRECTION_OF_MODE = {
    Mode.READ: Direction.READ,
    Mode.POLL: Direction.READ,
    Mode.WRITE: Direction.WRITE,
    Mode.ATOMIC: Direction.ATOMIC,
}


class Basis(IntEnum):
    CALL = auto()
    """The call itself says so, as a copy's does."""
    GEMM = auto()
    """It is an operand of a matrix product whose arguments were understood."""
    WORKSPACE = auto()
    """It is a library's workspace, which a kernel is given in order to write it."""
    CODE = auto()
    """The kernel's machine code may go through the pointer in that direction. Whether it does is for `bytes` to say."""
    GUESS = auto()
    """It is a kernel's pointer, and the rest comes from `guesses`."""
    LOOKALIKE = auto()
    """It is bytes of a struct or an untyped value that look like a pointer. They may be padding."""

    @property
    def column(self) -> pl.Expr:
        return pl.lit(int(self), pl.Int8)


@dataclass(frozen=True)
class AccessColumns:
    """Asks about the access in each row of a table, or about one side of each pair."""

    prefix: str = ""

    def __getitem__(self, name: str) -> pl.Expr:
        return pl.col(self.prefix + name)

    @property
    def reads(self) -> pl.Expr:
        """And does not write."""
        return self["direction"] == Direction.READ

    @property
    def writes(self) -> pl.Expr:
        return self["direction"] >= Direction.WRITE

    @property
    def is_atomic(self) -> pl.Expr:
        return self["direction"] == Direction.ATOMIC

    @property
    def may_write(self) -> pl.Expr:
        return ~self.reads & ~self.is_lookalike

    @property
    def is_undirected(self) -> pl.Expr:
        """It is a pointer, and may be read or written."""
        return self.may_write & ~self.writes

    @property
    def surely_writes(self) -> pl.Expr:
        return self.writes & ~self.is_guess & ~self.is_from_code

    @property
    def is_exact(self) -> pl.Expr:
        """It touches just the bytes of its range, and all of them."""
        return self["basis"] == Basis.CALL

    @property
    def is_one_range(self) -> pl.Expr:
        """It touches all the bytes of its range, and no others."""
        return ((self["rows"] == 1) & (self["layers"] == 1)).fill_null(False)

    @property
    def has_bytes(self) -> pl.Expr:
        """Its bytes are stated, or can be worked out from code."""
        return self["rows"].is_not_null() | self["shape"].is_not_null()

    @property
    def is_from_code(self) -> pl.Expr:
        return self["basis"] == Basis.CODE

    @property
    def is_guess(self) -> pl.Expr:
        return (self["basis"] == Basis.GUESS) | self.is_lookalike

    @property
    def is_lookalike(self) -> pl.Expr:
        return self["basis"] == Basis.LOOKALIKE


ACCESS, FIRST, SECOND = AccessColumns(), AccessColumns("first_"), AccessColumns("second_")


def verb(access: Mapping[str, Any]) -> str:
    """What a row of `accesses` does, in a word."""
    if access["basis"] == Basis.LOOKALIKE:
        return "may use"
    verbs = {Direction.READ: "reads", Direction.UNKNOWN: "uses", Direction.WRITE: "writes"}
    verbs[Direction.ATOMIC] = "atomically updates"
    return _POOL_VERBS.get(access["name"]) or verbs[access["direction"]]
