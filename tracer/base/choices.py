"""Picks a member of an enum for each row of a table."""

from collections.abc import Mapping
from enum import Enum

import polars as pl


def first_that_holds(conditions: Mapping[Enum, pl.Expr]) -> pl.Expr:
    """The name of the first member whose condition is true, or null."""
    return pl.coalesce(pl.when(condition).then(pl.lit(member.name)) for member, condition in conditions.items())
