"""Which kernels may have caused an error that the GPU raised, some time after their launch."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from hipscope.tracer.base.findings import Evidence
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.calls.lookup import Row, find_event
from hipscope.tracer.model.calls.operations import operations
from hipscope.tracer.model.failures.endings import WAITING_CALLS, has_start
from hipscope.tracer.model.failures.error_lines import Line, matching
from hipscope.tracer.model.failures.faults import PAGE_BYTES
from hipscope.tracer.model.failures.waves import BAD_ADDRESS_WAVE, Instruction, Waves
from hipscope.tracer.model.gemm.bench import reproducer
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.order.in_flight import in_flight
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.kernel_names import readable
from hipscope.tracer.rocm.kernels import Origin, is_from
from hipscope.tracer.rocm.notices import packets_behind
from hipscope.tracer.rules.common import failing
from hipscope.tracer.rules.common.code_coverage import has_code
from hipscope.tracer.rules.common.witnesses import witnessed
from hipscope.tracer.tables.schema import BLOCK, GROUPS

_MOST_EXAMINED = 256
_LINES_TO_THE_PACKET = 2
_DEBUG_AGENT = (
    "To be sure of the kernel, and to get the instruction, give hipscope the output of a run with ROCr's debug agent: "
    "HSA_TOOLS_LIB=librocm-debug-agent.so.2 HSA_ENABLE_DEBUG=1."
)


@dataclass(frozen=True)
class Suspects:
    rows: pl.DataFrame
    """The latest of them, from `dispatches`."""
    culprit: str | None
    """The short name, if ROCm names a kernel or the input shows only one in flight."""
    sentence: str
    evidence: tuple[Evidence, ...] = ()
    reproducer: str | None = None
    may_be_unseen: bool = False
    """Kernels from before the input begins may still have been running."""

    @property
    def advice(self) -> str | None:
        return None if self.culprit and not self.may_be_unseen else _DEBUG_AGENT


def narrowed_by_code(run: Run, found: Suspects, address: int | None) -> Suspects:
    """To the first launch whose bytes reach the page of a fault's address."""
    if address is None or found.rows.is_empty() or not has_code(run):
        return found
    from hipscope.tracer.model.misuse.touching import first_touching

    page = address - address % PAGE_BYTES
    if not (touch := first_touching(run, found.rows["id"], page, page + PAGE_BYTES)):
        return found
    access, mode, at = touch
    rows = found.rows.filter(id=access["event"])
    said = sentences(
        f"By its code, {naming.kernel(access['name'])} touches that page.", witnessed(run, access, [mode], at)
    )
    return Suspects(rows, naming.kernel(access["name"]), said, _launches(rows))


def suspects(run: Run, process: int, at: int, lines: Sequence[Line], waves: Waves | None = None) -> Suspects:
    """`lines` tell of the error, and `at` is its place among the calls."""
    dumps = [line for line in matching(run, r"^\s*Kernel Name: ") if line.process == process and line.level is None]
    symbol = failing.first_group(r"(?:, kernel: |Kernel Name: )(.+?)\]?$", [*lines, *dumps])
    rows = in_flight(run, process, at)
    if waves and waves.kernel:
        return _named(run, rows, waves.kernel, _where_waves_stopped(waves), _wave_evidence(waves))
    if symbol:
        said = f"The runtime names the kernel: {naming.kernel(readable(symbol))}."
        return _named(run, rows, symbol, said, failing.cited(dumps[:1], "the stuck kernel"))
    if rows.is_empty():
        return _none_in_flight(run, process, at, rows)
    if rows["kernel"].n_unique() > 1:
        sentence = f"In flight since the last completed wait, the latest first: {failing.kernels_listed(rows)}."
        found = Suspects(rows.tail(_MOST_EXAMINED), None, sentence, _launches(rows.tail(3)))
    else:
        found = _only_in_flight(run, process, rows)
    if not _begins_in_flight(run, process, at):
        return found
    doubt = "But the input begins after the last wait, so earlier kernels are suspects too."
    sentence = sentences(found.sentence, doubt, _backlog(run, rows.row(-1, named=True)))
    return replace(found, sentence=sentence, may_be_unseen=True)


def _named(run: Run, rows: pl.DataFrame, symbol: str, sentence: str, evidence: tuple[Evidence, ...]) -> Suspects:
    rows = rows.filter(kernel=readable(symbol)).tail(_MOST_EXAMINED)
    evidence += _launches(rows.tail(1))
    return Suspects(rows, naming.kernel(readable(symbol)), sentence, evidence, _reproducer(run, rows))


def _where_waves_stopped(waves: Waves) -> str:
    def spelled(instruction: Instruction) -> str:
        place = ", ".join(filter(None, (instruction.offset, instruction.site)))
        return f"`{instruction.text}`" + (f" ({place})" if place else "")

    first, access = waves.stopped_at, waves.last_access
    return sentences(
        f"The debug agent shows {naming.counted(waves.count, 'wave')} stopped in "
        f"{naming.kernel(readable(waves.kernel or ''))}" + (f", at {spelled(first)}." if first else "."),
        f"A wave runs on a little after a bad access, and the last one before that is {spelled(access)}."
        if access and access != first and re.search(BAD_ADDRESS_WAVE, waves.first.text)
        else None,
    )


def _wave_evidence(waves: Waves) -> tuple[Evidence, ...]:
    stopped_at = waves.stopped_at.event if waves.stopped_at else None
    return (*failing.cited([waves.first], "a stopped wave"), *failing.cited_events("its instruction", stopped_at))


def _begins_in_flight(run: Run, process: int, at: int) -> bool:
    """Whether the input lacks the start of the run, and has no wait that would cover what it lacks."""
    if has_start(run, process):
        return False
    waits = operations(run).filter(pl.col("name").is_in(list(WAITING_CALLS)), "returned", ~pl.col("failed"))
    return waits.filter(pl.col("id") < at, process=process).is_empty()


def _backlog(run: Run, kernel: Row) -> str | None:
    following = (run.line(kernel["source"], kernel["line"] + step) for step in range(_LINES_TO_THE_PACKET + 1))
    behind = next(filter(None, map(packets_behind, following)), None) if kernel["line"] else None
    return f"At the last launch the GPU was {naming.counted(behind, 'packet')} behind." if behind else None


def _only_in_flight(run: Run, process: int, rows: pl.DataFrame) -> Suspects:
    """`rows` are launches of one kernel."""
    last = rows.row(-1, named=True)
    name = naming.kernel(last["kernel"])
    call = find_event(run, last["call"])
    shape = (
        f"{naming.dim3([last[axis] for axis in GROUPS])} workgroups of {naming.dim3([last[axis] for axis in BLOCK])}"
    )
    sentence = sentences(
        f"The only kernel seen in flight was {failing.kernels_listed(rows)}"
        + (f", with {shape}" if last["groups_x"] and last["block_x"] else "")
        + (f" on {naming.stream(run, process, last['stream'])}" if last["stream"] is not None else "")
        + (f", from {call['name']}{failing.call_place(run, call)}." if call else "."),
        "That is the runtime's own, so check the call's pointers and size." if is_from(name, Origin.RUNTIME) else None,
    )
    return Suspects(rows.tail(_MOST_EXAMINED), name, sentence, _launches(rows.tail(1)), _reproducer(run, rows))


def _none_in_flight(run: Run, process: int, at: int, rows: pl.DataFrame) -> Suspects:
    last = dispatches(run).filter(pl.col("process") == process, pl.col("id") < at).tail(1)
    if last.is_empty():
        return Suspects(rows, None, "The input shows no kernel before it.")
    sentence = f"The host had waited for every logged kernel. The last was {naming.kernel(last['kernel'][0])}."
    return Suspects(last, None, sentence, _launches(last))


def _launches(rows: pl.DataFrame) -> tuple[Evidence, ...]:
    return failing.cited_events("a suspect", *rows["id"].reverse())


def _reproducer(run: Run, rows: pl.DataFrame) -> str | None:
    is_gemm = len(rows) and is_from(rows["kernel"][-1], Origin.TENSILE)
    return reproducer(run, rows["id"][-1]) if is_gemm else None
