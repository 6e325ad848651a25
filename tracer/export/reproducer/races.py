"""The steps of a race: two operations, two calls of a library, or two branches of a graph."""

from dataclasses import replace
from typing import cast

from hipscope.tracer.base.findings import Finding, RacePicture
from hipscope.tracer.export.reproducer import cpp
from hipscope.tracer.export.reproducer.program import Program, Work, fault_of
from hipscope.tracer.export.reproducer.routines import Routine, routine_of
from hipscope.tracer.model.calls.lookup import find_event

RACES = ("stream-race", "null-stream-race", "workspace-overlap")


def race(program: Program, finding: Finding) -> str:
    picture = cast(RacePicture, finding.picture)
    first, second = (program.work(event, picture.buffer) for event in (picture.first, picture.second))
    if first.call["id"] == second.call["id"]:
        return _in_graph(program, finding, first, second)
    routines = _routines(program, first, second)
    if routines:
        _warm_up(program, routines)
    if stray := [work for work in (first, second) if _strays(program, work, routines)]:
        return _in_library(program, finding, [first, second], stray[0], routines)
    _perform(program, first, routines)
    program.note(fault_of(finding))
    program.order(first, second, condition="fixed")
    _perform(program, second, routines)
    return f"It makes {program.stream(second.stream)} wait for {program.stream(first.stream)}."


def _routines(program: Program, *sides: Work) -> dict[int, Routine]:
    """By their calls. If one cannot be made again, kernels stand in for all, since they may share a workspace."""
    calls = {work.call["parent"] for work in sides} - {None}
    found = {call: routine_of(program.run, find_event(program.run, call)) for call in sorted(calls)}
    known = {call: routine for call, routine in found.items() if routine and program.handles.can_call(routine)}
    return known if len(known) == len(found) else {}


def _warm_up(program: Program, routines: dict[int, Routine]) -> None:
    program.note("A first call loads kernels and may grow the workspace, which waits for the GPU.")
    for routine in routines.values():
        program.call(routine)
        program.wait_for_all()
    program.add("")


def _strays(program: Program, work: Work, routines: dict[int, Routine]) -> bool:
    """The library put it on the null stream, and not on its handle's."""
    routine = routines.get(work.call["parent"])
    return routine is not None and program.stream(work.stream).is_null and routine.stream is not None


def _perform(program: Program, work: Work, routines: dict[int, Routine]) -> None:
    if routine := routines.get(work.call["parent"]):
        program.note(program.origin_of(work))
        program.call(routine)
    else:
        program.perform(work)


def _in_library(
    program: Program, finding: Finding, sides: list[Work], stray: Work, routines: dict[int, Routine]
) -> str:
    program.note(fault_of(finding))
    for work in {work.call["parent"] or work.call["id"]: work for work in sides}.values():
        _perform(program, work, routines)
    for number in {routines[stray.call["parent"]].stream, *(work.stream for work in sides if work is not stray)}:
        program.block_with_fix(number)
    return "It uses a blocking stream, which is ordered with the null stream."


def _in_graph(program: Program, finding: Finding, *sides: Work) -> str:
    """The evidence names the two captured calls, which tell copies and fills apart."""
    picture = cast(RacePicture, finding.picture)
    first, second = (
        work if work.is_kernel else replace(work, row=find_event(program.run, cited.event))
        for work, cited in zip(sides, finding.evidence[2:4], strict=True)
    )
    origin, branch = program.stream(picture.first_stream), program.stream(picture.second_stream)
    fork = f"order_after({branch.name}, {origin.name});"
    lines = [fork, program.statement(first, origin), *cpp.comment(fault_of(finding)), f"if (fixed) {fork}"]
    lines += program.statement(second, branch), f"order_after({origin.name}, {branch.name});"
    stream = program.stream(first.stream)
    program.add(cpp.checked("hipGraphLaunch", program.graph(origin, lines), stream.name), stream.device)
    return f"It adds an edge from {first.name} to {second.name}."
