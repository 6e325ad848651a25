"""A HIP call took a second or more."""

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, Severity
from hipscope.tracer.base.frames import collect_rare
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.calls.processes import messages, processes
from hipscope.tracer.model.failures.endings import WAITING_CALLS
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.order.in_flight import in_flight
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import ACTIONS, Action
from hipscope.tracer.rules.common import failing
from hipscope.tracer.rules.rule import Results, Rule
from hipscope.tracer.tables.events import CALLS
from hipscope.tracer.tables.shows import Shows

_SLOW_NS = 10**9
_SLOW_START_NS = 10**10
_MAY_LOAD_CODE = r"Launch(?:Cooperative)?Kernel|hipModule|hipFunc|StreamCreate|hipInit|hip[GS]etDevice|hipMemset"
_MOST_FINDINGS = 5
_TIMED_RETURN = r"^(_*hip\w+): Returned .*duration: (\d{7,15})d? us"


def _check(run: Run) -> Results:
    return [_finding(run, call) for call in _slowest(run)]


def _slowest(run: Run) -> list[Row]:
    """The slowest call of each name, with `took_ns`, and the number of slow ones as `repeats`."""
    calls = run.recorded(CALLS).filter(domain="hip").with_columns(took_ns=pl.col("end_ns") - pl.col("start_ns"))
    slow = collect_rare(calls, pl.col("took_ns") >= _SLOW_NS)
    # A return whose entry the log lacks may state the time itself.
    if len(lone := messages(run).filter(pl.col("text").str.contains(_TIMED_RETURN))):
        name, took_us = (pl.col("text").str.extract(_TIMED_RETURN, group) for group in (1, 2))
        timed = lone.select("id", "process", name=name, took_ns=took_us.cast(pl.Int64) * 1000)
        slow = pl.concat([slow, timed], how="diagonal")
    if slow.is_empty():
        return []
    limit_ns = pl.when(pl.col("name").str.contains(_MAY_LOAD_CODE)).then(_SLOW_START_NS).otherwise(_SLOW_NS)
    return (
        slow.filter(pl.col("took_ns") >= limit_ns)
        .sort("took_ns", descending=True)
        .with_columns(repeats=pl.len().over("process", "name"))
        .unique(["process", "name"], keep="first", maintain_order=True)
        .filter(pl.int_range(pl.len()).over("process") < _MOST_FINDINGS)
        .to_dicts()
    )


def _finding(run: Run, call: Row) -> Finding:
    name, took = call["name"], naming.duration(call["took_ns"])
    is_logged = processes(run)[call["process"]].logs_calls
    queued = in_flight(run, call["process"], call["id"]) if is_logged and name in WAITING_CALLS else pl.DataFrame()
    if len(queued):
        why = f"It had to wait for earlier work: {failing.kernels_listed(queued)}."
    elif name in WAITING_CALLS:
        why = "This call waits for work that was queued before it, so the time may be that work's."
    elif ACTIONS.get(name) in (Action.LAUNCH, Action.CREATE_STREAM) or name.startswith("hipModule"):
        why = (
            "A first launch, stream or module loads code and makes a queue. A later launch blocks if the queue is full."
        )
    else:
        why = "The first call of a process also starts the runtime."
    return Finding(
        rule="slow-call",
        severity=Severity.NOTE,
        confidence=Confidence.PROVEN,
        title=f"{name} took {took}",
        explanation=sentences(
            f"{name}{failing.call_place(run, call)} took {took}"
            + (f" for {naming.size(call['size_bytes'])}." if call["size_bytes"] else "."),
            why,
        ),
        fix="Nothing, if that is expected. Otherwise profile the run to see what the GPU did meanwhile.",
        evidence=(Evidence("the slowest", event=call["id"]),),
        count=call["repeats"],
        key=name,
        processes=(call["process"],),
        event=call["id"],
    )


RULE = Rule(
    id="slow-call",
    summary="A HIP call took a second or more",
    doc="""\
A note for each of the five slowest kinds of call, with its size and the kernels that were queued before it. A wait or
a copy is often slow only because of that earlier work. Launches and other calls that load code on first use count
from ten seconds.

It needs `AMD_LOG_LEVEL=3` or a profiler's trace of HIP calls. It never fails a check.
""",
    needs=Shows.CALL_TIMES,
    check=_check,
    rank=90,
)
