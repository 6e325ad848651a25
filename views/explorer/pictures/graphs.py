"""A graph's kernels by argument: intended against replayed, beside the other graphs that run the same kernels."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from tracer.browse.arguments import Argument, kernel_arguments
from tracer.browse.events import Event
from tracer.model.replays import replays
from tracer.naming import counted
from views.explorer.ink import Line, clip, pad
from views.explorer.places import Link
from views.explorer.snapshot import Snapshot
from views.explorer.widgets.sheet import Drawing, Page
from views.explorer.wording import RECORD

_MOST_KERNELS = 20
_MOST_REPLAYS = 32
_WIDEST_VALUE = 18


@dataclass
class _Node:
    """Replays of one node with the same arguments."""

    name: str
    event: Event
    replayed: tuple[str, ...]
    intended: tuple[str, ...]
    is_suspect: bool
    times: int = 1


def graphs(snapshot: Snapshot, process: int, graph: int | None, suspects: Collection[int]) -> Drawing:
    """`suspects` are the replays that a finding is about."""
    is_suspect = pl.col("id").is_in(list(suspects))
    ran = replays(snapshot.run).filter(process=process)
    own = ran.filter(pl.col("graph") == (graph or 0)).sort(~is_suspect, "id")["kernel"].unique(maintain_order=True)
    nth = pl.int_range(pl.len()).over("call", "kernel")
    ran = ran.filter(pl.col("kernel").is_in(own.head(_MOST_KERNELS).implode()))
    ran = ran.with_columns(nth=nth, several=pl.len().over("call", "kernel") > 1, suspect=is_suspect)
    # The first replay of every node comes before the second of any, so that the limit hides no graph.
    ran = ran.sort(pl.int_range(pl.len()).over("graph", "kernel", "nth"), "id")
    by_kernel = ran.partition_by("kernel", as_dict=True)
    tables = {kernel: _nodes(snapshot, by_kernel[kernel,]) for kernel in own.head(_MOST_KERNELS)}

    def draw(page: Page) -> None:
        if not tables:
            page.text(f"The input does not show this graph’s kernels being replayed. {RECORD}", "dim")
        for kernel, (names, nodes) in tables.items():
            count = len(by_kernel[kernel,])
            if not names and nodes:
                line = [(f"{counted(count, 'replay'):>16}  ", ""), (snapshot.events.labels.get(kernel, kernel), "link")]
                page.add(*line, ("  no arguments logged", "faint"), link=Link("events", nodes[0].event.id))
                continue
            limit = f", the first {_MOST_REPLAYS} shown" * (count > _MOST_REPLAYS)
            label = clip(snapshot.events.labels.get(kernel, kernel), page.width - 40, middle=True)
            page.heading(f"{label}   {counted(count, 'replay')}{limit}")
            _table(page, names, nodes)
        if len(own) > _MOST_KERNELS:
            page.gap()
            everything = Link("events", filter=snapshot.within(f"graph:{graph}", process))
            page.add((f"{len(own) - _MOST_KERNELS:,} more kernels: list them all", "link"), link=everything)
        if tables and not any(node.intended for _, nodes in tables.values() for node in nodes):
            page.gap()
            page.text("This input does not show the arguments that were intended. `hipscope record` adds them.", "dim")

    return draw


def _nodes(snapshot: Snapshot, ran: pl.DataFrame) -> tuple[list[str], list[_Node]]:
    names: dict[str, None] = {}
    nodes: dict[object, _Node] = {}
    for row in ran.head(_MOST_REPLAYS).sort("graph", "nth", "id").iter_rows(named=True):
        if (event := snapshot.events.get(row["id"])) is None:
            continue
        replayed = kernel_arguments(snapshot.run, event, row["launch"])
        meant = kernel_arguments(snapshot.run, event, row["intended"]) if row["intended"] else []
        names |= dict.fromkeys(argument.name for argument in replayed or meant)
        name = f"graph {row['graph']}" + (f" node {row['nth'] + 1}" if row["several"] else "")
        node = _Node(name, event, tuple(map(_value, replayed)), tuple(map(_value, meant)), row["suspect"])
        if (known := nodes.setdefault((name, node.replayed, node.intended), node)) is not node:
            known.times += 1
    return list(names), list(nodes.values())


def _value(argument: Argument) -> str:
    return str(argument.pointee or argument.value.split(" (")[0])


def _table(page: Page, names: list[str], nodes: list[_Node]) -> None:
    rows = [values for node in nodes for values in (node.replayed, node.intended) if values]
    label = max(len(node.name) for node in nodes) + 1
    widths = [
        min(max([len(name), *(len(row[i]) for row in rows if i < len(row))]), _WIDEST_VALUE) + 3
        for i, name in enumerate(names)
    ]
    varying = [i for i in range(len(names)) if len({row[i] for row in rows if i < len(row)}) > 1]
    columns: list[int] = []
    for index in dict.fromkeys([*varying, *range(len(names))]):
        if sum(widths[i] for i in (*columns, index)) <= page.width - label - 32:
            columns.append(index)
    columns.sort()

    def cells(values: tuple[str, ...], node: _Node, role: str) -> Line:
        line = []
        for i in columns:
            value = values[i] if i < len(values) else ""
            is_wrong = node.is_suspect and values is node.replayed and node.intended[i : i + 1] not in ((), (value,))
            line.append((pad(f"{'≠' if is_wrong else ' '}{value}", widths[i]), "error bold" if is_wrong else role))
        return line

    more = f" +{len(names) - len(columns)} more" * (len(columns) < len(names))
    if names:
        page.add(
            (" " * (label + 14), ""), *((pad(f" {names[i]}", widths[i]), "heading") for i in columns), (more, "dim")
        )
    copies = Counter(node.replayed for node in nodes)
    firsts: dict[tuple[str, ...], str] = {}
    for node in nodes:
        if node.intended:
            page.add((pad(node.name, label), ""), (pad(" intended", 14), "dim"), *cells(node.intended, node, "good"))
        is_copy = bool(node.replayed) and copies[node.replayed] > 1
        role = "warning" if is_copy and node.is_suspect and not node.intended else ""
        first = firsts.setdefault(node.replayed, node.name)
        note = (
            (f" = {first}", "warning bold" if node.is_suspect else "dim")
            if is_copy and first != node.name
            else ("", "")
        )
        start = [(pad("" if node.intended else node.name, label), ""), (pad(f" replayed ×{node.times}", 14), "link")]
        page.add(*start, *cells(node.replayed, node, role), note, link=Link("events", node.event.id))
