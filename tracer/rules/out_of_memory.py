"""Device memory, pinned memory, scratch or a queue could not be had."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from hipscope.tracer.base.findings import Confidence, Finding, Severity
from hipscope.tracer.base.prose import in_quotes, listed, sentences
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.failures.error_lines import Line, matching
from hipscope.tracer.model.failures.failed_calls import Failure, FailureKind, failures, failures_after, failures_of
from hipscope.tracer.model.failures.memory_requests import Request, request_in
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.holders import Holders, holders_at
from hipscope.tracer.model.objects.memory import hip_buffers, is_live
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rules.common import coverage, failing
from hipscope.tracer.rules.common.shortages import ADDRESSES_FIX, NO_ADDRESSES, RUNTIME_REFUSED, own_shortages
from hipscope.tracer.rules.rule import Results, Rule
from hipscope.tracer.tables.events import DEVICES

_REFUSED = r"Allocation failed : "
_ALLOCATING = (Action.ALLOCATE, Action.POOL_ALLOCATE)
_USING = (Action.LAUNCH, Action.COPY, Action.FILL)
_ABSURD_BYTES = 1 << 48
_MOST_HOLDERS = 5


@dataclass(frozen=True)
class _Diagnosis:
    title: str
    explanation: str
    fix: str


def _check(run: Run) -> Results:
    failed = failures_of(run, FailureKind.MEMORY)
    findings = [_of_failure(run, failure) for failure in failed]
    covered = {failure.process for failure in failures(run) if failure.status == "hipErrorOutOfMemory"}
    findings += (_of_line(run, line) for line in matching(run, _REFUSED) if line.process not in covered)
    return [*own_shortages(run), *findings]


def _of_failure(run: Run, failure: Failure) -> Finding:
    texts = [line.text for line in (*failure.causes, *filter(None, [failure.report]))]
    request = request_in(texts, failure.call.get("size_bytes"), is_pinned="Host" in failure.name)
    after = operations(run).filter(pl.col("id") > failure.event, process=failure.process)
    is_retried = failure.action in _ALLOCATING and not failure.is_fatal and _is_retried(failure, after)
    is_ignored = failure.name and after.filter(is_action(*_USING)).height
    severity = Severity.ERROR if failure.is_fatal or is_ignored else Severity.WARNING
    if failure.cause(NO_ADDRESSES) or failure.name == "hipMemAddressReserve":
        diagnosis = _lack_of_addresses(request)
    elif failure.name and failure.action not in _ALLOCATING and "Malloc" not in failure.name and not request.required:
        diagnosis = _lack_of_resources(failure)
    else:
        diagnosis = _diagnosis(run, failure.process, request, failure.event if failure.name else None)
    return Finding(
        rule="out-of-memory",
        severity=Severity.NOTE if is_retried else severity,
        confidence=Confidence.PROVEN,
        title=diagnosis.title,
        explanation=sentences(
            failing.what_failed(run, failure),
            diagnosis.explanation,
            f"Its words were {in_quotes(failure.report.text)}." if failure.report and request.is_rounded else None,
            "A later try succeeded, as when an allocator empties its cache or asks for less." if is_retried else None,
        ),
        fix=diagnosis.fix,
        evidence=failing.evidence_of(failure),
        count=failure.repeats,
        key=f"{failure.name} {failure.call.get('site')} {request.is_pinned} {request.would_fit}",
        processes=(failure.process,),
        event=failure.event,
        explains=frozenset(
            later.event for later in failures_after(run, failure) if 0 in (later.call.get("dst"), later.call.get("src"))
        ),
        reproduce=None if request.required else failing.rerun_if_unlogged(run, failure.process),
    )


def _is_retried(failure: Failure, after: pl.DataFrame) -> bool:
    """A retry comes before the thread issues more work, or else asks for the same size."""
    retries = after.filter(is_action(*_ALLOCATING), ~pl.col("failed"), pl.col("returned"))
    if retries.is_empty():
        return False
    work = after.filter(is_action(*_USING), pl.col("thread").eq_missing(failure.call.get("thread")))
    is_at_once = work.is_empty() or retries["id"][0] < work["id"][0]
    return is_at_once or failure.call.get("size_bytes") in retries["size_bytes"]


def _of_line(run: Run, line: Line) -> Finding:
    request = request_in([line.text])
    diagnosis = _diagnosis(run, line.process, request, None)
    return Finding(
        rule="out-of-memory",
        severity=Severity.ERROR if request.would_fit else Severity.WARNING,
        confidence=Confidence.PROVEN,
        title=diagnosis.title,
        explanation=sentences(
            diagnosis.explanation,
            None if request.would_fit else "The input does not show whether the program recovered.",
        ),
        fix=diagnosis.fix,
        evidence=failing.cited([line], "the refusal"),
        count=line.repeats,
        key=f"{request.is_pinned} {request.would_fit}",
        processes=(line.process,),
        event=line.event,
        explains=frozenset(step.event for step in matching(run, RUNTIME_REFUSED)),
        reproduce=failing.rerun_if_unlogged(run, line.process),
    )


def _lack_of_addresses(request: Request) -> _Diagnosis:
    size = f" for {naming.size(request.required)}" if request.required else ""
    return _Diagnosis(
        f"The runtime could not reserve addresses{size}",
        "It could not reserve a range of virtual addresses, which takes no memory. So this does not mean that the GPU "
        "is full.",
        ADDRESSES_FIX,
    )


def _lack_of_resources(failure: Failure) -> _Diagnosis:
    """For a call that is no allocation."""
    return _Diagnosis(
        f"{failure.name} could not get the resources that it needs",
        sentences(
            "The runtime gives this status when it cannot make a queue, a signal or a staging buffer, or load code.",
            failing.what_the_runtime_said(failure),
        ),
        "Check free device and host memory, `ulimit -l`, and how many processes and streams share the GPU.",
    )


def _diagnosis(run: Run, process: int, request: Request, event: int | None) -> _Diagnosis:
    """`event` is the failed call, if the log has it."""
    required = None if request.required is None else request.required % 2**64
    asked = "An allocation" if required is None else f"An allocation of {naming.size(required)}"
    sizes = asked if required is None else f"A request for {request.spelled(required)}"
    facts = listed(_facts(run, process, request, event))
    sizes += f" failed: {facts}." if facts else " failed."
    if required and required >= _ABSURD_BYTES:
        fix = "Look for a negative, overflowed or uninitialised size."
        return _Diagnosis(f"{asked} is absurdly large", sizes, fix)
    if request.is_pinned:
        fix = "Pin less at a time, and check the host's free memory, `ulimit -l` and the container's limit."
        return _Diagnosis(f"{asked} of pinned host memory failed", f"{sizes} This is host memory, not the GPU's.", fix)
    if request.would_fit:
        return _Diagnosis(
            f"{asked} failed with {naming.size(request.free or 0)} free",
            f"{sizes} It would have fitted, so asking for less will not help. The count of free memory may be this "
            "process's alone, and the driver has limits of its own.",
            "Look for other processes on the GPU (`amd-smi process`), and at dmesg, vm.max_map_count and `ulimit -v`.",
        )
    fix = "Allocate less or free earlier, and look for other processes on the GPU (`amd-smi process`)."
    if request.cached and required and request.cached > required:
        fix = f"PyTorch's cache is fragmented: try PYTORCH_HIP_ALLOC_CONF=expandable_segments:True. {fix}"
    held = _who_held(holders_at(run, process, event)) if event else None
    return _Diagnosis(f"{asked} did not fit in device memory", sentences(sizes, held), fix)


def _facts(run: Run, process: int, request: Request, event: int | None) -> Iterator[str]:
    """What is known of the memory at the time."""
    if request.free is not None:
        yield f"{request.spelled(request.free)} was free"
    total = request.total or run.recorded(DEVICES).filter(process=process).collect()["memory_bytes"].max()
    if isinstance(total, int) and not request.is_pinned:
        yield f"the device has {request.spelled(total)}"
    if request.cached:
        yield f"PyTorch held {naming.size(request.cached)} unused"
    if event and (held := _held_bytes(run, process, event)):
        yield f"the log shows {naming.size(held)} in use"


def _held_bytes(run: Run, process: int, event: int) -> int:
    return int(hip_buffers(run).filter(is_live(event), pl.col("kind") != "pinned", process=process)["size_bytes"].sum())


def _who_held(holders: Holders) -> str:
    lines = (
        f"{naming.short_site(site)} ({naming.size(size_bytes)} in {naming.counted(count, 'buffer')})"
        for site, count, size_bytes in holders.lines.drop_nulls("site").head(_MOST_HOLDERS).iter_rows()
    )
    return sentences(
        (most := listed(lines)) and f"The most was held by {most}.",
        f"Its pools had {naming.size(holders.free_bytes)} reserved but free." if holders.free_bytes else None,
    )


RULE = Rule(
    id="out-of-memory",
    summary="Device memory, pinned memory, scratch or a queue could not be had",
    doc="""\
Finds `hipErrorOutOfMemory`, `Allocation failed`, PyTorch's "HIP out of memory", queues that abort with
`HSA_STATUS_ERROR_OUT_OF_RESOURCES`, and the driver's limits in dmesg. It says which resource ran out, and sets what was
required against what was free.
A request that would have fitted gets other advice than one that was too large, and so does a failed reservation of
addresses. A crash straight after the runtime failed to allocate is put down to that.

A recording also says which lines held the most, and how much [the pools](../python.md) had reserved but free.

It needs no log level, and gives sizes from `AMD_LOG_LEVEL=1`. A kernel's scratch size needs level 5.

An allocation that is tried again and succeeds is a note, as caching allocators do that. One whose outcome the input
does not show is a warning. The false `hipErrorOutOfMemory` of a broken installation is left to `init-failure`.
""",
    needs=coverage.STDERR,
    check=_check,
    rank=36,
)
