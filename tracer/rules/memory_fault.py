"""The GPU touched an address that it has no access to."""

import re

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, MemoryPicture, Severity
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.calls.lookup import first_row
from hipscope.tracer.model.failures.faults import Fault, faults
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.statuses import with_hsa_number
from hipscope.tracer.rules.common import coverage, failing
from hipscope.tracer.rules.common.fault_places import FaultPlace, argument_named, arguments_of, place_of
from hipscope.tracer.rules.common.suspects import suspects
from hipscope.tracer.rules.rule import Results, Rule

_WITHOUT_CACHING = "PYTORCH_NO_HIP_MEMORY_CACHING=1"
_GENERAL_FIX = (
    "Rerun with AMD_LOG_LEVEL=5, AMD_SERIALIZE_KERNEL=3 and no caching allocator, so that the last kernel in the "
    "log is the one that faults. Check its indices and pointers, and read the amdgpu lines of dmesg."
)


def _check(run: Run) -> Results:
    return [_finding(run, fault) for fault in faults(run)]


def _finding(run: Run, fault: Fault) -> Finding:
    kernels = suspects(run, fault.process, fault.at, fault.lines)
    arguments = arguments_of(run, kernels.rows)
    place = _unplaced(arguments) if fault.address is None else place_of(run, fault, fault.address, arguments)
    suspect = place.suspect or {}
    buffer = place.buffer["buffer"] if place.buffer else None
    culprit = kernels.culprit or (naming.kernel(suspect["kernel"]) if suspect else None)
    gpu = failing.first_group(r"(GPU index: \d+|GPU node-\d+)", reversed(fault.lines))
    evidence = [*failing.cited(fault.lines[:3], "the fault"), *kernels.evidence, *place.evidence]
    if suspect:
        evidence.append(Evidence("the argument", source=suspect["source"], line=suspect["line"]))
    return Finding(
        rule="memory-fault",
        severity=Severity.ERROR,
        confidence=Confidence.PROVEN,
        title=sentences(f"{culprit or 'The GPU'} faulted", place.summary or "on a bad address"),
        subject="   ".join(filter(None, (None if fault.address is None else naming.address(fault.address), gpu))),
        explanation=sentences(_what_happened(run, fault), kernels.sentence, place.explanation),
        fix=place.fix or _GENERAL_FIX,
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


def _what_happened(run: Run, fault: Fault) -> str:
    if not fault.lines and fault.failure:
        return f"{failing.what_failed(run, fault.failure)} That is the fault of an earlier kernel, not of the call."
    reason = failing.first_group(r"Reason: ([^.]+)", fault.lines)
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


def _unplaced(arguments: pl.DataFrame) -> FaultPlace:
    """Without an address, the arguments can only be checked by themselves."""
    set_pointers = arguments.filter(pl.col("address") != 0)
    if stray := first_row(set_pointers.filter(pl.col("buffer").is_null())):
        said = f"At {naming.address(stray['address'])}, {argument_named(stray)} is in no buffer that the log shows."
        return FaultPlace(
            "", said, "Check where that pointer comes from, and that it is memory from HIP.", suspect=stray
        )
    if set_pointers.is_empty():
        return FaultPlace("", "", "")
    nulls = "Some are null, as optional ones may be." if len(set_pointers) < len(arguments) else None
    fit = "Every logged pointer that is set lies in a buffer, so suspect an index, or the driver."
    return FaultPlace("", sentences(fit, nulls), "")


RULE = Rule(
    id="memory-fault",
    summary="The GPU touched an address that it has no access to",
    doc="""\
Finds `Memory access fault by GPU`, `Memory Fault Error`, aperture violations, `hipErrorIllegalAddress`, a
framework's "illegal memory access", and the page faults in dmesg. All that one process prints is one finding, and
its later errors and unfinished calls are left out as consequences.

It needs no log level. With `AMD_LOG_LEVEL=5` it also names the kernels that no wait had covered, and places the
address: past the end of a buffer, before its start, in a freed one, near null, or on a pointer that HIP did not
allocate. It then names the argument that pointed there.

Faults are reported late, so a kernel in flight is only a suspect unless it is the only one. A caching allocator
such as PyTorch's hides the bounds of tensors. The rerun that the finding prints removes both doubts.
""",
    needs=coverage.STDERR,
    check=_check,
    rank=40,
)
