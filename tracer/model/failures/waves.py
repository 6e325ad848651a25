"""What the ROCr debug agent says of the waves that an error stopped."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from pathlib import PurePosixPath

import polars as pl

from hipscope.tracer.model.calls.processes import messages
from hipscope.tracer.model.failures.error_lines import Line, matching
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.notices import STOPPED_WAVE

BAD_ADDRESS_WAVE = rf"{STOPPED_WAVE}\S*(?:MEMORY_VIOLATION|ADDRESS_ERROR|APERTURE_VIOLATION)"
TRAPPED_WAVE = rf"{STOPPED_WAVE}\S*(?:ASSERT_TRAP|ILLEGAL_INSTRUCTION|ECC_ERROR)"

_KERNEL = r"kernel_code_entry=0x\w+ <(.+)>[,)]"
_LISTING = r"^\s*Disassembly(?: for function (.+))?:$"
_INSTRUCTION = re.compile(r"\s*(=>)?\s*0x[0-9a-f]+(?: <([+-]\d+)>)?:\s+(\w.*)")
TELLS_OF_WAVES = rf"{_LISTING}|^\s*(?:=> )?0x[0-9a-f]+ <[+-]\d+>: +[a-z]+_\w+[\w\[\]:(), ]*|^End of disassembly"
_TOUCHES_MEMORY = re.compile(r"(?:global|flat|t?buffer|scratch|image)_(?!inv|wb|gl\d)|s_(?:buffer_)?(?:load|store)")
_MOST_LISTED_LINES = 200


@dataclass(frozen=True)
class Instruction:
    text: str
    offset: str | None
    """From the start of its function, such as `+232`."""
    site: str | None
    """File and line, if the code has debug information."""
    event: int


@dataclass(frozen=True)
class Waves:
    """Those that stopped for one reason. The rest is of the first that the report lists the code of."""

    first: Line
    count: int
    kernel: str | None
    """Before ROCm 6.4 the report names only the function that the wave was in, which is most often the kernel."""
    stopped_at: Instruction | None
    last_access: Instruction | None
    """A wave runs on for a few instructions after a bad access, so this is likelier to be the one."""


def stopped_waves(run: Run, process: int, pattern: str) -> Waves | None:
    """`pattern` is that of the waves' first lines. A report in a file of its own counts as any process's."""
    lines = matching(run, pattern)
    lines = [line for line in lines if line.process == process] or lines
    if not lines:
        return None
    kernels = Counter(found[1] for line in lines if (found := re.search(_KERNEL, line.text)))
    function, listed = _listing(run, lines[0])
    upto = next((index + 1 for index, (is_current, _) in enumerate(listed) if is_current), 0)
    ran = [instruction for _, instruction in listed[:upto]]
    return Waves(
        lines[0],
        sum(line.repeats for line in lines),
        next(iter(kernels), function),
        ran[-1] if ran else None,
        next((one for one in reversed(ran) if _TOUCHES_MEMORY.match(one.text)), None),
    )


def _listing(run: Run, wave: Line) -> tuple[str | None, list[tuple[bool, Instruction]]]:
    """The function, and each instruction with whether the wave is at it. An excerpt may have only an earlier wave's."""
    own = messages(run).filter(source=wave.source, process=wave.process)
    starts = own.filter(pl.col("text").str.contains(_LISTING))["id"]
    if starts.is_empty():
        return None, []
    start = starts[min(starts.search_sorted(wave.event), len(starts) - 1)]
    (_, heading), *rows = own.filter(pl.col("id") >= start).head(_MOST_LISTED_LINES).select("id", "text").rows()
    file = number = ""
    listed = []
    for event, text in takewhile(lambda row: "End of disassembly" not in row[1], rows):
        if found := _INSTRUCTION.match(text):
            site = f"{file}:{number}" if file and number else None
            listed.append((bool(found[1]), Instruction(" ".join(found[3].split()), found[2], site, event)))
        elif found := re.fullmatch(r"(\S+):", text):
            file = PurePosixPath(found[1]).name
        elif found := re.match(r"(\d+)(?: |$)", text):
            number = found[1]
    return re.sub(_LISTING, r"\1", heading) or None, listed
