"""A HIP call failed, and no more specific rule covers it."""

import re
from dataclasses import replace

import polars as pl

from hipscope.tracer.base.findings import Confidence, Finding, MemoryPicture, Severity, lasting_key
from hipscope.tracer.base.prose import in_quotes, listed, sentences
from hipscope.tracer.model.calls.lookup import end_of
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.failures.device_probes import probing_processes
from hipscope.tracer.model.failures.endings import Ending, failed_end
from hipscope.tracer.model.failures.failed_calls import Failure, FailureKind, failures, failures_of
from hipscope.tracer.model.failures.stray_errors import Burst, stray_errors
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.memory import resolve
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rocm.statuses import HIP_MEANINGS
from hipscope.tracer.rules.common import failing
from hipscope.tracer.rules.common.buffers import buffer_row
from hipscope.tracer.rules.rule import Results, Rule
from hipscope.tracer.tables.shows import Shows

_OPTIONAL = r"hipMemAdvise|hipMemPrefetch|CacheConfig|SharedMemConfig|hipFuncSetAttribute|hipProfiler|hipSetDeviceFlags"
_TOLERABLE = ("hipErrorNotSupported", "hipErrorUnsupportedLimit", "hipErrorHostMemoryAlreadyRegistered")
_MOST_QUOTED = 3
_PROBED = "Before any more work, the thread chose another GPU or cleared the error."
_GENERAL_FIX = "Check the call's arguments, and make the program stop on its status."
_FIXES = {
    "hipErrorInvalidDevice": "Use an index below hipGetDeviceCount. HIP_VISIBLE_DEVICES renumbers the GPUs from 0.",
    "hipErrorInvalidHandle": "Check that the stream or event exists, is of the current device, and, for timing, was "
    "recorded and made without hipEventDisableTiming.",
    "hipErrorContextIsDestroyed": "The stream is not one that the runtime knows: check that it is not destroyed.",
    "hipErrorIllegalState": "From a launch this usually means that the kernel needs PCIe atomics. A log tells.",
    "hipErrorNotFound": 'Check the name. A C++ kernel\'s is mangled unless it is declared extern "C".',
    "hipErrorFileNotFound": "Check the path, which is relative to the working directory.",
    "hipErrorInvalidSymbol": "Pass the __device__ variable itself, and check that its file is built for this GPU.",
    "hipErrorInvalidMemcpyDirection": "Match the kind of copy to the pointers, or use hipMemcpyDefault.",
    "hipErrorPeerAccessUnsupported": "Ask hipDeviceCanAccessPeer first, and otherwise copy through the host.",
}


def _check(run: Run) -> Results:
    findings = [_finding(run, failure) for failure in failures_of(run, FailureKind.OTHER)]
    findings += (_stale(run, failure) for failure in failures_of(run, FailureKind.EXPECTED) if failure.report)
    is_end_unexplained = not any(failure.is_fatal for failure in failures(run))
    for burst in stray_errors(run):
        findings.append(_of_burst(run, burst))
        if not burst.dropped_work and is_end_unexplained and (end := failed_end(run, burst.process, burst.event)):
            findings.append(_as_last_words(run, findings[-1], end))
    return findings


def _is_probe(run: Run, failure: Failure) -> bool:
    return failure.action is Action.SET_DEVICE and not failure.is_fatal and failure.process in probing_processes(run)


def _severity(run: Run, failure: Failure) -> Severity:
    if failure.is_fatal:
        return Severity.ERROR
    if _is_probe(run, failure):
        return Severity.NOTE
    if failure.status in _TOLERABLE or re.search(_OPTIONAL, failure.name):
        return Severity.ERROR if failure.action in (Action.COPY, Action.FILL, Action.LAUNCH) else Severity.NOTE
    # Programs try out allocations and devices, but work or a wait that is dropped changes the results.
    may_be_a_try = failure.action in (None, Action.ALLOCATE, Action.SET_DEVICE) or "Elapsed" in failure.name
    return Severity.WARNING if may_be_a_try else Severity.ERROR


def _finding(run: Run, failure: Failure) -> Finding:
    meaning = HIP_MEANINGS.get(failure.status, "unknown")
    pointers, picture = _pointers(run, failure) if failure.call else ("", None)
    arguments = failure.call.get("args")
    is_probe = _is_probe(run, failure)
    fix = _FIXES.get(failure.status, _GENERAL_FIX if failure.name else "Rerun with the log on to find the call.")
    if failure.cause("MEMORY_AVAIL query failed"):
        fix = "The driver could not say how much memory is free. Use an amdgpu driver as new as this ROCm release."
    return Finding(
        rule="api-error",
        severity=_severity(run, failure),
        confidence=Confidence.PROVEN,
        title=f"{failure.name or 'A HIP call'} failed with {failure.status} ({meaning})",
        subject=f"{failure.name} ( {arguments[:200]} )" if arguments else "",
        explanation=sentences(
            failing.what_failed(run, failure),
            failing.what_the_runtime_said(failure),
            pointers,
            _what_came_of_it(failure),
            _PROBED if is_probe else None,
        ),
        fix="Nothing, if the program tries GPUs on purpose." if is_probe else fix,
        evidence=failing.evidence_of(failure),
        count=failure.repeats,
        key=f"{failure.name} {failure.status} {failure.call.get('site')}",
        processes=(failure.process,),
        event=failure.event,
        picture=picture,
        reproduce=None if failure.name else failing.rerun(run, failure.process),
    )


def _what_came_of_it(failure: Failure) -> str:
    if failure.name or failure.report is None:
        return "The call did nothing."
    return (
        f"Its words were {in_quotes(failure.report.text)}. The input does not show the call, which may be an "
        "earlier one than the program blames."
    )


def _pointers(run: Run, failure: Failure) -> tuple[str, MemoryPicture | None]:
    """What is wrong with the pointers of a copy, a fill or a free."""
    is_free = failure.action in (Action.FREE, Action.POOL_FREE)
    if not is_free and failure.action not in (Action.COPY, Action.FILL):
        return "", None
    size_bytes = failure.call["row_bytes"] or failure.call["size_bytes"] or 0
    for side, role in (("dst", "pointer" if is_free else "destination"), ("src", "source")):
        address = failure.call[side]
        if address == 0:
            return f"Its {role} is null.", None
        if address is None:
            continue
        found = resolve(run, pl.DataFrame({"process": [failure.process], "id": [failure.event], "address": [address]}))
        buffer, offset = found["buffer"][0], found["buffer_offset"][0]
        if buffer is None:
            if is_free or failure.action is Action.FILL:
                return f"Its {role}, {naming.address(address)}, is in no buffer that the log shows.", None
            continue
        held = buffer_row(run, failure.process, buffer)["size_bytes"]
        pointer = naming.pointer(run, failure.process, address, buffer)
        if is_free and offset:
            said = f"Its pointer is {pointer}, and only the start of a buffer can be freed."
            return said, MemoryPicture(address, buffer=buffer)
        if held and offset + size_bytes > held:
            return (
                f"Its {role} is {pointer}, where {naming.size(held - offset)} remain. It asked for "
                f"{naming.size(size_bytes)}, which is {naming.size(offset + size_bytes - held)} past the end.",
                MemoryPicture(address, size_bytes, buffer, held - offset),
            )
    return "", None


def _stale(run: Run, failure: Failure) -> Finding:
    return Finding(
        rule="api-error",
        severity=Severity.ERROR,
        confidence=Confidence.LIKELY,
        title=f"The program stopped on a {failure.status} that {failure.name} left behind",
        explanation=(
            f"{failing.what_failed(run, failure)} That is an ordinary answer from this call, and the only source of "
            "that status in the log. It stays as the thread's last error, from ROCm 7.0 even across calls that "
            "succeed, so a later hipGetLastError blames an innocent call."
        ),
        fix=f"If the status is expected, clear it with hipGetLastError straight after {failure.name}.",
        evidence=failing.evidence_of(failure),
        processes=(failure.process,),
        event=failure.event,
    )


def _of_burst(run: Run, burst: Burst) -> Finding:
    dropped = burst.dropped_work
    telling = dropped or burst.lines[0]
    lines = list(dict.fromkeys([*burst.lines[:_MOST_QUOTED], telling]))
    return Finding(
        rule="api-error",
        severity=Severity.ERROR if dropped else Severity.NOTE,
        confidence=Confidence.PROVEN,
        title="The runtime dropped work that it was given" if dropped else f"ROCm said {in_quotes(telling.text)}",
        explanation=sentences(
            f"ROCm printed {listed(in_quotes(line.text) for line in lines)}.",
            failing.hsa_codes_in(line.text for line in lines),
            "That work never ran, whatever its call returned." if dropped else "No rule knows that error.",
        ),
        fix="Take printf out of the kernel, or build it with -mprintf-kind=hostcall."
        if any("printf" in line.text for line in lines)
        else "Search ROCm's issues for the first of these lines.",
        evidence=failing.cited(lines, "the error"),
        count=telling.repeats,
        key=lasting_key("", telling.text),
        processes=(burst.process,),
        event=burst.event,
        explains=frozenset([end_of(burst.process)] if dropped else []),
        unless_told=frozenset(line.event for line in burst.lines),
        reproduce=failing.rerun_if_unlogged(run, burst.process),
    )


def _as_last_words(run: Run, note: Finding, end: Ending) -> Finding:
    """Takes the place of the note, unless another rule explains the end."""
    return replace(
        note,
        severity=Severity.WARNING,
        confidence=Confidence.LIKELY,
        explanation=f"{note.explanation} No more work is seen, and the run then failed: {in_quotes(end.said)}.",
        evidence=note.evidence + failing.cited_events("how it ended", end.event),
        explains=note.unless_told | {end_of(note.processes[0])},
        unless_told=note.unless_told | set(map(end_of, processes(run))),
    )


RULE = Rule(
    id="api-error",
    summary="A HIP call failed, and no more specific rule covers it",
    doc="""\
Reports the failed call with the runtime's level 1 lines from inside it, and decodes HSA codes in those. For a copy, a
fill or a free it checks the pointers against the buffers. If the program stops on a status that only a harmless
query returned, the finding blames that query for leaving it as the last error.

Dropped work and waits are errors, as is anything that the program itself calls one. Other calls are warnings, and
hints or unsupported features are notes. So is a failed `hipSetDevice` if the thread then chooses another GPU, or clears
the error, before it goes on with its work.

It needs `AMD_LOG_LEVEL=3` to name the call. Without a log it reads messages such as PyTorch's `HIP error: …` and
llama.cpp's `CUDA error: …`.

An error line of ROCm's that belongs to no failed call, and that no rule knows, is quoted in a note. It is a warning if
the run then failed, and an error if it says that work was dropped, as `AQL dispatch failed!` does.

It is silent on answers to questions: `hipErrorNotReady`, `hipPointerGetAttributes` on host memory, peer access that
is already enabled, lookups that succeed on a later try, and the level 1 lines that healthy runs print.
""",
    needs=Shows.CALLS,
    check=_check,
    rank=60,
)
