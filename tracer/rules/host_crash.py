"""A recorded process crashed outside any HIP call."""

import polars as pl

from tracer.findings import Confidence, Evidence, Finding, Severity
from tracer.model.endings import CRASH_SIGNALS, How, last_call, open_calls
from tracer.model.events import Row
from tracer.model.failures import failures
from tracer.model.processes import process_table
from tracer.rules import host_access
from tracer.rules.common import coverage, failing
from tracer.rules.common.prose import sentences
from tracer.rules.rule import Outcome, Rule, skipped
from tracer.run import Run
from tracer.tables.events import CALLS

_NEAR_NULL_BYTES = 1 << 16


def _check(run: Run) -> Outcome:
    table = process_table(run)
    if not table["ending"].count():
        return skipped(coverage.NO_RECORDING)
    crashed = table.filter(pl.col("signal").is_in(CRASH_SIGNALS))
    if crashed.is_empty():
        return Outcome()
    explained = {one.call["process"] for one in open_calls(run) if one.ending.how is How.CRASHED}
    explained |= {process for finding in host_access.RULE.check(run).findings for process in finding.processes}
    gave_up = {failure.process for failure in failures(run) if failure.is_fatal}
    return Outcome(
        [
            _finding(run, crash)
            for crash in crashed.iter_rows(named=True)
            if crash["process"] not in explained and not (crash["signal"] == "SIGABRT" and crash["process"] in gave_up)
        ]
    )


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
    )


RULE = Rule(
    id="host-crash",
    summary="A recorded process crashed outside any HIP call",
    doc="""\
The process died of `SIGSEGV`, `SIGABRT` or a like signal while no HIP call was open, or on a stack that has no part of
HIP in it. The finding gives the address, the stack, and the library call that it was inside, if any.

It needs a capture from `hipscope record`.

It is silent when another finding explains the end, such as `host-access`, a GPU fault or an error that the program
reported before it aborted. A crash inside a HIP call is an `unfinished-call`.
""",
    check=_check,
    rank=70,
)
