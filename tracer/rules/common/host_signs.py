"""Tells the signs of a host that did not wait."""

from collections.abc import Iterator

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, MemoryPicture, Severity
from hipscope.tracer.model.calls.lookup import Row, find_event
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.races.host.signs import results_never_awaited, round_trips, unwatched_work
from hipscope.tracer.model.run import Run

_MOST_SIGNS = 3


def sign_findings(run: Run, rule: str) -> Iterator[Finding]:
    if unwatched_work(run).is_empty():
        return
    yield from (_round_trip(run, rule, row) for row in _causes(round_trips(run)))
    yield from (_never_awaited(run, rule, row) for row in _causes(results_never_awaited(run)))


def _causes(signs: pl.DataFrame) -> Iterator[Row]:
    causes = signs.group_by("process", "name", maintain_order=True).agg(pl.all().first(), count=pl.len())
    return causes.filter(pl.int_range(pl.len()).over("process") < _MOST_SIGNS).iter_rows(named=True)


def _round_trip(run: Run, rule: str, upload: Row) -> Finding:
    return _note(
        run,
        rule,
        upload,
        title=f"buf {upload['buffer']} is downloaded and uploaded again, and the host never waits between",
        seen="A copy fills pinned memory, and another takes the same bytes back to where they came from. That has a "
        "point only if the host changes them meanwhile, and it has not waited for the first copy. A program that "
        "measures bandwidth, or parks data on the host, looks the same.",
        fix="If the host uses the data, wait for the download's stream first.",
        key="round trip",
        evidence=(Evidence("the download", upload["download"]), Evidence("the upload", upload["event"])),
    )


def _never_awaited(run: Run, rule: str, write: Row) -> Finding:
    work, teardown = naming.kernel(write["name"]), find_event(run, write["teardown"])["name"]
    return _note(
        run,
        rule,
        write,
        title=f"The host does not wait for the result in buf {write['buffer']} until {teardown}",
        seen=f"{work} writes {write['buffer_kind']} memory, and the first call that waits for it is {teardown}. If the "
        "host reads the result before that, it may be too early. A program that never reads it looks the same.",
        fix=f"If the host reads the result, wait for {naming.stream(run, write['process'], write['stream'])} first.",
        key=f"never awaited {work}",
        evidence=(Evidence("the last write", write["event"]), Evidence("the first wait for it", write["teardown"])),
    )


def _note(
    run: Run, rule: str, access: Row, *, title: str, seen: str, fix: str, key: str, evidence: tuple[Evidence, ...]
) -> Finding:
    return Finding(
        rule=rule,
        severity=Severity.NOTE,
        confidence=Confidence.POSSIBLE,
        title=title,
        subject=f"{naming.kernel(access['name'])} on {naming.stream(run, access['process'], access['stream'])}",
        explanation=seen,
        fix=fix,
        count=access["count"],
        key=key,
        processes=(access["process"],),
        event=access["event"],
        evidence=evidence,
        picture=MemoryPicture(access["address"], buffer=access["buffer"]),
    )
