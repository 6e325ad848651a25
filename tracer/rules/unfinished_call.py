"""The log ends inside a HIP call: a crash, a hang or a cut."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, Severity, Status, Suspect
from hipscope.tracer.base.prose import in_quotes, sentences
from hipscope.tracer.model.calls.lookup import END_OF_RUN, Row
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.processes import process_table, processes
from hipscope.tracer.model.failures.endings import WAITING_CALLS, How, OpenCall, has_start, last_call, open_calls
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.order.in_flight import in_flight
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import ACTIONS, Action
from hipscope.tracer.rocm.kernels import Origin, is_from
from hipscope.tracer.rules.common import coverage, failing
from hipscope.tracer.rules.rule import Lack, Results, Rule
from hipscope.tracer.tables.shows import Shows

_LONG_WAIT_NS = 10 * 10**9
_WORK = (
    Action.LAUNCH,
    Action.COPY,
    Action.FILL,
    Action.LAUNCH_GRAPH,
    Action.UNKNOWN_WAIT,
    Action.HOST_FUNCTION,
    Action.WAIT_EVENT,
)
_STACKS = "While it hangs, take native stacks (`gdb -p PID -batch -ex 'thread apply all bt'`) and read dmesg."


@dataclass(frozen=True)
class _Verdict:
    severity: Severity
    confidence: Confidence
    title: str
    seen: str
    """What tells how the process ended."""
    fix: str


def _check(run: Run) -> Results:
    if run.growing:
        return [Lack("The program is still running, so the end of its log means nothing yet.", status=Status.SKIPPED)]
    calls = open_calls(run)
    # A crash ends every thread, and is the likelier in one that was not waiting.
    crashed = {
        one.call["process"]: one
        for one in sorted(calls, key=lambda one: one.call["name"] not in WAITING_CALLS)
        if one.ending.how is How.CRASHED
    }
    kept = [one for one in calls if crashed.get(one.call["process"], one) is one]
    running = process_table(run).drop_nulls("running_at_ns")["process"]
    outside = set(running) - {one.call["process"] for one in calls}
    return [
        *(_finding(run, one) for one in kept if one.ending.exit_status != 0),
        *(_outside_hip(run, process) for process in sorted(outside) if processes(run)[process].logs_calls),
        *coverage.mixed(run),
    ]


def _outside_hip(run: Run, process: int) -> Finding:
    kernels = _outstanding(run, process, END_OF_RUN)
    return Finding(
        rule="unfinished-call",
        severity=Severity.NOTE,
        confidence=Confidence.PROVEN,
        title="The process is running, and no thread is in a HIP call",
        explanation=_listed(kernels),
        fix=f"If it makes no progress, check again to see whether its last call is still the same. {_STACKS}",
        evidence=(
            *failing.cited_events("its last call", last_call(run, process)),
            *failing.cited_events("the oldest kernel outstanding", *kernels["id"].head(1)),
        ),
        processes=(process,),
    )


def _outstanding(run: Run, process: int, upto: int) -> pl.DataFrame:
    """A recording's GPU times show which have finished although nothing has waited for them."""
    kernels = in_flight(run, process, upto)
    return kernels.filter(pl.col("end_ns").is_null()) if processes(run)[process].is_recorded else kernels


def _listed(kernels: pl.DataFrame) -> str:
    if kernels.is_empty():
        return "No logged kernel is outstanding."
    return f"Not yet seen to finish: {failing.kernels_listed(kernels)}."


def _finding(run: Run, unfinished: OpenCall) -> Finding:
    call, ended = unfinished.call, unfinished.ending
    verdict = _verdict(run, unfinished)
    doing, evidence = _waits_for(run, call) if call["name"] in WAITING_CALLS else _was_doing(run, call)
    is_recorded = processes(run)[call["process"]].is_recorded
    return Finding(
        rule="unfinished-call",
        severity=verdict.severity,
        confidence=verdict.confidence,
        title=verdict.title,
        subject=f"{call['name']} ( {(call['args'] or '')[:200]} )",
        explanation=sentences(
            f"{call['name']}{failing.call_place(run, call)} was entered and did not return.",
            f"It was for {naming.counted(call['size_bytes'], 'byte')}." if call["size_bytes"] else None,
            verdict.seen,
            doing,
            _first_work(run, call),
        ),
        fix=verdict.fix,
        evidence=(
            Evidence("the call", event=call["id"]),
            *evidence,
            *failing.cited_events("how it ended", ended.event),
        ),
        key=f"{verdict.title} {call['site']}",
        processes=(call["process"],),
        event=call["id"],
        reproduce=None if is_recorded or verdict.severity is Severity.NOTE else "hipscope record -- ./app",
    )


def _verdict(run: Run, unfinished: OpenCall) -> _Verdict:
    name, ended = unfinished.call["name"], unfinished.ending
    process = processes(run)[unfinished.call["process"]]
    said = in_quotes(ended.said) if ended.event else ended.said
    if ended.how is How.CRASHED:
        return _Verdict(
            Severity.ERROR,
            Confidence.PROVEN if process.is_recorded else Confidence.LIKELY,
            f"The process crashed in {name}",
            sentences(f"The process died: {said}.", failing.crash_details(run, process.number)),
            "Check the stream, the function, and that the argument array has a live pointer for each parameter."
            if ACTIONS.get(name) is Action.LAUNCH
            else "Check the pointers and handles given to the call. The stack shows where it died.",
        )
    if ended.how is How.CRASHED_ELSEWHERE:
        seen = f"Another thread then crashed ({said}), outside HIP."
        fix = "Start from that crash. If it is a watchdog's abort, this call may be the hang that it saw."
        return _Verdict(Severity.NOTE, Confidence.POSSIBLE, f"A thread was in {name} when another crashed", seen, fix)
    if ended.how is How.STOPPED:
        title = f"The process was stopped in {name}, as in a hang"
        seen = f"The process was stopped from outside ({said}), so it hung there, or was merely waiting at that moment."
        return _Verdict(Severity.WARNING, Confidence.LIKELY, title, seen, _STACKS)
    if ended.how is How.RUNNING:
        seen = f"The process still runs, and the thread has been there for {naming.duration(unfinished.waited_ns)}."
        if unfinished.waited_ns >= _LONG_WAIT_NS:
            return _Verdict(Severity.WARNING, Confidence.LIKELY, f"{name} seems to hang", seen, _STACKS)
        fix = "Check again in a while, to see whether it has moved on."
        return _Verdict(Severity.NOTE, Confidence.PROVEN, f"A thread is in {name}", seen, fix)
    if ended.how is How.EXITED:
        seen = f"The process then exited ({said}), from another thread or a handler."
        fix = "Join threads that use HIP before exiting."
        return _Verdict(Severity.NOTE, Confidence.POSSIBLE, f"A thread was in {name} at exit", seen, fix)
    if unfinished.waited_ns >= _LONG_WAIT_NS:
        seen = f"Other threads went on logging for {naming.duration(unfinished.waited_ns)}, so the process was alive."
        return _Verdict(Severity.WARNING, Confidence.LIKELY, f"{name} seems to hang", seen, _STACKS)
    # Where several threads or processes log, one is often inside some brief call when the log is cut.
    is_brief = name not in ACTIONS and not name.startswith(("hipModule", "hipInit", "hipGetDeviceCount"))
    is_busy = len(processes(run)) > 1 or unfinished.waited_ns > 0
    if process.is_recorded:
        seen = "The recording does not show how the process ended. It may have been killed, or left through _exit."
        advice = "See what its parent process reported."
    else:
        seen = (
            "The process may have crashed or hung there, another thread may have called _exit, or the log may have "
            "been cut: nothing in it says which."
        )
        advice = "If the log is whole, record the run, which shows how it ends."
    return _Verdict(
        Severity.NOTE if is_brief and is_busy else Severity.WARNING,
        Confidence.POSSIBLE,
        f"The log stops inside {name}",
        seen,
        f"{advice} {_STACKS}",
    )


def _waits_for(run: Run, call: Row) -> tuple[str, tuple[Evidence, ...]]:
    process = call["process"]
    earlier = operations(run).filter(pl.col("id") <= call["id"], pl.col("stream_capture").is_null(), process=process)
    stream, upto = call["stream"], call["id"]
    if ACTIONS.get(call["name"]) is Action.SYNC_EVENT:
        records = earlier.filter(is_action(Action.RECORD_EVENT), event_address=call["event_address"] or 0)
        stream, upto = (records["stream"][-1], records["id"][-1]) if len(records) else (None, upto)
    kernels = _outstanding(run, process, upto)
    on_stream = pl.lit(True) if not stream else pl.col("stream") == stream
    synced = earlier.filter(
        is_action(Action.SYNC_DEVICE) | (is_action(Action.SYNC_STREAM) & on_stream), "returned", ~pl.col("failed")
    )
    pending = earlier.filter(pl.col("id").is_between(synced["id"].max() or 0, upto, "none"))
    blockers = pending.filter(on_stream, is_action(Action.UNKNOWN_WAIT, Action.HOST_FUNCTION)).tail(1)
    own = kernels.filter(on_stream)
    follows_others = len(pending.filter(on_stream, is_action(Action.WAIT_EVENT))) and len(own) < len(kernels)
    if follows_others:
        own = kernels
    target = "the whole device" if stream is None else naming.stream(run, process, stream)
    said = sentences(
        f"It waits for {target}{', which waits for events of other streams' if follows_others else ''}.",
        _listed(own),
        *(
            f"{failing.call_named(run, event)} holds it back, until the host or another stream lets it go on."
            for event in blockers["id"]
        ),
        "A collective ends only when every rank has launched it, so see what the other ranks were doing."
        if any(is_from(name, Origin.COLLECTIVE) for name in own["kernel"].unique())
        else None,
    )
    evidence = (
        *failing.cited_events("holds the stream back", *blockers["id"]),
        *failing.cited_events("the oldest kernel outstanding", *own["id"].head(1)),
    )
    return said, evidence


def _was_doing(run: Run, call: Row) -> tuple[str, tuple[Evidence, ...]]:
    kernels = dispatches(run).filter(call=call["id"])
    if len(kernels):
        said = f"It had got as far as {failing.kernels_listed(kernels)}."
        return said, failing.cited_events("its kernel", kernels["id"][0])
    if ACTIONS.get(call["name"]) is Action.LAUNCH:
        return "It had not logged the kernel's name, which comes after it has read the arguments.", ()
    return "", ()


def _first_work(run: Run, call: Row) -> str | None:
    process = call["process"]
    if ACTIONS.get(call["name"]) not in (*_WORK, Action.CREATE_STREAM) or not has_start(run, process):
        return None
    if len(operations(run).filter(is_action(*_WORK), pl.col("id") < call["id"], process=process)):
        return None
    return "This is the process's first work for the GPU, so suspect the platform too: driver, firmware or IOMMU."


def _spared(finding: Finding, working: Collection[int]) -> Suspect | None:
    """The one rank that is not stuck is often the one that the others wait for."""
    others = set(working) - set(finding.processes)
    if len(others) == 1 and len(finding.processes) > 1:
        return Suspect(others.pop(), "Every other rank ends inside a call, and may have been waiting for it.")
    return None


RULE = Rule(
    id="unfinished-call",
    summary="The log ends inside a HIP call: a crash, a hang or a cut",
    doc="""\
Finds a thread whose last call has no return. For a wait, it says which stream and which kernels are outstanding, and
whether a host function holds them back.

| What follows the call | Verdict |
|---|---|
| A crash signal, in the recording or in the words of a shell, debugger or launcher | Error: a crash |
| A kill, an interrupt or a time limit, or ten seconds of other threads' calls | Warning: a hang |
| A recorded crash whose stack is outside HIP | Note, beside the `host-crash` |
| An exit | Note. Nothing, if the recording shows status 0 |
| Nothing, and the recorded process is still running | Note, for each thread. After ten seconds, a warning: a hang |
| Nothing | Warning: a crash, a hang, an `_exit` or a cut log |

It needs `AMD_LOG_LEVEL=3`. `hipscope record` adds the signal, the stack and the call site.

It is silent on calls that log no return, such as `hipGetLastError` and captured ones, where lines are missing after
the call, while the explorer follows a growing log, and when another finding explains the end.
""",
    needs=Shows.CALLS,
    check=_check,
    suspect=_spared,
    rank=80,
)
