"""A kernel trapped, or the GPU hung and was reset."""

import re

from tracer import naming
from tracer.findings import Confidence, Finding, Severity
from tracer.hip.statuses import hsa_status_in, with_hsa_number
from tracer.model.error_lines import Line, matching
from tracer.model.failures import Failure, Kind, failures_of
from tracer.model.faults import BAD_ADDRESS_CODES, QUEUE_ABORT, faults
from tracer.model.in_flight import moment_of
from tracer.rules.common import failing
from tracer.rules.common.suspects import suspects
from tracer.rules.rule import Outcome, Rule
from tracer.run import Run

_ASSERTION = r"(?:(\S+:\d+): )?(?:(.*?): )?Device-side assertion `(.*)' failed"
_RESET = r"HW Exception by GPU|amdgpu.*(?:GPU reset begin|ring \S+ timeout)"
_OTHER_RULES_CODES = (*BAD_ADDRESS_CODES, "HSA_STATUS_ERROR_OUT_OF_RESOURCES")
_TARGET_FIX = "Unset HSA_OVERRIDE_GFX_VERSION, and build the kernel for exactly this GPU."
# By a word of the error: what happened, what that means, and the fix.
_CAUSES = {
    "ECC": (
        "met an uncorrectable memory error",
        "The GPU's memory is corrupt, whatever the program did.",
        "Read the error counts with `amd-smi metric --ecc`, and have the card checked.",
    ),
    "GPU Hang|GPU reset|timeout|TimeOut": (
        "hung, and the driver reset the GPU",
        "A kernel that never ends does this, and so do faults of the driver, the firmware or the power supply.",
        "Read the amdgpu lines of dmesg. Look for an endless loop, or a barrier that some work-items skip.",
    ),
    "ILLEGAL_INSTRUCTION": (
        "ran an illegal instruction",
        "The code was built for another GPU, or it jumped through a bad function pointer or a corrupt stack.",
        _TARGET_FIX,
    ),
    "INVALID_ISA|INVALID_CODE_OBJECT|OUT_OF_REGISTERS": (
        "was refused as unfit for this GPU",
        "The kernel asks for more registers than this GPU has, as code for another target does.",
        _TARGET_FIX,
    ),
    "INVALID_PACKET_FORMAT|INCOMPATIBLE_ARGUMENTS|INVALID_ALLOCATION|INVALID_ARGUMENT": (
        "was refused by the queue",
        "The dispatch packet was malformed or asked for too much: look at its sizes and its shared memory.",
        "Check the kernel's grid, block and shared memory, and that all ROCm libraries are of one release.",
    ),
    "": (
        "raised an exception",
        "That is usually a trap in the kernel, from assert, abort or __builtin_trap, and not broken hardware.",
        "Look on stdout for a device-side assertion. Rerun serialised to find the kernel, and check its inputs.",
    ),
}


def _check(run: Run) -> Outcome:
    lines = [
        line
        for line in matching(
            run, f"Device-side assertion|{_RESET}|{QUEUE_ABORT}|HSA_STATUS_ERROR_(?:EXCEPTION|ILLEGAL)"
        )
        if hsa_status_in(line.text) not in _OTHER_RULES_CODES and "TORCH_USE_HIP_DSA" not in line.text
    ]
    faulted = {fault.process: fault.event for fault in faults(run)}
    # After a memory fault, a reset and a failed wait are only its consequences.
    lines = [
        line for line in lines if line.event < faulted.get(line.process, line.event + 1) or "assertion" in line.text
    ]
    failed = {
        failure.process: failure
        for failure in reversed(failures_of(run, Kind.EXCEPTION))
        if failure.process not in faulted and (failure.name or not (lines or faulted))
    }
    processes = sorted({*failed, *(line.process for line in lines)})
    findings = [
        _finding(run, one, [line for line in lines if line.process == one], failed.get(one)) for one in processes
    ]
    return failing.needing_stderr(run, findings)


def _finding(run: Run, process: int, lines: list[Line], failure: Failure | None) -> Finding:
    event, at = _moment(run, process, lines, failure)
    kernels = suspects(run, process, at, lines)
    asserts = [line for line in lines if "Device-side assertion" in line.text]
    aborts = [line for line in lines if line not in asserts]
    code = next(filter(None, (hsa_status_in(line.text) for line in aborts)), None)
    told = f"The log says {failing.quoted(aborts[0].text)}." if aborts else None
    told = f"The queue stopped with {with_hsa_number(code)}." if code else told
    if asserts:
        what, meaning, fix, culprit = _assertion(asserts[0], kernels.culprit)
        meaning = failing.sentences(meaning, told, "That is this assertion, not broken hardware." if told else None)
    else:
        words = " ".join([code or "", *(line.text for line in aborts), failure.status if failure else ""])
        what, meaning, fix = next(cause for word, cause in _CAUSES.items() if re.search(word, words))
        culprit = kernels.culprit
        meaning = failing.sentences(told or (failing.what_failed(run, failure) if failure else None), meaning)
    return Finding(
        rule="gpu-exception",
        severity=Severity.ERROR,
        confidence=Confidence.PROVEN if lines else Confidence.LIKELY,
        title=f"{culprit or 'A kernel'} {what}",
        explanation=failing.sentences(meaning, None if asserts and kernels.rows.is_empty() else kernels.sentence),
        fix=fix,
        evidence=(
            *failing.cited(asserts[:1], "the assertion"),
            *failing.cited(aborts[:2], "the GPU's error"),
            *kernels.evidence,
            *(failing.evidence_of(failure)[-2:] if failure else ()),
        ),
        processes=(process,),
        event=event,
        explains=failing.aftermath(run, process, min(event, at))
        | {fault.event for fault in faults(run) if fault.process == process and asserts},
        reproduce=kernels.reproducer or (None if culprit else failing.rerun(run, process, failing.SERIALISED)),
    )


def _moment(run: Run, process: int, lines: list[Line], failure: Failure | None) -> tuple[int, int]:
    """The event that the finding is about, and its place among the calls."""
    if failure and failure.name and not lines:
        return failure.event, failure.call.get("end_id") or failure.event
    first = lines[0] if lines else failure and failure.report
    assert first
    return first.event, moment_of(run, process, first.event, first.source)


def _assertion(line: Line, culprit: str | None) -> tuple[str, str, str, str | None]:
    parts = re.search(_ASSERTION, line.text)
    place, function, condition = parts.groups() if parts else (None, None, None)
    return (
        "failed a device-side assertion",
        failing.sentences(
            "The assertion", condition and f"`{condition}`", place and f"at {place}", "failed, which traps the kernel."
        ),
        "Find the input that breaks the assertion. In a framework it is most often an index out of range.",
        culprit or (naming.kernel(function) if function else None),
    )


RULE = Rule(
    id="gpu-exception",
    summary="A kernel trapped, or the GPU hung and was reset",
    doc="""\
Finds device-side assertions, queues that abort with `HSA_STATUS_ERROR_EXCEPTION`, `_ILLEGAL_INSTRUCTION` or another
code, `HW Exception by GPU`, resets in dmesg, and the statuses that follow them, such as `hipErrorLaunchFailure` from
a wait. It decodes numeric codes. If an assertion was printed, the finding leads with it.

It needs no log level. It names the kernel from the runtime's packet dump, or at `AMD_LOG_LEVEL=3` and above from
the kernels that no wait had covered.

Bad addresses are left to `memory-fault`, and a queue that ran out of resources to `out-of-memory`.
""",
    check=_check,
    rank=38,
)
