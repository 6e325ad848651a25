"""Calls of the maths libraries that failed: from their statuses in a recording, or from what was printed."""

import re
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import polars as pl

from hipscope.tracer.model.calls.lookup import Row, first_row
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.failures.endings import WORK, aborts_after, failed_end
from hipscope.tracer.model.failures.error_lines import Line, by_process, matching, texts_after
from hipscope.tracer.model.failures.failed_calls import FailureKind, failures
from hipscope.tracer.model.failures.reports import says_error
from hipscope.tracer.model.gemm.limits import short_strides
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.library_statuses import (
    CUDA_LIBRARY_STATUS,
    LIBRARY_CALL,
    ROCM_LIBRARY_STATUS,
    Refusal,
    library_of,
    library_status_in,
    refusal_of,
)
from hipscope.tracer.rocm.notices import MIOPEN_ERROR
from hipscope.tracer.tables.events import CALLS

TELLS_OF_LIBRARY = (
    rf"{LIBRARY_CALL}\(|fatal error: '\w+' file not found"
    r"|^(?:Alpha|Beta) value \S+ doesn't match that set in problem: \S+"
)
"""What is read of the lines that follow a library's error."""
_DOMAINS = ("rocblas", "rocsolver", "hipblaslt")
# Those left out are missing-library's, or HIP's own errors passed on.
_BLAS_ERROR = (
    r"roc(?:BLAS|blas|blaslt) error(?!: (?:Cannot read|Could not load|Could not initialize Tensile|No hipBLASLt)"
    r"|.*not found in any loaded module|.*hipError)"
)
_REFUSES = rf"{_BLAS_ERROR}|MIOpen Error: |\[Build|build failed"
_STATUS = f"{ROCM_LIBRARY_STATUS}|{CUDA_LIBRARY_STATUS}"
_MULTIPLIES = "gemm|Matmul"
_MOST_PER_PROCESS = 100
_LINES_TO_THE_CALL = 3  # llama.cpp prints the status, the place, and then the call


class Sequel(Enum):
    """What the thread did next."""

    UNKNOWN = auto()
    NOTHING = auto()
    ANOTHER_TRY = auto()
    """A call of the same kind, which succeeded."""
    MORE_WORK = auto()


@dataclass(frozen=True)
class LibraryFailure:
    """The first of a process's like failures."""

    event: int
    process: int
    library: str
    name: str = ""
    status: str = ""
    repeats: int = 1
    call: Row = field(default_factory=dict)
    reasons: tuple[Line, ...] = ()
    """What the library itself printed."""
    report: Line | None = None
    """The program's message."""
    is_fatal: bool = False
    sequel: Sequel = Sequel.UNKNOWN
    next_work: Row = field(default_factory=dict)
    """The call that `sequel` is about."""


@per_run
def library_failures(run: Run) -> list[LibraryFailure]:
    """Those that merely pass on the failure of a HIP call are left out."""
    of_hip = [one for one in failures(run) if one.kind is not FailureKind.EXPECTED]
    recorded, printed = _recorded(run), _printed(run)
    for index, failure in enumerate(recorded):
        if said := next((one for one in printed if one.process == failure.process and one.event > failure.event), None):
            printed.remove(said)
            is_fatal = failure.is_fatal or said.is_fatal
            recorded[index] = replace(failure, reasons=said.reasons, report=said.report, is_fatal=is_fatal)
    inside = {one.call.get("parent") for one in of_hip}
    since = min((one.event for one in of_hip if one.is_fatal), default=None)
    return [
        *(one for one in recorded if one.event not in inside),
        *(one for one in printed if since is None or (one.report or one.reasons[-1]).event < since),
    ]


def _recorded(run: Run) -> list[LibraryFailure]:
    """A call inside another is a try of the outer one's, whose status tells what came of it."""
    calls = run.recorded(CALLS).filter(pl.col("domain").is_in(_DOMAINS), pl.col("parent").is_null())
    if refused := list(short_strides(run)):
        implied = pl.when(pl.col("id").is_in(refused)).then(pl.lit("rocblas_status_invalid_size"))
        calls = calls.with_columns(pl.col("status").fill_null(implied))
    statuses = calls.select(pl.col("status").drop_nulls().unique()).collect()["status"]
    refusals = [status for status in statuses if refusal_of(status) is not Refusal.NONE]
    if not refusals:
        return []
    steps = _with_sequels(run, calls.with_columns(failed=pl.col("status").is_in(refusals).fill_null(False)).collect())
    alike = ("process", "name", "status", "site", "is_retried")
    firsts = steps.with_columns(repeats=pl.len().over(alike)).unique(alike, keep="first", maintain_order=True)
    kept = firsts.filter(pl.int_range(pl.len()).over("process") < _MOST_PER_PROCESS)
    return [_of_call(run, call) for call in kept.iter_rows(named=True)]


def _with_sequels(run: Run, calls: pl.DataFrame) -> pl.DataFrame:
    """The failed `calls`, with `next`: the thread's next work, be it a library's or its own. And `is_retried`."""
    routine = pl.when(pl.col("name").str.contains(_MULTIPLIES)).then(pl.lit(_MULTIPLIES)).otherwise("name")
    calls = calls.with_columns(routine=routine).sort("id")
    parents = run.recorded(CALLS).select("id", "parent").collect()
    work = operations(run).filter(is_action(*WORK), ~pl.col("failed")).join(parents, on="id")
    work = work.join(calls.filter("failed"), left_on="parent", right_on="id", how="anti")
    working = pl.col("id").is_in(work["parent"].drop_nulls().implode())
    answered = pl.col("routine").is_in(calls.filter("failed")["routine"].implode())
    nexts = pl.concat(
        [
            calls.filter(~pl.col("failed"), working | answered).select("process", "thread", "routine", next="id"),
            work.select("process", "thread", next="id"),
        ],
        how="diagonal",
    )
    known = pl.col("thread").fill_null(0)
    return (
        calls.filter("failed")
        .with_columns(known)
        .join_asof(
            nexts.with_columns(known).sort("next"),
            left_on="id",
            right_on="next",
            by=["process", "thread"],
            strategy="forward",
            suffix="_next",
            check_sortedness=False,
        )
        .with_columns(is_retried=pl.col("routine").eq_missing(pl.col("routine_next")))
    )


def _of_call(run: Run, call: Row) -> LibraryFailure:
    next_work = first_row(run.recorded(CALLS).filter(pl.col("id").eq_missing(call["next"])).collect()) or {}
    sequel = Sequel.ANOTHER_TRY if call["is_retried"] else Sequel.MORE_WORK if next_work else Sequel.NOTHING
    if call["end_id"] is None:  # rocBLAS's log does not show which work is whose
        sequel, next_work = Sequel.UNKNOWN, {}
    return LibraryFailure(
        *(call["id"], call["process"], library_of(call["name"]), call["name"], call["status"], call["repeats"], call),
        is_fatal=sequel is Sequel.NOTHING and aborts_after(run, call),
        sequel=sequel,
        next_work=next_work,
    )


def _printed(run: Run) -> list[LibraryFailure]:
    """MIOpen's failures apart from those of the others, which call each other."""
    found: list[LibraryFailure] = []
    for own, is_miopen in ((_BLAS_ERROR, False), (MIOPEN_ERROR, True)):
        reasons = by_process(matching(run, own))
        reports = by_process(
            line
            for line in matching(run, _STATUS)
            if (status := library_status_in(line.text)) and status.startswith("miopen") == is_miopen
            if says_error(line.text) and not re.search(rf"[=!]= *{status}|hipError", line.text)
        )
        # A launcher may label a program's message and not the library's lines.
        unclaimed = [line for process, lines in reasons.items() if process not in reports for line in lines]
        found += (_of_report(run, lines[0], reasons.get(process, unclaimed)) for process, lines in reports.items())
        if not reports:
            found += filter(None, (_of_reasons(run, lines) for lines in reasons.values()))
    return found


def _of_report(run: Run, report: Line, reasons: list[Line]) -> LibraryFailure:
    status = library_status_in(report.text) or ""
    texts = (re.sub(_STATUS, "", text) for text in (report.text, *texts_after(run, report, _LINES_TO_THE_CALL)))
    name = next((call[1] for text in texts if (call := re.search(rf"({LIBRARY_CALL})(?: ?\(|`| failed)", text))), "")
    return LibraryFailure(
        *(report.event, report.process, library_of(name or status), name, status, report.repeats),
        reasons=tuple(line for line in reasons if line != report),
        report=report,
        is_fatal=True,
    )


def _of_reasons(run: Run, reasons: list[Line]) -> LibraryFailure | None:
    """MIOpen also logs the errors of algorithms that it then passes over."""
    first = next((line for line in reasons if re.search(_REFUSES, line.text)), None)
    if first is None:
        return None
    blas = re.search(_BLAS_ERROR, first.text)
    return LibraryFailure(
        *(first.event, first.process, library_of(blas[0]) if blas else "MIOpen"),
        repeats=first.repeats,
        reasons=tuple(reasons),
        is_fatal=failed_end(run, first.process, reasons[-1].event) is not None,
    )
