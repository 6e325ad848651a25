"""A call broke the rules of a stream capture."""

import polars as pl

from hipscope.tracer.base.findings import Confidence, Finding, Reference, Severity
from hipscope.tracer.base.prose import listed, sentences
from hipscope.tracer.model.calls.lookup import Row, first_row
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.failures.failed_calls import Failure, FailureKind, failures_after, failures_of
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.rules.common import failing
from hipscope.tracer.rules.common.escapes import escaped_kernels
from hipscope.tracer.rules.rule import Results, Rule
from hipscope.tracer.tables.shows import Shows

_INVALIDATED = "hipErrorStreamCaptureInvalidated"
_UNJOINED = "hipErrorStreamCaptureUnjoined"
_FORBIDDEN = (Action.ALLOCATE, Action.FREE, Action.SYNC_DEVICE, Action.SYNC_STREAM, Action.SYNC_EVENT)
_MODES = {0: "global", 1: "thread-local", 2: "relaxed"}
_WARM_UP = "Run the work once before capturing it, so that libraries start up and allocate outside the capture."
_HOST_FUNCTIONS = Reference(
    "hipLaunchHostFunc is refused during a capture, although it is allowed",
    "https://github.com/ROCm/ROCm/issues/5337",
    affected="ROCm 7.0.0",
    fixed="the report names no release",
)
_STALE_STATE = Reference(
    "A capture fails on state left by the stream's previous capture",
    "https://github.com/ROCm/ROCm/issues/4614",
    affected="ROCm 6.4.0",
    fixed="the report names no release",
)
# By status: what went wrong, and the fix.
_MEANINGS = {
    "hipErrorStreamCaptureUnsupported": (
        "Allocating, freeing, synchronising and querying are not allowed during a capture.",
        f"Move the call out of the capture. {_WARM_UP}",
    ),
    "hipErrorStreamCaptureImplicit": (
        "The call uses the null stream, which would have to wait for the capturing stream.",
        "Use the Async form of the call on the capturing stream, and give libraries that stream too.",
    ),
    "hipErrorCapturedEvent": (
        "The event was last recorded inside a capture, so it stands for nodes and cannot be waited for or queried.",
        "Use separate events inside and outside the capture, and pause any thread that polls them.",
    ),
    _UNJOINED: (
        "A stream that joined the capture by waiting for one of its events has work that was not joined back.",
        "Before hipStreamEndCapture, record an event on each forked stream and make the first stream wait for it.",
    ),
    "hipErrorStreamCaptureIsolation": (
        "A capturing stream was made to wait for work outside its capture.",
        "Wait for that work before the capture begins, or capture it too.",
    ),
    "hipErrorStreamCaptureMerge": (
        "The wait would merge two separate captures.",
        "Begin one capture, and fork the other stream from it with an event.",
    ),
    "hipErrorStreamCaptureUnmatched": (
        "The capture was ended on another stream than it began on.",
        "End the capture on the stream that began it.",
    ),
    "hipErrorStreamCaptureWrongThread": (
        "The capture was ended by another thread than began it.",
        "End it on the thread that began it, or begin it with hipStreamCaptureModeRelaxed.",
    ),
    _INVALIDATED: (
        "An earlier call had already spoiled the capture, and the input does not show which.",
        f"Find the first call that fails inside the capture. {_WARM_UP}",
    ),
}


def _check(run: Run) -> Results:
    failed = failures_of(run, FailureKind.STREAM_CAPTURE)
    causes = [failure for failure in failed if not any(_spoils(earlier, failure) for earlier in failed)]
    return [*(_finding(run, failure) for failure in causes), *escaped_kernels(run)]


def _spoils(earlier: Failure, later: Failure) -> bool:
    is_related = earlier.process == later.process or not later.name
    return later.status == _INVALIDATED and earlier.event < later.event and is_related


def _finding(run: Run, failure: Failure) -> Finding:
    calls = operations(run).filter(pl.col("id") < failure.event, process=failure.process)
    begin = _begin(calls, failure)
    meaning, fix = _MEANINGS.get(failure.status, _MEANINGS[_INVALIDATED])
    offender = _offender(calls, begin) if begin and failure.status == _INVALIDATED else None
    if offender:
        meaning = f"Before it, {failing.call_named(run, offender['id'])} was refused, which spoiled the capture."
    name = offender["name"] if offender else failure.name
    loose = _unjoined(calls, begin) if begin and failure.status == _UNJOINED else []
    streams = listed(naming.stream(run, failure.process, call["stream"], with_address=True) for call in loose)
    return Finding(
        rule="capture-violation",
        severity=Severity.ERROR if failure.name or failure.is_fatal else Severity.WARNING,
        confidence=Confidence.PROVEN,
        title="A capture ended with a forked stream not joined"
        if failure.status == _UNJOINED
        else f"{name or 'A call'} broke the rules of a stream capture",
        explanation=sentences(
            failing.what_failed(run, failure),
            meaning,
            streams and f"Here that is {streams}.",
            _who_began(run, failure, begin),
            _usual_cause(failure),
            "The capture gives no graph, or one that lacks this work.",
        ),
        fix=fix,
        evidence=(
            *failing.cited_events("the capture begins", begin["id"] if begin else None),
            *failing.cited_events("the offending call", offender["id"] if offender else None),
            *failing.cited_events("never joined", *(call["id"] for call in loose[:3])),
            *failing.evidence_of(failure),
        ),
        count=failure.repeats,
        key=f"{name} {failure.status} {failure.call.get('site')}",
        processes=(failure.process,),
        event=failure.event,
        explains=frozenset(
            later.event
            for later in failures_after(run, failure)
            if later.kind is FailureKind.OTHER and ("Graph" in later.name or "Capture" in later.name)
        ),
        references=() if offender else _known_defects(run, failure, calls),
        reproduce=failing.rerun_if_unlogged(run, failure.process),
    )


def _usual_cause(failure: Failure) -> str | None:
    if failure.name == "hipFree" and failure.call.get("dst") == 0:
        return "hipFree(NULL) is how libraries start the runtime, so one was probably used for the first time here."
    if failure.report and "watchdog" in failure.report.text:
        return "The watchdog thread queries events while another thread captures, which ROCm refuses from 7.0."
    return None


def _known_defects(run: Run, failure: Failure, earlier: pl.DataFrame) -> tuple[Reference, ...]:
    releases = processes(run)[failure.process].releases
    if failure.name.startswith("hipLaunchHostFunc") and releases.may_be_from(7, 0) and releases.may_be_before(7, 1):
        return (_HOST_FUNCTIONS,)
    is_again = len(earlier.filter(is_action(Action.END_STREAM_CAPTURE)))
    if failure.status == _INVALIDATED and is_again and releases.may_be_from(6, 4) and releases.may_be_before(6, 4, 1):
        return (_STALE_STATE,)
    return ()


def _begin(earlier: pl.DataFrame, failure: Failure) -> Row | None:
    """The latest capture still open, on the failing call's stream if there is one."""
    steps = earlier.filter(
        is_action(Action.END_STREAM_CAPTURE) | (is_action(Action.BEGIN_STREAM_CAPTURE) & ~pl.col("failed"))
    )
    still_open = steps.unique("stream", keep="last").filter(is_action(Action.BEGIN_STREAM_CAPTURE))
    is_own = pl.col("stream_address").eq_missing(failure.call.get("stream_address"))
    return still_open.sort(is_own, "id").row(-1, named=True) if len(still_open) else None


def _offender(earlier: pl.DataFrame, begin: Row) -> Row | None:
    """Some releases log no return for a call that they refuse."""
    refused = pl.col("failed") | (is_action(*_FORBIDDEN) & ~pl.col("returned"))
    return first_row(earlier.filter(pl.col("id") > begin["id"], refused))


def _unjoined(earlier: pl.DataFrame, begin: Row) -> list[Row]:
    """The last captured call of each forked stream, unless it is a record that another stream waited for."""
    captured = earlier.filter(stream_capture=begin["id"])
    waits = captured.filter(is_action(Action.WAIT_EVENT))
    last = captured.filter(pl.col("stream") != begin["stream"]).unique("stream", keep="last", maintain_order=True)
    return [
        call
        for call in last.iter_rows(named=True)
        if call["action"] != Action.RECORD_EVENT
        or waits.filter(pl.col("id") > call["id"], event_address=call["event_address"]).is_empty()
    ]


def _who_began(run: Run, failure: Failure, begin: Row | None) -> str:
    if begin is None:
        return "The capture began before the input does." if failure.name else ""
    mode = f" in {_MODES[begin['flags']]} mode" if begin["flags"] in _MODES else ""
    stream = naming.stream(run, failure.process, begin["stream"])
    began = f"{failing.call_named(run, begin['id'])} began the capture{mode} on {stream}."
    thread = failure.call.get("thread")
    if thread is None or begin["thread"] in (None, thread):
        return began
    return (
        f"{began} That was on thread {naming.address(begin['thread'])}, and this call is on {naming.address(thread)}: "
        "a global capture restricts every thread, such as a watchdog, and hipStreamCaptureModeThreadLocal does not."
    )


RULE = Rule(
    id="capture-violation",
    summary="A call broke the rules of a stream capture",
    doc="""\
Finds `hipErrorStreamCapture…` and `hipErrorCapturedEvent`, from a call or in a framework's message. It names the first
offending call, the call that began the capture, and their threads if those differ. For a capture that ends unjoined
it names the forked stream. The `hipErrorStreamCaptureInvalidated` of every later call is left out.

The usual causes are a library that starts up inside the capture, and another thread that polls an event. ROCm 7.0
refuses more than earlier releases did.

It also finds a kernel that escapes a capture, which no status reports: the capturing thread launches it on another
stream, so it runs once, at once, and no replay includes it. The kernel must share a pointer with captured work, and one
of the two must be able to write there.

| The kernel | On the null stream | On another stream |
|---|---|---|
| Only reads what captured work writes | Error | Warning |
| May write, as one that sets up a table does | Warning | Note |

It needs `AMD_LOG_LEVEL=3` to name calls, and level 5 for escapes. It is silent when `hipStreamIsCapturing` gives such a
status as its answer, and on a kernel that is both captured and run.
""",
    needs=Shows.CALLS,
    check=_check,
    rank=32,
)
