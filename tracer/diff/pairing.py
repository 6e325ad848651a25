"""Decides which process, thread or stream of one run is which of the other, by what each did."""

from collections import defaultdict, deque
from collections.abc import Sequence

import polars as pl

Partners = list[tuple[int | None, int | None]]

_MOST_SCORED = 250_000


def partners(good: pl.DataFrame, bad: pl.DataFrame) -> Partners:
    """Pairs the `owner`s of two frames of steps, which also have `key`, `family` and `detail`.

    First those that did exactly the same, then the most alike. One that is left over is paired with None.
    """
    left, right = (side["owner"].unique(maintain_order=True).to_list() for side in (good, bad))
    if len(left) == len(right) == 1:
        return [(left[0], right[0])]
    found = _identical(good, bad)
    good, bad = good.filter(~pl.col("owner").is_in(list(found))), bad.filter(~pl.col("owner").is_in([*found.values()]))
    found |= _most_alike(good, bad)
    taken = set(found.values())
    return [*((owner, found.get(owner)) for owner in left), *((None, owner) for owner in right if owner not in taken)]


def content_hashes(steps: pl.DataFrame, column: str) -> pl.DataFrame:
    """For each `owner`, a hash of its `content` that ignores order."""
    return steps.group_by("owner", maintain_order=True).agg(content=(pl.col(column).hash() // 2**32).sum())


def _identical(good: pl.DataFrame, bad: pl.DataFrame) -> dict[int, int]:
    waiting: dict[int, deque[int]] = defaultdict(deque)
    for owner, content in content_hashes(bad, "detail").iter_rows():
        waiting[content].append(owner)
    return {
        owner: waiting[content].popleft()
        for owner, content in content_hashes(good, "detail").rows()
        if waiting[content]
    }


def _most_alike(good: pl.DataFrame, bad: pl.DataFrame) -> dict[int, int]:
    left, right = (side["owner"].unique(maintain_order=True).to_list() for side in (good, bad))
    found: dict[int, int] = {}
    taken = set()
    if 1 < len(left) * len(right) <= _MOST_SCORED:
        for one, other in _by_likeness(good, bad, left, right):
            if one not in found and other not in taken:
                found[one] = other
                taken.add(other)
    rest = (owner for owner in left if owner not in found), (owner for owner in right if owner not in taken)
    return found | dict(zip(*rest, strict=False))


def _by_likeness(
    good: pl.DataFrame, bad: pl.DataFrame, left: Sequence[int], right: Sequence[int]
) -> list[tuple[int, int]]:
    def features(steps: pl.DataFrame, owners: Sequence[int]) -> pl.LazyFrame:
        marks = steps.lazy().unpivot(["key", "family", "detail"], index="owner")
        place = pl.col("owner").replace_strict(list(owners), list(range(len(owners))))
        counts = marks.group_by("owner", "variable", "value").len()
        return counts.with_columns(total=pl.col("len").sum().over("owner"), place=place)

    shared = pl.min_horizontal("len", "len_right").sum()
    scores = (
        features(good, left)
        .join(features(bad, right), on=["variable", "value"])
        .group_by("owner", "owner_right", "place", "place_right")
        .agg(likeness=shared / (pl.col("total").first() + pl.col("total_right").first()))
        .sort(-pl.col("likeness"), "place", "place_right")
    )
    return scores.select("owner", "owner_right").collect().rows()
