"""Which buffer, stream or event record of one run is which of the other.

Addresses and numbers differ from run to run, so two objects are the same if they first turn up in the same place.
"""

import polars as pl


def counterparts(*uses: pl.LazyFrame) -> pl.DataFrame:
    """From `scope`, `good` and `bad` side by side at `row`, the pairs that hold, marked `paired`."""
    pairs = pl.concat(uses).drop_nulls().group_by("scope", "good", "bad").agg(pl.col("row").min()).collect()
    is_contested = (pl.len().over("scope", "good") > 1) | (pl.len().over("scope", "bad") > 1)
    contested = pairs.filter(is_contested).sort("row", "good", "bad").drop("row")
    good_taken, bad_taken, first = set(), set(), []
    for scope, good, bad in contested.iter_rows():
        first.append((scope, good) not in good_taken and (scope, bad) not in bad_taken)
        if first[-1]:
            good_taken.add((scope, good))
            bad_taken.add((scope, bad))
    settled = contested.filter(pl.Series(first, dtype=pl.Boolean))
    return pl.concat([pairs.filter(~is_contested).drop("row"), settled]).with_columns(paired=True)


def uses(rows: pl.LazyFrame, column: str) -> pl.LazyFrame:
    """Where `column` and its `_bad` twin name an object each."""
    return rows.select("scope", "row", good=column, bad=f"{column}_bad").drop_nulls()


def are_paired(rows: pl.DataFrame, column: str, pairs: pl.DataFrame) -> pl.Series:
    """For each row, whether both sides name the same object. Null unless both name one."""
    asked = rows.lazy().select("scope", good=column, bad=f"{column}_bad")
    found = asked.join(pairs.lazy(), on=["scope", "good", "bad"], how="left", maintain_order="left")
    both = pl.col("good").is_not_null() & pl.col("bad").is_not_null()
    return found.select(pl.when(both).then(pl.col("paired").is_not_null())).collect().to_series()
