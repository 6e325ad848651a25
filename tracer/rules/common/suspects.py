"""Which kernels may have caused an error that the GPU raised, some time after their launch."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from hipscope.tracer.base.findings import Evidence
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.calls.lookup import find_event
from hipscope.tracer.model.failures.error_lines import Line, matching
from hipscope.tracer.model.gemm.bench import reproducer
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.order.in_flight import in_flight
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.kernel_names import readable
from hipscope.tracer.rocm.kernels import Origin, is_from
from hipscope.tracer.rules.common import failing
from hipscope.tracer.tables.schema import BLOCK, GROUPS

_MOST_EXAMINED = 256


@dataclass(frozen=True)
class Suspects:
    rows: pl.DataFrame
    """The latest of them, from `dispatches`."""
    culprit: str | None
    """The short name, if the runtime names a kernel or only one was in flight."""
    sentence: str
    evidence: tuple[Evidence, ...] = ()
    reproducer: str | None = None


def suspects(run: Run, process: int, at: int, lines: Sequence[Line]) -> Suspects:
    """`lines` tell of the error, and `at` is its place among the calls."""
    dumps = [line for line in matching(run, r"^\s*Kernel Name: ") if line.process == process and line.level is None]
    symbol = failing.first_group(r"(?:, kernel: |Kernel Name: )(.+?)\]?$", [*lines, *dumps])
    rows = in_flight(run, process, at)
    if symbol:
        name = naming.kernel(readable(symbol))
        rows = rows.filter(kernel=readable(symbol)).tail(_MOST_EXAMINED)
        evidence = (*failing.cited(dumps[:1], "the stuck kernel"), *_launches(rows.tail(1)))
        return Suspects(rows, name, f"The runtime names the kernel: {name}.", evidence, _reproducer(run, rows))
    if rows.is_empty():
        return _none_in_flight(run, process, at, rows)
    if rows["kernel"].n_unique() > 1:
        sentence = f"In flight since the last completed wait, the latest first: {failing.kernels_listed(rows)}."
        return Suspects(rows.tail(_MOST_EXAMINED), None, sentence, _launches(rows.tail(3)))
    return _only_in_flight(run, process, rows)


def _only_in_flight(run: Run, process: int, rows: pl.DataFrame) -> Suspects:
    """`rows` are launches of one kernel."""
    last = rows.row(-1, named=True)
    name = naming.kernel(last["kernel"])
    call = find_event(run, last["call"])
    shape = (
        f"{naming.dim3([last[axis] for axis in GROUPS])} workgroups of {naming.dim3([last[axis] for axis in BLOCK])}"
    )
    sentence = sentences(
        f"The only kernel in flight was {failing.kernels_listed(rows)}"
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
