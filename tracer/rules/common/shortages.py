"""What the runtime and the driver could not get for themselves, which no call reports."""

import re
from collections.abc import Iterator

import polars as pl

from hipscope.tracer.base.findings import Confidence, Finding, Severity
from hipscope.tracer.base.prose import in_quotes, sentences
from hipscope.tracer.model.calls.lookup import END_OF_RUN
from hipscope.tracer.model.failures.endings import How, crashes, last_work, open_calls
from hipscope.tracer.model.failures.error_lines import Line, by_process, error_lines_between, matching
from hipscope.tracer.model.failures.failed_calls import failures
from hipscope.tracer.model.failures.faults import QUEUE_ABORT
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.order.in_flight import moment_of
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.notices import DRIVER_EXHAUSTED
from hipscope.tracer.rocm.statuses import hsa_status_in, with_hsa_number
from hipscope.tracer.rules.common import failing
from hipscope.tracer.rules.common.suspects import suspects

RUNTIME_REFUSED = (
    r"Fail allocation (?:local|host) memory|Video memory allocation failed|Can't allocate memory size"
    r"|Couldn't allocate|Failed to allocate memory|Fail to reserve memory"
)
NO_ADDRESSES = r"Fail to reserve memory|vmem_address_reserve|Failed to reserve Virtual Address"
ADDRESSES_FIX = "Check `ulimit -v` and vm.max_map_count, and that the amdgpu driver is as new as this ROCm release."

_NO_RESOURCES = "HSA_STATUS_ERROR_OUT_OF_RESOURCES"


def own_shortages(run: Run) -> Iterator[Finding]:
    aborts = (line for line in matching(run, QUEUE_ABORT) if hsa_status_in(line.text) == _NO_RESOURCES)
    yield from (_of_queue(run, line) for line in aborts)
    yield from filter(None, (_of_crash(run, process) for process in crashes(run)))
    yield from map(_of_driver, by_process(matching(run, DRIVER_EXHAUSTED)).values())


def _of_crash(run: Run, process: int) -> Finding | None:
    """The runtime does not test all of its own allocations."""
    inside = (one.call for one in open_calls(run) if one.call["process"] == process and one.ending.how is How.CRASHED)
    call, crash = next(inside, {}), crashes(run)[process]
    returned = [one.returned_at for one in failures(run) if one.process == process]
    since = call.get("id") or max([last_work(run).get(process, 0), *returned])
    said = error_lines_between(run, process, since, END_OF_RUN)
    lines = [line for line in said if re.search(RUNTIME_REFUSED, line.text)]
    if not lines:
        return None
    lacks_addresses = any(re.search(NO_ADDRESSES, line.text) for line in lines)
    where = f" in {call['name']}" if call else ""
    return Finding(
        rule="out-of-memory",
        severity=Severity.ERROR,
        confidence=Confidence.LIKELY,
        title=f"The process crashed{where} after the runtime failed to allocate memory",
        explanation=sentences(
            f"The runtime said {in_quotes(lines[0].text)}{where}, and the process then died: {in_quotes(crash.said)}.",
            "It needed that memory for itself and went on without it, so the caller's pointers are not at fault."
            if call
            else "The null pointer that came of it was most likely used.",
        ),
        fix=ADDRESSES_FIX
        if lacks_addresses
        else "Leave memory for the runtime: lower the share that the framework takes (XLA_PYTHON_CLIENT_MEM_FRACTION, "
        "gpu_memory_utilization), and look for other processes on the GPU (`amd-smi process`).",
        evidence=(
            *failing.cited_events("the call", call.get("id")),
            *failing.cited(lines[:2], "the failed allocation"),
            *failing.cited_events("how it ended", crash.event),
        ),
        former_keys=(f"The process crashed{where} {call.get('site')}",),
        former_rule="unfinished-call",
        processes=(process,),
        event=lines[0].event,
        explains=failing.aftermath(run, process, since) | {line.event for line in said},
    )


def _of_driver(lines: list[Line]) -> Finding:
    lacks_queues = "queue" in lines[0].text
    return Finding(
        rule="out-of-memory",
        severity=Severity.WARNING,
        confidence=Confidence.PROVEN,
        title=f"The driver ran out of {'queues' if lacks_queues else 'system memory that the GPU may map'}",
        explanation=f"It said {in_quotes(lines[0].text.rpartition('amdgpu: ')[2])}. That is a limit of the driver's, "
        "for all processes together, and not the GPU's own memory.",
        fix="Run fewer processes on the GPU at once, or give them HSA_ENABLE_SDMA=0."
        if lacks_queues
        else "Pin or map less of the host's memory at a time; for example, load a model without mmap.",
        evidence=failing.cited(lines[:2], "the driver's error"),
        count=lines[0].repeats,
        processes=(lines[0].process,),
        event=lines[0].event,
    )


def _of_queue(run: Run, line: Line) -> Finding:
    at = moment_of(run, line.process, line.event, line.source)
    kernels = suspects(run, line.process, at, [line])
    hungry = kernels.rows.filter(pl.col("scratch_bytes") > 0).sort("scratch_bytes").tail(1)
    status = with_hsa_number(_NO_RESOURCES)
    free = failing.first_group(r"Available Free mem : (\d+ MB)", [line])
    name = naming.kernel(hungry["kernel"][0]) if len(hungry) else kernels.culprit
    return Finding(
        rule="out-of-memory",
        severity=Severity.ERROR,
        confidence=Confidence.LIKELY,
        title=f"The queue ran out of resources, most likely scratch memory for {name or 'a kernel'}",
        explanation=sentences(
            f"The queue aborted with {status}{f', with {free} free' if free else ''}.",
            kernels.sentence,
            f"{name} needs {hungry['scratch_bytes'][0]:,} bytes of scratch per work-item." if len(hungry) else None,
            "The runtime allocates scratch at the dispatch, for all the work-items that the GPU can hold at once.",
        ),
        fix="Leave more device memory free, or shrink the kernel's stack: large local arrays, recursion, or -O0.",
        evidence=(*failing.cited([line], "the abort"), *kernels.evidence),
        processes=(line.process,),
        event=line.event,
        explains=failing.aftermath(run, line.process, min(line.event, at)),
        reproduce=None if len(hungry) else failing.rerun(run, line.process, failing.SERIALISED),
    )
