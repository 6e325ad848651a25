"""Leaves out where lanes talk to the runtime, as in `printf` and `assert`, which takes thousands of instructions."""

from collections.abc import Iterator, Sequence

from hipscope.tracer.rocm.code.analysis.modes import Modes
from hipscope.tracer.rocm.code.analysis.origins import PRIVATE
from hipscope.tracer.rocm.code.flow import Block, Flow
from hipscope.tracer.rocm.code.instructions import parse
from hipscope.tracer.rocm.code.listing import Line
from hipscope.tracer.rocm.code.opcodes import FORGET
from hipscope.tracer.rocm.code.operands import EXEC

_MOST_LINES_EXAMINED = 1_000_000


def without_hostcalls(lines: Sequence[Line], entry: int, lanes: int, modes: Modes) -> list[Line]:
    for stand_ins in (_traps, _skips):
        replaced = dict(stand_ins(Flow(lines, entry), lanes, modes))
        flow = Flow([one for line in lines for one in replaced.get(line.address, [line])], entry)
        used = _reached(flow, entry, modes)
        lines = [line for block in flow.blocks if block in used for line in block.lines]
    return list(lines)


def _traps(flow: Flow, _lanes: int, modes: Modes) -> Iterator[tuple[int, list[Line]]]:
    """A call that never returns, as a failed assertion's, is as good as its trap."""
    aborts = {
        entry
        for entry in set().union(*modes.callees.values())
        if entry not in flow.function(entry).can_finish
        and not any(line.address in modes.points for block in _reached(flow, entry, modes) for line in block.lines)
    }
    return ((call, [Line(call, "s_trap 2")]) for call, entries in modes.callees.items() if entries <= aborts)


def _skips(flow: Flow, lanes: int, modes: Modes) -> Iterator[tuple[int, list[Line]]]:
    """In place of a stretch under a mask that touches no buffer, the registers that it writes are forgotten."""
    allowance, skipped = _MOST_LINES_EXAMINED, set[Block]()
    for block in flow.blocks:
        if allowance > 0 and block not in skipped and (branch := block.lines[-1]).text.startswith("s_cbranch_execz"):
            rejoin, first = block.successors
            stretch = _reached(flow, first, modes, stop=rejoin)
            inside = [line for one in stretch for line in one.lines]
            allowance -= len(inside)
            if block not in stretch and _is_only_talk(inside, lanes, modes):
                written = {register for line in inside for register in parse(line.text, lanes).writes}
                names = ", ".join(f"r{register}" for register in sorted(written - {EXEC, EXEC + 1}))
                at = branch.address + 1  # no instruction is at an odd address
                yield branch.address, [branch, Line(at, f"{FORGET} {names}"), Line(at, f"s_branch {rejoin:#x}")]
                skipped |= stretch


def _reached(flow: Flow, first: int, modes: Modes, stop: int | None = None) -> set[Block]:
    """With the functions that are called on the way."""
    found, open_ = set(), [first]
    while open_:
        if (address := open_.pop()) != stop and (block := flow.block(address)) not in found:
            found.add(block)
            last = block.lines[-1]
            open_ += [*block.successors, *(modes.callees.get(last.address, ()) if last.is_call else ())]
    return found


def _is_only_talk(lines: Sequence[Line], lanes: int, modes: Modes) -> bool:
    def matters(line: Line) -> bool:
        transfer, address = parse(line.text, lanes).transfer, modes.addresses.get(line.address)
        writes_stack = transfer and transfer.stored and address and address.bases & PRIVATE
        return bool(writes_stack) or line.address in modes.points or line.text.startswith("s_trap")

    return any(line.address in modes.runtime_waits for line in lines) and not any(map(matters, lines))
