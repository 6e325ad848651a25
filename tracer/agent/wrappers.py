"""Writes the C source of a hook for each function that is recorded. native/calls.c does what its prototype says."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from hipscope.tracer.agent.host_members import effect_members, mpi_member, mpi_parameters
from hipscope.tracer.rocm.calls import ACTIONS, PROTOTYPES, STEPS, Action
from hipscope.tracer.rocm.collectives import GROUP_EDGES, RCCL_PROTOTYPES
from hipscope.tracer.rocm.library_calls import LIBRARY_PROTOTYPES
from hipscope.tracer.rocm.mpi_calls import MPI_FUNCTIONS
from hipscope.tracer.rocm.prototypes import FORMATS, NULL_STREAM_WORD, Operand, operands, positions

_OTHER_HIP_FUNCTIONS = Path(__file__).with_name("hip_functions.txt")
"""The rest of what the runtimes up to ROCm 7.2 export. A call is recorded by its name and status."""
_OTHER_PROTOTYPES = {
    "hipModuleLoad": "made text",
    "hipModuleGetFunction": "made _ text",
    "hipModuleGetGlobal": "made _ _ text",
    "hipModuleUnload": "_",
    "hipGraphKernelNodeSetParams": "_ node",
    **dict.fromkeys(("hipModuleLoadData", "hipModuleLoadDataEx", "hipGraphClone"), "made _"),
    **dict.fromkeys(("hipGraphCreate", "hipGraphAddHostNode", "hipGraphAddEmptyNode"), "made"),
    **dict.fromkeys(("hipMemAddressReserve", "hipMemCreate"), "made"),
    "hipGraphAddChildGraphNode": "made _",
    **dict.fromkeys(("hipDeviceEnablePeerAccess", "hipDeviceDisablePeerAccess", "hipSetDeviceFlags"), "i"),
    "hipDeviceSetLimit": "i n",
    "hipFuncSetAttribute": "_ i i",
    "__hipPushCallConfiguration": "_",
    # The runtime may read its settings in these, before any call that is recorded.
    **dict.fromkeys(("__hipRegisterFatBinary", "hiprtcVersion", "hiprtcCreateProgram", "hiprtcLinkCreate"), "_"),
}
_CPP_NAMES = {
    "hipExtModuleLaunchKernel": "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_"
    "P11ihipEvent_tS6_j",
    "hipHccModuleLaunchKernel": "_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_"
    "P11ihipEvent_tS6_",
}
_ROUTINE = re.compile(
    r"hip(?:GetDevice(?:Count|Properties\w*)?|DeviceGet(?:Attribute)?|(?:Ext)?GetLastError|PeekAtLastError"
    r"|StreamIsCapturing|StreamGetCaptureInfo\w*|(?:Drv)?PointerGetAttributes?|CtxGet\w+|DevicePrimaryCtxGetState"
    r"|(?:Runtime|Driver)GetVersion)"
)
_WITHOUT_STATUS = re.compile(
    r"__hip\w+|hiprtc\w+|hip(?:GetError(?:Name|String)|ApiName|GetCmdName|KernelNameRef\w*|GetStreamDeviceId|CreateChannelDesc"
    r"|RegisterTracerCallback)"
)
_ALSO = {
    "__hipPushCallConfiguration": "configured",
    "hipMemcpyBatchAsync": "copied_batch",
    "hipGetProcAddress": "gave_function",
    **dict.fromkeys(("hipGetLastError", "hipExtGetLastError"), "read_last_error"),
    **dict.fromkeys(("ncclCommInitRank", "ncclCommInitRankConfig"), "joined_by_id"),
    "ncclCommInitRankScalable": "joined_by_ids",
    "ncclCommInitAll": "joined_all",
    "ncclCommSplit": "joined_by_split",
}
_RCCL_ENTRIES = {
    **dict.fromkeys(GROUP_EDGES, "enter_group_end"),
    "ncclGroupStart": "enter_group_start",
    **dict.fromkeys(("ncclCommDestroy", "ncclCommAbort"), "enter_destruction"),
    **dict.fromkeys(("ncclSend", "ncclRecv"), "enter_transfer"),
    **dict.fromkeys(("ncclAllToAllv", "ncclAlltoAllv"), "enter_uneven_all_to_all"),
}
# What --keep-last keeps of the time before its cut, by action or else by name.
_LIVES: dict[str, tuple[Action | str, ...]] = {
    "BIRTH": (
        *(Action.ALLOCATE, Action.POOL_ALLOCATE, Action.CREATE_STREAM, Action.CREATE_EVENT, Action.INSTANTIATE),
        *("rocblas_create_handle", "hipblasLtCreate"),
    ),
    "SETTING": (Action.UNKNOWN_WAIT, "rocblas_set_stream"),
    "SECOND_SETTING": ("rocblas_set_workspace", "rocblas_set_device_memory_size"),
    "DEATH": (
        *(Action.FREE, Action.POOL_FREE, Action.DESTROY_STREAM, Action.DESTROY_EVENT, Action.DESTROY_GRAPH),
        *("rocblas_destroy_handle", "hipblasLtDestroy"),
    ),
}
_LIFE_OF = {subject: life for life, subjects in _LIVES.items() for subject in subjects}


def wrappers(more_hip_functions: Iterable[str] = ()) -> str:
    others = dict.fromkeys([*_OTHER_HIP_FUNCTIONS.read_text("ascii").split(), *more_hip_functions], "...")
    symbols_by_prototype: defaultdict[str, list[str]] = defaultdict(list)
    for name, words in (others | _OTHER_PROTOTYPES | PROTOTYPES).items():
        symbols_by_prototype[_prototype("hip", name, words)] += filter(
            None, (name, f"{name}_spt", _CPP_NAMES.get(name))
        )
    for domain, prototypes in LIBRARY_PROTOTYPES.items():
        for name, words in prototypes.items():
            symbols_by_prototype[_prototype(domain, name if name in _LIFE_OF else "", words)].append(name)
    lines = ['#include "host.h"']
    for number, (members, symbols) in enumerate(symbols_by_prototype.items()):
        lines.append(f"static const struct prototype prototype_{number} = {{{members}}};")
        hooks = "enter_step, leave_step" if ".stream =" in members else "enter_call, leave_call"
        lines += (f"HOOK({symbol}, {hooks}, &prototype_{number})" for symbol in symbols)
    lines += _rccl_wrappers()
    lines += _mpi_wrappers()
    return "\n".join(lines) + "\n"


def _mpi_wrappers() -> Iterator[str]:
    for name in MPI_FUNCTIONS:
        members = f"{_prototype('mpi', '', mpi_parameters(name))}, .mpi = {mpi_member(name)}"
        yield f"static const struct prototype prototype_{name} = {{{members}}};"
        yield from (f"HOOK({symbol}, enter_mpi, leave_mpi, &prototype_{name})" for symbol in (name, f"P{name}"))


def _rccl_wrappers() -> Iterator[str]:
    for name, words in RCCL_PROTOTYPES.items():
        enter = _RCCL_ENTRIES.get(name, "enter_collective" if words.endswith("step") else "enter_rccl")
        yield f"static const struct prototype prototype_{name} = {{{_prototype('rccl', name, words)}}};"
        yield f"HOOK({name}, {enter}, leave_rccl, &prototype_{name})"


@cache
def _prototype(domain: str, name: str, words: str) -> str:
    """The members of a `struct prototype`. `...` stands for parameters that nobody has written down."""
    known = [] if words == "..." else list(operands(words))
    roles = [operand.role for operand in known] + [word for word in words.split() if word in (NULL_STREAM_WORD, "...")]
    members = {
        "domain": f'"{domain}"',
        "roles": f'"{" ".join(roles)}"',
        "operands": f"(const struct operand[]){{{''.join(map(_operand, known))}{{0}}}}",
        "is_recorded": "NEVER"
        if _WITHOUT_STATUS.fullmatch(name)
        else "IF_FAILED"
        if _ROUTINE.fullmatch(name)
        else None,
        "life": _LIFE_OF.get(ACTIONS.get(name, name)),
        "also": _ALSO.get(name),
        "stream": _stream(known) if ACTIONS.get(name) in STEPS else None,
        **dict(_special_positions(name, words)),
        **dict(effect_members(name, roles)),
    }
    return ", ".join(f".{member} = {value}" for member, value in members.items() if value)


def _stream(known: list[Operand]) -> str:
    return next((_operand(one).rstrip(", ") for one in known if one.role == "stream"), "{0}")


def _operand(operand: Operand) -> str:
    offset = "AS_TEXT" if operand.role == "text" else "IN_PLACE" if operand.offset is None else operand.offset
    return f"{{{operand.position}, {struct.calcsize(FORMATS[operand.role])}, {offset}}}, "


def _special_positions(name: str, words: str) -> Iterator[tuple[str, int | None]]:
    at = dict(positions(words))
    yield from ((word, at.get(word)) for word in ("made", "pitch", "values", "extra", "step"))
    yield "node_parameters", at.get("node")
    if ACTIONS.get(name) is Action.LAUNCH:
        yield "function", at.get("object")
    if "made" not in at:
        yield "object", at.get("stream", 1) if ACTIONS.get(name) is Action.UNKNOWN_WAIT else at.get("comm", 1)
