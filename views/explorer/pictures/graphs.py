"""A graph's kernels by argument: intended against replayed, beside the other graphs that run the same kernels."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import zip_longest

import polars as pl

from hipscope.tracer.browse.arguments import Argument, kernel_arguments
from hipscope.tracer.browse.events import Event
from hipscope.tracer.model.objects.naming import counted
from hipscope.tracer.model.objects.replays import replays
from hipscope.views.explorer.ink import Line, clip, pad
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.widgets.sheet import Drawing, Page
from hipscope.views.explorer.wording import HOW_TO_RECORD

_MOST_KERNELS = 20
_MOST_REPLAYS = 32
_WIDEST_VALUE = 18
_VERB_CELLS = 14
_NOTE_CELLS = 18


@dataclass
class _Node:
    """Replays of one node with the same arguments."""

    name: str
    event: Event
    replayed: tuple[str, ...]
    intended: tuple[str, ...]
    is_suspect: bool
    times: int = 1

    def wrong_positions(self) -> list[int]:
        """Where a suspect was not replayed as intended."""
        pairs = zip_longest(self.intended, self.replayed[: len(self.intended)]) if self.is_suspect else ()
        return [position for position, (meant, given) in enumerate(pairs) if meant != given]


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
            page.text(f"The input does not show this graph’s kernels being replayed. {HOW_TO_RECORD}", "dim")
        for kernel, (names, nodes) in tables.items():
            count = len(by_kernel[kernel,])
            if not names and nodes:
                line = [(f"{counted(count, 'replay'):>16}  ", ""), (snapshot.events.labels.get(kernel, kernel), "link")]
                page.add(*line, ("  no arguments logged", "faint"), link=Link("events", nodes[0].event.id))
                continue
            limit = f", the first {_MOST_REPLAYS} shown" if count > _MOST_REPLAYS else ""
            label = clip(snapshot.events.labels.get(kernel, kernel), page.width - 40, middle=True)
            page.heading(f"{label}   {counted(count, 'replay')}{limit}")
            _table(page, names, nodes)
        if len(own) > _MOST_KERNELS:
            page.gap()
            everything = Link("events", filter=snapshot.filter_in_process(f"graph:{graph}", process))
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
    return str(argument.pointee or argument.value)


def _columns(names: list[str], nodes: list[_Node], room: int) -> dict[int, int]:
    """The width of each argument that there is room for, by position. Those whose values differ get it first."""
    rows = [values for node in nodes for values in (node.replayed, node.intended)]
    values = [{row[position] for row in rows if position < len(row)} for position in range(len(names))]
    widths: dict[int, int] = {}
    for position in sorted(range(len(names)), key=lambda position: len(values[position]) < 2):
        width = min(max(map(len, [names[position], *values[position]])), _WIDEST_VALUE) + 3
        if sum(widths.values()) + width <= room:
            widths[position] = width
    return dict(sorted(widths.items()))


def _cells(values: tuple[str, ...], widths: dict[int, int], role: str, wrong: Collection[int] = ()) -> Line:
    line = []
    for position, width in widths.items():
        value = values[position] if position < len(values) else ""
        line.append((pad(f"≠{value}", width), "error bold") if position in wrong else (pad(f" {value}", width), role))
    return line


def _table(page: Page, names: list[str], nodes: list[_Node]) -> None:
    label = max(len(node.name) for node in nodes) + 1
    widths = _columns(names, nodes, page.width - label - _VERB_CELLS - _NOTE_CELLS)
    more = f" +{len(names) - len(widths)} more" if len(widths) < len(names) else ""
    if names:
        page.add((" " * (label + _VERB_CELLS), ""), *_cells(tuple(names), widths, "heading"), (more, "dim"))
    copies = Counter(node.replayed for node in nodes)
    firsts: dict[tuple[str, ...], str] = {}
    for node in nodes:
        if node.intended:
            start = [(pad(node.name, label), ""), (pad(" intended", _VERB_CELLS), "dim")]
            page.add(*start, *_cells(node.intended, widths, "good"))
        is_copy = bool(node.replayed) and copies[node.replayed] > 1
        role = "warning" if is_copy and node.is_suspect and not node.intended else ""
        name = "" if node.intended else node.name
        line = [(pad(name, label), ""), (pad(f" replayed ×{node.times}", _VERB_CELLS), "link")]
        line += _cells(node.replayed, widths, role, node.wrong_positions())
        if is_copy and (first := firsts.setdefault(node.replayed, node.name)) != node.name:
            line.append((f" = {first}", "warning bold" if node.is_suspect else "dim"))
        page.add(*line, link=Link("events", node.event.id))
