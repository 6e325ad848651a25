"""Bits that depend on data, kept as truth tables. So `c | ~c` is known again where the arms of a condition meet."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import count
from typing import Any, TypeAlias

import numpy as np

Numbers: TypeAlias = Any
"""A numpy scalar, or an array that broadcasts to (workgroups, waves of each, lanes)."""
_MOST_VARIABLES = 7
_variables = count()


class Formula:
    """`table` has an axis of 2 for each variable, before those of `Numbers`. Each bit has variables of its own."""

    def __init__(self, variables: tuple[int, ...], table: Numbers) -> None:
        self.variables, self.table = variables, table

    @cached_property
    def always(self) -> Numbers:
        return np.bitwise_and.reduce(self.table.reshape(-1, *self.table.shape[-3:]))

    @cached_property
    def ever(self) -> Numbers:
        return np.bitwise_or.reduce(self.table.reshape(-1, *self.table.shape[-3:]))


Bits: TypeAlias = Any
"""`Numbers` or a `Formula`."""


def always(bits: Bits) -> Numbers:
    return bits.always if type(bits) is Formula else bits


def ever(bits: Bits) -> Numbers:
    return bits.ever if type(bits) is Formula else bits


def between(least: Numbers, most: Numbers) -> Bits:
    """Has the bits of `least`, and may have any of `most`."""
    if is_same(least, most):
        return least
    table = np.stack(np.broadcast_arrays(least, most))
    return Formula((next(_variables),), table.reshape(2, *(table.shape[1:] or (1, 1, 1))))


def combined(operation: Callable[..., Numbers], *terms: Bits) -> Bits:
    """`operation` must treat each bit, or each wave, by itself."""
    variables = _variables_of(terms)
    if not variables:
        return operation(*terms)
    if len(variables) > _MOST_VARIABLES:
        largest = max(terms, key=lambda term: len(_variables_of([term])))
        loosened = between(largest.always, largest.ever)
        return combined(operation, *(loosened if term is largest else term for term in terms))
    return _reduced(variables, operation(*(_aligned(term, variables) for term in terms)))


def is_same(one: Numbers, other: Numbers) -> bool:
    return not is_any(one != other)


def is_any(numbers: Numbers) -> bool:
    return bool(np.count_nonzero(numbers) if numbers.ndim else numbers)


def compact(numbers: Numbers) -> Numbers:
    """A scalar if all waves agree, which makes what follows cheaper."""
    if numbers.ndim and (numbers.size == 1 or is_same(numbers, numbers.flat[0])):
        return numbers.flat[0]
    return numbers[()]


def _variables_of(terms: Sequence[Bits]) -> list[int]:
    return sorted({variable for term in terms if type(term) is Formula for variable in term.variables})


def _aligned(term: Bits, variables: list[int]) -> Numbers:
    if type(term) is not Formula:
        return term
    return term.table.reshape(*(1 + (variable in term.variables) for variable in variables), *term.table.shape[-3:])


def _reduced(variables: list[int], table: Numbers) -> Bits:
    kept: list[int] = []
    for variable in variables:
        axis = (slice(None),) * len(kept)
        if is_same(table[(*axis, 0)], table[(*axis, -1)]):
            table = table[(*axis, 0)]
        else:
            kept.append(variable)
    return Formula(tuple(kept), table) if kept else compact(table)
