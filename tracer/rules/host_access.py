"""The host crashed on an address in device memory."""

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, MemoryPicture, Severity
from hipscope.tracer.model.calls.lookup import END_OF_RUN, Row, end_of, find_event
from hipscope.tracer.model.calls.processes import process_table
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.memory import resolve
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.common.buffers import buffer_row
from hipscope.tracer.rules.rule import Lack, Results, Rule
from hipscope.tracer.tables.events import CALLS
from hipscope.tracer.tables.shows import Shows

_ON_THE_DEVICE = ("device", "pool")
_SYSTEM_FRAMES = ("libc.so", "libc-", "libpthread", "libstdc++", "libamdhip64", "libhsa-runtime", "libroc", "libhip")


def _check(run: Run) -> Results:
    processes = process_table(run)
    crashed = processes.drop_nulls("crash_address").with_columns(id=END_OF_RUN)
    found = crashed.hstack(resolve(run, crashed, "crash_address"))
    # The address of a freed buffer may be anything's by now, and a cut log does not show all that was freed.
    is_hit = pl.col("buffer_kind").is_in(_ON_THE_DEVICE) & pl.col("freed").is_null() & pl.col("is_cut").is_null()
    yield from (_finding(run, crash) for crash in found.filter(is_hit).iter_rows(named=True))
    lacks_address = pl.col("signal").is_in(["SIGSEGV", "SIGBUS"]) & pl.col("crash_address").is_null()
    unknown = lacks_address | (pl.col("ending").fill_null("unknown") == "unknown")
    if len(processes.filter(unknown)):
        yield Lack(
            "The recording lacks the end of a process, or the address that it crashed on. "
            "`hipscope doctor` shows whether the preloaded library works."
        )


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
        explains=frozenset([*unreturned, end_of(process)]),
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
    needs=Shows.ENDING,
    check=_check,
    rank=15,
)
