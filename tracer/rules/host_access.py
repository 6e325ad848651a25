"""The host crashed on an address in device memory."""

import polars as pl

from tracer import naming
from tracer.findings import Confidence, Evidence, Finding, MemoryPicture, Severity, Status
from tracer.model.events import END_OF_RUN, Row, find_event
from tracer.model.memory import resolve
from tracer.model.processes import process_table
from tracer.rules.common import coverage
from tracer.rules.common.buffers import buffer_row
from tracer.rules.rule import Outcome, Rule, skipped
from tracer.run import Run
from tracer.tables.events import CALLS

_ON_THE_DEVICE = ("device", "pool")
_SYSTEM_FRAMES = ("libc.so", "libc-", "libpthread", "libstdc++", "libamdhip64", "libhsa-runtime", "libroc", "libhip")


def _check(run: Run) -> Outcome:
    processes = process_table(run)
    if not processes["ending"].count():
        return skipped(coverage.NO_RECORDING)
    crashed = processes.drop_nulls("crash_address").with_columns(id=END_OF_RUN)
    found = crashed.hstack(resolve(run, crashed, "crash_address"))
    # The address of a freed buffer may be anything's by now, and a cut log does not show all that was freed.
    is_hit = pl.col("buffer_kind").is_in(_ON_THE_DEVICE) & pl.col("freed").is_null() & pl.col("is_cut").is_null()
    findings = [_finding(run, crash) for crash in found.filter(is_hit).iter_rows(named=True)]
    lacks_address = pl.col("signal").is_in(["SIGSEGV", "SIGBUS"]) & pl.col("crash_address").is_null()
    unknown = lacks_address | (pl.col("ending").fill_null("unknown") == "unknown")
    if processes.filter(unknown).is_empty():
        return Outcome(findings)
    reason = "The recording lacks the end of a process, or the address that it crashed on."
    return Outcome(findings, Status.PARTIAL, f"{reason} `hipscope doctor` shows whether the preloaded library works.")


def _finding(run: Run, crash: Row) -> Finding:
    process, address = crash["process"], crash["crash_address"]
    buffer = buffer_row(run, process, crash["buffer"])
    maker = find_event(run, buffer["created"])  # a call, or only a profiler's record of the allocation
    last_call = run.recorded(CALLS).filter(process=process, domain="hip").sort("id").tail(1)
    unreturned = last_call.filter(pl.col("end_id").is_null()).collect()["id"]
    frames = (crash["stack"] or "").splitlines()
    place = next((frame.split()[0] for frame in frames if not frame.startswith(_SYSTEM_FRAMES)), "an unknown place")
    pointer = naming.pointer(run, process, address, crash["buffer"])
    size = f"{naming.size(buffer['size_bytes'])} of " if buffer["size_bytes"] else ""
    made_at = f" at {maker['site']}" if maker.get("site") else ""
    return Finding(
        rule="host-access",
        severity=Severity.ERROR,
        confidence=Confidence.PROVEN,
        title=f"The host crashed on device memory, at {pointer}",
        subject=f"{crash['signal']} at {place}",
        explanation=(
            f"The program died of {crash['signal']} at {place}, reading or writing {naming.address(address)}. "
            f"That is {pointer}, in {size}device memory from {maker.get('name', 'HIP')}"
            f"{made_at}. The host can reach such memory only on a GPU with a "
            "large BAR, so the same code may run on another machine. There it is not ordered with the kernels, and "
            "can see stale values."
        ),
        fix="Copy the data with hipMemcpy, or allocate it with hipHostMalloc or hipMallocManaged.",
        evidence=(
            Evidence("the allocation", event=buffer["created"]),
            Evidence("the crash", source=crash["source"], line=crash["crash_line"]),
        ),
        key=place,
        processes=(process,),
        event=buffer["created"],
        explains=frozenset(unreturned),
        picture=MemoryPicture(address, buffer=crash["buffer"]),
    )


RULE = Rule(
    id="host-access",
    summary="The host crashed reading or writing device memory",
    doc="""\
The program died of `SIGSEGV` or `SIGBUS` on an address inside a live buffer from `hipMalloc` or `hipMallocAsync`.
Host code used a device pointer, or gave one to a function that wanted host memory.

It needs a capture from `hipscope record`, whose preloaded library records the address and the stack.

It is silent on a crash anywhere else. It is also silent on a GPU with a large BAR, where the access succeeds and
leaves no trace.
""",
    check=_check,
    rank=15,
)
