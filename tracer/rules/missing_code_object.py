"""The program or a library holds no code for this GPU."""

import re
from dataclasses import dataclass

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, Reference, Severity
from hipscope.tracer.base.prose import in_quotes, listed, sentences
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.failures.endings import How, crashes, ending, open_calls
from hipscope.tracer.model.failures.error_lines import Line, by_process, matching, texts_after
from hipscope.tracer.model.failures.failed_calls import WRONG_ISA, Failure, FailureKind, failures, failures_of
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import ACTIONS, Action
from hipscope.tracer.rocm.notices import LOADING_CODE_FRAME
from hipscope.tracer.rocm.targets import named_in
from hipscope.tracer.rules.common import coverage, failing, targets
from hipscope.tracer.rules.common.machine import with_override
from hipscope.tracer.rules.rule import Results, Rule

_LACKS_TARGET = r"\[Not Found\]|Cannot find CO in the bundle|No compatible code objects"
_BUNDLED = r"\[code object \w+ is "
_ABORTS = r"\"hipErrorNoBinaryForGpu|guarantee\(.*hipErrorNoBinaryForGpu"
_ABORTS_AT_LEVEL_0 = rf"{_ABORTS}|Cannot find Symbol with name|Cannot create GlobalVar"
_UNREADABLE = r"COMGR failed to get|[Cc]ode object version"
_CRASHES = Reference(
    "A launch crashes when the program has no code for a device",
    "https://github.com/ROCm/clr/issues/4",
    affected="reported on ROCm 5.6.0",
    fixed="the report names no release",
)


@dataclass(frozen=True)
class _Seen:
    """What one process's log says of targets."""

    lacking: list[Line]
    mismatched: list[Line]
    wanted: list[str]
    shipped: list[str]
    libraries: list[str]

    @property
    def gpu(self) -> str:
        return listed(self.wanted) or "this GPU"


def _check(run: Run) -> Results:
    lines = matching(run, "|".join((_LACKS_TARGET, _BUNDLED, _ABORTS_AT_LEVEL_0, _UNREADABLE, WRONG_ISA)))
    told = by_process(lines)
    concerned = sorted({*told, *(failure.process for failure in failures_of(run, FailureKind.CODE))})
    findings = (_of_process(run, one, told.get(one, []), lines) for one in concerned)
    return list(filter(None, findings)) or list(filter(None, (_backtrace(run, process) for process in crashes(run))))


def _backtrace(run: Run, process: int) -> Finding | None:
    """With no log, a debugger's stack still shows the crash that `_crash` is about."""
    frames = [line for line in matching(run, LOADING_CODE_FRAME) if line.process == process]
    if not frames or crashes(run)[process].is_abort:
        return None
    seen = _seen(run, process, [])
    return Finding(
        rule="missing-code-object",
        severity=Severity.ERROR,
        confidence=Confidence.LIKELY,
        title=f"There is no GPU code for {seen.gpu}",
        explanation="The process crashed where the runtime looks up a kernel's code for the GPU. Some releases do that "
        "when the program, or any library that it loads, has no code for one of the visible GPUs.",
        fix=_fix(seen),
        evidence=failing.cited(frames[:1], "where it crashed"),
        processes=(process,),
        event=frames[0].event,
        explains=failing.aftermath(run, process, frames[0].event),
        references=(_CRASHES,),
        reproduce=failing.rerun_if_unlogged(run, process),
    )


def _of_process(run: Run, process: int, own: list[Line], everyones: list[Line]) -> Finding | None:
    failed = [failure for failure in failures_of(run, FailureKind.CODE) if failure.process == process]
    # A launcher may label the program's message and not the runtime's lines.
    seen = _seen(run, process, own or (everyones if failed and not failed[0].name else []))
    aborts = [line.event for line in own if re.search(_ABORTS if line.level else _ABORTS_AT_LEVEL_0, line.text)]
    if failed or aborts:
        return with_override(run, _failure(run, process, seen, failed, aborts, own))
    if not seen.lacking and not seen.mismatched:
        return None
    crash = _crash(run, process, seen)
    return with_override(run, crash) if crash else _unconfirmed(run, process, seen)


def _crash(run: Run, process: int, seen: _Seen) -> Finding | None:
    """Some releases follow a null pointer when a launch finds no code, before they log the kernel's name."""
    line = (seen.lacking or seen.mismatched)[-1]
    launches = [
        one.call["id"]
        for one in open_calls(run)
        if one.call["process"] == process and ACTIONS.get(one.call["name"]) is Action.LAUNCH
        if one.call["id"] not in dispatches(run)["call"]
    ]
    ended = ending(run, process, line.event)
    has_crashed = ended.how is How.CRASHED and not ended.is_abort
    is_inside = bool(launches) and launches[0] < line.event
    if not is_inside and not (has_crashed and (launches or not processes(run)[process].logs_calls)):
        return None
    is_sure = bool(launches) and has_crashed
    crash = "The process then crashed in a launch." if launches else "The process then crashed."
    return Finding(
        rule="missing-code-object",
        severity=Severity.ERROR if is_sure else Severity.WARNING,
        confidence=Confidence.LIKELY,
        title=f"There is no GPU code for {seen.gpu}",
        explanation=sentences(
            _targets(seen),
            crash if has_crashed else "The launch never returned.",
            "Some releases crash there, where others return hipErrorInvalidDeviceFunction.",
        ),
        fix=_fix(seen),
        evidence=(
            *failing.cited([line], "the missing target"),
            *failing.cited_events("the launch", *launches[:1]),
            *failing.cited_events("how it ended", ended.event),
        ),
        processes=(process,),
        event=line.event,
        explains=frozenset(launches),
        references=(_CRASHES,) if processes(run)[process].releases.within((5, 0, 0), (5, 6, 99)) else (),
    )


def _seen(run: Run, process: int, lines: list[Line]) -> _Seen:
    lacking = [line for line in lines if re.search(_LACKS_TARGET, line.text)]
    wanted = named_in(re.sub(r"bundle .* for ISA", "", line.text) for line in lacking)
    shipped = named_in(line.text for line in lines if re.search(_BUNDLED, line.text))
    mismatched = []
    for line in lines:
        program, device = _isas(run, line)
        if program and device and not program.startswith(device):  # else another xnack variant, or a cut line
            mismatched.append(line)
            wanted, shipped = named_in([*wanted, device]), named_in([*shipped, program])
    libraries = [found[1] for line in lacking if (found := re.search(r"bundle (?:.*[/\\])?(.+?) for ISA", line.text))]
    return _Seen(lacking, mismatched, wanted or targets.of_devices(run, process), shipped, libraries)


def _isas(run: Run, line: Line) -> tuple[str | None, str | None]:
    """The targets of the program and of the device."""
    isas = re.search(WRONG_ISA, line.text)
    if not isas:
        return None, None
    device = isas[2] if "gfx" in isas[2] else isas[2] + "".join(texts_after(run, line, 1))  # a pager wrapped it
    return next(iter(named_in([isas[1]])), None), next(iter(named_in([device])), None)


def _targets(seen: _Seen) -> str:
    wanted, shipped = listed(seen.wanted), listed(seen.shipped, 16)
    if seen.mismatched:
        return (
            f"A code object for {shipped} was loaded on a {wanted} device. That is typical of a machine with GPUs of "
            "two kinds, or of a wrong HSA_OVERRIDE_GFX_VERSION."
        )
    if not seen.lacking:
        return f"The device is {wanted}." if wanted else "The input does not say which GPU this is."
    return sentences(
        f"There is no code for {wanted or 'the GPU'} in {listed(seen.libraries) or 'one of the binaries'}.",
        f"It holds code for {shipped}." if shipped else None,
    )


def _fix(seen: _Seen) -> str:
    wanted = next(iter(seen.wanted), None)
    return sentences(
        f"Rebuild with --offload-arch={wanted}, or install a build that has it (PYTORCH_ROCM_ARCH for PyTorch)."
        if wanted
        else "Compare the GPU's target (`rocminfo | grep gfx`) with those of the build (for PyTorch, "
        "`torch.cuda.get_arch_list()`), and rebuild or install for it.",
        targets.workarounds(wanted, seen.shipped)
        or "Hide any GPU that you do not mean to use with ROCR_VISIBLE_DEVICES.",
    )


def _failure(run: Run, process: int, seen: _Seen, failed: list[Failure], aborts: list[int], own: list[Line]) -> Finding:
    first = failed[0] if failed else None
    event = first.event if first else aborts[0]
    told = [*seen.lacking, *seen.mismatched]
    is_unreadable = not told and any(re.search(_UNREADABLE, line.text) for line in own)
    is_sure = bool(aborts) or any(failure.is_fatal or failure.action is Action.LAUNCH for failure in failed)
    return Finding(
        rule="missing-code-object",
        severity=Severity.ERROR if is_sure or seen.mismatched else Severity.WARNING,
        confidence=Confidence.PROVEN if told or aborts else Confidence.LIKELY,
        title="This runtime cannot read the program's GPU code"
        if is_unreadable
        else f"There is no GPU code for {seen.gpu}",
        explanation=sentences(
            failing.what_failed(run, first) if first else _abort_said(own, event),
            f"{failing.what_the_runtime_said(first)} A newer compiler's code object does that."
            if is_unreadable and first
            else _targets(seen),
            None if told or aborts or is_unreadable else "This nearly always means code built for another target.",
            "Its kernels cannot run.",
        ),
        fix="Build with the compiler of this ROCm release, or with an older -mcode-object-version."
        if is_unreadable
        else _fix(seen),
        evidence=(
            *failing.cited([line for line in told if not first or line not in first.causes][-2:], "the missing target"),
            *(failing.evidence_of(first) if first else (Evidence("the abort", event=event),)),
        ),
        count=sum(failure.repeats for failure in failed) or 1,
        former_keys=("There is no GPU code for this GPU",),
        processes=(process,),
        event=event,
        explains=failing.aftermath(run, process, event)
        if aborts
        else frozenset(one.event for one in failures(run) if one.status == "hipErrorInvalidSymbol"),
        reproduce=None if told else failing.rerun_if_unlogged(run, process),
    )


def _abort_said(own: list[Line], event: int) -> str:
    text = next(line.text for line in own if line.event == event)
    return "The runtime aborted: " + in_quotes(text.strip(' "')) + "."


def _unconfirmed(run: Run, process: int, seen: _Seen) -> Finding:
    line = (seen.mismatched or seen.lacking)[0]
    return Finding(
        rule="missing-code-object",
        severity=Severity.WARNING if seen.mismatched else Severity.NOTE,
        confidence=Confidence.LIKELY if seen.mismatched else Confidence.POSSIBLE,
        title=f"Some GPU code is not for {seen.gpu}",
        explanation=sentences(
            _targets(seen),
            "The load fails, and the input does not show what came of that."
            if seen.mismatched
            else "No launch is seen to fail. It does no harm while that library or that GPU goes unused.",
        ),
        fix=_fix(seen),
        evidence=failing.cited([line], "the missing target"),
        processes=(process,),
        event=line.event,
        reproduce=failing.rerun_if_unlogged(run, process),
    )


RULE = Rule(
    id="missing-code-object",
    summary="The program or a library holds no code for this GPU",
    doc="""\
Finds `hipErrorInvalidDeviceFunction`, `hipErrorNoBinaryForGpu`, `hipErrorInvalidImage`, a framework's "invalid device
function", code objects that are loaded on the wrong GPU, and a debugger's backtrace that ends where the runtime looks
for code. It gives the device's target, the targets present and the library,
as far as the log has them: that takes `AMD_LOG_LEVEL=1`.

`Cannot find CO in the bundle` and `[Not Found]` are only a note until a launch, a load or an abort follows, since
unused libraries and integrated GPUs cause them too. It is silent when Tensile tries the wrong xnack variant first.
""",
    needs=coverage.STDERR,
    check=_check,
    rank=14,
)
