"""A call of a maths library failed."""

import re
from collections.abc import Iterator
from pathlib import PureWindowsPath

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, Severity
from hipscope.tracer.base.prose import in_quotes, listed, sentences
from hipscope.tracer.model.calls.lookup import end_of
from hipscope.tracer.model.failures.error_lines import Line, texts_after
from hipscope.tracer.model.failures.library_calls import LibraryFailure, Sequel, library_failures
from hipscope.tracer.model.gemm.limits import short_strides
from hipscope.tracer.model.objects.work import copies
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.library_statuses import Refusal, refusal_of
from hipscope.tracer.rules.common import coverage, failing
from hipscope.tracer.rules.common.machine import with_override
from hipscope.tracer.rules.rule import Results, Rule

_MEANINGS = {
    Refusal.UNSUPPORTED: "The library has no kernel for these types, sizes or options on this GPU.",
    Refusal.HANDLE: "The handle is null or destroyed, or the library could not start.",
    Refusal.ARGUMENT: "It refused an argument, such as a size, a leading dimension or a null pointer.",
    Refusal.MEMORY: "It could not get device memory for its workspace.",
    Refusal.NUMBERS: "Its check of the numbers found a NaN or an infinity.",
}
_FIXES = {
    Refusal.UNSUPPORTED: "Choose types and sizes that the library supports on this GPU.",
    Refusal.HANDLE: "Check that creating the handle succeeded, and that the GPU has memory left for it.",
    Refusal.ARGUMENT: "Check the sizes, leading dimensions and pointers against the routine's manual.",
    Refusal.MEMORY: "Leave more device memory free: a framework's cache holds memory that the library cannot use.",
    Refusal.NUMBERS: "Find the first operand that is not finite.",
}
_GENERAL_FIX = "Check that the library is built for this GPU, and is of the same ROCm release as the runtime."
# By a pattern in the call's name or in what the library said.
_KNOWN_CAUSES = {
    r"fatal error: '\w+' file not found": "Install the C++ standard headers where the run-time compiler finds them: "
    "libstdc++'s development package, or on Windows the Visual Studio build tools.",
    r"[Dd]atabase|SQLite|\.u?[fk]?db\b": "Point MIOPEN_USER_DB_PATH and MIOPEN_CUSTOM_CACHE_DIR at an empty folder on "
    "a local disk, one for each process.",
    r"build failed|\[Build": "Use MIOpen and the compiler (comgr) of one ROCm release that supports this GPU, and "
    "empty ~/.cache/miopen.",
    r"blasLt|blaslt": "hipBLASLt supports few GPUs and types. TORCH_BLAS_PREFER_HIPBLASLT=0 makes PyTorch use rocBLAS, "
    "and ROCBLAS_USE_HIPBLASLT=0 keeps rocBLAS from calling it.",
}
_LOGGING = {"MIOpen": "MIOPEN_ENABLE_LOGGING_CMD=1", "hipBLASLt": "HIPBLASLT_LOG_LEVEL=2"}
_SOURCE_FILE = r"(?:Source|source file): (\S+)"
_COMPILER_ERROR = re.compile(r"(\S+?:\d+):\d+: ((?:fatal )?error: .*)|^(?:\S+: )?((?:fatal )?error: .*)")
_PROBLEM = r"(Tensile solution found, but .*?|No Tensile solution found) for \{.*\bM: (\d+), N: (\d+), K: (\d+)"
_MOST_COMPILER_LINES = 64


def _check(run: Run) -> Results:
    return [_finding(run, failure) for failure in library_failures(run)]


def _finding(run: Run, failure: LibraryFailure) -> Finding:
    source_file = failing.first_group(_SOURCE_FILE, failure.reasons)
    said = _build_failure(run, failure, source_file) if source_file else _reasons(run, failure)
    severity, confidence, consequence = _outcome(run, failure)
    refusal = refusal_of(failure.status)
    said = said or _argument_at_fault(run, failure)
    finding = Finding(
        rule="library-error",
        severity=severity,
        confidence=confidence,
        title=f"MIOpen could not build its kernel {source_file}" if source_file else _title(failure),
        explanation=sentences(
            _what_failed(run, failure),
            said or _MEANINGS.get(refusal),
            consequence,
        ),
        fix=_fix(failure, said, refusal),
        evidence=tuple(_evidence(failure)),
        count=failure.repeats,
        key=f"{failure.library} {failure.name} {failure.status} {failure.call.get('site')} {source_file}",
        former_keys=("rocBLAS reported an error", "hipBLASLt reported an error") if failure.reasons else (),
        former_rule="api-error",
        processes=(failure.process,),
        event=failure.event,
        explains=frozenset([*(line.event for line in failure.reasons), *[end_of(failure.process)] * failure.is_fatal]),
        reproduce=None
        if said
        else failing.rerun(run, failure.process, _LOGGING.get(failure.library, "ROCBLAS_LAYER=1")),
    )
    return finding if failure.call else with_override(run, finding)


def _title(failure: LibraryFailure) -> str:
    if not failure.status:
        return f"{failure.library} reported an error"
    return f"{failure.name or f'A call of {failure.library}'} failed with {failure.status}"


def _what_failed(run: Run, failure: LibraryFailure) -> str | None:
    if failure.call and failure.call["end_id"] is None:
        return f"rocBLAS refuses such a call with {failure.status}, which its log does not show."
    if failure.call:
        return f"{failure.name}{failing.call_place(run, failure.call)} returned {failure.status}."
    if failure.status.startswith("CU"):
        return f"The program reported {failure.status}, which in a HIP build comes from {failure.library}."
    return f"The program reported {failure.status}." if failure.status else None


def _argument_at_fault(run: Run, failure: LibraryFailure) -> str:
    if not (short := short_strides(run).get(failure.event)):
        return ""
    return f"Its ld{short.matrix} is {short.stride:,}, where {short.matrix.upper()} has {short.rows:,} rows."


def _reasons(run: Run, failure: LibraryFailure) -> str:
    reasons = [_reason(run, line) for line in failure.reasons[:2]]
    return f"The library said {listed(reasons)}." if reasons else ""


def _reason(run: Run, line: Line) -> str:
    """rocBLAS spells out the whole problem, and gives an exception's text on the next line."""
    if not (problem := re.search(_PROBLEM, line.text)):
        return in_quotes(re.sub(r"\S*[/\\](?=\w+\.\w+:\d+: )", "", line.text))
    exception = "".join(f": {in_quotes(text)}" for text in texts_after(run, line, 1) if "but exception" in line.text)
    return f"{in_quotes(problem[1])} for {'×'.join(problem.groups()[1:])}{exception}"


def _build_failure(run: Run, failure: LibraryFailure, source_file: str) -> str:
    texts = (
        re.sub(r"^.*?MIOpen\S*: \w+ \[\w+\] ", "", text)
        for text in texts_after(run, failure.reasons[0], _MOST_COMPILER_LINES)
    )
    error = next(filter(None, map(_COMPILER_ERROR.search, texts)), None)
    place = f", at {PureWindowsPath(error[1]).name}," if error and error[1] else ""
    return sentences(
        f"MIOpen compiles {source_file} when it is first needed, and that failed.",
        f"The compiler's first error{place} was {in_quotes(error[2] or error[3])}."
        if error
        else _reasons(run, failure),
    )


def _outcome(run: Run, failure: LibraryFailure) -> tuple[Severity, Confidence, str]:
    if failure.is_fatal:
        return Severity.ERROR, Confidence.PROVEN, "The call did not do its work, and the program gave up."
    if failure.sequel is Sequel.UNKNOWN:
        return Severity.WARNING, Confidence.PROVEN, "The input does not show what the program did about it."
    if failure.sequel is Sequel.NOTHING:
        is_probe = refusal_of(failure.status) is Refusal.UNSUPPORTED
        said = "No work followed on that thread, as when a program only asks what is supported, or gives up."
        return Severity.NOTE if is_probe else Severity.WARNING, Confidence.PROVEN, said
    following = failing.call_named(run, failure.next_work["id"])
    if failure.sequel is Sequel.ANOTHER_TRY:
        return Severity.NOTE, Confidence.POSSIBLE, f"Next, {following} succeeded, which may be another try at the same."
    went_on = f"It did not write its output, and the program went on: its next work was {following}"
    if len(copies(run).filter(call=failure.next_work["id"], direction="DtoH")):
        return Severity.ERROR, Confidence.LIKELY, f"{went_on}, a download. If that is the output, it is stale."
    return Severity.WARNING, Confidence.LIKELY, f"{went_on}. Unless that is a fallback, it uses what was there before."


def _fix(failure: LibraryFailure, said: str, refusal: Refusal) -> str:
    told = " ".join([failure.name, said, *(line.text for line in failure.reasons)])
    known = next((fix for pattern, fix in _KNOWN_CAUSES.items() if re.search(pattern, told)), None)
    if failure.call:
        return sentences(_FIXES.get(refusal, _GENERAL_FIX), "Test the status of every library call.")
    return sentences(_FIXES.get(refusal), known) or _GENERAL_FIX


def _evidence(failure: LibraryFailure) -> Iterator[Evidence]:
    if failure.call:
        yield Evidence("the call", event=failure.event)
    if failure.call.get("end_line"):
        yield Evidence("its result", source=failure.call["source"], line=failure.call["end_line"])
    yield from failing.cited(dict.fromkeys([*failure.reasons[:1], *failure.reasons[-1:]]), "the library's error")
    yield from failing.cited(filter(None, [failure.report]), "the program's message")
    yield from failing.cited_events("what came next", failure.next_work.get("id"))


RULE = Rule(
    id="library-error",
    summary="A call of a maths library failed",
    doc="""\
A library that refuses a call launches nothing and sets no HIP error, so a caller that ignores the status goes on with
whatever its output held before.

Under `hipscope record` it has the status of every rocBLAS, rocSOLVER and hipBLASLt call. In the log of
`ROCBLAS_LAYER=1`, which has arguments and no statuses, it finds a GEMM's leading dimension that is too small.

| What the thread does next | Verdict |
|---|---|
| Aborts, or downloads something | Error |
| Other work, which may be a fallback | Warning |
| A call of the same kind that succeeds | Note |
| Nothing | Warning. A note if the status says only that something is not supported |

In any text it finds the statuses that programs print, such as `HIPBLAS_STATUS_…`, `CUBLAS_STATUS_…` and
`miopenStatus…`, with the call and the library's own reason. When MIOpen cannot build a kernel, it gives the source
file and the compiler's first error.

It is silent on queries for the size of a workspace, on one library's tries of another, and where the status only
passes on a HIP error or a missing file, which have their own rules.
""",
    needs=coverage.STDERR,
    check=_check,
    rank=34,
)
