"""ROCm 5.5 and 5.6 crash in the first launch that needs the device heap, on a GPU without images."""

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, Reference, Severity
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.calls.processes import messages, process_row, processes
from hipscope.tracer.model.failures.endings import How, OpenCall, open_calls
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.kernel_names import INIT_HEAP, RUNTIME_KERNEL
from hipscope.tracer.rocm.kernels import is_runtime_kernel
from hipscope.tracer.rules.common import failing
from hipscope.tracer.rules.rule import Results, Rule
from hipscope.tracer.tables.shows import Shows

_DEFECT = Reference(
    "The initHeap kernel is not loaded on a device without image support",
    "https://github.com/ROCm/clr/pull/13",
    affected="ROCm 5.5.0 to 5.6.1",
    fixed="ROCm 5.7.0",
)
_LISTED = f"For Init/Fini: Kernel Name: {RUNTIME_KERNEL}_"
_HOSTCALL = "^(?:Created|Registered) hostcall buffer"
_HEAP = r"^Allocate hsa device memory \w+, size 0x(?:20000|800000)$"


def _check(run: Run) -> Results:
    findings = (_finding(run, unfinished) for unfinished in open_calls(run))
    return list(filter(None, findings))


def _finding(run: Run, unfinished: OpenCall) -> Finding | None:
    call, process = unfinished.call, unfinished.call["process"]
    releases = processes(run)[process].releases
    may_be_affected = releases.may_be_from(5, 5) and releases.may_be_before(5, 7)
    if not may_be_affected or unfinished.ending.how not in (How.CRASHED, How.UNKNOWN):
        return None
    ran = dispatches(run).filter(process=process)
    kernel = ran.filter(~is_runtime_kernel(pl.col("kernel")), pl.col("queue").is_null(), call=call["id"]).tail(1)
    said = messages(run).filter(process=process)
    has_images = _has_images(said)
    if kernel.is_empty() or has_images or INIT_HEAP in ran["kernel"]:
        return None
    since = said.filter(pl.col("id") > kernel["id"][0])
    heap, hostcall = (since.filter(pl.col("text").str.contains(pattern))["id"] for pattern in (_HEAP, _HOSTCALL))
    has_heap = len(heap) == 2  # it comes in two allocations
    has_crashed = unfinished.ending.how is How.CRASHED
    in_stack = "initHeap" in (process_row(run, process)["stack"] or "")
    if not (has_heap or in_stack or (has_images is False and (len(hostcall) or has_crashed))):
        return None
    # A kernel that only prints sets up hostcall too, so a healthy log that is cut here can look the same.
    is_sure = has_crashed or (has_heap and has_images is False)
    name = naming.kernel(kernel["kernel"][0])
    return Finding(
        rule="heap-init-crash",
        severity=Severity.ERROR if is_sure else Severity.WARNING,
        confidence=Confidence.PROVEN if in_stack else Confidence.LIKELY,
        title=f"The runtime crashed setting up the device heap for {name}",
        subject=f"{call['name']}{failing.call_place(run, call)}   ROCm {releases}",
        explanation=sentences(
            f"The launch of {name} logged the kernel's name and never returned.",
            "It had allocated the device heap (128 KiB and 8 MiB)." if has_heap else None,
            "It had set up hostcall, as kernels with a device heap do." if len(hostcall) and not has_heap else None,
            "A healthy launch runs __amd_rocclr_initHeap next, but this release loads it only on a device with "
            "image support, and calls it through a null pointer on others.",
            "This device has none: the runtime built no image kernels." if has_images is False else None,
            "A kernel needs the heap (a hidden_heap_v1 argument) if it calls malloc, and every kernel does at -O0. "
            "The program is not at fault.",
            None if has_crashed else "This assumes that the log ends here because the process did.",
        ),
        fix="Use ROCm 5.7 or later. Until then, build device code with -O1 or higher, and avoid malloc and new in it.",
        evidence=(
            Evidence("the launch", event=call["id"]),
            Evidence("the kernel", event=kernel["id"][0]),
            *failing.cited_events("the last step", *(heap if len(heap) else hostcall).tail(1)),
        ),
        processes=(process,),
        event=call["id"],
        explains=failing.aftermath(run, process, call["id"]),
        references=(_DEFECT,),
    )


def _has_images(said: pl.DataFrame) -> bool | None:
    """From the runtime's list of its own kernels. None if the log lacks that list, or its beginning."""
    listed = said.filter(pl.col("text").str.starts_with(_LISTED))
    if listed["text"].str.contains("Image", literal=True).any():
        return True
    is_whole = len(listed) and said.drop_nulls("level")["id"][0] < listed["id"][0]
    return False if is_whole else None


RULE = Rule(
    id="heap-init-crash",
    summary="ROCm 5.5 and 5.6 crash in the first launch that needs the device heap",
    doc="""\
These releases load their `initHeap` kernel only on a device with image support. On any other, the first kernel with a
`hidden_heap_v1` argument crashes the host inside the launch. A kernel has that argument if it calls `malloc`, and any
kernel does at `-O0`. ROCm 5.7.0 fixed it.

The log shows no error. The rule looks for an affected release, a list of runtime kernels without the image ones, and
a launch that stops after the kernel's name and before `__amd_rocclr_initHeap`.

It needs `AMD_LOG_LEVEL=3`, where it is a warning unless the input shows the crash. Level 4 shows the heap being
allocated, which makes it an error. It is silent on other releases, on devices with images, and on launches that stop
at any other point.
""",
    needs=Shows.CALLS,
    check=_check,
    rank=10,
)
