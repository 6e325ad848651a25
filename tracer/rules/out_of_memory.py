"""Device memory, pinned memory, scratch or a queue could not be had."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from hipscope.tracer.base.findings import Confidence, Finding, Severity
from hipscope.tracer.base.prose import in_quotes, listed, sentences
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.failures.error_lines import Line, matching
from hipscope.tracer.model.failures.failed_calls import Failure, FailureKind, failures, failures_after, failures_of
from hipscope.tracer.model.failures.faults import QUEUE_ABORT
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.memory import hip_buffers
from hipscope.tracer.model.order.in_flight import moment_of
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rocm.statuses import hsa_status_in, with_hsa_number
from hipscope.tracer.rules.common import coverage, failing
from hipscope.tracer.rules.common.suspects import suspects
from hipscope.tracer.rules.rule import Results, Rule
from hipscope.tracer.tables.events import DEVICES

_REFUSED = r"Allocation failed : "
_DEVICE = r"required :\s*(\d+) *\| free :(\d+) *\| total :(\d+)"
_PINNED = r"Pinned Memory, size :(\d+)"
_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB")
_AMOUNT = rf"(?<![\d.])(\d{{1,9}}(?:\.\d+)?) ({'|'.join(_UNITS)})"
_ALLOCATING = (Action.ALLOCATE, Action.POOL_ALLOCATE)
_USING = (Action.LAUNCH, Action.COPY, Action.FILL)
_NO_RESOURCES = "HSA_STATUS_ERROR_OUT_OF_RESOURCES"
_ABSURD_BYTES = 1 << 48


@dataclass(frozen=True)
class _Request:
    """Sizes in bytes."""

    required: int | None = None
    free: int | None = None
    total: int | None = None
    cached: int | None = None
    """What PyTorch's allocator holds and does not use."""
    is_pinned: bool = False
    is_rounded: bool = False
    """The sizes are from a framework's message."""

    @property
    def would_fit(self) -> bool:
        return self.required is not None and self.free is not None and 2 * self.required < self.free

    def spelled(self, size_bytes: int) -> str:
        """With the figure that the log and the program's source have, where it is exact."""
        brief = naming.size(size_bytes)
        return f"{brief} ({size_bytes:,} bytes)" if brief.endswith("iB") and not self.is_rounded else brief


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
    aborts = (line for line in matching(run, QUEUE_ABORT) if hsa_status_in(line.text) == _NO_RESOURCES)
    return [*(_of_queue(run, line) for line in aborts), *findings]


def _request(texts: list[str], required: int | None = None, *, is_pinned: bool = False) -> _Request:
    text = " ".join(reversed(texts))
    if device := re.search(_DEVICE, text):
        return _Request(int(device[1]), int(device[2]), int(device[3]))
    if pinned := re.search(_PINNED, text):
        return _Request(int(pinned[1]), is_pinned=True)
    free = _amount(f"{_AMOUNT} (?:is )?free", text)
    # Some releases of PyTorch write "capacty".
    total = _amount(f"capaci?ty of {_AMOUNT}", text) or _amount(f"{_AMOUNT} total capacity", text)
    cached = _amount(f"{_AMOUNT} is reserved by PyTorch but unallocated", text)
    rounded = _amount(f"allocate {_AMOUNT}", text)
    return _Request(required or rounded, free, total, cached, is_pinned, is_rounded=bool(total or not required))


def _amount(pattern: str, text: str) -> int | None:
    found = re.search(pattern, text)
    return int(float(found[1]) * 1024 ** _UNITS.index(found[2])) if found else None


def _of_failure(run: Run, failure: Failure) -> Finding:
    texts = [line.text for line in (*failure.causes, *filter(None, [failure.report]))]
    request = _request(texts, failure.call.get("size_bytes"), is_pinned="Host" in failure.name)
    after = operations(run).filter(pl.col("id") > failure.event, process=failure.process)
    is_retried = failure.action in _ALLOCATING and not failure.is_fatal and _is_retried(failure, after)
    is_ignored = failure.name and after.filter(is_action(*_USING)).height
    severity = Severity.ERROR if failure.is_fatal or is_ignored else Severity.WARNING
    if failure.name and failure.action not in _ALLOCATING and "Malloc" not in failure.name and not request.required:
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
    request = _request([line.text])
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
        reproduce=failing.rerun_if_unlogged(run, line.process),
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


def _diagnosis(run: Run, process: int, request: _Request, event: int | None) -> _Diagnosis:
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
    return _Diagnosis(f"{asked} did not fit in device memory", sizes, fix)


def _facts(run: Run, process: int, request: _Request, event: int | None) -> Iterator[str]:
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
    is_live = (pl.col("since") < event) & (pl.col("destroyed").is_null() | (pl.col("destroyed") > event))
    return int(hip_buffers(run).filter(is_live, pl.col("kind") != "pinned", process=process)["size_bytes"].sum())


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


RULE = Rule(
    id="out-of-memory",
    summary="Device memory, pinned memory, scratch or a queue could not be had",
    doc="""\
Finds `hipErrorOutOfMemory`, `Allocation failed`, PyTorch's "HIP out of memory", and queues that abort with
`HSA_STATUS_ERROR_OUT_OF_RESOURCES`. It says which resource ran out, and sets what was required against what was free.
A request that would have fitted gets other advice than one that was too large.

It needs no log level, and gives sizes from `AMD_LOG_LEVEL=1`. A kernel's scratch size needs level 5.

An allocation that is tried again and succeeds is a note, as caching allocators do that. One whose outcome the input
does not show is a warning. The false `hipErrorOutOfMemory` of a broken installation is left to `init-failure`.
""",
    needs=coverage.STDERR,
    check=_check,
    rank=36,
)
