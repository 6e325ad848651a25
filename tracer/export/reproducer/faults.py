"""For each kind of finding, the steps that show it and the change that mends it.

Each function adds those steps to a program, and returns a sentence on what its switch does, if it has one.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import polars as pl

from hipscope.tracer.base.findings import Finding, GridPicture, MemoryPicture
from hipscope.tracer.export.reproducer import cpp
from hipscope.tracer.export.reproducer.host import host_race
from hipscope.tracer.export.reproducer.kernels import NO_REPAIR, Repair
from hipscope.tracer.export.reproducer.program import Program, Work, fault_of
from hipscope.tracer.export.reproducer.races import RACES, race
from hipscope.tracer.export.reproducer.refusal import Irreproducible
from hipscope.tracer.export.reproducer.routines import routine_of
from hipscope.tracer.export.reproducer.values import bad_value
from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.bounds import with_bounds
from hipscope.tracer.model.access.terms import ACCESS
from hipscope.tracer.model.calls.lookup import find_event
from hipscope.tracer.model.gemm.launches import launches
from hipscope.tracer.model.gemm.workspace import extent
from hipscope.tracer.model.misuse.overruns import overruns
from hipscope.tracer.model.misuse.results import reaches_host
from hipscope.tracer.model.misuse.uses import Use, with_uses
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.graphs import graphs
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.objects.replays import replays
from hipscope.tracer.tables.events import GRAPH_NODES, KERNEL_ARGS
from hipscope.tracer.tables.schema import GROUPS


def _in_order(program: Program, finding: Finding, faulty: Work, repair: Repair = NO_REPAIR) -> None:
    """The faulty step among the other work that the evidence cites."""
    touching = set(accesses(program.run).filter(~pl.col("name").str.contains("^hipMalloc"))["event"])
    cited = (touching & {item.event for item in finding.evidence}) - {finding.event}
    buffer = finding.picture.buffer if isinstance(finding.picture, MemoryPicture) else None
    steps = sorted([faulty, *(program.work(event, buffer) for event in cited)], key=lambda work: work.call["id"])
    for previous, work in zip([steps[0], *steps], steps, strict=False):
        program.order(previous, work)
        if work is faulty:
            program.note(fault_of(finding))
        program.perform(work, repair if work is faulty else NO_REPAIR)


def _faulty_work(program: Program, finding: Finding) -> Work:
    buffer = finding.picture.buffer if isinstance(finding.picture, MemoryPicture) else None
    return program.work(finding.event or 0, buffer)


def _memory(finding: Finding) -> tuple[MemoryPicture, int]:
    if not isinstance(finding.picture, MemoryPicture) or finding.picture.buffer is None:
        raise Irreproducible("It is about no buffer whose allocation the capture shows.")
    return finding.picture, finding.picture.buffer


def _grid(program: Program, finding: Finding) -> str:
    """What the launch writes is not filled, as it was not in the program, or the evidence has the write."""
    grid = cast(GridPicture, finding.picture)
    work = _faulty_work(program, finding)
    if launches(program.run).of(work.row["id"]) is None:
        cited = accesses(program.run).filter(pl.col("event").is_in([item.event for item in finding.evidence]))
        is_own = pl.col("event") == finding.event
        shared = cited.filter((is_own & ACCESS.writes).any().over("buffer"), ~is_own).drop_nulls("buffer")
        for number in shared["buffer"]:
            program.buffers.numbered(number).is_filled = False
    _in_order(program, finding, work, Repair(groups=grid.expected))
    return f"It launches {naming.dim3(grid.expected)} workgroups."


def _out_of_bounds(program: Program, finding: Finding) -> str:
    picture, number = _memory(finding)
    program.buffers.numbered(number).widen(picture.address, picture.address + (picture.size_bytes or 1))
    for one in overruns(program.run).found:
        if one.access["event"] == finding.event:
            program.buffers.numbered(one.access["buffer"]).widen(one.outside.first, one.outside.end)
    _in_order(program, finding, _faulty_work(program, finding))
    return "It allocates all that the launch touches. The program may need a bounds check or a smaller grid instead."


def _workspace_overrun(program: Program, finding: Finding) -> str:
    picture = cast(MemoryPicture, finding.picture)
    work = _faulty_work(program, finding)
    if picture.buffer is None:
        raise Irreproducible("The kernel was given no workspace whose allocation the capture shows.")
    size_bytes = picture.size_bytes or 1
    device = program.stream(work.stream).device
    workspace = program.buffers.carve("workspace", picture.address, picture.allowed_bytes or size_bytes, device)
    launch = launches(program.run).of(work.row["id"])
    if launch and launch.sizes and (reach := extent(launch)) and reach.slices_overlap:
        _in_order(program, finding, work, Repair(values=_packed_strides(program, work, *launch.sizes[:2])))
        return "It packs C and D."
    workspace.widen(picture.address, picture.address + size_bytes)
    _in_order(program, finding, work)
    return f"It gives the kernel a workspace of {size_bytes:,} bytes."


def _packed_strides(program: Program, work: Work, m: int, n: int) -> dict[int, int]:
    """Those of D and then of C, each between columns and then between matrices."""
    strides = program.run.recorded(KERNEL_ARGS).filter(pl.col("name").str.contains(r"(?i)^stride[CD]\d$"))
    offsets = strides.filter(launch=work.row["id"]).collect()["offset"].sort()
    return dict(zip(offsets, (m, m * n, m, m * n), strict=False))


def _unwritten(program: Program, finding: Finding) -> str:
    work, buffer = _faulty_work(program, finding), program.buffers.numbered(_memory(finding)[1])
    buffer.is_filled = False
    program.add(f"if (fixed) {buffer.fill()}", buffer.device)
    program.wait_for_all()
    _in_order(program, finding, work)
    written = accesses(program.run).filter(~ACCESS.reads, event=finding.event)["buffer"].drop_nulls()
    if len(written) and reaches_host(program.run, program.process, work.row["id"]):
        result = program.buffers.numbered(written[0])
        program.wait_for_all()
        host = f"std::malloc({result.size})"
        program.add(cpp.checked("hipMemcpy", host, result.name, result.size, "hipMemcpyDefault"), result.device)
    return f"It fills {buffer.name} first."


def _freed(program: Program, finding: Finding, work: Work) -> str:
    _, number = _memory(finding)
    buffer = program.buffers.numbered(number)
    free = allocations(program.run).filter(process=program.process, buffer=number)["destroyed"].item()
    call = find_event(program.run, free)
    program.note(f"{call.get('name', 'Its allocator')} frees it{f' at {site}' if (site := call.get('site')) else ''}")
    program.add(f"if (!fixed) {buffer.release()}", buffer.device)
    program.wait_for_all()
    program.note(fault_of(finding))
    program.perform(work)
    return f"It keeps {buffer.name}."


def _use_after_free(program: Program, finding: Finding) -> str:
    _memory(finding)
    return _freed(program, finding, _faulty_work(program, finding))


def _stale_graph(program: Program, finding: Finding) -> str:
    """The node is taken from the graph's first replay, since a later one may have crashed."""
    picture, _ = _memory(finding)
    known = graphs(program.run).launches
    same = known.filter(version=known.filter(call=finding.event)["version"].item())
    uses = accesses(program.run).filter(pl.col("tick").is_in(same["call"].implode()), address=picture.address)
    uses = with_uses(program.run, with_bounds(program.run, uses.filter(pl.col("tick") == pl.col("tick").min())))
    use = uses.sort(pl.col("use") < Use.SURE, "since", "position", maintain_order=True).row(0, named=True)
    return _freed(program, finding, program.node(use, finding.event or 0))


def _as_given(program: Program, replay: Work, node: int) -> Work:
    """A node that was added by hand is recorded without its grid."""
    row = find_event(program.run, node)
    return replace(replay, row=replay.row | {"id": node} if row[GROUPS[0]] is None else row, given=node)


def _duplicated_arguments(program: Program, finding: Finding) -> str:
    replay = _faulty_work(program, finding)
    intended = replays(program.run).filter(id=finding.event)["intended"].item()
    nodes = program.run.recorded(GRAPH_NODES).filter(pl.col("id") < finding.event, pl.col("id") != intended)
    others = nodes.filter(process=program.process, role="intended", kernel=replay.row["kernel"]).collect()["id"]
    if intended is None or others.is_empty():
        raise Irreproducible("The capture does not show the two nodes whose arguments are mixed up.")
    own, other = (_as_given(program, replay, node) for node in (intended, others.sort()[-1]))
    program.note(f"{fault_of(finding)} A runtime with this defect gives it those of graph2.")
    program.perform(own)
    program.wait_for_all()
    program.perform(other, Repair(has_own_code=True))
    return "It gives each graph a copy of the kernel of its own."


def _refused_call(program: Program, finding: Finding) -> None:
    routine = routine_of(program.run, find_event(program.run, finding.event))
    if routine is None or not program.handles.can_call(routine):
        raise Irreproducible("The capture does not hold all that the call was given.")
    program.note(fault_of(finding))
    program.call(routine)


RECIPES: dict[str, Callable[[Program, Finding], str | None]] = {
    **dict.fromkeys(RACES, race),
    "host-race": host_race,
    "grid-mismatch": _grid,
    "out-of-bounds": _out_of_bounds,
    "workspace-overrun": _workspace_overrun,
    "uninitialised-read": _unwritten,
    "use-after-free": _use_after_free,
    "graph-stale-pointer": _stale_graph,
    "graph-args-duplicated": _duplicated_arguments,
    "library-error": _refused_call,
    "bad-value": bad_value,
}
