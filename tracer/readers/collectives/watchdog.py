"""Reads what PyTorch's watchdog prints when a collective times out. The lines stay messages too."""

import re
from typing import Any

import polars as pl

from hipscope.tracer.readers.text.context import TextSource
from hipscope.tracer.rocm.collectives import TRANSFERS, Operation, group_name, is_programs_own, operation_of
from hipscope.tracer.tables.collectives import COLLECTIVES, COMMUNICATOR_CHANGES, Change, State, Witness

_NUMBER = r"\d{1,18}\b"
_TIMEOUT = re.compile(
    rf"\[Rank (?P<rank>{_NUMBER})\] Watchdog caught collective operation timeout: WorkNCCL\("
    rf"(?:SeqNum=(?P<step>{_NUMBER}), )?OpType=(?P<name>\w+),"
    rf"(?: NumelIn=(?P<in>{_NUMBER}), NumelOut=(?P<out>{_NUMBER}),)?"
)
# Before PyTorch 2.5 it is `[PG 1 Rank 0]`, with a number that other ranks may give to another group.
_GROUP = re.compile(
    rf"\[PG (?:ID \d+ PG GUID (?P<guid>\w+)|(?P<default>0) (?=\(default_pg\))|\d+)[^\]]*? ?Rank (?P<rank>{_NUMBER})\]"
)
_FAILED_AT = re.compile(rf"(?:detected by watchdog at work(?: sequence id)?|Timeout at NCCL work): ({_NUMBER})")
_ENQUEUED = re.compile(rf"[Ll]ast enqueued (?:NCCL )?work: (-1|{_NUMBER}),")
_STACK = "Stack trace of the failed collective:"
_FRAME = re.compile(r"^#(?P<depth>[0-9]{1,4}) \S+ from (?P<file>.{1,300}):(?P<line>[0-9]{1,9})$")
_TELLING = rf"Watchdog caught collective operation timeout|[Ll]ast enqueued (?:NCCL )?work: |{_STACK}|^#\d+ \S+ from "
_SHARE = {Operation.ALL_GATHER: "in", Operation.REDUCE_SCATTER: "out"}
_LONGEST_LINE = 2000


class WatchdogReader:
    """A timeout's line does not name its group. The next line of the same rank and step does."""

    signature = r"\] Watchdog caught collective operation timeout: WorkNCCL\(|Rank \d+\] Received a .*dump signal"

    def __init__(self, source: TextSource) -> None:
        self._source = source
        self._timeouts: dict[tuple[int, int, int | None, str], dict[str, Any]] = {}
        self._groups: dict[tuple[int, int, int | None], str | None] = {}
        self._statuses: list[dict[str, Any]] = []
        self._latest: dict[int, dict[str, Any]] = {}
        """Each process's timeout, if it has had only one since its last stack."""
        self._stack: tuple[int, dict[str, Any]] | None = None
        """The line at which a stack's frames begin, and the timeout that it is of."""

    def read(self, lines: pl.DataFrame) -> pl.DataFrame:
        telling = lines.filter(pl.col("text").str.contains(_TELLING))
        for line, process, text in telling.select("line", "process", pl.col("text").str.tail(_LONGEST_LINE)).rows():
            self._read(text, {"id": line, "line": line, "process": process, "witness": Witness.WATCHDOG})
            self._read_stack(text, line, process)
        return lines

    def _read(self, text: str, row: dict[str, Any]) -> None:
        group = _GROUP.search(text)
        name = group_name(guid) if group and (guid := group["guid"] or group["default"]) else None
        if timeout := _TIMEOUT.search(text):
            step = int(timeout["step"]) if timeout["step"] else None
            work = row["process"], int(timeout["rank"]), step
            call = self._timeouts.setdefault((*work, timeout["name"]), row | _call(timeout))
            self._latest[row["process"]] = call if self._latest.get(row["process"], call) is call else {}
            self._groups[work] = self._groups.get(work) or name
        elif group and (failed := _FAILED_AT.search(text)):
            self._groups[row["process"], int(group["rank"]), int(failed[1])] = name
        elif group and name and "dump signal" in text and (enqueued := _ENQUEUED.search(text)):
            member = {"communicator": name, "rank": int(group["rank"]), "reached": max(int(enqueued[1]), 0)}
            self._statuses.append(row | member | {"change": Change.JOINED})

    def _read_stack(self, text: str, line: int, process: int) -> None:
        """Frames have no prefix, so they count only as long as no other line comes between them."""
        if text.endswith(_STACK):
            self._stack = line + 1, self._latest.pop(process, {})
        elif self._stack and (frame := _FRAME.match(text)):
            start, call = self._stack
            if line == start + int(frame["depth"]) and is_programs_own(frame["file"]):
                call.setdefault("site", f"{frame['file']}:{frame['line']}")

    def finish(self) -> None:
        rows = [
            row
            | {"communicator": self._groups[process, rank, step], "rank": rank}
            | {"step": None if row["operation"] in TRANSFERS else step}
            for (process, rank, step, _), row in self._timeouts.items()
        ]
        self._source.add(COLLECTIVES, pl.DataFrame(rows, COLLECTIVES.recorded_schema))
        self._source.add(COMMUNICATOR_CHANGES, pl.DataFrame(self._statuses, COMMUNICATOR_CHANGES.recorded_schema))


def _call(timeout: re.Match[str]) -> dict[str, Any]:
    operation = operation_of(timeout["name"])
    row: dict[str, Any] = {"name": timeout["name"], "operation": operation, "state": State.TIMED_OUT}
    if timeout["in"] is None or "COALESCED" in timeout["name"]:
        return row
    if operation in _SHARE:
        share, whole = int(timeout[_SHARE[operation]]), max(int(timeout["in"]), int(timeout["out"]))
        return row | {
            "count": share,
            "ranks": whole // share if share and whole > share and not whole % share else None,
        }
    if operation in (Operation.ALL_REDUCE, Operation.BROADCAST, Operation.REDUCE, *TRANSFERS):
        return row | {"count": int(timeout["in"])}
    return row
