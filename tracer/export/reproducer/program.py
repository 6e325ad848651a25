"""A reproducer while it is put together: its steps, and what they turn out to need."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import permutations

import polars as pl

from hipscope.tracer.base.findings import Finding
from hipscope.tracer.export.reproducer import cpp
from hipscope.tracer.export.reproducer.buffers import Buffers
from hipscope.tracer.export.reproducer.helpers import helpers_for
from hipscope.tracer.export.reproducer.kernels import NO_REPAIR, Kernels, Repair
from hipscope.tracer.export.reproducer.moves import move
from hipscope.tracer.export.reproducer.refusal import Irreproducible
from hipscope.tracer.export.reproducer.routines import Handles, Routine
from hipscope.tracer.export.scrubbing import without_folders
from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.terms import ACCESS
from hipscope.tracer.model.calls.lookup import Row, find_event
from hipscope.tracer.model.calls.operations import operations
from hipscope.tracer.model.calls.streams import StreamKind
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.graphs import graphs
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.objects.work import dispatches, streams
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import ACTIONS, Action
from hipscope.tracer.tables.events import CALLS, DISPATCHES

FIX_OPTION = "--fix"
_BLOCKING, _NON_BLOCKING = "hipStreamDefault", "hipStreamNonBlocking"
_ENABLE_PEER = "hipDeviceEnablePeerAccess"
Line = tuple[int | None, str]
"""The device that must be current for it, if any, and its text."""


@dataclass(frozen=True)
class Stream:
    name: str
    device: int | None

    @property
    def is_null(self) -> bool:
        return self.name == "nullptr"

    def __str__(self) -> str:
        return f"the null stream{f' of GPU {self.device}' if self.device else ''}" if self.is_null else self.name


@dataclass(frozen=True)
class Work:
    """A launch, a copy, a fill, an allocation or a free."""

    row: Row
    """Of `dispatches`, `graph_nodes` or `calls`."""
    given: int
    """The event at which the program gave it its pointers."""
    call: Row
    """What issued it. For a node of a graph, that is the graph's launch."""
    stream: int | None

    @property
    def is_kernel(self) -> bool:
        return bool(self.row["table"] != CALLS.name)

    @property
    def is_replayed(self) -> bool:
        return ACTIONS.get(self.call["name"].removesuffix("_spt")) is Action.LAUNCH_GRAPH

    @property
    def name(self) -> str:
        return naming.kernel(self.row["kernel"] if self.is_kernel else self.row["name"])


def fault_of(finding: Finding) -> str:
    return f"THE FAULT: {finding.title}."


class Program:
    def __init__(self, run: Run, process: int, *, are_blocks_apart: bool) -> None:
        self.run, self.process = run, process
        self.buffers = Buffers(run, process, are_blocks_apart=are_blocks_apart)
        self.kernels = Kernels(run, self.buffers)
        self.handles = Handles(self.buffers)
        self.headers = {"hip/hip_runtime.h", "cstdint", "cstdio", "cstdlib", "cstring"}
        self.record_option = ""
        """What `hipscope record` needs to see the fault."""
        self.caveat = ""
        """How it differs from the original, where that may matter."""
        self._streams: dict[str, Line] = {}
        self._graphs: list[Line] = []
        self._steps: list[Line] = []
        self._graph_count = 0

    @property
    def libraries(self) -> list[str]:
        """In the order that they are linked."""
        return self.handles.libraries + ["mpi"] * ("mpi.h" in self.headers)

    def work(self, event: int, buffer: int | None = None) -> Work:
        """Of the launch of a graph, the node that uses `buffer`, and writes it if one does."""
        row = find_event(self.run, event)
        if row.get("table") == DISPATCHES.name and row["call"] is not None:
            given, stream = dispatches(self.run).filter(id=event).select("given", "stream").row(0)
            return Work(row, given, find_event(self.run, row["call"]), stream)
        stream = next(iter(operations(self.run).filter(id=event)["stream"]), None)
        if row.get("table") == CALLS.name and event not in graphs(self.run).launches["call"]:
            return Work(row, event, row, stream)
        nodes = accesses(self.run).filter(pl.col("buffer").eq_missing(buffer), event=event).sort(ACCESS.reads)
        for node in nodes.head(1).iter_rows(named=True):
            return self.node(node, event)
        raise Irreproducible("The capture does not show what issued a step that it needs.")

    def node(self, access: Row, launch: int) -> Work:
        """The node of a graph that makes a row of `accesses`, as replayed by the call `launch`."""
        stream = operations(self.run).filter(id=launch)["stream"].item()
        row = find_event(self.run, access["launch"] or access["since"])
        return Work(row, access["since"], find_event(self.run, launch), stream)

    def stream(self, number: int | None) -> Stream:
        """A per-thread stream becomes a blocking one, which is ordered in the same way."""
        if number is None:
            return Stream("nullptr", None)
        kind, device = streams(self.run).filter(process=self.process, stream=number).select("kind", "device").row(0)
        if kind == StreamKind.NULL:
            return Stream("nullptr", device)
        return self._new_stream(
            f"stream{number}", device, _NON_BLOCKING if kind == StreamKind.NON_BLOCKING else _BLOCKING
        )

    def _new_stream(self, name: str, device: int | None, flags: str) -> Stream:
        self._streams[name] = device, f"hipStream_t {name} = new_stream({flags});"
        return Stream(name, device)

    def statement(self, work: Work, stream: Stream, repair: Repair = NO_REPAIR) -> str:
        if work.is_kernel:
            return self.kernels.launch(work.row, work.given, stream.name, stream.device, repair)
        for number in allocations(self.run).filter(created=work.row["id"], kind="pool")["buffer"]:
            buffer = self.buffers.numbered(number)
            buffer.is_allocated = False
            return buffer.allocation(stream.name)
        return move(self.buffers, work.row, stream.name)

    def graph(self, origin: Stream, lines: Iterable[str]) -> str:
        """Captures the lines before the steps begin. Returns the graph's name."""
        self._graph_count += 1
        name = f"graph{self._graph_count}"
        whole = [f"hipGraphExec_t {name} = graph_of({origin.name}, [&] {{", *cpp.indented(lines), "});"]
        self._graphs += ((origin.device, line) for line in whole)
        return name

    def graph_of(self, work: Work, repair: Repair = NO_REPAIR) -> str:
        """A graph with that one node."""
        device = self.stream(work.stream).device
        origin = self._new_stream(f"capturing{device or ''}", device, _NON_BLOCKING)
        return self.graph(origin, [self.statement(work, origin, repair)])

    def perform(self, work: Work, repair: Repair = NO_REPAIR, *, condition: str = "") -> None:
        stream = self.stream(work.stream)
        self.note(self.origin_of(work))
        if work.is_replayed:
            statement = cpp.checked("hipGraphLaunch", self.graph_of(work, repair), stream.name)
        else:
            statement = self.statement(work, stream, repair)
        self.add(f"if ({condition}) {statement}" if condition else statement, stream.device)

    def call(self, routine: Routine) -> None:
        stream = self.stream(routine.stream)
        for statement in self.handles.statements(routine, stream.name, stream.device):
            self.add(statement, stream.device)

    def block_with_fix(self, number: int | None) -> None:
        if not (stream := self.stream(number)).is_null:
            self._new_stream(stream.name, stream.device, cpp.switched(_NON_BLOCKING, _BLOCKING))

    def origin_of(self, work: Work) -> str:
        outer = find_event(self.run, work.call["parent"]) or work.call
        inside = f", inside {outer['name']}" if outer is not work.call or work.is_replayed else ""
        return f"{work.name}{inside}{f' at {site}' if (site := outer['site']) else ''}"

    def order(self, first: Work, second: Work, *, condition: str = "") -> None:
        """Makes `second`, which comes next, wait for `first`."""
        awaited, waiter = self.stream(first.stream), self.stream(second.stream)
        if awaited.device == waiter.device:
            statement = f"order_after({waiter.name}, {awaited.name});"
        else:  # each GPU has a null stream of its own, by the same name
            statement = cpp.checked("hipStreamSynchronize", awaited.name)
        if awaited != waiter:
            self.add(f"if ({condition}) {statement}" if condition else statement, awaited.device)

    def add(self, statement: str, device: int | None = None) -> None:
        self._steps.append((device, statement))

    def note(self, text: str) -> None:
        self._steps += ((None, line) for line in cpp.comment(without_folders(text)))

    def wait_for_all(self) -> None:
        self._steps += self._waits()

    def _devices(self) -> list[int]:
        devices = [device for device, _ in (*self._steps, *self._streams.values())]
        return sorted({one for one in (*devices, *(buffer.device for buffer in self.buffers)) if one is not None})

    def _waits(self) -> list[Line]:
        return [(device, cpp.checked("hipDeviceSynchronize")) for device in self._devices() or [0]]

    def source(self, *, has_fix: bool) -> list[str]:
        """All but the first comment."""
        body = list(_with_devices([*self._set_up(), *self._waits(), (None, ""), *self._steps, *self._waits()]))
        switch = f'const bool fixed = argc > 1 && !std::strcmp(argv[1], "{FIX_OPTION}");'
        main = ["int main(int argc, char** argv) {", cpp.INDENT + switch] if has_fix else ["int main() {"]
        main += (piece for line in cpp.indented(body) for piece in cpp.folded(line))
        headers = sorted(self.headers | {f"{name}/{name}.h" for name in self.handles.libraries}, key=_header_order)
        c_only = ["#define OMPI_SKIP_MPICXX", "#define MPICH_SKIP_MPICXX"] if "mpi" in self.libraries else []
        return [*c_only, *(f"#include <{name}>" for name in headers), *helpers_for(body), "", *main, "}"]

    def _set_up(self) -> Iterator[Line]:
        if not self.run.recorded(CALLS).filter(process=self.process, name=_ENABLE_PEER).collect().is_empty():
            for device, peer in permutations(self._devices(), 2):
                yield device, cpp.checked(_ENABLE_PEER, str(peer), "0")
        yield from self._streams.values()
        yield from self.handles.set_up()
        yield from self.kernels.set_up()
        if names := [f"*{buffer.name}" for buffer in self.buffers]:
            yield None, f"char {', '.join(names)};"
        yield from ((buffer.device, line) for buffer in self.buffers for line in buffer.set_up())
        yield from self._graphs


def _header_order(name: str) -> tuple[bool, bool, str]:
    """HIP's runtime, the other libraries, and then the standard's."""
    return name != "hip/hip_runtime.h", not name.endswith(".h"), name


def _with_devices(lines: list[Line]) -> Iterator[str]:
    """A program that needs one GPU runs on the first, whichever it was."""
    has_several, current = len({device for device, _ in lines} - {None}) > 1, 0
    for device, line in lines:
        if has_several and device is not None and device != current:
            yield cpp.checked("hipSetDevice", str(current := device))
        yield line
