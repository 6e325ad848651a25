"""Links each graph launch to the calls that built the graph.

The log does not show graph handles being made (but for the exec, from ROCm 7.2), so without the agent a link can be
a guess. Each link says whether it is.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.objects.argument_pools import instantiations_replayed
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rocm.kernels import Origin, is_from
from hipscope.tracer.tables.events import CALLS, DISPATCHES, GRAPH_NODES
from hipscope.tracer.tables.objects import GRAPHS

_NODE_MAKERS = (Action.LAUNCH, Action.COPY, Action.FILL)
_GRAPH_ACTIONS = (
    *(Action.END_STREAM_CAPTURE, Action.ADD_NODE, Action.INSTANTIATE, Action.UPDATE_GRAPH, Action.LAUNCH_GRAPH),
    *(Action.DESTROY_GRAPH, Action.DESTROY_TEMPLATE),
)
_CLONE = "hipGraphClone"
_Row = dict[str, Any]


@dataclass(frozen=True)
class Graphs:
    """A *version* is a graph's content from one call that set it (its id) to the next."""

    table: pl.DataFrame
    launches: pl.DataFrame
    """`call`, `graph`, `version` (null if the content is unknown) and `certain`."""
    builders: pl.DataFrame
    """`version` and `builder`: a call that was captured into it, or that added a node to it."""
    nodes: pl.DataFrame
    """`version`, `node` (in `graph_nodes`, as the runtime prepared it) and `kernel`, in order."""


class _Node(NamedTuple):
    id: int
    kernel: str


@dataclass
class _Template:
    """A `hipGraph_t`."""

    builders: list[int] = field(default_factory=list)
    stream: int | None = None
    certain: bool = True


@dataclass
class _Exec:
    """A `hipGraphExec_t`."""

    made: _Row
    """Its instantiation, or the first call to use it."""
    number: int
    template: _Template
    version: int | None
    nodes: list[_Node]
    address: int | None = None
    certain: bool = True
    launches: int = 0
    destroyed: int | None = None

    @property
    def kernels(self) -> list[str]:
        return [node.kernel for node in self.nodes]


class _Clues(NamedTuple):
    """What the runtime logged inside the calls, by call."""

    prepared: dict[int, list[_Node]]
    ran: dict[int, set[str]]
    """The program's kernels that a launch was seen to run."""
    replayed: dict[int, int]
    """The instantiation that the call's graph was seen to take its arguments from, in this or a later launch."""


@dataclass
class _Links:
    """The rows of `Graphs`, as they are found."""

    execs: list[_Exec] = field(default_factory=list)
    launches: list[tuple[int, int, int | None, bool]] = field(default_factory=list)
    builders: list[tuple[int, int]] = field(default_factory=list)
    nodes: list[tuple[int, int, str]] = field(default_factory=list)

    def as_frames(self) -> Graphs:
        rows = [
            {
                **{name: graph.made[name] for name in ("process", "source", "line")},
                "graph": graph.number,
                "address": graph.address,
                "nodes": max(len(graph.template.builders), len(graph.nodes)) or None,
                "launches": graph.launches,
                "created": graph.made["id"] if graph.made["action"] == Action.INSTANTIATE else None,
                "destroyed": graph.destroyed,
            }
            for graph in self.execs
        ]
        launches = {"call": pl.Int64, "graph": pl.Int64, "version": pl.Int64, "certain": pl.Boolean}
        return Graphs(
            pl.DataFrame(rows, GRAPHS.schema),
            pl.DataFrame(self.launches, launches, orient="row"),
            pl.DataFrame(self.builders, {"version": pl.Int64, "builder": pl.Int64}, orient="row"),
            pl.DataFrame(self.nodes, {"version": pl.Int64, "node": pl.Int64, "kernel": pl.String}, orient="row"),
        )


@per_run
def graphs(run: Run) -> Graphs:
    calls = operations(run)
    is_node = pl.col("stream_capture").is_not_null() & is_action(*_NODE_MAKERS)
    calls = calls.filter(is_action(*_GRAPH_ACTIONS) | is_node, ~pl.col("failed"))
    clues = _clues(run, calls)
    if not calls.is_empty():
        clones = run.recorded(CALLS).filter(name=_CLONE).select("id", "process", "name").collect()
        calls = pl.concat([calls, clones], how="diagonal").sort("process", "id")
    links = _Links()
    for own in calls.partition_by("process"):
        linker = _Linker(links, clues)
        for call in own.iter_rows(named=True):
            linker.apply(call)
    return links.as_frames()


def _clues(run: Run, calls: pl.DataFrame) -> _Clues:
    prepared: dict[int, list[_Node]] = defaultdict(list)
    if not run.has(GRAPH_NODES):
        return _Clues({}, {}, {})
    nodes = run.recorded(GRAPH_NODES).filter(role="prepared").sort("id").select("call", "id", "kernel").collect()
    for call, node, kernel in nodes.iter_rows():
        prepared[call].append(_Node(node, kernel))
    launches = calls.lazy().filter(is_action(Action.LAUNCH_GRAPH)).select(call="id")
    ran = run.recorded(DISPATCHES).join(launches, on="call", how="semi").group_by("call").agg(pl.col("kernel").unique())
    own = {call: _own(kernels) for call, kernels in ran.collect().iter_rows()}
    return _Clues(prepared, own, instantiations_replayed(run, calls))


def _own(kernels: list[str]) -> set[str]:
    return {kernel for kernel in kernels if kernel and not is_from(kernel, Origin.RUNTIME)}


class _Linker:
    """Follows one process. A template or an exec is *unnamed* from its making until a call shows its handle."""

    def __init__(self, links: _Links, clues: _Clues) -> None:
        self._links, self._clues = links, clues
        self._replayed = set(clues.replayed.values())
        self._count = 0
        self._captures: dict[int, _Template] = defaultdict(_Template)
        self._unnamed_templates: list[_Template] = []
        self._templates: dict[int, _Template] = {}
        self._unnamed_execs: list[_Exec] = []
        self._live: dict[int, _Exec] = {}

    def apply(self, call: _Row) -> None:
        action, address = call["action"], call["object_address"]
        if action in _NODE_MAKERS:
            self._captures[call["stream_capture"]].builders.append(call["id"])
        elif action == Action.END_STREAM_CAPTURE:
            self._end_capture(call)
        elif call["name"] == _CLONE:
            self._unnamed_templates.append(_Template(certain=False))
        elif address is None or call["stream_capture"] is not None:
            return
        elif action == Action.ADD_NODE:
            self._templates.setdefault(address, _Template()).builders.append(call["id"])
        elif action == Action.DESTROY_TEMPLATE:
            self._template(address)
            del self._templates[address]
        elif action == Action.INSTANTIATE:
            self._instantiate(call, self._template(address))
        else:
            self._use(call, self._live.get(address) or self._name_exec(call, address))

    def _end_capture(self, call: _Row) -> None:
        template = self._captures.pop(call["stream_capture"], _Template())
        template.stream = call["stream"]
        template.certain = call["stream_capture"] not in (None, call["id"])
        if call["created"]:
            self._templates[call["created"]] = template
        else:
            self._unnamed_templates.append(template)

    def _template(self, address: int) -> _Template:
        if address not in self._templates:
            if len(self._unnamed_templates) > 1:
                for template in self._unnamed_templates:
                    template.certain = False
            self._templates[address] = self._unnamed_templates.pop(0) if self._unnamed_templates else _Template()
        return self._templates[address]

    def _new_exec(self, call: _Row, template: _Template, version: int | None) -> _Exec:
        self._count += 1
        self._links.execs.append(
            _Exec(call, self._count, template, version, self._clues.prepared.get(version or 0, []))
        )
        return self._links.execs[-1]

    def _instantiate(self, call: _Row, template: _Template) -> None:
        graph = self._new_exec(call, template, call["id"])
        if template.certain:
            self._links.builders += ((call["id"], builder) for builder in template.builders)
        self._links.nodes += ((call["id"], *node) for node in graph.nodes)
        if call["created"]:
            graph.address = call["created"]
            self._live[call["created"]] = graph
        else:
            self._unnamed_execs.append(graph)

    def _name_exec(self, call: _Row, address: int) -> _Exec:
        """A handle is used for the first time: picks among the instantiations that have none yet."""
        if graph := self._seen_replayed(call) or self._best_guess(call):
            self._unnamed_execs.remove(graph)
        else:
            graph = self._new_exec(call, _Template(), None)
        graph.address = address
        self._live[address] = graph
        return graph

    def _seen_replayed(self, call: _Row) -> _Exec | None:
        for graph in self._unnamed_execs:
            if graph.nodes and graph.made["id"] == self._clues.replayed.get(call["id"]):
                graph.certain = True
                return graph
        return None

    def _best_guess(self, call: _Row) -> _Exec | None:
        ran = self._clues.ran.get(call["id"])
        unclaimed = (one for one in self._unnamed_execs if not (one.nodes and one.made["id"] in self._replayed))
        fitting = [one for one in unclaimed if not ran or not one.nodes or _own(one.kernels) == ran]
        on_its_stream = [one for one in fitting if call["stream"] is not None and one.template.stream == call["stream"]]
        # Of several, one is trusted only if it is both the oldest and the only one captured on this stream.
        is_trusted = len(on_its_stream) == 1 and on_its_stream[0] is fitting[0] and fitting[0].template.certain
        if len(fitting) > 1 and not is_trusted:
            for graph in fitting:
                graph.certain = False
        return next(iter(on_its_stream or fitting), None)

    def _use(self, call: _Row, graph: _Exec) -> None:
        if call["action"] == Action.LAUNCH_GRAPH:
            graph.launches += 1
            self._links.launches.append((call["id"], graph.number, graph.version, graph.certain))
        elif call["action"] == Action.DESTROY_GRAPH:
            graph.destroyed = call["id"]
            del self._live[call["object_address"]]
        elif call["name"] != "hipGraphUpload":
            self._update(call, graph)

    def _update(self, call: _Row, graph: _Exec) -> None:
        """The log does not say which node changed, but a kernel that only one node runs tells."""
        changed = self._clues.prepared.get(call["id"], [])
        if changed and graph.kernels == [node.kernel for node in changed]:
            graph.nodes = changed
        elif len(changed) == 1 and graph.kernels.count(changed[0].kernel) == 1:
            graph.nodes = [changed[0] if node.kernel == changed[0].kernel else node for node in graph.nodes]
        else:
            graph.nodes = []
        graph.version = call["id"]
        self._links.nodes += ((call["id"], *node) for node in graph.nodes)
