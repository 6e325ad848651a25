"""From a code object to what is kept of each of its kernels."""

from contextlib import suppress
from dataclasses import replace
from posixpath import basename

from hipscope.tracer.rocm.code.analysis.hostcalls import without_hostcalls
from hipscope.tracer.rocm.code.analysis.modes import modes_of
from hipscope.tracer.rocm.code.analysis.rejoins import rejoins
from hipscope.tracer.rocm.code.analysis.slicing import slice_of
from hipscope.tracer.rocm.code.files.code_objects import CodeObject
from hipscope.tracer.rocm.code.files.debug_info import Allowance, DebugInfo
from hipscope.tracer.rocm.code.files.decoding import listing_of
from hipscope.tracer.rocm.code.files.disassembler import Disassembler
from hipscope.tracer.rocm.code.flow import Flow
from hipscope.tracer.rocm.code.kernel import Interface, KernelCode, UnreadableCode
from hipscope.tracer.rocm.code.listing import Line, as_text
from hipscope.tracer.rocm.code.opcodes import ADDRESS


class Extractor:
    def __init__(self, code: CodeObject, disassembler: Disassembler, allowance: Allowance | None = None) -> None:
        self._code, self._disassembler = code, disassembler
        self._debug_info: DebugInfo | None = DebugInfo(code, allowance or Allowance())

    def kernel(self, symbol: str) -> KernelCode:
        interface = self._code.interface(symbol)
        lines = listing_of(self._code, interface, self._disassembler)
        taken = {line.named_address or 0 for line in lines if line.text.startswith(ADDRESS)}
        constants = {at: word for at in sorted(taken) if (word := self._code.constant(at)) is not None}
        kernel = replace(analysed(lines, interface), constants=constants)
        debug_info, self._debug_info = self._debug_info, None  # damage costs the names, and is met only once
        if debug_info:
            with suppress(UnreadableCode):
                kernel, self._debug_info = _with_names(kernel, debug_info), debug_info
        return kernel


def analysed(lines: list[Line], interface: Interface) -> KernelCode:
    flow = _flow(lines, interface)
    modes = modes_of(flow, interface)
    if modes.runtime_waits:
        flow = _flow(without_hostcalls(lines, interface.entry, interface.lanes, modes), interface)
    kept = slice_of(flow, interface, modes)
    code = KernelCode(interface, modes.points, as_text(kept.lines), kept.deciding_words)
    return replace(
        code, may_wait=modes.may_wait, waits_on_global=modes.waits_on_global, global_modes=modes.global_modes
    )


def _flow(lines: list[Line], interface: Interface) -> Flow:
    return Flow(lines, interface.entry, rejoins(lines, interface.lanes))


def _with_names(kernel: KernelCode, debug_info: DebugInfo) -> KernelCode:
    lines = {at: debug_info.line(at) for at in kernel.points}
    points = {at: replace(point, line=basename(lines[at])) for at, point in kernel.points.items()}
    files = {basename(path): path for line in lines.values() if (path := line.rpartition(":")[0])}
    interface, members = debug_info.named(kernel.interface)
    return replace(kernel, interface=interface, points=points, members=members, files=files)
