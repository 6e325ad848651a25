"""What the race rules share: how to tell a race."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, RacePicture, Reference, Severity
from hipscope.tracer.base.prose import listed, sentences
from hipscope.tracer.model.access.code.kernels import is_from_binary
from hipscope.tracer.model.access.terms import verb
from hipscope.tracer.model.calls.callers import Caller, caller_of
from hipscope.tracer.model.calls.lookup import find_event, find_events
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.order.explain import Order, missing_wait, why_ordered
from hipscope.tracer.model.races.grading import DOUBTS, Grade
from hipscope.tracer.model.races.verdicts import Verdict
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.code.kernel import Mode
from hipscope.tracer.rules.common.buffers import buffer_row
from hipscope.tracer.rules.common.python_races import OwnTerms, own_terms
from hipscope.tracer.rules.common.race_causes import race_causes
from hipscope.tracer.rules.common.race_coverage import race_lacks
from hipscope.tracer.rules.common.released_keys import RELEASED_RACE_NOTES
from hipscope.tracer.rules.common.witnesses import SAME_BUILD, argument_named, way_to
from hipscope.tracer.rules.rule import Results

_MOST_CAUSES = 20
_NO_EDGE = "They are nodes of one graph, and no wait during the capture put an edge between them."
ASSUMED_OF_KERNELS = {
    Grade.GUESSED_EXTENT: "that a kernel with a thread for each element of a buffer uses them all",
    Grade.GUESSED_WRITE: "that a kernel writes through that pointer, which is not const",
    Grade.DEPENDS_ON_DATA: "that the data makes a kernel touch some of the array that it is given",
    Grade.KNOWN_WRITE: "that a kernel uses the pointers it is given",
    Grade.CONTAINED: "that the addresses which a kernel takes from data lie in the buffer",
}
VERDICT_OF_GRADE = {
    Grade.POSSIBLE: (Severity.NOTE, Confidence.POSSIBLE),
    Grade.GUESSED_EXTENT: (Severity.WARNING, Confidence.LIKELY),
    Grade.GUESSED_WRITE: (Severity.WARNING, Confidence.LIKELY),
    Grade.DEPENDS_ON_DATA: (Severity.WARNING, Confidence.LIKELY),
    Grade.CONTAINED: (Severity.ERROR, Confidence.LIKELY),
    Grade.KNOWN_WRITE: (Severity.ERROR, Confidence.LIKELY),
    Grade.PROVEN: (Severity.ERROR, Confidence.LIKELY),
}
"""The last is proven only where nothing else is assumed."""


@dataclass(frozen=True)
class RaceSide:
    """One of the two accesses."""

    event: int
    cited: int
    """The event whose line says most: of a collective, the program's call and not RCCL's kernel."""
    tick: int
    stream: int
    stream_name: str
    name: str
    key: str
    """Its name in any run."""
    verb: str
    through: str
    """Which argument, and where in the kernel."""
    role: str | None
    site: str | None
    library_call: str | None
    handle_address: int | None
    caller: Caller

    @property
    def label(self) -> str:
        return self.caller.operator or self.name

    def __str__(self) -> str:
        within = f" inside {self.library_call}" if self.library_call else ""
        where = naming.at(self.site and naming.site(self.site))
        return f"{self.name}{within}{self.caller.phrase}{where} on {self.stream_name}"

    def does(self, what: str) -> str:
        return f"{sentences(str(self), self.verb, what, self.through)}."


@dataclass(frozen=True)
class Race:
    """The first pair of a cause, which stands for `count` of them."""

    rule: str
    process: int
    first: RaceSide
    second: RaceSide
    address: int
    size_bytes: int | None
    buffer: int
    buffer_name: str
    place: str
    grade: Grade
    doubt: str | None
    """A key of `DOUBTS`."""
    other_buffers: tuple[int, ...]
    parts: str
    pair_keys: tuple[str, ...]
    """Of all its pairs. With less knowledge of the kernels, as in an earlier release, another may have come first."""
    count: int
    both_ways: bool
    wait_after: str
    """A later operation on the first's stream that races with the second too. A wait any earlier would not do."""
    is_recorded: bool
    """The agent wrote the log, so no line was lost. Any other log may have been through `grep`."""
    is_from_binary: bool
    shared_bytes: int | None
    """How many both surely touch, by their code."""
    order: Order
    evidence: tuple[Evidence, ...]
    own_terms: OwnTerms

    @property
    def _what_happened(self) -> str:
        """Each side is named here, and is A or B from then on, as in the explorer's picture."""
        shared = f"They share at least {naming.counted(self.shared_bytes, 'byte')}." if self.shared_bytes else ""
        sides = f"A: {self.first.does(self.place)}\nB: {self.second.does('it')}\n"
        return sides + sentences(shared, *self.order.sentences)

    @property
    def _is_proven(self) -> bool:
        return self.grade is Grade.PROVEN and self.is_recorded and not self.is_from_binary

    @property
    def _assumption(self) -> str:
        if self.doubt:
            return DOUBTS[self.doubt]
        if self._is_proven:
            return ""
        assumed = [
            ASSUMED_OF_KERNELS.get(self.grade),
            SAME_BUILD if self.is_from_binary else None,
            None if self.is_recorded else "that the log has every wait",
        ]
        unseen = "that the host does not order them unseen, as by polling memory"
        return f"This assumes {', '.join(filter(None, assumed))}, and {unseen}."

    @property
    def where_to_wait(self) -> str:
        back = " The same is missing the other way round, later in the run." if self.both_ways else ""
        *record, wait = self.order.missing
        after = f"the {self.wait_after} that follows A" if self.wait_after else "A"
        return f"{''.join(f'{call} after {after}, and ' for call in record)}{wait} before B.{back}"

    def finding(
        self,
        *,
        title: str,
        subject: str,
        why: str,
        fix: str,
        references: tuple[Reference, ...] = (),
        more_evidence: tuple[Evidence, ...] = (),
    ) -> Finding:
        """`why` says what harm it does. It goes between what happened and what is assumed."""
        severity, confidence = VERDICT_OF_GRADE[self.grade]
        first, second = self.first, self.second
        names = _pair_key(first.key, second.key)
        others = listed(f"buf {buffer}" for buffer in self.other_buffers)
        return Finding(
            rule=self.rule,
            severity=severity,
            confidence=Confidence.PROVEN if self._is_proven else confidence,
            title=self.own_terms.title or title,
            subject=subject,
            explanation=sentences(
                self._what_happened,
                others and f"The same goes for {others}.",
                self.own_terms.why or why,
                self._assumption,
            ),
            fix=self.own_terms.fix or fix,
            count=self.count,
            # The number tells causes apart as a call site's line does, and is no part of the fingerprint.
            key=f"{names}{f', {self.doubt.lower()}' if self.doubt else ''}:{zlib.crc32(self.parts.encode())}",
            former_keys=(*self.pair_keys, *(RELEASED_RACE_NOTES if self.doubt else ())),
            processes=(self.process,),
            event=second.event,
            evidence=self.evidence + more_evidence,
            references=references,
            picture=RacePicture(
                first=first.event,
                second=second.event,
                first_stream=first.stream,
                second_stream=second.stream,
                address=self.address,
                size_bytes=self.size_bytes,
                buffer=self.buffer,
            ),
        )


def _pair_key(*keys: str) -> str:
    return " / ".join(sorted(keys))


def check_races(run: Run, rule: str, finding: Callable[[Run, Race], Finding]) -> Results:
    """The results of the race rule with the id `rule`. `finding` tells each of its races."""
    causes = race_causes(run)
    if not causes.is_empty():
        causes = causes.filter(rule=rule).filter(pl.int_range(pl.len()).over("process") < _MOST_CAUSES)
    yield from (finding(run, _race(run, row)) for row in causes.iter_rows(named=True))
    yield from race_lacks(run)


def _race(run: Run, row: dict[str, Any]) -> Race:
    process, buffer, address = row["process"], row["buffer"], row["address"]
    calls = find_events(run, [row[f"{side}_{name}"] for side in ("first", "second") for name in ("tick", "since")])
    parents = find_events(run, [call["parent"] for call in calls.values() if call.get("parent")])
    first, second = (_side(run, row, side, calls, parents) for side in ("first", "second"))
    ends = [
        row[f"{side}_address"] + row[f"{side}_size_bytes"] for side in ("first", "second") if row[f"{side}_size_bytes"]
    ]
    evidence = [Evidence(f"A {first.verb} it", first.cited), Evidence(f"B {second.verb} it", second.cited)]
    missing = missing_wait(run, process, first.stream, second.stream)
    if row["replay"] is not None:
        order = Order(False, (_NO_EDGE,), missing=missing)
        evidence += (Evidence(f"captured from {side.stream_name}", side.tick) for side in (first, second))
    elif row["may_be_signalled"]:
        order = Order(None, why_ordered(run, first.event, second.event, lettered=True).sentences, missing=missing)
    else:
        order = why_ordered(run, first.event, second.event, lettered=True)
    if order.waits:
        evidence.append(Evidence("the last wait between these streams, too early", order.waits[-1].call))
    terms = own_terms(run, row)
    buffer = terms.buffer or buffer
    held = buffer_row(run, process, buffer)
    if not terms.evidence and held["created"] not in (None, first.event):
        evidence.append(Evidence(f"buf {buffer} is allocated", held["created"]))
    return Race(
        rule=row["rule"],
        process=process,
        first=first,
        second=second,
        address=address,
        size_bytes=row["shared_bytes"] or (min(ends) - address if ends and min(ends) > address else None),
        buffer=buffer,
        buffer_name=naming.buffer(held),
        place=f"{naming.pointer(run, process, address, buffer)} ({naming.address(address)})",
        grade=Grade(row["grade"]),
        doubt=row["doubt"],
        other_buffers=tuple(row["buffers"][1:]),
        parts=row["parts"],
        pair_keys=tuple(_pair_key(*map(naming.kernel, names.values())) for names in row["names"]),
        count=row["count"],
        both_ways=row["both_ways"],
        wait_after="" if row["last_event"] == first.event else naming.kernel_in(run, row["wait_after"]),
        is_recorded=processes(run)[process].is_recorded,
        is_from_binary=any(is_from_binary(run, row[f"{side}_launch"]) for side in ("first", "second")),
        shared_bytes=row["shared_bytes"] if _is_witnessed(row) else None,
        order=order,
        evidence=(*evidence, *terms.evidence),
        own_terms=terms,
    )


def _is_witnessed(row: dict[str, Any]) -> bool:
    return row["verdict"] == Verdict.MEET and row["first_mode"] is not None


def _through(run: Run, row: dict[str, Any], own: dict[str, Any]) -> str:
    if own["shape"] is None:
        return ""
    if _is_witnessed(row):
        return way_to(run, own, [Mode(own["mode"])], row["address"])
    return f"through {argument_named(run, own)}"


def _own(row: dict[str, Any], side: str) -> dict[str, Any]:
    return {name.removeprefix(f"{side}_"): value for name, value in row.items() if name.startswith(f"{side}_")}


def _side(run: Run, row: dict[str, Any], side: str, calls: dict[int, Any], parents: dict[int, Any]) -> RaceSide:
    own = _own(row, side)
    call = calls.get(own["tick"], {})
    parent = parents.get(call.get("parent") or 0, {})
    if is_collective := calls.get(own["since"], {}).get("domain") == "rccl":
        call, parent = calls[own["since"]], {}
    return RaceSide(
        event=own["event"],
        cited=own["since" if is_collective else "event"],
        tick=own["tick"],
        stream=own["stream"],
        stream_name=naming.stream(run, row["process"], own["stream"]),
        name=naming.kernel_in(run, own["name"]),
        key=naming.kernel(own["name"]),
        verb=verb(own),
        through=_through(run, row, own),
        role=own["role"],
        site=parent.get("site") or call.get("site"),
        library_call=parent.get("name"),
        handle_address=parent.get("handle_address"),
        caller=caller_of(run, find_event(run, own["event"])),
    )
