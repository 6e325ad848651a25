"""A process crashed outside any HIP call."""

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, Severity
from hipscope.tracer.base.prose import in_quotes, sentences
from hipscope.tracer.model.calls.lookup import Row, end_of
from hipscope.tracer.model.calls.processes import process_row, processes
from hipscope.tracer.model.failures.endings import Ending, How, crashes, last_call, open_calls
from hipscope.tracer.model.failures.failed_calls import failures
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.common import failing
from hipscope.tracer.rules.common.machine import with_override
from hipscope.tracer.rules.rule import Results, Rule
from hipscope.tracer.tables.events import CALLS
from hipscope.tracer.tables.shows import Shows

_NEAR_NULL_BYTES = 1 << 16


def _check(run: Run) -> Results:
    crashed = crashes(run)
    if not crashed:
        return []
    inside_hip = {one.call["process"] for one in open_calls(run) if one.ending.how is How.CRASHED}
    gave_up = {failure.process for failure in failures(run) if failure.is_fatal}
    findings = []
    for process, crash in crashed.items():
        if crash.event is None and process not in inside_hip and not (crash.is_abort and process in gave_up):
            findings.append(_finding(run, process_row(run, process)))
        elif crash.event and not inside_hip and not gave_up:  # a shell names no pid, so it may mean any process
            findings.append(_told(run, process, crash))
    return findings


def _told(run: Run, process: int, crash: Ending) -> Finding:
    last = last_call(run, process)
    finding = Finding(
        rule="host-crash",
        severity=Severity.WARNING,
        confidence=Confidence.LIKELY,
        title=f"The run {'aborted' if crash.is_abort else 'crashed'}, and the input does not show why",
        explanation=sentences(
            f"The input says {in_quotes(crash.said)}, and has no error from ROCm that leads to it.",
            None if last is None else f"Its last call was {failing.call_named(run, last)}.",
        ),
        fix="Read what the program printed last. A recording gives the stack, and the call that it was inside.",
        evidence=(*failing.cited_events("the last call", last), *failing.cited_events("how it ended", crash.event)),
        processes=(process,),
        event=crash.event,
        explained_with=end_of(process),
        unless_told=frozenset([crash.event or 0, *map(end_of, processes(run))]),
        reproduce="hipscope record -- ./app",
    )
    return with_override(run, finding)


def _finding(run: Run, crash: Row) -> Finding:
    process, address = crash["process"], crash["crash_address"]
    last = last_call(run, process)
    in_library = pl.col("site").is_not_null() & pl.col("end_id").is_null() & (pl.col("domain") != "hip")
    inside = run.recorded(CALLS).filter(in_library, process=process).sort("id").tail(1).collect()["id"]
    where = f"in {failing.call_named(run, inside[0])}" if len(inside) else "outside any HIP call"
    return Finding(
        rule="host-crash",
        severity=Severity.ERROR,
        confidence=Confidence.PROVEN,
        title=f"The process died of {crash['signal']} {where}",
        explanation=sentences(
            f"Host code crashed {where}.",
            failing.crash_details(run, process),
            "That address is a null pointer plus an offset."
            if address is not None and 0 <= address < _NEAR_NULL_BYTES
            else None,
            "SIGABRT comes from assert, abort, an uncaught exception or a corrupt heap: see what it printed last."
            if crash["signal"] == "SIGABRT"
            else None,
        ),
        fix="Start from the innermost frame of the program's own code. Build with -g to get files and lines.",
        evidence=(
            Evidence("the crash", source=crash["source"], line=crash["crash_line"]),
            *failing.cited_events("the last call", last),
        ),
        processes=(process,),
        event=last,
        explained_with=end_of(process),
    )


RULE = Rule(
    id="host-crash",
    summary="A process crashed outside any HIP call",
    doc="""\
The process died of `SIGSEGV`, `SIGABRT` or a like signal while no HIP call was open, or on a stack that has no part of
HIP in it. The finding gives the address, the stack, and the library call that it was inside, if any.

That needs a capture from `hipscope record`. In a plain log, a shell's `Aborted` or `Segmentation fault` after the last
call is a warning, so that a run that died is never reported as clean.

It is silent when another finding explains the end, such as `host-access`, a GPU fault, or a failed call after which
the program did no more work and aborted. A crash inside a HIP call is an `unfinished-call`.
""",
    needs=Shows.ENDING,
    check=_check,
    rank=70,
)
