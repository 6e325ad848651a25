"""Lines up the steps of two processes: lane by lane, kernels first, then what lies between them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from hipscope.tracer.diff import sequences
from hipscope.tracer.diff.arguments import argument_hashes
from hipscope.tracer.diff.pairing import Partners, content_hashes, partners
from hipscope.tracer.diff.sequences import Pairs
from hipscope.tracer.diff.sides import Side
from hipscope.tracer.diff.steps import IS_GEMM, SHAPE, UNNAMED, StepKind
from hipscope.tracer.model.calls.operations import is_action
from hipscope.tracer.rocm.calls import Action

_HOST_LANE = -1
_IN_LANES = ("step", "owner", "kind", "key", "family", "detail", "stream", "hidden")
_PAIR = {"good": pl.UInt32, "bad": pl.UInt32}


@dataclass(frozen=True)
class Alignment:
    rows: pl.DataFrame
    """`lane`, and `step` and `step_bad`: a row of each side's steps, of which one may be null.

    Each side also has its `stream`, and `hidden` if the other side would not show the step. A lane's rows are in order.
    """
    by_stream: bool
    """The lanes are streams, so the order between streams is not compared."""


def align(good: Side, bad: Side) -> Alignment:
    left, right = _comparable(good, bad), _comparable(bad, good)
    by_stream = _needs_stream_lanes(good, bad, left, right)
    by_thread = all(side["thread"].is_not_null().any() for side in (left, right))
    if by_stream:
        left, right = _with_streams_alike(left, right)
    left, right = (_in_lanes(side, by_stream, by_thread) for side in (left, right))
    lanes = _lanes(left, right)
    left, right = (_numbered(side, [lane[index] for lane in lanes]) for index, side in enumerate((left, right)))
    pairs = _pairs(left, right, from_end=good.lacks_start or bad.lacks_start)
    rows = _interleaved(left, right, pairs)
    kept = pl.col("step", "stream", "hidden")
    left, right = left.select(kept.gather(rows["good"])), right.select(kept.gather(rows["bad"]).name.suffix("_bad"))
    return Alignment(pl.concat([rows.select("lane"), left, right], how="horizontal"), by_stream)


def _with_streams_alike(*sides: pl.DataFrame) -> tuple[pl.DataFrame, ...]:
    """Takes from both sides what one of them cannot tell of its streams."""
    if any(side["device"].has_nulls() for side in sides):
        # Without thread ids the devices cannot be followed, and all null streams count as one.
        one_null_stream = pl.when(stream_kind="null").then(0).otherwise("stream")
        sides = tuple(side.with_columns(stream=one_null_stream) for side in sides)
    if any(side.drop_nulls("stream")["stream_kind"].has_nulls() for side in sides):
        # Which streams lose their kind to overlapping creations is a matter of timing, so it must not decide a pairing.
        sides = tuple(side.with_columns(stream_kind=pl.lit(None, pl.Categorical)) for side in sides)
    return sides


def _lanes(good: pl.DataFrame, bad: pl.DataFrame) -> Partners:
    """A thread or stream of which the other side would show nothing gets a lane of its own."""
    shown = [side.select("owner", "key", "family", "detail").filter(~side["hidden"]) for side in (good, bad)]
    left, right = (
        sorted(set(side["owner"].unique()) - set(own["owner"].unique()))
        for side, own in zip((good, bad), shown, strict=True)
    )
    return [*partners(*shown), *((owner, None) for owner in left), *((None, owner) for owner in right)]


def _comparable(side: Side, other: Side) -> pl.DataFrame:
    steps = side.steps.with_row_index("step")
    if other.polls or not other.is_whole_log:  # how often a poll succeeds is a matter of timing
        steps = steps.filter(pl.col("kind") != StepKind.POLL)
    if not (side.only_has_library_calls or other.only_has_library_calls):  # what they did on the GPU says more
        steps = steps.filter(pl.col("kind") != StepKind.LIBRARY)
    if other.has_calls and steps["in_graph"].any():  # the runtime chooses the order of a graph's branches
        steps = steps.sort("tick", "in_graph", pl.when("in_graph").then("kernel"), "id")
    unseen = [kind for kind in side.kinds if not other.would_show(kind, side)]
    hidden = pl.col("kind").is_in(unseen) | (pl.col("in_graph") & other.hides_graph_kernels)
    if other.only_has_gemm_kernels:
        hidden |= (pl.col("kind") == StepKind.KERNEL) & ~IS_GEMM.fill_null(False)
    if other.unlogged_call:
        hidden |= (pl.int_range(pl.len()) == 0) & pl.col("name").eq_missing(other.unlogged_call)
    marks = steps.select("launch").join(argument_hashes(side.arguments), on="launch", how="left", maintain_order="left")
    return steps.with_columns(marks["arguments"], hidden=hidden)


def _needs_stream_lanes(good: Side, bad: Side, left: pl.DataFrame, right: pl.DataFrame) -> bool:
    """Threads make better lanes, unless they cannot be told apart or shared out the same work in another way."""
    shown = [side.select("key", "thread", "stream", "overlaps").filter(~side["hidden"]) for side in (left, right)]
    if any(side["stream"].is_null().all() for side in shown):
        return False
    if any(side["thread"].is_null().all() for side in shown):
        concurrent = any(side["overlaps"].any() or side["thread"].n_unique() > 1 for side in shown)
        return concurrent or not (good.has_calls and bad.has_calls)
    if all(side["thread"].n_unique() == 1 for side in shown):
        return False
    one, other = (content_hashes(side.rename({"thread": "owner"}), "key")["content"].sort() for side in shown)
    return one.sum() == other.sum() and not one.equals(other)


def _in_lanes(steps: pl.DataFrame, by_stream: bool, by_thread: bool) -> pl.DataFrame:
    """`_IN_LANES`: `owner` is the lane's stream or thread, and `detail` tells apart steps with one `key`."""
    plain = ["key", *SHAPE, "size_bytes", "fill_value", "arguments", "stream_kind", "text"]
    if by_stream:
        owner = pl.when(pl.col("kind") != StepKind.STREAM).then("stream").fill_null(_HOST_LANE)
        steps = steps.with_columns(owner=owner, detail=pl.struct(plain).hash())
        # What is on no stream has no order that would hold from run to run.
        unordered = pl.col("owner") == _HOST_LANE
        order = (pl.when(unordered).then(column) for column in ("key", "size_bytes", "stream_kind"))
        return steps.lazy().sort(*order, maintain_order=True).select(_IN_LANES).collect()
    steps = steps.with_columns(owner=pl.col("thread").fill_null(0) if by_thread else pl.lit(0, pl.Int64))
    places = _stream_places(steps)
    placed = pl.col("stream", "waited").replace_strict(places["stream"], places["place"], default=None)
    return steps.with_columns(detail=pl.struct(*plain, "device", placed).hash()).select(_IN_LANES)


def _stream_places(steps: pl.DataFrame) -> pl.DataFrame:
    """Numbers each stream within the thread that made it, which holds however the threads interleave."""
    first = steps.select("owner", "stream", made=is_action(Action.CREATE_STREAM).fill_null(False)).drop_nulls()
    first = first.unique("stream", keep="first", maintain_order=True)
    return first.select("stream", place=pl.when("made").then(pl.col("made").cum_sum().over("owner")).otherwise(0))


def _numbered(steps: pl.DataFrame, owners: list[int | None]) -> pl.DataFrame:
    lanes = {owner: lane for lane, owner in enumerate(owners) if owner is not None}
    lane = pl.col("owner").replace_strict(lanes, default=None, return_dtype=pl.Int64)
    return steps.with_columns(lane=lane).sort("lane", maintain_order=True)


def _pairs(good: pl.DataFrame, bad: pl.DataFrame, *, from_end: bool) -> pl.DataFrame:
    """Of the like rounds of a loop the first are paired, or `from_end` the last."""
    columns = "index", "lane", "key", "family", "detail"
    left, right = (
        side.with_row_index().filter(~pl.col("hidden")).select(*columns, is_kernel=pl.col("kind") == StepKind.KERNEL)
        for side in (good, bad)
    )
    if left.select("lane", "key").equals(right.select("lane", "key")):
        return pl.DataFrame({"good": left["index"], "bad": right["index"]})
    if from_end:
        left, right = left.reverse(), right.reverse()
    found = [pl.DataFrame(schema=_PAIR)]
    others = right.partition_by("lane", as_dict=True)
    for lane, one in left.partition_by("lane", as_dict=True).items():
        if (other := others.get(lane)) is None:
            continue
        if not one["key"].equals(other["key"]):
            places = _lane_pairs(one, other)
            one, other = one[places["good"]], other[places["bad"]]
        found.append(pl.DataFrame({"good": one["index"], "bad": other["index"]}, _PAIR))
    return pl.concat(found)


def _lane_pairs(good: pl.DataFrame, bad: pl.DataFrame) -> pl.DataFrame:
    left, right = (side.with_row_index("place").filter("is_kernel") for side in (good, bad))
    kernels = pl.DataFrame(_kernel_pairs(left, right), _PAIR, orient="row")
    kernels = pl.DataFrame({"good": left["place"][kernels["good"]], "bad": right["place"][kernels["bad"]]})
    between = pl.DataFrame(list(_pairs_between(kernels, good, bad)), _PAIR, orient="row")
    return pl.concat([kernels, between]).sort("good")


def _pairs_between(kernels: pl.DataFrame, good: pl.DataFrame, bad: pl.DataFrame) -> Iterator[tuple[int, int]]:
    one, other = _tokens(good), _tokens(bad)
    matched = lru_cache(maxsize=1 << 12)(_matched)  # a loop repeats the same few stretches
    for left_gap, right_gap in sequences.unpaired_stretches(kernels.iter_rows(), good.height, bad.height):
        i, j = left_gap.start, right_gap.start
        if one.keys[left_gap] == other.keys[right_gap]:
            yield from zip(range(i, left_gap.stop), range(j, right_gap.stop), strict=True)
        else:
            yield from ((i + x, j + y) for x, y in matched(one.within(left_gap), other.within(right_gap)))


def _kernel_pairs(good: pl.DataFrame, bad: pl.DataFrame) -> Pairs:
    """As many kernels on each side are paired in place, unless an alignment matches more of them."""
    in_place, fitting = ((index, index) for index in range(good.height)), None
    if good.height == bad.height:
        fitting = ((good["key"] == bad["key"]) | (good["key"] == UNNAMED) | (bad["key"] == UNNAMED)).sum()
    if fitting == good.height:
        return list(in_place)
    found = _matched(_tokens(good), _tokens(bad))
    if fitting is not None and fitting >= len(found):
        return list(in_place)
    return sequences.with_more_pairs(found, [0] * good.height, [0] * bad.height)  # another kernel in the same place


class _Tokens(NamedTuple):
    """Some steps, in a form that can key a cache."""

    keys: tuple[int, ...]
    details: tuple[int, ...]
    families: tuple[int, ...]

    def within(self, stretch: slice) -> "_Tokens":
        return _Tokens(self.keys[stretch], self.details[stretch], self.families[stretch])


def _tokens(steps: pl.DataFrame) -> _Tokens:
    """Equal hashes share one object, which saves four fifths of the memory."""
    shared: dict[int, int] = {}
    columns = (steps[name].to_list() for name in ("key", "detail", "family"))
    return _Tokens._make(tuple(map(shared.setdefault, column, column)) for column in columns)


def _matched(good: _Tokens, bad: _Tokens) -> Pairs:
    equal = sequences.pair_closest(list(good.keys), list(bad.keys), list(good.details), list(bad.details))
    return sequences.with_more_pairs(equal, list(good.families), list(bad.families))


def _interleaved(good: pl.DataFrame, bad: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """Puts each step without a partner after the pair that it follows."""
    left = good.select("lane").with_row_index("good").join(pairs, on="good", how="left", maintain_order="left")
    right = bad.select("lane").with_row_index("bad").join(pairs, on="bad", how="left", maintain_order="left")
    after = pl.when(pl.col("good").is_not_null() & pl.col("bad").is_not_null()).then("good").forward_fill().over("lane")
    sides = [left.with_columns(after=after), right.with_columns(after=after).filter(pl.col("good").is_null())]
    return pl.concat(sides, how="diagonal").sort("lane", "after", maintain_order=True).drop("after")
