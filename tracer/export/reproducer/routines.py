"""Calls of rocBLAS and rocSOLVER, for the routines whose arguments a recording holds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from hipscope.tracer.export.reproducer import cpp
from hipscope.tracer.export.reproducer.buffers import Buffers
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.objects.work import streams
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.library_calls import LIBRARY_PROTOTYPES, ROCBLAS_OPTIONS
from hipscope.tracer.tables.events import CALLS

LIBRARIES = ("rocsolver", "rocblas")
"""In the order that they are linked."""
_ADDRESS = re.compile(r"0x[0-9a-f]{1,15}")
_INTEGER = re.compile(r"-?\d{1,10}", re.ASCII)


@dataclass(frozen=True)
class Routine:
    call: Row
    operands: list[tuple[str, str]]
    """The role and the text of each, after the handle."""
    stream: int | None
    """Its handle's. None for the null stream."""


def routine_of(run: Run, call: Row) -> Routine | None:
    """None unless the call can be made again."""
    if call.get("table") != CALLS.name:
        return None
    roles = LIBRARY_PROTOTYPES.get(call["domain"], {}).get(call["name"], "").split()[1:]
    texts = (call["args"] or "").split(", ")[1:]
    if call["domain"] not in LIBRARIES or "_" not in roles or len(roles) != len(texts):
        return None
    operands = list(zip(roles, texts, strict=True))
    if not all(_is_well_formed(*operand) for operand in operands):
        return None
    earlier = streams(run).filter(pl.col("created") < call["id"], process=call["process"])
    named = earlier.filter(pl.col("address").eq_missing(call["stream_address"]))["stream"]
    if named.is_empty() and call["stream_address"] != 0:
        return None
    return Routine(call, operands, named[-1] if len(named) else None)


def _is_well_formed(role: str, text: str) -> bool:
    if role == "option":
        return text in ROCBLAS_OPTIONS.values()
    return bool((_INTEGER if role == "i" else _ADDRESS).fullmatch(text))


class Handles:
    def __init__(self, buffers: Buffers) -> None:
        self._buffers = buffers
        self._names: dict[int, tuple[int | None, str]] = {}
        self._domains: set[str] = set()
        self._settings: dict[tuple[str, str], tuple[str, ...]] = {}
        """By handle and the function that sets them."""

    @property
    def libraries(self) -> list[str]:
        return [name for name in LIBRARIES if name in self._domains]

    def set_up(self) -> Iterator[tuple[int | None, str]]:
        for device, name in self._names.values():
            yield device, f"rocblas_handle {name}; {cpp.checked('rocblas_create_handle', f'&{name}')}"

    def can_call(self, routine: Routine) -> bool:
        """Its arrays are all in buffers whose allocation the capture shows."""
        arrays = [int(text, 16) for role, text in routine.operands if role == "_"]
        lent = [routine.call["dst"]] if routine.call["dst"] else []
        return all(self._buffers.holds(address, routine.call["id"]) for address in arrays + lent)

    def statements(self, routine: Routine, stream: str, device: int | None) -> Iterator[str]:
        """The values of scalars on the host are not recorded, so each is 1."""
        call = routine.call
        self._domains |= {call["domain"], "rocblas"}
        _, handle = self._names.setdefault(call["handle_address"], (device, f"handle{len(self._names) + 1}"))
        yield from self._set(handle, "rocblas_set_stream", stream)
        if call["dst"]:
            workspace = self._pointer(call["dst"], call)
            yield from self._set(handle, "rocblas_set_workspace", str(workspace), str(call["size_bytes"]))
        if scalars := [self._pointer(int(text, 16), call) for role, text in routine.operands if role == "scalar"]:
            mode = "device" if scalars[0] else "host"
            yield from self._set(handle, "rocblas_set_pointer_mode", f"rocblas_pointer_mode_{mode}")
        yield cpp.checked(call["name"], handle, *(self._operand(role, text, call) for role, text in routine.operands))

    def _set(self, handle: str, function: str, *setting: str) -> Iterator[str]:
        if self._settings.get((handle, function)) != setting:
            self._settings[handle, function] = setting
            yield cpp.checked(function, handle, *setting)

    def _operand(self, role: str, text: str, call: Row) -> str:
        if role in ("i", "option"):
            return text
        return f"Array{{{pointer}}}" if (pointer := self._pointer(int(text, 16), call)) else "One{}"

    def _pointer(self, address: int, call: Row) -> str | None:
        buffer = self._buffers.holding(address, call["id"], even_if_freed=False)
        return buffer.at(address) if buffer else None
