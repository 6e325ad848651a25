"""What the rules about failed runs share: wording, evidence, consequences, and the command line for a rerun."""

import re
from collections.abc import Iterable

import polars as pl

from hipscope.tracer.base.findings import Evidence
from hipscope.tracer.base.prose import in_quotes, listed, sentences
from hipscope.tracer.model.calls.callers import caller_of
from hipscope.tracer.model.calls.lookup import Row, end_of, find_event
from hipscope.tracer.model.calls.processes import FIRST_ASYNCHRONOUS_LOG, process_row, processes
from hipscope.tracer.model.failures.endings import How, last_call, open_calls
from hipscope.tracer.model.failures.error_lines import Line
from hipscope.tracer.model.failures.failed_calls import Failure, FailureKind, failures
from hipscope.tracer.model.failures.library_calls import library_failures
from hipscope.tracer.model.failures.stray_errors import stray_errors
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.notices import CUDA_WORDING
from hipscope.tracer.rocm.statuses import HIP_MEANINGS, hsa_status_in, with_hsa_number

SERIALISED = "AMD_SERIALIZE_KERNEL=3 AMD_SERIALIZE_COPY=3"
_MOST_FRAMES = 6


def rerun(run: Run, process: int, settings: str = "") -> str:
    """Level 5 is the one level that shows arguments and packets in every release."""
    command = process_row(run, process)["command"] or "./app"
    in_step = "AMD_LOG_ASYNC=0" if processes(run)[process].releases.may_be_from(*FIRST_ASYNCHRONOUS_LOG) else None
    return " ".join(filter(None, ("AMD_LOG_LEVEL=5", settings, in_step, command, ">run.log 2>&1")))


def rerun_if_unlogged(run: Run, process: int) -> str | None:
    return None if processes(run)[process].logs_calls else rerun(run, process)


def aftermath(run: Run, process: int, event: int) -> frozenset[int]:
    """What follows from a failure that ends a process: its later errors, its end, and other ranks waiting for it."""
    failed = (
        failure.event
        for failure in failures(run)
        if (failure.event > event and (failure.process == process or not failure.name))
        or (not failure.name and failure.kind in (FailureKind.BAD_ADDRESS, FailureKind.EXCEPTION))
    )
    # A shell's word of a crash names no pid, so it may be about this process whichever it was filed under.
    waiting = (
        one.call["id"]
        for one in open_calls(run)
        if one.call["process"] == process or one.ending.how is not How.CRASHED or one.ending.event
    )
    told = (
        *(one.event for one in library_failures(run) if one.process == process or not one.call),
        *(burst.event for burst in stray_errors(run) if burst.process == process),
    )
    later = (one for one in told if one > event)
    return frozenset({*failed, *later, *waiting, last_call(run, process) or event, end_of(process)})


def call_place(run: Run, call: Row) -> str:
    """` inside rocblas_sdot at solver.cpp:41`, as far as a recording tells."""
    parent = find_event(run, call.get("parent"))
    site = parent.get("site") or call.get("site")
    inside = f" inside {parent['name']}" if parent else ""
    return f"{inside}{caller_of(run, call).phrase}{naming.at(site and naming.site(site))}"


def call_named(run: Run, event: int) -> str:
    """`hipFree at solver.cpp:41`, or with the line of the log where no recording gives the site."""
    call = find_event(run, event)
    in_log = f" on line {call['line']}" if call.get("line") else ""
    return f"{call.get('name', 'a call')}{call_place(run, call) or in_log}"


def what_failed(run: Run, failure: Failure) -> str:
    if not failure.name:
        says_cuda = failure.report and re.search(CUDA_WORDING, failure.report.text)
        wording = ", as a CUDA error, which on an AMD GPU means HIP's" if says_cuda else ""
        return f"The program reported {failure.status} ({HIP_MEANINGS.get(failure.status, 'unknown')}){wording}."
    return f"{failure.name}{call_place(run, failure.call)} returned {failure.status}."


def what_the_runtime_said(failure: Failure) -> str:
    texts = list(dict.fromkeys(line.text for line in failure.causes))[-3:]
    return sentences(f"The runtime said {listed(map(in_quotes, texts))}." if texts else None, hsa_codes_in(texts))


def hsa_codes_in(texts: Iterable[str]) -> str | None:
    codes = [code for text in texts if "HSA_STATUS" not in text and (code := hsa_status_in(text))]
    return f"That code is {listed(map(with_hsa_number, codes))}." if codes else None


def evidence_of(failure: Failure) -> tuple[Evidence, ...]:
    items = [Evidence("the call", event=failure.event)] if failure.call else []
    items += cited(failure.causes[-3:], "the runtime's reason")
    if failure.call:
        items.append(Evidence("its result", source=failure.call["source"], line=failure.call["end_line"]))
    elif failure.name:
        items.append(Evidence("the result", event=failure.event))
    if failure.report:
        items.append(Evidence("the program's message", event=failure.report.event))
    return tuple(items)


def cited(lines: Iterable[Line], note: str) -> tuple[Evidence, ...]:
    return tuple(Evidence(note, event=line.event) for line in lines)


def cited_events(note: str, *events: int | None) -> tuple[Evidence, ...]:
    """Those that are known."""
    return tuple(Evidence(note, event=event) for event in events if event is not None)


def first_group(pattern: str, lines: Iterable[Line]) -> str | None:
    return next((found[1] for line in lines if (found := re.search(pattern, line.text))), None)


def first_hsa_status(lines: Iterable[Line]) -> str | None:
    return next(filter(None, (hsa_status_in(line.text) for line in lines)), None)


def kernels_listed(kernels: pl.DataFrame) -> str:
    """Rows of `dispatches` by name, the latest first."""
    counts = kernels.group_by("kernel").agg(pl.len(), pl.col("id").max()).sort("id", descending=True)
    return listed(
        naming.kernel(name) + (f" ({count:,} launches)" if count > 1 else "") for name, count, _ in counts.rows()
    )


def crash_details(run: Run, process: int) -> str:
    """The address and the top of the stack, where a recording has them."""
    facts = process_row(run, process)
    address, stack = facts["crash_address"], facts["stack"]
    frames = [frame.strip() for frame in (stack or "").splitlines()][:_MOST_FRAMES]
    return sentences(
        None if address is None else f"It touched {naming.address(address)}.",
        f"The stack, innermost first: {'; '.join(frames)}." if frames else None,
    )
