"""What a running process's graphs hold, so that a replay can be one step."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count
from typing import NamedTuple

from hipscope.tracer.agent.values.launches import IntendedLaunch
from hipscope.tracer.agent.values.ranges import Range, Work
from hipscope.tracer.rocm.calls import ACTIONS, Action
from hipscope.tracer.tables.values import Outcome, Use


class Move(NamedTuple):
    name: str
    operands: Mapping[str, int]


Node = IntendedLaunch | Move | None
"""None if it is not understood."""


class Graphs:
    """Nodes are kept by their handles. Captured ones, whose handles are unknown, get negative numbers."""

    def __init__(self) -> None:
        self._nodes: defaultdict[int, dict[int, Node]] = defaultdict(lambda: {0: None})
        self._captures: dict[int, int] = {}
        self._numbers = count(-1, -1)

    def nodes(self, graph: int) -> list[Node]:
        return list(self._nodes[graph].values())

    def capture(self, capture: int, graph: int, nodes: Iterable[Node]) -> None:
        """The graph of a capture that failed is freed unseen, so its address may come again."""
        if graph not in self._nodes or self._captures.get(graph, capture) != capture:
            self._nodes[graph] = {}
        self._captures[graph] = capture
        self._nodes[graph].update(zip(self._numbers, nodes, strict=False))

    def follow(self, name: str, operands: Mapping[str, int], launch: IntendedLaunch | None) -> None:
        """A call has succeeded. It gave the runtime that `launch`, if any."""
        action, made, graph = ACTIONS.get(name), operands.get("made", 0), operands.get("object", 0)
        if name == "hipGraphCreate":
            self._nodes[made] = {}
        elif action is Action.END_STREAM_CAPTURE:
            self._captures.pop(made, None)
        elif action is Action.ADD_NODE:
            self._nodes[graph][made] = launch
        elif name == "hipGraphAddChildGraphNode":
            self._nodes[operands["_"]][made] = None
        elif name == "hipGraphKernelNodeSetParams":
            for nodes in (nodes for nodes in self._nodes.values() if operands["_"] in nodes):
                nodes[operands["_"]] = launch
        elif action is Action.INSTANTIATE:
            self._nodes[made] = dict(self._nodes[graph])
        elif name == "hipGraphExecUpdate":
            self._nodes[graph] = dict(self._nodes[operands["_"]])
        elif action is Action.UPDATE_GRAPH and name != "hipGraphUpload":
            self._set(self._nodes[graph], operands["_"], launch)
        elif action in (Action.DESTROY_GRAPH, Action.DESTROY_TEMPLATE):
            self._nodes.pop(graph, None)

    @staticmethod
    def _set(nodes: dict[int, Node], handle: int, launch: IntendedLaunch | None) -> None:
        """If it is a captured node, its earlier self stays, and the graph is no longer known whole."""
        nodes |= {handle: launch} if handle in nodes else {handle: launch, 0: None}


def as_one_step(works: Iterable[Work]) -> Work:
    """What is read before any node has written it, and what is written last."""
    reads: dict[Range, None] = {}
    writes: list[Range] = []
    outcomes = set()
    for outcome, ranges in works:
        outcomes.add(outcome)
        for one in (one._replace(pointer="") for one in ranges if one.use is not Use.BEYOND):
            if one.use is not Use.WRITE and not any(own.is_sure and own.covers(one) for own in writes):
                reads[one._replace(use=Use.READ)] = None
            if one.use is not Use.READ:
                writes = [_under(own, one) for own in writes if not one.covers(own)] + [one._replace(use=Use.WRITE)]
    return Work(Outcome.WHOLE if outcomes <= {Outcome.WHOLE} else Outcome.PARTIAL, [*reads, *writes])


def _under(earlier: Range, later: Range) -> Range:
    """It has no one type if a part of it is written again with another."""
    overlaps = earlier.place.address < later.end and later.place.address < earlier.end
    return earlier._replace(element=None) if overlaps and earlier.element != later.element else earlier
