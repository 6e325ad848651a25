"""A call's arguments by name, from the text that a source gives."""

import re
from functools import lru_cache

from hipscope.tracer.browse.arguments import Argument, kernel_arguments
from hipscope.tracer.browse.events import Event, EventKind
from hipscope.tracer.browse.pointees import pointee
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import ACTIONS, PROTOTYPES, ROLES, Action
from hipscope.tracer.rocm.collectives import RCCL_PROTOTYPES
from hipscope.tracer.rocm.library_calls import LIBRARY_PROTOTYPES
from hipscope.tracer.rocm.mpi_calls import MPI_FUNCTIONS
from hipscope.tracer.rocm.prototypes import operands
from hipscope.tracer.tables.shows import Shows

_LONGEST_TEXT = 4096
_WORD = re.compile(r"(?:\{[^{}]*\}|[^,])+")
_NAMED = re.compile(r"(\w+)=(.*)|(stream|event|handle):(.*)", re.DOTALL)
_POINTER = re.compile(r"0x[0-9a-f]{9,15}")
_NAMES = {
    "made": "result",
    "dpitch": "dst pitch",
    "spitch": "src pitch",
    "stop": "stop event",
    "shared": "shared bytes",
    "values": "arguments",
    **{
        f"{letter}{axis}": f"{name}.{axis}"
        for letter, name in zip("gib", ("grid", "items", "block"), strict=True)
        for axis in "xyz"
    },
    **dict.fromkeys(("_", "n", "i", "byte", "short", "text", "+null"), ""),
}
_TYPES = {
    **dict.fromkeys(("size", "rows", "layers", "dpitch", "spitch", "n", "count"), "size_t"),
    **dict.fromkeys(("dst", "src"), "void*"),
    **dict.fromkeys(("event", "stop"), "hipEvent_t"),
    **dict.fromkeys(("grid", "block"), "dim3"),
    "stream": "hipStream_t",
    "kind": "hipMemcpyKind",
}


def call_arguments(run: Run, event: Event) -> list[Argument]:
    process = processes(run).get(event.process)
    roles = _roles(event.name.removesuffix("_spt"), is_recorded=bool(process and Shows.RECORDS in process.shows))
    words = [word.strip() for word in _WORD.findall((event.text or "")[:_LONGEST_TEXT])]
    return [_argument(run, event, word, roles[at] if at < len(roles) else "_") for at, word in enumerate(words) if word]


@lru_cache(maxsize=1024)
def _roles(name: str, *, is_recorded: bool) -> list[str]:
    """The only plain number that a fill takes is its value."""
    if name in MPI_FUNCTIONS:
        return MPI_FUNCTIONS[name][1].partition(":")[0].split()
    if is_recorded:
        known = (PROTOTYPES, RCCL_PROTOTYPES, *LIBRARY_PROTOTYPES.values())
        prototype = next((own[name] for own in known if name in own), "")
        roles = [operand.role for operand in operands(prototype)]
    else:
        roles = ROLES.get(name, [])
    is_fill = ACTIONS.get(name) is Action.FILL
    return ["value" if is_fill and role in ("i", "byte", "short") else role for role in roles]


def _argument(run: Run, event: Event, word: str, role: str) -> Argument:
    if named := _NAMED.fullmatch(word):
        role, word = (named[1], named[2]) if named[1] else (role if role == "stop" else named[3], named[4])
    name, type_ = _NAMES.get(role, role), _TYPES.get(role, "")
    if role == "stream" and event.stream is not None:
        return Argument(name, type_, naming.stream(run, event.process, event.stream, with_article=False), word)
    if role == "handle" and event.handle:
        return Argument(name, type_, f"handle {event.handle}", word)
    address = int(word, 16) if _POINTER.fullmatch(word) else None
    return Argument(name, type_, word, address=address, pointee=pointee(run, event, address))


def arguments(run: Run, event: Event) -> list[Argument]:
    """Those of a kernel or a call. Other events have none."""
    if event.launch is not None:
        return kernel_arguments(run, event, event.launch)
    return call_arguments(run, event) if event.kind in (EventKind.CALL, EventKind.COPY) else []
