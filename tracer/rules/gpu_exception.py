"""A kernel trapped, or the GPU hung and was reset."""

import re
from dataclasses import dataclass, replace

from hipscope.tracer.base.findings import Confidence, Finding, Severity, lasting_key
from hipscope.tracer.base.prose import in_quotes, sentences
from hipscope.tracer.model.calls.lookup import END_OF_RUN
from hipscope.tracer.model.failures.error_lines import Line, by_process, matching
from hipscope.tracer.model.failures.failed_calls import Failure, FailureKind, first_failures
from hipscope.tracer.model.failures.faults import BAD_ADDRESS_CODES, QUEUE_ABORT, faults
from hipscope.tracer.model.failures.waves import TRAPPED_WAVE, stopped_waves
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.order.in_flight import moment_of_fault
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.notices import GPU_RESET, SCHEDULER_STUCK, STOPPED_WAVE
from hipscope.tracer.rocm.statuses import hsa_status_in, with_hsa_number
from hipscope.tracer.rules.common import coverage, failing
from hipscope.tracer.rules.common.machine import BAD_FIRMWARE, FIRMWARE_FIX, with_override
from hipscope.tracer.rules.common.suspects import suspects
from hipscope.tracer.rules.rule import Results, Rule

_ASSERTION = r"(?:(\S+:\d+): )?(?:(.*?): )?Device-side assertion `(.*)' failed"
_RESET = f"HW Exception by GPU|{GPU_RESET}|{SCHEDULER_STUCK}"
_TELLS = f"Device-side assertion|{_RESET}|{QUEUE_ABORT}|HSA_STATUS_ERROR_(?:EXCEPTION|ILLEGAL)|{TRAPPED_WAVE}"
_OTHER_RULES_CODES = (*BAD_ADDRESS_CODES, "HSA_STATUS_ERROR_OUT_OF_RESOURCES")
_HUNG = "hung, and the driver reset the GPU"
_TARGET_FIX = "Unset HSA_OVERRIDE_GFX_VERSION, and build the kernel for exactly this GPU."


@dataclass(frozen=True)
class _Cause:
    what: str
    """Fits after the kernel's name."""
    meaning: str
    fix: str
    function: str | None = None
    """The kernel, if the error itself names it."""


# By a pattern in the error. The last matches any.
_CAUSES = {
    "ECC": _Cause(
        "met an uncorrectable memory error",
        "The GPU's memory is corrupt, whatever the program did.",
        "Read the error counts with `amd-smi metric --ecc`, and have the card checked.",
    ),
    "preemption|qcm fence": _Cause(
        _HUNG,
        "The firmware did not take a queue off the GPU in time, as it must whenever the driver moves memory. That is "
        "more often a fault of the driver or the firmware than of a kernel.",
        "Try another release of Linux and linux-firmware (`hipscope doctor --test` shows the versions), and leave more "
        "memory free, so that the driver need not move it.",
    ),
    f"GPU Hang|GPU reset|timeout|TimeOut|{SCHEDULER_STUCK}": _Cause(
        _HUNG,
        "A kernel that never ends does this, and so do faults of the driver, the firmware or the power supply.",
        "Read the amdgpu lines of dmesg, or give them to hipscope too. If only this program hangs, look for an endless "
        "loop, or a barrier that some work-items skip.",
    ),
    "ILLEGAL_INSTRUCTION": _Cause(
        "ran an illegal instruction",
        "The code was built for another GPU, or it jumped through a bad function pointer or a corrupt stack.",
        _TARGET_FIX,
    ),
    "INVALID_ISA|INVALID_CODE_OBJECT|OUT_OF_REGISTERS": _Cause(
        "was refused as unfit for this GPU",
        "The kernel asks for more registers than this GPU has, as code for another target does.",
        _TARGET_FIX,
    ),
    "INVALID_PACKET_FORMAT|INCOMPATIBLE_ARGUMENTS|INVALID_ALLOCATION|INVALID_ARGUMENT": _Cause(
        "was refused by the queue",
        "The dispatch packet was malformed or asked for too much: look at its sizes and its shared memory.",
        "Check the kernel's grid, block and shared memory, and that all ROCm libraries are of one release.",
    ),
    "": _Cause(
        "raised an exception",
        "That is usually a trap in the kernel, from assert, abort or __builtin_trap, and not broken hardware.",
        "Look on stdout for a device-side assertion. Rerun serialised to find the kernel, and check its inputs.",
    ),
}


def _check(run: Run) -> Results:
    faulted = {fault.process: fault.event for fault in faults(run)}
    told = by_process(
        line
        for line in matching(run, _TELLS)
        if hsa_status_in(line.text) not in _OTHER_RULES_CODES and "TORCH_USE_HIP_DSA" not in line.text
        # After a memory fault, a reset and a failed wait are only its consequences.
        if line.event < faulted.get(line.process, END_OF_RUN) or "assertion" in line.text
    )
    failed = {
        process: failure
        for process, failure in first_failures(run, FailureKind.EXCEPTION).items()
        if process not in faulted and (failure.name or not (told or faulted))
    }
    return [_finding(run, one, told.get(one, []), failed.get(one)) for one in sorted({*failed, *told})]


def _finding(run: Run, process: int, lines: list[Line], failure: Failure | None) -> Finding:
    event, at = _moment(run, process, lines, failure)
    kernels = suspects(run, process, at, lines, stopped_waves(run, process, TRAPPED_WAVE))
    asserts = [line for line in lines if "Device-side assertion" in line.text]
    aborts = [line for line in lines if line not in asserts]
    cause = _assertion(asserts[0], aborts) if asserts else _abort(run, aborts, failure)
    culprit = (cause.function if kernels.may_be_unseen else kernels.culprit) or cause.function
    finding = Finding(
        rule="gpu-exception",
        severity=Severity.ERROR,
        confidence=Confidence.PROVEN if lines and (asserts or not kernels.may_be_unseen) else Confidence.LIKELY,
        title=f"{culprit or 'A kernel'} {cause.what}",
        explanation=sentences(cause.meaning, None if asserts and kernels.rows.is_empty() else kernels.sentence),
        fix=sentences(cause.fix, None if cause.function or cause.what == _HUNG else kernels.advice),
        evidence=(
            *failing.cited(asserts[:1], "the assertion"),
            *failing.cited(aborts[:2], "the GPU's error"),
            *kernels.evidence,
            *(failing.evidence_of(failure)[-2:] if failure else ()),
        ),
        former_keys=(lasting_key("", f"{kernels.culprit or culprit or 'A kernel'} {cause.what}"),),
        processes=(process,),
        event=event,
        explains=failing.aftermath(run, process, min(event, at))
        | {fault.event for fault in faults(run) if fault.process == process and asserts},
        reproduce=kernels.reproducer or (None if culprit else failing.rerun(run, process, failing.SERIALISED)),
    )
    if asserts:
        return finding
    return with_override(run, _with_scheduler(run, finding) if cause.what == _HUNG else finding)


def _with_scheduler(run: Run, hang: Finding) -> Finding:
    """The driver's lines name no process. After a timeout or a fault, the scheduler's silence is only a symptom."""
    of_driver = matching(run, f"{SCHEDULER_STUCK}|amdgpu.*(?:ring \\S+ timeout|page fault)")
    if not of_driver or not re.search(SCHEDULER_STUCK, of_driver[0].text):
        return hang
    said = in_quotes(re.sub(r"^.*?(?=MES)", "", of_driver[0].text))
    return replace(
        hang,
        confidence=Confidence.LIKELY,
        title="The GPU's firmware scheduler (MES) stopped answering",
        explanation=f"The driver said {said} before any timeout or page fault, and it then has to reset the GPU. In "
        "public reports of this the cause was the MES firmware, or the driver's saving and restoring of waves, and "
        "not the program's kernels.",
        fix=FIRMWARE_FIX,
        evidence=(
            *failing.cited(of_driver[:1], "the scheduler's silence"),
            *(item for item in hang.evidence if item.event != of_driver[0].event),
        ),
        references=(BAD_FIRMWARE,),
        reproduce=None,
    )


def _moment(run: Run, process: int, lines: list[Line], failure: Failure | None) -> tuple[int, int]:
    """The event that the finding is about, and its place among the calls."""
    if failure and failure.name and not lines:
        return failure.event, failure.returned_at
    first = lines[0] if lines else failure and failure.report
    assert first
    return first.event, moment_of_fault(run, process, first.event, first.source)


def _assertion(line: Line, aborts: list[Line]) -> _Cause:
    parts = re.search(_ASSERTION, line.text)
    place, function, condition = parts.groups() if parts else (None, None, None)
    return _Cause(
        "failed a device-side assertion",
        sentences(
            "The assertion",
            condition and f"`{condition}`",
            place and f"at {place}",
            "failed, which traps the kernel.",
            f"{_what_the_gpu_said(aborts)} That is this assertion, not broken hardware." if aborts else None,
        ),
        "Find the input that breaks the assertion. In a framework it is most often an index out of range.",
        naming.kernel(function) if function else None,
    )


def _abort(run: Run, aborts: list[Line], failure: Failure | None) -> _Cause:
    code = failing.first_hsa_status(aborts)
    words = " ".join([code or "", *(line.text for line in aborts), failure.status if failure else ""])
    cause = next(cause for pattern, cause in _CAUSES.items() if re.search(pattern, words))
    seen = failing.what_failed(run, failure) if failure and not aborts else _what_the_gpu_said(aborts)
    return replace(cause, meaning=f"{seen} {cause.meaning}")


def _what_the_gpu_said(aborts: list[Line]) -> str:
    if code := failing.first_hsa_status(aborts):
        return f"The queue stopped with {with_hsa_number(code)}."
    if reason := failing.first_group(rf"{STOPPED_WAVE}([\w|]+)", aborts):
        return f"A wave stopped with {reason}."
    return f"The log says {in_quotes(aborts[0].text)}."


RULE = Rule(
    id="gpu-exception",
    summary="A kernel trapped, or the GPU hung and was reset",
    doc="""\
Finds device-side assertions, queues that abort with `HSA_STATUS_ERROR_EXCEPTION`, `_ILLEGAL_INSTRUCTION` or another
code, `HW Exception by GPU`, resets in dmesg, and the statuses that follow them, such as `hipErrorLaunchFailure` from
a wait. It decodes numeric codes. If an assertion was printed, the finding leads with it.

It needs no log level, and reads the output of `dmesg` or `journalctl -k` alone too. It names the kernel from the
report of ROCr's debug agent, from the runtime's packet dump, or at `AMD_LOG_LEVEL=3` and above from the kernels that no
wait had covered.

The machine comes before the program where the firmware scheduler (MES) was the first to stop answering, or
`HSA_OVERRIDE_GFX_VERSION` names another instruction set than the GPU's.

Bad addresses are left to `memory-fault`, and a queue that ran out of resources to `out-of-memory`.
""",
    needs=coverage.STDERR,
    check=_check,
    rank=38,
)
