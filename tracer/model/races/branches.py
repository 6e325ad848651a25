"""Accesses inside one captured graph that no edge orders.

A captured launch logs its stream but not its kernel, and a replay its kernels but not their streams. The runtime
goes through the nodes in an order that respects the edges, so every such order that fits the replay is tried, and
two nodes count as unordered only if they are in all of them.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import polars as pl

from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.guesses import places_spanned
from hipscope.tracer.model.access.terms import ACCESS, SEGMENT, SPOT
from hipscope.tracer.model.access.unseen import unseen_accesses
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.objects.graphs import graphs
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rocm.kernels import Origin, is_from
from hipscope.tracer.tables.events import CALLS

_MOST_NODES = 64
_MOST_GRAPHS = 16
_MOST_STEPS = 5000
_CHANGES_EDGES = r"^hip(?:StreamUpdateCaptureDependencies|GraphAddDependencies|GraphDestroyNode)"
_START = pl.max_horizontal("address", "address_right")
_MEET = (pl.min_horizontal("end", "end_right") > _START) & ~pl.col("is_lookalike") & ~pl.col("is_lookalike_right")
_HAVE_BYTES = pl.col("has_bytes") & pl.col("has_bytes_right")


@dataclass(frozen=True)
class _Node:
    call: int
    stream: int
    function: int | None
    """Null for a copy or a fill."""
    after: frozenset[int]
    """The calls of all the nodes that it follows."""


class _Kernel(NamedTuple):
    launch: int
    name: str


class Branches(NamedTuple):
    rows: pl.DataFrame
    """Like `contested`, but `tick` and `stream` are those of the captured call."""
    pairs: pl.DataFrame
    """Like `unordered_pairs`, with `replay`: the graph launch."""


def replays_with_open_branches(run: Run) -> pl.Series:
    """The first launch of each graph that may have parallel branches which were not compared in full."""
    known = graphs(run)
    if known.launches.is_empty():
        return known.launches["call"]
    calls = operations(run).select("stream", builder="id", is_added=is_action(Action.ADD_NODE))
    may_fork = (pl.col("stream").n_unique() > 1) | (pl.col("is_added").sum() > 1)
    forked = known.builders.join(calls, on="builder").filter(may_fork.over("version"))
    replays = known.launches.join(forked, on="version", how="semi").group_by("graph").agg(pl.col("call").min())["call"]
    if replays.is_empty():
        return replays
    unseen = unseen_accesses(run)["tick"]
    compared = [
        replay for replay, nodes in _forked_graphs(run) if replay not in unseen and _is_decided(run, replay, nodes)
    ]
    return replays.filter(~replays.is_in(compared)).sort()


def _is_decided(run: Run, replay: int, nodes: list[_Node]) -> bool:
    """Whether the unordered nodes that may write in one range of memory all have bytes, or are seen to meet."""
    if (matched := _matched(run, replay, nodes)) is None:
        return False
    return _in_one_segment(*matched).filter(~_HAVE_BYTES, ~_MEET).collect().is_empty()


def unordered_branches(run: Run, first_access: int) -> Branches | None:
    """Accesses are numbered from `first_access`."""
    found = []
    for replay, nodes in _forked_graphs(run):
        if branches := _of_replay(run, replay, nodes, first_access):
            found.append(branches)
            first_access += len(branches.rows)
    return Branches(pl.concat(one.rows for one in found), pl.concat(one.pairs for one in found)) if found else None


def _forked_graphs(run: Run) -> Iterator[tuple[int, list[_Node]]]:
    """The first replay of each graph that was captured from several streams."""
    known = graphs(run)
    if known.launches.is_empty():
        return
    captured = operations(run).filter(pl.col("stream_capture").is_not_null(), ~pl.col("failed"))
    forked = captured.filter(
        pl.col("stream").n_unique().over("stream_capture") > 1, ~pl.col("guessed").any().over("stream_capture")
    )
    if (
        forked.is_empty()
        or run.recorded(CALLS).select(pl.col("name").str.contains(_CHANGES_EDGES).any()).collect().item()
    ):
        return
    replays = (
        known.launches.filter("certain")
        .join(known.builders, on="version")
        .join(forked.select("process", "stream_capture", builder="id"), on="builder")
        .group_by("process", "stream_capture")
        .agg(pl.col("call").min())
        .sort("call")
        .filter(pl.int_range(pl.len()).over("process") < _MOST_GRAPHS)
    )
    for _, capture, replay in replays.iter_rows():
        calls = forked.filter(stream_capture=capture)
        if len(calls.filter(is_action(Action.LAUNCH, Action.COPY, Action.FILL))) <= _MOST_NODES:
            yield replay, list(_nodes(calls))


def _nodes(calls: pl.DataFrame) -> Iterator[_Node]:
    follows: dict[int, frozenset[int]] = defaultdict(frozenset)
    records: dict[int, frozenset[int]] = defaultdict(frozenset)
    for call, action, stream, event, function in calls[
        "id", "action", "stream", "event_address", "object_address"
    ].rows():
        if action == Action.RECORD_EVENT:
            records[event] = follows[stream]
        elif action == Action.WAIT_EVENT:
            follows[stream] |= records[event]
        elif action in (Action.LAUNCH, Action.COPY, Action.FILL):
            yield _Node(call, stream, function if action == Action.LAUNCH else None, follows[stream])
            follows[stream] |= {call}


def _replayed_kernels(run: Run, replay: int) -> list[_Kernel]:
    shown = dispatches(run).filter(call=replay).select("launch", "kernel")
    if shown.is_empty():
        known = graphs(run)
        shown = known.nodes.join(known.launches.filter(call=replay), on="version").sort("node").select("node", "kernel")
    return [_Kernel(launch, name) for launch, name in shown.rows() if not is_from(name, Origin.RUNTIME)]


def _matchings(launches: list[_Node], kernels: list[_Kernel]) -> list[list[_Node]]:
    """Each order of the launches that fits the kernels' names. None at all if there are too many to try."""
    complete: list[list[_Node]] = []
    begun: list[list[_Node]] = [[]] if len(launches) == len(kernels) else []
    for _ in range(_MOST_STEPS):
        if not begun:
            return complete
        order = begun.pop()
        if len(order) == len(kernels):
            complete.append(order)
            continue
        left = {node.call for node in launches} - {node.call for node in order}
        name = kernels[len(order)].name
        named = {(node.function, kernel.name) for node, kernel in zip(order, kernels, strict=False)}
        begun += (
            [*order, node]
            for node in launches
            if node.call in left and node.after.isdisjoint(left)
            if all((function == node.function) == (other == name) for function, other in named)
        )
    return []


def _matched(run: Run, replay: int, nodes: list[_Node]) -> tuple[pl.DataFrame, list[tuple[int, int]]] | None:
    """The replay's accesses with the `key` of their nodes, and the pairs of keys that no edge orders."""
    kernels = _replayed_kernels(run, replay)
    moves = {node.call: node for node in nodes if node.function is None}
    # A kernel is known by its row of arguments, and a copy or a fill by its call.
    matchings = [
        moves | {kernel.launch: node for kernel, node in zip(kernels, order, strict=True)}
        for order in _matchings([node for node in nodes if node.function is not None], kernels)
    ]
    if not matchings:
        return None
    nodes_by_key = matchings[0]
    unordered = [
        (one, other)
        for one, other in combinations(sorted(nodes_by_key, key=lambda key: nodes_by_key[key].call), 2)
        if not any(own[one].call in own[other].after or own[other].call in own[one].after for own in matchings)
    ]
    key = pl.coalesce("launch", "since")
    rows = (
        accesses(run)
        .filter(key.is_in(list(nodes_by_key)), pl.col("buffer").is_not_null(), pl.col("freed").is_null(), tick=replay)
        .with_columns(
            key=key,
            tick=key.replace({one: node.call for one, node in nodes_by_key.items()}),
            stream=key.replace({one: node.stream for one, node in nodes_by_key.items()}),
        )
        .sort("tick", maintain_order=True)
        .with_columns(access=pl.int_range(pl.len()))
    )
    return rows, unordered


def _of_replay(run: Run, replay: int, nodes: list[_Node], first_access: int) -> Branches | None:
    if (matched := _matched(run, replay, nodes)) is None:
        return None
    rows, unordered = matched[0].with_columns(pl.col("access") + first_access), matched[1]
    pairs = (
        _in_one_segment(pl.concat([rows, places_spanned(run, rows)]), unordered)
        .filter(_MEET | _HAVE_BYTES)
        .group_by(*SEGMENT, first="access", second="access_right")
        .agg(address=_START.min(), is_placed=_MEET.any())
        .select(*SPOT, "first", "second", "is_placed", may_be_signalled=False, replay=pl.lit(replay, pl.Int64))
        .sort("second", "first")
        .collect()
    )
    return Branches(rows.drop("key"), pairs) if len(pairs) else None


def _in_one_segment(rows: pl.DataFrame, unordered: list[tuple[int, int]]) -> pl.LazyFrame:
    """The accesses of unordered nodes side by side, where one may write."""
    end = pl.col("address") + pl.col("size_bytes").fill_null(1)
    terms = {"reads": ACCESS.reads, "has_bytes": ACCESS.has_bytes, "is_lookalike": ACCESS.is_lookalike}
    ranges = rows.lazy().select(*SPOT, "key", "access", end=end, **terms)
    return (
        pl.LazyFrame(unordered, {"key": pl.Int64, "other": pl.Int64}, orient="row")
        .join(ranges, on="key")
        .join(ranges.rename({"key": "other"}), on=["other", *SEGMENT])
        .filter(~(pl.col("reads") & pl.col("reads_right")))
    )
