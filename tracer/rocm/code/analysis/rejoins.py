"""Where lanes that are switched off come back on, in the places where no branch says so.

A write under a mask leaves the old value in the other lanes. A compiler skips such a stretch with a branch, which shows
that to an analysis, but drops the branch around a short one.
"""

from collections.abc import Sequence

from hipscope.tracer.rocm.code.instructions import Instruction, parse
from hipscope.tracer.rocm.code.listing import Line
from hipscope.tracer.rocm.code.operands import EXEC, VCC

_LONGEST_STRETCH = 400


def rejoins(lines: Sequence[Line], lanes: int) -> dict[int, int]:
    """From the address of each instruction that switches lanes off, to that of the one which restores them."""
    found: dict[int, int] = {}
    for index, line in enumerate(lines):
        if "exec" in line.text or line.text.startswith("v_cmpx"):
            one = parse(line.text, lanes)
            if one.writes_exec and not _restores(one):
                back = _rejoin(one, lines[index + 1 : index + _LONGEST_STRETCH], lanes)
                found |= {line.address: back} if back else {}
    return found


def _restores(one: Instruction) -> bool:
    return one.name.startswith(("s_or_b", "s_or_saveexec")) or any(source.number == -1 for source in one.sources)


def _rejoin(narrowing: Instruction, following: Sequence[Line], lanes: int) -> int | None:
    """The first change of the mask that uses the saved one, or else the first that is no further narrowing."""
    keepers = narrowing.writes if "saveexec" in narrowing.name else narrowing.reads
    saved = {register for register in keepers if register < VCC + 2}
    first = None
    for line in following:
        if line.ends_block and not line.is_call:
            break
        one = parse(line.text, lanes)
        if not one.writes_exec:
            saved |= one.writes if one.name.startswith("s_xor_b") and EXEC in one.reads else set()
        elif saved & one.reads and not one.name.startswith(("s_and_", "v_cmpx")):
            return line.address
        elif not one.name.startswith(("s_and", "v_cmpx")):
            first = first or line.address
    return first
