"""What an access is: a direction, a range of bytes, and the basis on which those are known."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

import polars as pl

BUFFER = ("process", "buffer")
PLACE = (*BUFFER, "address")
_POOL_VERBS = {"hipMallocAsync": "allocates", "hipMallocFromPoolAsync": "allocates", "hipFreeAsync": "frees"}


class Direction(IntEnum):
    READ = auto()
    UNKNOWN = auto()
    WRITE = auto()

    @property
    def column(self) -> pl.Expr:
        return pl.lit(int(self), pl.Int8)


class Basis(IntEnum):
    CALL = auto()
    """The call itself says so, as a copy's does."""
    GEMM = auto()
    """It is an operand of a matrix product whose arguments were understood."""
    WORKSPACE = auto()
    """It is a library's workspace, which a kernel is given in order to write it."""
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
        return self["direction"] == Direction.WRITE

    @property
    def may_write(self) -> pl.Expr:
        return ~self.reads & ~self.is_lookalike

    @property
    def is_undirected(self) -> pl.Expr:
        """It is a pointer, and may be read or written."""
        return self.may_write & ~self.writes

    @property
    def surely_writes(self) -> pl.Expr:
        return self.writes & ~self.is_guess

    @property
    def is_exact(self) -> pl.Expr:
        """It touches just the bytes of its range, and all of them."""
        return self["basis"] == Basis.CALL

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
    return _POOL_VERBS.get(access["name"]) or verbs[access["direction"]]
