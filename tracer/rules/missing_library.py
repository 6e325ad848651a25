"""rocBLAS or hipBLASLt cannot load its Tensile files for this GPU."""

import re

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, Severity
from hipscope.tracer.base.prose import in_quotes, listed, sentences
from hipscope.tracer.model.calls.gaps import is_unsure
from hipscope.tracer.model.calls.operations import operations
from hipscope.tracer.model.failures.error_lines import Line, by_process, matching, texts_after
from hipscope.tracer.model.failures.failed_calls import failures
from hipscope.tracer.model.failures.library_calls import library_failures
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import SUCCESS
from hipscope.tracer.rocm.targets import named_in
from hipscope.tracer.rules.common import coverage, failing, targets
from hipscope.tracer.rules.rule import Results, Rule
from hipscope.tracer.tables.events import CALLS

_NO_KERNEL = "not found in any loaded module"
_CANNOT_LOAD = rf"roc(?:BLAS|blaslt) error: (?:Cannot read|Could not load|Could not initialize Tensile)|{_NO_KERNEL}"
_FALLS_BACK = r"No hipBLASLt solution found|(?i:falling back to tensile)"
_PATH = r"(?:Cannot read|Could not load) \"?(.+?\.(?:dat|yaml|zlib))"
_MOST_LISTED_FILES = 64
_MOST_LOST_KERNELS = 8


def _check(run: Run) -> Results:
    findings: list[Finding] = []
    errors = (line for line in matching(run, _CANNOT_LOAD) if "No devices found" not in line.text)
    for lines in by_process(errors).values():
        of_lt = [line for line in lines if "rocblaslt" in line.text]
        of_rocblas = [line for line in lines if line not in of_lt]
        findings += (
            _unreadable(run, own, name) for own, name in ((of_rocblas, "rocBLAS"), (of_lt, "hipBLASLt")) if own
        )
    findings += map(_fallback, matching(run, _FALLS_BACK))
    return findings + _never_found(run)


def _unreadable(run: Run, lines: list[Line], library: str) -> Finding:
    first = lines[0]
    path = failing.first_group(_PATH, lines)
    wanted = failing.first_group(r"\b(gfx[0-9a-f]+)", lines) or failing.first_group(r"_(gfx[0-9a-f]+)", lines)
    wanted = wanted or next(iter(targets.of_devices(run, first.process)), None)
    listing = texts_after(run, first, _MOST_LISTED_FILES)
    shipped = named_in(
        text for text in listing if re.match(r'\s*"?\S.*TensileLibrary\w*_gfx\S+$', text) and "error" not in text
    )
    variable = f"{library.upper()}_TENSILE_LIBPATH"
    is_unparsed = not any("Cannot read" in line.text for line in lines) and path is not None
    # Callers of hipBLASLt, rocBLAS among them, may fall back to another library.
    may_go_on = library == "hipBLASLt" and not (
        any(failure.is_fatal for failure in failures(run) if failure.process == first.process)
        or any(failure.is_fatal and failure.event > first.event for failure in library_failures(run))
    )
    return Finding(
        rule="missing-library",
        severity=Severity.WARNING if may_go_on else Severity.ERROR,
        confidence=Confidence.PROVEN,
        title=f"{library} has no usable TensileLibrary for {wanted or 'this GPU'}",
        explanation=sentences(
            f"{library} loads its GEMM kernels from files, one set for each GPU target.",
            _what_it_said(lines, path, is_unparsed),
            f"This installation has files for {listed(shipped, 16)}." if shipped else None,
            "Its GEMMs fail, unless the caller falls back to another library." if may_go_on else "No GEMM can run.",
        ),
        fix=sentences(
            f"Install a {library} built for {wanted or 'this GPU'}, or set {variable} to the folder of its files.",
            targets.workarounds(wanted, shipped),
        ),
        evidence=failing.cited(lines[:3], "the library's error"),
        processes=(first.process,),
        event=first.event,
        explains=frozenset() if may_go_on else failing.aftermath(run, first.process, first.event),
        reproduce=failing.rerun(run, first.process, "TENSILE_DB=0x1000") if is_unparsed else None,
    )


def _what_it_said(lines: list[Line], path: str | None, is_unparsed: bool) -> str:
    if is_unparsed:
        return f"It could not load {path}. If the file exists it failed to parse, as one from another release does."
    if path is not None:
        return f"It cannot read {path}. The errno after the path is often stale, and is no guide to the cause."
    if _NO_KERNEL in lines[0].text:
        kernel = failing.first_group(r"(Cijk_\w+)", lines)
        chosen = naming.kernel(kernel) if kernel else "a kernel"
        return f"Tensile chose {chosen}, which was {_NO_KERNEL}, so its files are incomplete."
    return f"It said {in_quotes(lines[0].text)}."


def _fallback(line: Line) -> Finding:
    return Finding(
        rule="missing-library",
        severity=Severity.NOTE,
        confidence=Confidence.PROVEN,
        title="hipBLASLt had no solution for a GEMM, so rocBLAS used its own",
        explanation="The result is right, but the GEMM may be slower.",
        fix="Nothing, unless speed matters. Then install a hipBLASLt built for this GPU.",
        evidence=failing.cited([line], "the fallback"),
        count=line.repeats,
        processes=(line.process,),
        event=line.event,
    )


def _never_found(run: Run) -> list[Finding]:
    """Tensile asks each module in turn, so a miss counts only if no module answers and the thread then moves on."""
    if not any(failure.name == "hipModuleGetFunction" for failure in failures(run)):
        return []
    lookups = run.recorded(CALLS).filter(
        pl.col("args").str.contains("Cijk_", literal=True), name="hipModuleGetFunction"
    )
    missed = (
        lookups.group_by("process", "thread", kernel=pl.col("args").str.splitn(", ", 3).struct[2])
        .agg(pl.col("id").max(), found=(pl.col("status") == SUCCESS).fill_null(True).any())
        .filter(~pl.col("found").any().over("process", "kernel"))
        .sort("id")
        .filter(pl.int_range(pl.len()).over("process") < _MOST_LOST_KERNELS)
    )
    findings = []
    for process, thread, kernel, event, _ in missed.collect().rows():
        later = operations(run).filter(pl.col("id") > event, pl.col("thread").eq_missing(thread), process=process)
        if len(later) and not is_unsure(run, process, event):
            findings.append(_not_in_any_module(process, kernel, event))
    return findings


def _not_in_any_module(process: int, kernel: str, event: int) -> Finding:
    return Finding(
        rule="missing-library",
        severity=Severity.WARNING,
        confidence=Confidence.LIKELY,
        title="A Tensile kernel is in none of the loaded code objects",
        subject=naming.kernel(kernel),
        explanation=f"Every module was asked for {naming.kernel(kernel)} and none had it, so that GEMM did not run.",
        fix="Reinstall the library, and check ROCBLAS_TENSILE_LIBPATH and HIPBLASLT_TENSILE_LIBPATH.",
        evidence=(Evidence("the last try", event=event),),
        processes=(process,),
        event=event,
    )


RULE = Rule(
    id="missing-library",
    summary="rocBLAS or hipBLASLt cannot load its Tensile files for this GPU",
    doc="""\
Finds `rocBLAS error: Cannot read`, `rocblaslt error: Could not load` and their like, and a Tensile kernel that no
loaded module has. It gives the library, the path, the target that was wanted and the targets that are installed.

It needs no log level. A failure of hipBLASLt alone is a warning, since its callers may fall back to rocBLAS.

It is silent on `Cannot find the function: Cijk_…` and `hipErrorNotFound` while Tensile asks its modules in turn, and
on the file names that it tries and does not find.
""",
    needs=coverage.STDERR,
    check=_check,
    rank=12,
)
