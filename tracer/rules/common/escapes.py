"""Words a kernel that escaped a stream capture."""

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, Severity
from hipscope.tracer.model.access.terms import verb
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.calls.streams import StreamKind
from hipscope.tracer.model.failures.capture_escapes import capture_escapes
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.work import streams
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.common import failing
from hipscope.tracer.rules.rule import Lack, Remedy, Results

# By how many signs of a slip there are.
_GRADES = (
    (Severity.NOTE, Confidence.POSSIBLE),
    (Severity.WARNING, Confidence.LIKELY),
    (Severity.ERROR, Confidence.LIKELY),
)


def escaped_kernels(run: Run) -> Results:
    escapes = capture_escapes(run)
    yield from (_finding(run, escape) for escape in escapes.sharing.iter_rows(named=True))
    if escapes.undecided:
        launches = naming.counted(escapes.undecided, "launch", "launches")
        yield Lack(f"The input lacks the pointers to tell whether {launches} escaped a capture.", Remedy.FULL_LOG)


def _finding(run: Run, escape: Row) -> Finding:
    process = escape["process"]
    own, captured = (
        {column: escape[f"{side}_{column}"] for column in ("name", "direction", "basis")}
        for side in ("first", "second")
    )
    kernel, stream = naming.kernel(own["name"]), naming.stream(run, process, escape["stream"])
    is_null = len(streams(run).filter(process=process, stream=escape["stream"], kind=StreamKind.NULL.value))
    # Without thread ids, the launch may be another thread's.
    severity, confidence = _GRADES[max(escape["consumes"] + is_null - (escape["thread"] is None), 0)]
    return Finding(
        rule="capture-violation",
        severity=severity,
        confidence=confidence,
        title=f"{kernel} escaped a stream capture, so no replay includes it",
        explanation=f"{failing.call_named(run, escape['begin'])} began a capture. Before it ended, "
        f"{failing.call_named(run, escape['call'])} launched {kernel} on {stream}, which was not capturing, so it ran "
        f"at once. It {verb(own)} {naming.pointer(run, process, escape['address'], escape['buffer'])}, which the "
        f"captured {naming.kernel(captured['name'])} {verb(captured)}. If it is meant to be a step of the graph, it "
        "ran once, before the captured work, and every replay goes without it.",
        fix="Launch it on the capturing stream: hand that stream to the library or the extension that launches it. If "
        "it is meant to run only once, launch it before the capture.",
        evidence=(Evidence("the capture begins", event=escape["begin"]), Evidence("the launch", event=escape["call"])),
        count=escape["count"],
        key=f"escaped {kernel}",
        processes=(process,),
        event=escape["call"],
    )
