"""The HIP runtime could not start, or could not set up a GPU."""

import re

from hipscope.tracer.base.findings import Confidence, Finding, Severity
from hipscope.tracer.base.prose import in_quotes, listed, sentences
from hipscope.tracer.model.calls.processes import messages
from hipscope.tracer.model.failures.error_lines import Line, by_process, matching
from hipscope.tracer.model.failures.failed_calls import CANNOT_START, Failure, FailureKind, first_failures
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.statuses import hsa_status_in
from hipscope.tracer.rules.common import coverage, failing
from hipscope.tracer.rules.rule import Results, Rule

_ACCESS_FIX = (
    "Check that `rocminfo` lists the GPU: the amdgpu driver must be loaded, and this user must be able to open "
    "/dev/kfd and /dev/dri/renderD* (groups render and video; --device in a container). Then check "
    "HIP_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES, CUDA_VISIBLE_DEVICES and HSA_OVERRIDE_GFX_VERSION."
)
_MIXED_FIX = (
    "Load libamdhip64, libamd_comgr and the device libraries from one ROCm installation: check LD_LIBRARY_PATH, "
    "ROCM_PATH and the copies that Python wheels bring. Unset HSA_OVERRIDE_GFX_VERSION."
)


def _check(run: Run) -> Results:
    told = by_process(matching(run, rf"{CANNOT_START}|Tensile host: No devices found"))
    failed = first_failures(run, FailureKind.START)
    return [_finding(run, one, told.get(one, []), failed.get(one)) for one in sorted({*failed, *told})]


def _finding(run: Run, process: int, lines: list[Line], failure: Failure | None) -> Finding:
    event = failure.event if failure and not lines else lines[0].event
    cannot_link = any(re.search("blit kernels|hidden symbol", line.text) for line in lines)
    # A program that counts the GPUs, or only mentions the status, may be content with none.
    may_go_on = failure and failure.name in ("hipGetDeviceCount", "") and not failure.is_fatal and not lines
    return Finding(
        rule="init-failure",
        severity=Severity.WARNING if may_go_on else Severity.ERROR,
        confidence=Confidence.PROVEN,
        title="The runtime could not build its own copy kernels" if cannot_link else "The runtime found no usable GPU",
        explanation=sentences(
            failing.what_failed(run, failure) if failure else None,
            _link_failure(lines, failure) if cannot_link else _no_device(lines),
            _installation(run, process),
        ),
        fix=_MIXED_FIX if cannot_link else _ACCESS_FIX,
        evidence=(
            *failing.cited([line for line in lines if not failure or line not in failure.causes][:3], "the cause"),
            *(failing.evidence_of(failure) if failure else ()),
        ),
        processes=(process,),
        event=event,
        explains=failing.aftermath(run, process, 0)
        | {line.event for line in matching(run, "roc(?:BLAS|blaslt) error")},
        reproduce=failing.rerun_if_unlogged(run, process),
    )


def _link_failure(lines: list[Line], failure: Failure | None) -> str:
    symbols = [found[1] for line in lines if (found := re.search(r"hidden symbol: (\w+)", line.text))]
    return sentences(
        "That is no shortage of memory." if failure and failure.status == "hipErrorOutOfMemory" else None,
        "The runtime compiles its copy and fill kernels when it makes its first queue, and that failed.",
        f"The linker missed {listed(symbols)}." if symbols else None,
        "This points to libraries from two ROCm installations in one process, or to a GPU that the compiler lacks.",
    )


def _no_device(lines: list[Line]) -> str:
    if not lines:
        return "Either no GPU is visible to this process, or the driver cannot be reached."
    code = hsa_status_in(lines[0].text)
    return sentences(
        f"The runtime said {in_quotes(lines[0].text)}.",
        code and f"That is {code}, which at start-up means that the driver could not be opened or used.",
    )


def _installation(run: Run, process: int) -> str | None:
    texts = messages(run).filter(process=process)["text"]
    stated = texts.filter(texts.str.contains("^HIP (?:Version|Library Path): ")).head(2)
    return f"It ran with {listed(text.split(',')[0] for text in stated)}." if len(stated) else None


RULE = Rule(
    id="init-failure",
    summary="The HIP runtime could not start, or could not set up a GPU",
    doc="""\
Finds `hsa_init failed`, `hipErrorNoDevice`, an unreadable `/dev/kfd`, PyTorch's "No HIP GPUs are available", and a
runtime that cannot link its own copy kernels. The last comes back as `hipErrorOutOfMemory` although no memory is
lacking. Every later error of the process is left out as a consequence.

It needs no log level. It shows the HIP version and library path where the log has them.

A program that only counts the GPUs and finds none gets a warning, since it may go on without one.
""",
    needs=coverage.STDERR,
    check=_check,
    rank=10,
)
