"""How each process ended, and the calls that it was inside."""

import re
from dataclasses import dataclass, replace
from enum import Enum, auto

import polars as pl

from hipscope.tracer.base.frames import collect_rare
from hipscope.tracer.model.calls.gaps import has_gap
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.processes import messages, process_row, process_table, processes
from hipscope.tracer.model.order.in_flight import moment_of
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import NEVER_LOG_A_RETURN, Action, names_of
from hipscope.tracer.rocm.notices import is_prose
from hipscope.tracer.tables.events import CALLS

WAITING_CALLS = frozenset(
    name
    for name in names_of(
        Action.SYNC_DEVICE,
        Action.SYNC_STREAM,
        Action.SYNC_EVENT,
        Action.FREE,
        Action.DESTROY_STREAM,
        Action.RESET_DEVICE,
        Action.COPY,
    )
    if not re.search("Query|Elapsed|Async", name)
)
WORK = (Action.LAUNCH, Action.LAUNCH_GRAPH, Action.COPY, Action.FILL)
LAST_ERROR_READERS = ("hipPeekAtLastError", "hipGetLastError", "hipExtGetLastError")
CRASH_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE", "SIGTRAP")
# How shells, debuggers, launchers and Python say it.
_CRASHED = (
    r"(?i:segmentation fault|segfault|core dumped|bus error|access violation|0xC0000005)"
    r"|\bSIG(?:SEGV|BUS|ABRT|ILL|FPE)\b|\bAborted\b|\b[Ss]ignal:? (?:11|6)\b|exit ?code ?:? (?:-11|-6|139|134)\b"
)
# Those that a program's own talk of signals cannot be taken for.
_SURELY_CRASHED = (
    r"(?:^ *|\d +)(?:Aborted|Segmentation fault|Bus error|Illegal instruction)(?: +\(core dumped\)| {2}|$)"
    r"|\(core dumped\)|^ *terminate called |^ *Fatal Python error: (?:Aborted|Segm|Bus)|^SIG(?:ABRT|SEGV|BUS): "
    r"|(?:exited on|received|terminated (?:by|with)) signal (?:11|6|SIG(?:SEGV|ABRT|BUS))\b|status=(?:6/ABRT|11/SEGV)"
)
_ABORTED = r"(?i)abort|ABRT|terminate called|\bsignal:? 6\b|code ?:? (?:-6|134)\b"
_RAISED = r"^\s*(?:(?:\w+\.)*\w+Error:|Traceback \(most recent call last\))"
_STOPPED = (
    r"^\^C|KeyboardInterrupt|(?:^|\d +)(?:Killed|Terminated|Alarm clock)\b|\bSIG(?:KILL|TERM|INT|ALRM)\b"
    r"|DUE TO TIME LIMIT|collective operation timeout"
)
_EXITED = r"^Unknown Event Type|Resource leak detected by SharedSignalPool"
TELLS_OF_ENDING = "|".join((_CRASHED, _SURELY_CRASHED, _RAISED, _STOPPED, _EXITED))
# The runtime and what it calls: by module, by exported function, or by source file where it has debug information.
_RUNTIME_FRAME = r"libamdhip64|libhsa|comgr|LLVM|clang|\bhip[A-Z]|\bhip_\w+\.cpp"
_MOST_OPEN_CALLS = 64
_MOST_CRASH_LINES = 1024


class How(Enum):
    CRASHED = auto()
    CRASHED_ELSEWHERE = auto()
    """Said of an open call: the recorded stack is another thread's."""
    STOPPED = auto()
    """From outside, as one does with a program that hangs."""
    EXITED = auto()
    RUNNING = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Ending:
    how: How
    said: str = ""
    """The signal, or the line that tells."""
    event: int | None = None
    """That line."""
    exit_status: int | None = None

    @property
    def is_abort(self) -> bool:
        return self.how is How.CRASHED and bool(re.search(_ABORTED, self.said))


def ending(run: Run, process: int, after: int) -> Ending:
    """From the recording if there is one, else from what was printed after the event `after`."""
    facts = process_row(run, process)
    if facts["running_at_ns"]:
        return Ending(How.RUNNING)
    if facts["signal"]:
        return Ending(How.CRASHED if facts["signal"] in CRASH_SIGNALS else How.STOPPED, facts["signal"])
    if facts["ending"] == "exited":
        return Ending(How.EXITED, f"exit status {facts['exit_status']}", exit_status=facts["exit_status"])
    # With the log in a file of its own, the shell's words are in a file that has no calls.
    logs = run.recorded(CALLS).filter(domain="hip").select(pl.col("source").unique()).collect()["source"]
    is_later = (pl.col("id") > after) | ~pl.col("source").is_in(logs.implode())
    later = messages(run).filter(pl.col("process") == process, is_later, pl.col("level").fill_null(0) <= 1)
    for how, pattern in ((How.CRASHED, _CRASHED), (How.STOPPED, _STOPPED), (How.EXITED, _EXITED)):
        for event, text in later.filter(pl.col("text").str.contains(pattern)).select("id", "text").iter_rows():
            if not is_prose(text, re.compile(pattern)):
                return Ending(how, text.strip()[:120], event)
    return Ending(How.UNKNOWN)


@per_run
def crashes(run: Run) -> dict[int, Ending]:
    """By process. Without a recording, a shell, a debugger or a launcher must have said so after its last call."""
    found: dict[int, Ending] = {}
    told = messages(run).filter(pl.col("level").is_null(), pl.col("text").str.contains(_SURELY_CRASHED))
    for process, event, source, text in told.select("process", "id", "source", "text").tail(_MOST_CRASH_LINES).rows():
        is_said = process not in found and not is_prose(text, re.compile(_SURELY_CRASHED))
        if is_said and moment_of(run, process, event, source) > (last_call(run, process) or 0):
            found[process] = Ending(How.CRASHED, text.strip()[:120], event)
    for process, signal in process_table(run).drop_nulls("ending").select("process", "signal").rows():
        found.pop(process, None)
        if signal in CRASH_SIGNALS:
            found[process] = Ending(How.CRASHED, signal)
    return found


@per_run
def last_work(run: Run) -> dict[int, int]:
    """By process, the last call that gave the GPU something to do."""
    done = operations(run).filter(is_action(*WORK), ~pl.col("failed"), pl.col("returned"))
    return dict(done.group_by("process").agg(pl.col("id").max()).rows())


def failed_end(run: Run, process: int, after: int) -> Ending | None:
    """The crash, the exit status or the uncaught exception, if one followed the event with no more work between."""
    if last_work(run).get(process, 0) > after:
        return None
    if crash := crashes(run).get(process):
        return crash
    if exit_status := process_row(run, process)["exit_status"]:
        return Ending(How.EXITED, f"exit status {exit_status}", exit_status=exit_status)
    raised = messages(run).filter(pl.col("id") > after, pl.col("level").is_null(), pl.col("text").str.contains(_RAISED))
    return Ending(How.EXITED, raised["text"][-1].strip(), raised["id"][-1]) if len(raised) else None


def aborts_after(run: Run, call: Row) -> bool:
    """Whether the process aborted, with no more work done since it could learn of this failure or of one like it."""
    process = call["process"]
    if process not in crashes(run) or not crashes(run)[process].is_abort:
        return False
    later = run.recorded(CALLS).filter(pl.col("id") >= call["id"], process=process)
    last_alike = later.filter(name=call["name"], status=call["status"]).select(pl.col("id").max()).collect().item()
    asks = later.filter(pl.col("id") > (last_alike or 0), pl.col("name").is_in(LAST_ERROR_READERS))
    asked = asks.select(pl.col("id").min()).collect().item() if call["domain"] == "hip" else None
    return bool((asked or last_alike or 0) > last_work(run).get(process, 0))


@dataclass(frozen=True)
class OpenCall:
    call: Row
    ending: Ending
    waited_ns: int
    """How long the process went on logging after the entry, or has been running since."""


@per_run
def open_calls(run: Run) -> list[OpenCall]:
    """The calls that the log ends inside, by id. Those that are known to log no return are left out."""
    # A recording that ran out of room stops inside whatever call came next.
    logged = [number for number, process in processes(run).items() if process.logs_calls and not process.is_cut]
    if run.growing or not logged:
        return []
    calls = run.recorded(CALLS).filter(pl.col("domain") == "hip", pl.col("process").is_in(logged))
    lacks_return = pl.col("status").is_null() & pl.col("end_ns").is_null() & ~pl.col("name").is_in(NEVER_LOG_A_RETURN)
    unreturned = collect_rare(calls, lacks_return)
    if unreturned.is_empty():
        return []
    found = []
    for call in _candidates(run, calls, unreturned).iter_rows(named=True):
        if has_gap(run, call["process"], call["id"] + 1) or _return_is_torn(run, call):
            continue
        ended = ending(run, call["process"], call["id"])
        if ended.how is How.CRASHED and _crashed_outside_hip(run, call["process"]):
            ended = replace(ended, how=How.CRASHED_ELSEWHERE)
        if ended.how in (How.CRASHED, How.RUNNING) or not call["may_log_no_return"]:
            last_ns = process_row(run, call["process"])["running_at_ns"] or call["last_ns"]
            waited_ns = last_ns - call["start_ns"] if call["start_ns"] else 0
            found.append(OpenCall(call, ended, waited_ns))
    return found


def _crashed_outside_hip(run: Run, process: int) -> bool:
    """A single frame tells nothing: after a jump to a wild address the stack cannot be unwound."""
    stack = process_row(run, process)["stack"] or ""
    return len(stack.splitlines()) > 1 and not re.search(_RUNTIME_FRAME, stack)


def _candidates(run: Run, calls: pl.LazyFrame, unreturned: pl.DataFrame) -> pl.DataFrame:
    """A thread's last call. Without thread ids also a wait, which other threads' calls may follow."""
    last = calls.group_by("process", "thread").agg(last=pl.col("id").max(), last_ns=pl.col("start_ns").max())
    last = last.with_columns(pl.col("last_ns").max().over("process"))
    opened = is_action(Action.BEGIN_STREAM_CAPTURE).cast(pl.Int64) - is_action(Action.END_STREAM_CAPTURE).cast(pl.Int64)
    captures = (
        operations(run).lazy().select("id", "stream_capture", "stream", in_capture=opened.cum_sum().over("process") > 0)
    )
    is_last = pl.col("id") == pl.col("last")
    may_wait = (
        pl.col("thread").is_null() & pl.col("name").is_in(list(WAITING_CALLS)) & pl.col("stream_capture").is_null()
    )
    may_wait &= ~pl.col("in_capture")  # a wait that a capture refuses may log no return
    is_candidate = is_last | may_wait
    # A call that lacked its return before, and was outlived, is of a kind whose returns this log does not hold.
    lost_before = (~is_last & pl.col("stream_capture").is_null() & ~may_wait).any().over("process", "name")
    return (
        unreturned.lazy()
        .join(last, on=["process", "thread"], nulls_equal=True)
        .join(captures, on="id", how="left")
        .with_columns(
            may_log_no_return=lost_before | pl.col("stream_capture").is_not_null() | (pl.col("name") == "hipFreeAsync")
        )
        .filter(is_candidate)
        .filter(pl.len().over("process") <= _MOST_OPEN_CALLS)
        .sort("id")
        .collect()
    )


def _return_is_torn(run: Run, call: Row) -> bool:
    later = messages(run).filter(pl.col("id") > call["id"], process=call["process"], source=call["source"])
    return bool(later["text"].str.contains(f"{call['name']}:", literal=True).any())


@per_run
def last_call(run: Run, process: int) -> int | None:
    latest: int | None = run.recorded(CALLS).filter(process=process).select(pl.col("id").max()).collect().item()
    return latest


def has_start(run: Run, process: int) -> bool:
    texts = messages(run).filter(process=process)["text"]
    return processes(run)[process].has_start or bool(texts.str.contains("Direct Dispatch: ", literal=True).any())
