"""Says in words why one event is ordered before another, or which call is missing."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.order.clocks import Point, ordering
from hipscope.tracer.model.order.points import UNKNOWN_STREAM, position_of
from hipscope.tracer.model.order.waits import HOST, Wait, WaitCause
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import Action

_SENTENCES: dict[str, str] = {
    WaitCause.NULL_STREAM: "{call} on {waiter} waits for {waited}, as null and blocking streams do.",
    WaitCause.POOL: "{call} gives {waiter} a block only once {waited} has released it.",
    WaitCause.ASSUMED: "{call} may make {waiter} wait for {waited}; the log cannot show whether it did.",
}


@dataclass(frozen=True)
class Order:
    ordered: bool | None
    """Whether the earlier event is finished before the later starts. None if the sources cannot tell."""
    sentences: tuple[str, ...]
    waits: tuple[Wait, ...] = ()
    """What orders them; if nothing does, the last thing that ordered their streams."""
    missing: tuple[str, ...] = ()
    """The calls that would order them."""


def why_ordered(run: Run, first_event: int, second_event: int, *, lettered: bool = False) -> Order:
    """The events may be given either way round. If `lettered`, the reader knows them as A and B."""
    (process, first), (other, second) = sorted(
        (position_of(run, event) for event in (first_event, second_event)), key=lambda position: position.point.tick
    )
    if process != other:
        return Order(None, ("They are in different processes, and what orders processes is not recorded.",))
    if UNKNOWN_STREAM in (first.stream, second.stream):
        return Order(None, ("The source does not say which stream one of them is on.",))
    if first.stream == HOST:
        return Order(True, ("The first is a host call, made before the second was issued.",))
    chain = ordering(run, process).path(first, second)
    if chain is not None:
        on_one = f"Both are on {naming.stream(run, process, first.stream)}, which runs its work in order."
        return Order(True, tuple(_describe_waits(run, process, chain)) or (on_one,), tuple(chain))
    if not processes(run)[process].logs_calls:
        return Order(None, ("The source does not show waits. Record with AMD_LOG_LEVEL=3 or higher to see them.",))
    return _unordered(run, process, first, second, lettered=lettered)


def _unordered(run: Run, process: int, first: Point, second: Point, *, lettered: bool) -> Order:
    earlier, later = (_lane(run, process, point.stream) for point in (first, second))
    link = ordering(run, process).last_link(first.stream, second)
    sentences = [
        "Nothing makes B wait for A." if lettered else f"Nothing makes {later} wait for that work on {earlier}."
    ]
    if misuse := _misused_event(run, process, first, second):
        sentences.append(misuse)
    elif link:
        sentences.append(
            f"The last wait between them covers only earlier work: {' '.join(_describe_waits(run, process, link))}"
        )
    return Order(False, tuple(sentences), tuple(link), missing_wait(run, process, first.stream, second.stream))


def _misused_event(run: Run, process: int, first: Point, second: Point) -> str:
    """The program has both the record and the wait, but they do not meet. A wait takes the event's latest record."""
    calls = operations(run).filter(
        is_action(Action.RECORD_EVENT, Action.WAIT_EVENT), pl.col("stream_capture").is_null(), process=process
    )
    records = calls.filter(is_action(Action.RECORD_EVENT))
    covering = records.filter(pl.col("id").is_between(first.tick, second.tick), stream=first.stream)
    waits = calls.filter(is_action(Action.WAIT_EVENT), pl.col("id") < second.tick, stream=second.stream)
    pairs = waits.tail(1).join(covering, on="event_address", suffix="_record").sort("id_record")
    for wait in pairs.head(1).iter_rows(named=True):
        told = f"The wait on line {wait['line']} is for the event recorded on line {wait['line_record']}"
        if wait["id"] < wait["id_record"]:
            return f"{told}, but comes before that record, and so does not cover it."
        again = records.filter(pl.col("id") < wait["id"], event_address=wait["event_address"])["line"][-1]
        return f"{told}, but the event is recorded again on line {again}, and a wait takes only the latest record."
    return ""


def missing_wait(run: Run, process: int, earlier: int, later: int) -> tuple[str, ...]:
    waited, waiter = (naming.stream(run, process, stream, with_article=False) for stream in (earlier, later))
    if later == HOST:
        return (f"hipStreamSynchronize({waited})",)
    return f"hipEventRecord(event, {waited})", f"hipStreamWaitEvent({waiter}, event)"


def _describe_waits(run: Run, process: int, chain: Sequence[Wait]) -> list[str]:
    calls = operations(run).filter(pl.col("id").is_in([wait.call for wait in chain]))
    places = {
        call: name if line is None else f"{name} (line {line})"
        for call, name, line in calls.select("id", "name", "line").iter_rows()
    }
    sentences = []
    for wait in chain:
        call, waiter, waited = places[wait.call], _lane(run, process, wait.waiter), _lane(run, process, wait.waited)
        sentence = _SENTENCES.get(wait.cause, "{call} makes {waiter} wait for {waited}.")
        sentences.append(sentence.format(call=call, waiter=waiter, waited=waited))
    return sentences


def _lane(run: Run, process: int, stream: int) -> str:
    return "the host" if stream == HOST else naming.stream(run, process, stream)
