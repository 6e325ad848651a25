"""A run in the Trace Event JSON format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import polars as pl

from hipscope.tracer.base.findings import Finding
from hipscope.tracer.export.timeline import Track, TrackRole, group_name, slices, track_name
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run

_Event = dict[str, Any]
_BATCH_ROWS = 50_000
_DETAILS = ("kernel", "grid", "block", "size_bytes", "args", "status", "site", "file", "line", "id")
# A viewer's pids and tids are only keys here. Host and GPU are two groups, and pid 0 and tid 0 mean "idle".
_PID = 2 * pl.col("process") + pl.col("on_gpu") + 2
_FINDINGS_PID = 1
_FIRST_TID = 1_000_000


def write_trace(run: Run, findings: Sequence[Finding], path: Path) -> None:
    rows = slices(run).with_columns(pid=_PID, tid=pl.col("track") + _FIRST_TID)
    with path.open("w", encoding="utf-8") as file:
        file.write('{"displayTimeUnit":"ns","traceEvents":[\n')
        file.write(",\n".join(json.dumps(event) for event in (*_findings_track(), *_tracks(run, rows))))
        file.writelines(_slice_events(run, rows))
        file.writelines(_flow_events(rows))
        file.writelines(f",\n{json.dumps(event)}" for event in _findings(findings, rows))
        file.write("\n]}\n")


def _metadata(kind: str, pid: int, tid: int, name: str, place: int) -> list[_Event]:
    where = {"ph": "M", "pid": pid, "tid": tid}
    return [
        where | {"name": f"{kind}_name", "args": {"name": name}},
        where | {"name": f"{kind}_sort_index", "args": {"sort_index": place}},
    ]


def _findings_track() -> list[_Event]:
    return [
        *_metadata("process", _FINDINGS_PID, _FINDINGS_PID, "hipscope", 0),
        *_metadata("thread", _FINDINGS_PID, _FINDINGS_PID, "findings", 0),
    ]


def _tracks(run: Run, rows: pl.DataFrame) -> Iterator[_Event]:
    described = pl.struct(field.name for field in fields(Track)).alias("track")
    tracks = rows.unique("track").sort("track").select("pid", "tid", described)
    for pid, tid, track in tracks.unique("pid").sort("pid").iter_rows():
        yield from _metadata("process", pid, tid, group_name(run, Track(**track)), pid)
    for pid, tid, track in tracks.iter_rows():
        yield from _metadata("thread", pid, tid, track_name(run, Track(**track)), tid)


def _microseconds(nanoseconds: pl.Expr) -> pl.Expr:
    return pl.format("{}.{}", nanoseconds // 1000, (nanoseconds % 1000).cast(pl.String).str.zfill(3))


def _member(name: str, value: pl.Expr) -> pl.Expr:
    """`"name":value` in JSON, or null if the value is."""
    encoded = pl.struct(value.alias(name)).struct.json_encode().str.slice(1).str.strip_suffix("}")
    return pl.when(value.is_not_null()).then(encoded)


def _place(suffix: str = "") -> pl.Expr:
    return pl.format(
        '"pid":{},"tid":{},"ts":{}', f"pid{suffix}", f"tid{suffix}", _microseconds(pl.col(f"start{suffix}"))
    )


def _event(*members: pl.Expr | str) -> pl.Expr:
    parts = (pl.lit(member) if isinstance(member, str) else member for member in members)
    return ",\n{" + pl.concat_str(parts, separator=",", ignore_nulls=True) + "}"


def _slice_events(run: Run, rows: pl.DataFrame) -> Iterator[str]:
    """As text, many at a time."""
    files = {number: source.file for number, source in enumerate(run.sources)}
    details = pl.concat_str((_member(name, pl.col(name)) for name in _DETAILS), separator=",", ignore_nulls=True)
    slice_ = _event(
        '"ph":"X"',
        _member("name", pl.col("name").fill_null("unnamed")),
        _member("cat", pl.col("category")),
        _place(),
        '"dur":' + _microseconds(pl.col("end") - pl.col("start")),
        '"args":{' + details + "}",
    )
    for batch in rows.iter_slices(_BATCH_ROWS):
        batch = batch.with_columns(file=pl.col("source").replace_strict(files, default=None, return_dtype=pl.String))
        yield batch.select(slice_.str.join()).item()


def _flow_events(rows: pl.DataFrame) -> Iterator[str]:
    """From each call to the work that it issued."""
    places = rows.select("id", "call", "pid", "tid", "start", "role")
    calls = places.filter(role=TrackRole.CALLS.value).drop("call", "role").rename({"id": "call"})
    flows = places.filter(role=TrackRole.WORK.value).join(calls, on="call", suffix="_call").sort("start", "id")
    flow = pl.format('"name":"issue","cat":"flow","id":{}', "index")
    both_ends = _event('"ph":"s"', flow, _place("_call")) + _event('"ph":"f","bp":"e"', flow, _place())
    # A GPU's clock can be a little behind the host's, and a flow cannot run backwards.
    forwards = flows.filter(pl.col("start") >= pl.col("start_call")).with_row_index(offset=1)
    for batch in forwards.iter_slices(_BATCH_ROWS):
        yield batch.select(both_ends.str.join()).item()


def _findings(findings: Sequence[Finding], rows: pl.DataFrame) -> Iterator[_Event]:
    """Each is a mark on the findings track, and one on every slice that it cites."""
    places = rows.select("id", "pid", "tid", "start").sort("id", maintain_order=True)
    for finding in findings:
        name = f"{naming.label(finding)} {finding.title}"
        mark = {"ph": "i", "s": "t", "cat": "finding", "name": name, "args": _described(finding)}
        cited = [event for event in (finding.event, *(item.event for item in finding.evidence)) if event is not None]
        earlier = places.filter(pl.col("id") <= cited[0]) if cited else places.clear()
        start = earlier["start"][-1] if earlier.height else 0
        yield mark | {"pid": _FINDINGS_PID, "tid": _FINDINGS_PID, "ts": start / 1000}
        for _, pid, tid, start in places.filter(pl.col("id").is_in(cited)).iter_rows():
            yield mark | {"pid": pid, "tid": tid, "ts": start / 1000}


def _described(finding: Finding) -> dict[str, object]:
    return {name: getattr(finding, name) for name in ("rule", "severity", "confidence", "count", "explanation", "fix")}
