"""The sizes of a matrix product, and the tiles that it is cut into."""

from typing import NamedTuple


def ceil_div(size: int, part: int) -> int:
    return -(-size // part)


class Sizes(NamedTuple):
    """Of D."""

    m: int
    n: int
    batch: int


class Problem(NamedTuple):
    """One product of a grouped GEMM, with its sizes in Tensile's order."""

    m: int
    n: int
    batch: int
    k: int


class Tile(NamedTuple):
    """The part of D that one workgroup computes."""

    m: int
    n: int

    def counts(self, m: int, n: int) -> tuple[int, int]:
        """How many cover an M×N matrix, along M and along N."""
        return ceil_div(m, self.m), ceil_div(n, self.n)

    def total(self, m: int, n: int, batch: int) -> int:
        along_m, along_n = self.counts(m, n)
        return along_m * along_n * batch
