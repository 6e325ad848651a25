"""What the race rules share: which rule a pair belongs to, one cause from many pairs, and how to tell it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from tracer import naming
from tracer.findings import Confidence, Evidence, RacePicture, Severity
from tracer.model.conflicts import DOUBTS, Grade, conflicts
from tracer.model.events import find_events
from tracer.model.explain import Order, missing_wait, why_ordered
from tracer.model.memory import allocations
from tracer.model.pointer_uses import Use
from tracer.model.processes import process_table
from tracer.model.races import BUFFER
from tracer.model.streams import StreamKind
from tracer.model.work import streams
from tracer.run import Run, per_run

_MOST_CAUSES = 20
_NO_EDGE = "They are nodes of one graph, and no wait during the capture put an edge between them."
_VERBS = {Use.HIDDEN: "may use", Use.READ: "reads", Use.UNKNOWN: "uses", Use.OUTPUT: "writes", Use.WRITE: "writes"}


@dataclass(frozen=True)
class Side:
    """One of the two accesses."""

    event: int
    tick: int
    stream: int
    stream_name: str
    name: str
    verb: str
    position: int | None
    role: str | None
    site: str | None
    library_call: str | None
    handle_address: int | None

    def __str__(self) -> str:
        within = f" inside {self.library_call}" if self.library_call else ""
        return f"{self.name}{within}{f' at {self.site}' if self.site else ''} on {self.stream_name}"


@dataclass(frozen=True)
class Race:
    """The first pair of a cause, which stands for `count` of them."""

    process: int
    first: Side
    second: Side
    address: int
    size_bytes: int | None
    buffer: int
    place: str
    grade: Grade
    doubt: str
    count: int
    both_ways: bool
    wait_after: str
    """The last operation on the first's stream that races with the second. A wait any earlier would not do."""
    is_recorded: bool
    """The agent wrote the log, so no line was lost. Any other log may have been through `grep`."""
    order: Order
    evidence: tuple[Evidence, ...]

    @property
    def key(self) -> str:
        return " / ".join(sorted((self.first.name, self.second.name)))

    @property
    def what_happened(self) -> str:
        first, second = self.first, self.second
        return f"{first} {first.verb} {self.place}. Then {second} {second.verb} it. {' '.join(self.order.sentences)}"

    @property
    def assumption(self) -> str:
        unseen = "that the host does not order them unseen, as by polling memory."
        if not self.is_recorded:
            unseen = f"that the log has every wait, and {unseen}"
        elif self.grade is Grade.PROVEN:
            return ""
        else:
            unseen = f"and {unseen}"
        if self.grade is Grade.POSSIBLE:
            return self.doubt
        if self.grade is Grade.INFERRED_WRITE:
            return f"This assumes that a kernel writes through that pointer, which is not const, {unseen}"
        if self.grade is Grade.KNOWN_WRITE:
            return f"This assumes that a kernel uses the pointers it is given, {unseen}"
        return f"This assumes {unseen}"

    @property
    def where_to_wait(self) -> str:
        back = " The same is missing the other way round, later in the run." if self.both_ways else ""
        return f"{self.order.missing} between {self.wait_after} and {self.second.name}.{back}"

    def finding_fields(self) -> dict[str, Any]:
        """What every race finding has in common."""
        severity, confidence = {
            Grade.POSSIBLE: (Severity.NOTE, Confidence.POSSIBLE),
            Grade.INFERRED_WRITE: (Severity.WARNING, Confidence.LIKELY),
            Grade.KNOWN_WRITE: (Severity.ERROR, Confidence.LIKELY),
            Grade.PROVEN: (Severity.ERROR, Confidence.PROVEN if self.is_recorded else Confidence.LIKELY),
        }[self.grade]
        first, second = self.first, self.second
        return {
            "severity": severity,
            "confidence": confidence,
            "count": self.count,
            "key": self.key if self.grade is not Grade.POSSIBLE else self.doubt,
            "processes": (self.process,),
            "event": second.event,
            "evidence": self.evidence,
            "picture": RacePicture(
                *(first.event, second.event, first.stream, second.stream),
                *(self.address, self.size_bytes, self.buffer, self.order.missing),
            ),
        }


def races_of(run: Run, rule: str) -> Iterator[Race]:
    causes = _causes(run)
    if not causes.is_empty():
        kept = causes.filter(rule=rule).filter(pl.int_range(pl.len()).over("process") < _MOST_CAUSES)
        yield from (_race(run, row) for row in kept.iter_rows(named=True))


@per_run
def _causes(run: Run) -> pl.DataFrame:
    """A buffer's races are one cause, and so are those of all buffers that begin with the same two operations."""
    pairs = conflicts(run)
    if pairs.is_empty():
        return pairs
    null = streams(run).filter(kind=StreamKind.NULL).select(pl.struct("process", "stream")).to_series().implode()
    on_null = {side: pl.struct("process", stream=f"{side}_stream").is_in(null) for side in ("first", "second")}
    non_blocking = (
        streams(run).filter(kind=StreamKind.NON_BLOCKING).select(pl.struct("process", "stream")).to_series().implode()
    )
    beside_null = pl.any_horizontal(
        on_null[side] & pl.struct("process", stream=f"{other}_stream").is_in(non_blocking)
        for side, other in (("first", "second"), ("second", "first"))
    )
    is_scratch = pl.all_horizontal(
        pl.col(f"{side}_role").is_in(["workspace", "synchronizer"]) & (pl.col(f"{side}_is_kernel") | ~on_null[side])
        for side in on_null
    )
    rule = (
        pl.when(is_scratch)
        .then(pl.lit("workspace-overlap"))
        .when(beside_null)
        .then(pl.lit("null-stream-race"))
        .otherwise(pl.lit("stream-race"))
    )
    grade, is_firm = pl.col("grade"), pl.col("grade") > Grade.POSSIBLE
    reverse = (pl.col("first_stream") == pl.col("second_stream").first()) & (
        pl.col("second_stream") == pl.col("first_stream").first()
    )
    per_buffer = (
        pairs.with_columns(rule=rule)
        .filter(is_firm | ~is_firm.any().over(BUFFER))
        .with_columns(wait_after=pl.col("first_name").sort_by("first").last().over("second_event", "first_stream"))
        .sort(grade >= Grade.KNOWN_WRITE, "second", "first", descending=[True, False, True])
        .group_by("rule", *BUFFER, maintain_order=True)
        .agg(pl.all().first(), count=pl.col("second_event").n_unique(), both_ways=reverse.any())
    )
    names = [pl.when(is_firm).then(f"{side}_name").otherwise("doubt").alias(f"{side} key") for side in on_null]
    return (
        per_buffer.group_by("rule", "process", *names, maintain_order=True)
        .agg(pl.exclude("count").first(), pl.col("count").sum())
        .sort("grade", descending=True, maintain_order=True)
    )


def _race(run: Run, row: dict[str, Any]) -> Race:
    process, buffer, address = row["process"], row["buffer"], row["address"]
    calls = find_events(run, [row["first_tick"], row["second_tick"]])
    parents = find_events(run, [call["parent"] for call in calls.values() if call.get("parent")])
    first, second = (_side(run, row, side, calls, parents) for side in ("first", "second"))
    ends = [
        row[f"{side}_address"] + row[f"{side}_size_bytes"] for side in ("first", "second") if row[f"{side}_size_bytes"]
    ]
    evidence = [Evidence(f"{side.stream_name}: {side.name} {side.verb} it", side.event) for side in (first, second)]
    if row["replay"] is None:
        order = why_ordered(run, first.event, second.event)
    else:
        order = Order(False, (_NO_EDGE,), missing=missing_wait(run, process, first.stream, second.stream))
        evidence += (Evidence(f"captured from {side.stream_name}", side.tick) for side in (first, second))
    if order.waits:
        evidence.append(Evidence("the last wait between these streams, too early", order.waits[-1].call))
    if (made := allocations(run).filter(process=process, buffer=buffer)["created"].item()) not in (None, first.event):
        evidence.append(Evidence(f"buf {buffer} is allocated", made))
    return Race(
        process=process,
        first=first,
        second=second,
        address=address,
        size_bytes=min(ends) - address if ends else None,
        buffer=buffer,
        place=f"{naming.pointer(run, process, address, buffer)} ({naming.address(address)})",
        grade=Grade(row["grade"]),
        doubt=DOUBTS.get(row["doubt"], ""),
        count=row["count"],
        both_ways=row["both_ways"],
        wait_after=naming.kernel(row["wait_after"]),
        is_recorded=process_table(run).filter(process=process)["ending"].item() is not None,
        order=order,
        evidence=tuple(evidence),
    )


def _side(run: Run, row: dict[str, Any], side: str, calls: dict[int, Any], parents: dict[int, Any]) -> Side:
    own = {name.removeprefix(f"{side}_"): value for name, value in row.items() if name.startswith(f"{side}_")}
    call = calls.get(own["tick"], {})
    parent = parents.get(call.get("parent") or 0, {})
    verb = "allocates" if "hipMalloc" in (own["name"] or "") else "frees" if own["name"] == "hipFreeAsync" else None
    return Side(
        event=own["event"],
        tick=own["tick"],
        stream=own["stream"],
        stream_name=naming.stream(run, row["process"], own["stream"]),
        name=naming.kernel(own["name"]),
        verb=verb or _VERBS[Use(own["use"])],
        position=own["position"],
        role=own["role"],
        site=parent.get("site") or call.get("site"),
        library_call=parent.get("name"),
        handle_address=parent.get("handle_address"),
    )
