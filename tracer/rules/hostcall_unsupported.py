"""A kernel needs hostcall, and the GPU's PCIe path has no atomics."""

import polars as pl

from hipscope.tracer.base.findings import Confidence, Finding, Severity
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.failures.error_lines import Line, matching
from hipscope.tracer.model.failures.failed_calls import NO_HOSTCALL, FailureKind, failures, first_failures
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.common import coverage, failing
from hipscope.tracer.rules.rule import Results, Rule


def _check(run: Run) -> Results:
    return [_finding(run, line) for line in matching(run, NO_HOSTCALL)]


def _finding(run: Run, line: Line) -> Finding:
    before = dispatches(run).filter(pl.col("id") < line.event, pl.col("thread").eq_missing(line.thread))
    last = before.filter(process=line.process).tail(1)
    kernel = naming.kernel(last["kernel"][0]) if len(last) else None
    failure = first_failures(run, FailureKind.HOSTCALL).get(line.process)
    return Finding(
        rule="hostcall-unsupported",
        severity=Severity.ERROR,
        confidence=Confidence.PROVEN,
        title=f"{kernel or 'A kernel'} needs PCIe atomics, which this GPU's slot lacks",
        explanation=sentences(
            f"{kernel or 'The kernel'} uses hostcall, as any kernel does that links printf, assert or malloc, and "
            "nearly all do at -O0. Hostcall needs PCIe atomics between the GPU and the CPU, so the runtime refused the "
            "dispatch and the kernel did not run.",
            failing.what_failed(run, failure) if failure else None,
        ),
        fix=(
            "Build with optimisation and -DNDEBUG, and without device printf. Or put the GPU in a slot that is wired "
            "to the CPU. `dmesg | grep -i atomic` shows what the driver found; a VM must pass atomics through."
        ),
        evidence=(
            *failing.cited_events("the kernel", *last["id"]),
            *(failing.evidence_of(failure) if failure else failing.cited([line], "the refusal")),
        ),
        count=line.repeats,
        processes=(line.process,),
        event=line.event,
        explains=frozenset(one.event for one in failures(run) if one.status == "hipErrorIllegalState"),
        reproduce=None if kernel else failing.rerun(run, line.process),
    )


RULE = Rule(
    id="hostcall-unsupported",
    summary="A kernel needs hostcall, and the GPU's PCIe path has no atomics",
    doc="""\
Finds `Pcie atomics not enabled, hostcall not supported`. The launch returns `hipErrorIllegalState` and the kernel
does not run. Kernels need hostcall for `printf`, `assert` and `malloc`, and a build at `-O0` keeps those even where
they are never reached. Chipset slots, risers and virtual machines often lack the atomics.

It needs `AMD_LOG_LEVEL=1`, and level 3 to name the kernel. With no log, the bare status is an `api-error`.
""",
    needs=coverage.STDERR,
    check=_check,
    rank=14,
)
