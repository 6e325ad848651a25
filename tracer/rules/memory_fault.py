"""The GPU touched an address that it has no access to."""

import re
from dataclasses import replace

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, MemoryPicture, Severity
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.calls.lookup import first_row
from hipscope.tracer.model.failures.error_lines import matching
from hipscope.tracer.model.failures.faults import Fault, faults
from hipscope.tracer.model.failures.waves import BAD_ADDRESS_WAVE, stopped_waves
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.notices import SCHEDULER_STUCK, STOPPED_WAVE
from hipscope.tracer.rocm.statuses import with_hsa_number
from hipscope.tracer.rules.common import coverage, failing
from hipscope.tracer.rules.common.fault_places import FaultPlace, argument_named, arguments_of, on_another_gpu, place_of
from hipscope.tracer.rules.common.machine import FIRMWARE_FIX, with_override
from hipscope.tracer.rules.common.suspects import narrowed_by_code, suspects
from hipscope.tracer.rules.rule import Results, Rule

_WITHOUT_CACHING = "PYTORCH_NO_HIP_MEMORY_CACHING=1"
_NAMED_FIX = "Check that kernel's indices and pointers, and read the amdgpu lines of dmesg."
_GENERAL_FIX = (
    "Rerun with AMD_LOG_LEVEL=5, AMD_SERIALIZE_KERNEL=3 and no caching allocator, so that the last kernel in the "
    "log is the one that faults. Check its indices and pointers, and read the amdgpu lines of dmesg."
)


def _check(run: Run) -> Results:
    return [_with_refused_release(fault, _finding(run, fault)) for fault in faults(run)]


def _with_refused_release(fault: Fault, finding: Finding) -> Finding:
    """ROCr words it like a fault, and aborts as for one."""
    if not any("Reason: Memory in use" in line.text for line in fault.lines):
        return finding
    return replace(
        finding,
        title="The driver refused to free memory that it takes to be in use",
        explanation="No kernel touched a bad address: the runtime was freeing memory, the driver answered that it is "
        "busy, and the runtime aborted.",
        fix="Use an amdgpu driver and a ROCm release that belong together and support this GPU. Check that all work "
        "on pinned or shared memory has ended before it is freed.",
        reproduce=None,
    )


def _finding(run: Run, fault: Fault) -> Finding:
    waves = stopped_waves(run, fault.process, BAD_ADDRESS_WAVE)
    kernels = suspects(run, fault.process, fault.at, fault.lines, waves)
    kernels = narrowed_by_code(run, kernels, fault.address)
    arguments, address = arguments_of(run, kernels.rows), fault.address
    place = _unplaced(run, fault, arguments) if address is None else place_of(run, fault, address, arguments)
    suspect = place.suspect or {}
    buffer = place.buffer["buffer"] if place.buffer else None
    culprit = kernels.culprit or (naming.kernel(suspect["kernel"]) if suspect else None)
    named = None if kernels.may_be_unseen and not suspect else culprit
    gpu = failing.first_group(r"(GPU index: \d+|GPU node-\d+)", reversed(fault.lines))
    told = [line for line in fault.lines if not re.search(STOPPED_WAVE, line.text)] or fault.lines[:1]
    evidence = [*failing.cited(told[:3], "the fault"), *kernels.evidence, *place.evidence]
    if suspect:
        evidence.append(Evidence("the argument", source=suspect["source"], line=suspect["line"]))
    finding = Finding(
        rule="memory-fault",
        severity=Severity.ERROR,
        confidence=Confidence.LIKELY if kernels.may_be_unseen else Confidence.PROVEN,
        title=sentences(f"{named or 'The GPU'} faulted", place.cause or place.summary or "on a bad address"),
        subject="   ".join(filter(None, (None if fault.address is None else naming.address(fault.address), gpu))),
        explanation=sentences(_what_happened(run, fault), kernels.sentence, place.explanation),
        fix=sentences(place.fix or (_GENERAL_FIX if kernels.advice else _NAMED_FIX), kernels.advice, _firmware(run)),
        evidence=(*evidence, *(failing.evidence_of(fault.failure)[-2:] if fault.failure else ())),
        key=f"{culprit} {re.sub(r'buf [0-9]+', '', place.summary)}",
        processes=(fault.process,),
        event=fault.event,
        explains=failing.aftermath(run, fault.process, min(fault.event, fault.at))
        | {fault.failure.event if fault.failure else fault.event},
        picture=None if fault.address is None else MemoryPicture(fault.address, buffer=buffer),
        reproduce=kernels.reproducer
        or (None if suspect else failing.rerun(run, fault.process, f"{failing.SERIALISED} {_WITHOUT_CACHING}")),
    )
    return with_override(run, finding)


def _firmware(run: Run) -> str | None:
    """A fault can stop the scheduler, and a faulty scheduler can cause faults."""
    return f"If other programs fault too: {FIRMWARE_FIX}" if matching(run, SCHEDULER_STUCK) else None


def _what_happened(run: Run, fault: Fault) -> str:
    if not fault.lines and fault.failure:
        return f"{failing.what_failed(run, fault.failure)} That is the fault of an earlier kernel, not of the call."
    reason = failing.first_group(r"Reasons?: ([^.]+)", fault.lines)
    code = failing.first_hsa_status(fault.lines)
    at = "an address, which the input does not give" if fault.address is None else naming.address(fault.address)
    node = failing.first_group(r"(GPU node-\d+)", fault.lines)
    return sentences(
        f"{node or 'The GPU'} could not access {at}{f' ({reason})' if reason not in (None, 'Unknown') else ''}.",
        f"The queue stopped with {with_hsa_number(code)}." if code else None,
        "An aperture violation is an address beyond any that can be mapped: a garbage pointer, a huge or negative "
        "index, or an overrun of shared or private memory."
        if code and "APERTURE" in code
        else None,
        "This process cannot use the GPU again.",
    )


def _unplaced(run: Run, fault: Fault, arguments: pl.DataFrame) -> FaultPlace:
    """Without an address, the arguments can only be checked by themselves."""
    set_pointers = arguments.filter(pl.col("address") != 0)
    if stray := first_row(set_pointers.filter(pl.col("buffer").is_null())):
        said = f"At {naming.address(stray['address'])}, {argument_named(stray)} is in no buffer that the log shows."
        return FaultPlace(
            "", said, "Check where that pointer comes from, and that it is memory from HIP.", suspect=stray
        )
    if set_pointers.is_empty():
        return FaultPlace("", "", "")
    if foreign := on_another_gpu(run, fault, set_pointers):
        return replace(foreign, summary="")
    nulls = "Some are null, as optional ones may be." if len(set_pointers) < len(arguments) else None
    fit = "Every logged pointer that is set lies in a buffer, so suspect an index, or the driver."
    return FaultPlace("", sentences(fit, nulls), "")


RULE = Rule(
    id="memory-fault",
    summary="The GPU touched an address that it has no access to",
    doc="""\
Finds `Memory access fault by GPU`, `Memory Fault Error`, aperture violations, `hipErrorIllegalAddress`, a
framework's "illegal memory access", the page faults in dmesg, and the report of ROCr's debug agent, which gives the
kernel and the instruction. All that one process prints is one finding, and
its later errors and unfinished calls are left out as consequences.

It needs no log level. With `AMD_LOG_LEVEL=5` it also names the kernels that no wait had covered, and places the
address: past the end of a buffer, before its start, in a freed one, near null, or on a pointer that HIP did not
allocate. It then names the argument that pointed there, and these causes:

- A 32-bit index that wrapped, in a buffer of over 2 GiB or below zero.
- A buffer of another GPU, without peer access.
- `HSA_OVERRIDE_GFX_VERSION` for another instruction set, if the input also says what the GPU really is.

Faults are reported late, so a kernel in flight is only a suspect unless it is the only one. In the tail of a log,
so are the kernels before it. A caching allocator such as PyTorch's hides the bounds of tensors. The rerun that the
finding prints removes these doubts.
""",
    needs=coverage.STDERR,
    check=_check,
    rank=40,
)
