"""Reads the agent's lines of text.

One is `hipscope PID THREAD NANOSECONDS KIND key=value ...`. Only `text`, which comes last, may hold blanks.

    mark, push, pop, begin, stop      ROCTx
    communicator          one of RCCL's, before its first use
    step, values          `record --values`: see values.py
    any other             of the process as a whole: see agent_facts.py

In the logs of hipscope 0.1.0, these lie between the runtime's lines too:

    call, made, node      a HIP call's site; the handle that it made; the arguments that it gave a graph's kernel
    enter, leave          a call of rocBLAS, rocSOLVER or hipBLASLt
    packet, ran           a dispatch on its way to the GPU; its times there
"""

from collections import defaultdict
from typing import Any

import polars as pl

from hipscope.tracer.base.numbers import decimal, hexadecimal
from hipscope.tracer.readers.agent_facts import ProcessFacts
from hipscope.tracer.readers.text.context import TextSource
from hipscope.tracer.readers.values import VALUE_KINDS, add_values
from hipscope.tracer.rocm.statuses import status_name
from hipscope.tracer.tables.agent import (
    CALL_NOTES,
    PACKET_TIMES,
    PACKETS,
    PROCESS_FACTS,
    RECORD_HEAD,
    RECORDED_GAPS,
    SITES,
)
from hipscope.tracer.tables.collectives import COMMUNICATOR_CHANGES, Change, Witness
from hipscope.tracer.tables.events import CALLS, DEVICES, MARKERS
from hipscope.tracer.tables.shows import Shows

_KIND = pl.col("kind")
_NOTES = ("call", "made", "node")
_LIBRARY = ("enter", "leave")
_MARKERS = ("mark", "push", "pop", "begin", "stop")
_WORK = (*_NOTES, *_LIBRARY, "packet")
_ORIGIN = ("id", "line", "process", "thread")
_DOMAINS = {"rocblas": "rocblas", "rocsolver": "rocsolver", "hipblas": "hipblaslt"}  # by how a name begins
_Row = dict[str, Any]


def _field(key: str) -> pl.Expr:
    return pl.col("fields").str.splitn(f" {key}=", 2).struct[1].str.splitn(" ", 2).struct[0]


def _address(key: str) -> pl.Expr:
    return hexadecimal(_field(key))


class AgentReader:
    signature = rf"{RECORD_HEAD}[a-z]+(?: |$)"

    def __init__(self, source: TextSource) -> None:
        self._source = source
        self._facts: defaultdict[int, ProcessFacts] = defaultdict(ProcessFacts)
        self._open_calls: defaultdict[tuple[int, int], list[_Row]] = defaultdict(list)
        self._pushed: defaultdict[tuple[int, int], list[_Row]] = defaultdict(list)
        self._begun: dict[tuple[int, int], _Row] = {}

    def read(self, lines: pl.DataFrame) -> pl.DataFrame:
        is_record = lines["text"].str.contains(self.signature) & ~lines["torn"]
        parts = pl.col("text").str.splitn(" ", 6).struct.rename_fields(["_", "pid", "thread", "time", "kind", "fields"])
        records = (
            lines.filter(is_record)
            .select("id", "line", "process", parts.struct.unnest())
            .with_columns(hexadecimal(pl.col("thread")), time=decimal(pl.col("time")), fields=" " + pl.col("fields"))
        )
        self._add_notes(records.filter(_KIND.is_in(_NOTES)))
        self._add_packets(records)
        self._add_library_calls(records.filter(_KIND.is_in(_LIBRARY)))
        self._add_markers(records.filter(_KIND.is_in(_MARKERS)))
        self._source.add(RECORDED_GAPS, records.filter(_KIND.is_in(("resume", "unseen"))))
        self._add_communicators(records.filter(kind="communicator"))
        add_values(self._source, records.filter(_KIND.is_in(VALUE_KINDS)))
        self._note_facts(records)
        return lines.filter(~is_record)

    def _add_notes(self, records: pl.DataFrame) -> None:
        notes = records.select(
            *_ORIGIN,
            "kind",
            name=_field("name"),
            at=_address("at"),
            handle=_address("handle").replace(0, None),
            symbol=_field("symbol").replace("", None),
            args=_field("args"),
        )
        self._source.add(CALL_NOTES, notes)

    def _add_packets(self, records: pl.DataFrame) -> None:
        number = decimal(_field("number"))
        packets = records.filter(kind="packet").select(
            *_ORIGIN, number=number, queue=_address("queue"), kernarg_address=_address("address"), args=_field("args")
        )
        self._source.add(PACKETS, packets)
        times = {f"{edge}_ns": decimal(_field(edge)) for edge in ("start", "end")}
        self._source.add(PACKET_TIMES, records.filter(kind="ran").select("process", number=number, **times))

    def _add_communicators(self, records: pl.DataFrame) -> None:
        rows = records.select(
            *_ORIGIN,
            *(decimal(_field(name)).alias(name) for name in ("rank", "ranks", "device")),
            change=pl.lit(Change.JOINED.value),
            witness=pl.lit(Witness.RECORDING.value),
            communicator=_field("name").replace("0", None),
            handle=_address("handle"),
            lacks_start=_field("lacks_start") == "1",
        )
        self._source.add(COMMUNICATOR_CHANGES, rows)

    def _add_library_calls(self, records: pl.DataFrame) -> None:
        rows = records.select(
            *_ORIGIN,
            "kind",
            start_ns="time",
            depth=decimal(_field("depth")).fill_null(0).clip(0),
            name=_field("name"),
            domain=_field("name").str.extract(f"^({'|'.join(_DOMAINS)})").replace_strict(_DOMAINS, default=None),
            at=_address("at"),
            handle_address=_address("handle"),
            stream_address=_address("stream"),
            dst=_address("workspace"),
            size_bytes=decimal(_field("bytes")),
            code=decimal(_field("status")),
        )
        done: list[_Row] = []
        for row in rows.iter_rows(named=True):
            calls = self._open_calls[row["process"], row["thread"]]
            if row["kind"] == "leave" and row["depth"] < len(calls):
                _note_return(calls[row["depth"]], row)
            done += calls[row["depth"] :]
            del calls[row["depth"] :]
            if row["kind"] == "enter" and row["domain"]:
                calls.append(row | {"parent": calls[-1]["id"], "at": calls[-1]["at"]} if calls else row)
        self._add_calls(done)

    def _add_calls(self, rows: list[_Row]) -> None:
        if not rows:
            return
        calls = pl.DataFrame(rows, {**CALLS.recorded_schema, "at": pl.Int64(), "kind": pl.String()}).sort("id")
        texts = [_shown_arguments(call) for call in calls.iter_rows(named=True)]
        self._source.add(CALLS, calls.with_columns(args=pl.Series(texts, dtype=pl.String)))
        self._source.add(CALL_NOTES, calls.select(*_ORIGIN, "kind", "name", "at"))

    def _add_markers(self, records: pl.DataFrame) -> None:
        text = pl.col("fields").str.splitn(" text=", 2).struct[1]
        rows = records.select(*_ORIGIN, "kind", start_ns="time", number=decimal(_field("number")), text=text)
        done: list[_Row] = []
        for row in rows.iter_rows(named=True):
            if ended := self._marker_ended_by(row):
                done.append(ended | {"end_ns": row["start_ns"]})
        self._source.add(MARKERS, pl.DataFrame(done, MARKERS.recorded_schema))

    def _marker_ended_by(self, record: _Row) -> _Row | None:
        """A record that starts a range is kept until its end. Pushed ranges nest on their thread."""
        pushed, key = self._pushed[record["process"], record["thread"]], (record["process"], record["number"])
        match record["kind"]:
            case "mark":
                return record
            case "push":
                pushed.append(record)
            case "pop" if pushed:
                return pushed.pop()
            case "begin":
                self._begun[key] = record
            case "stop":
                return self._begun.pop(key, None)
        return None

    def _note_facts(self, records: pl.DataFrame) -> None:
        for process, line in records.filter(_KIND.is_in(_WORK)).group_by("process").agg(pl.max("line")).iter_rows():
            self._facts[process].last_work_line = line
        rare = records.filter(~_KIND.is_in((*_WORK, *_MARKERS, *VALUE_KINDS, "ran")))
        for process, line, pid, kind, fields in rare.select("process", "line", "pid", "kind", "fields").iter_rows():
            self._facts[process].note(line, pid, kind, fields or "")

    def finish(self) -> None:
        self._add_calls([call for calls in self._open_calls.values() for call in calls])
        unended = [*self._begun.values(), *(row for rows in self._pushed.values() for row in rows)]
        self._source.add(MARKERS, pl.DataFrame(unended, MARKERS.recorded_schema))
        for process, facts in self._facts.items():
            for table, rows in ((PROCESS_FACTS, [facts.row()]), (SITES, facts.sites()), (DEVICES, facts.devices)):
                self._source.add(table, pl.DataFrame(rows, table.recorded_schema).with_columns(process=process))
            self._source.about.damage += dict.fromkeys(facts.damage)
            self._source.declare([process], Shows.ERRORS | Shows.ENDING | Shows.UNEDITED)


def _shown_arguments(call: _Row) -> str:
    shown = {"handle": call["handle_address"], "stream": call["stream_address"], "workspace": call["dst"]}
    return ", ".join(f"{key}={address:#x}" for key, address in shown.items() if address)


def _note_return(call: _Row, leave: _Row) -> None:
    call |= {
        "end_id": leave["id"],
        "end_line": leave["line"],
        "end_ns": leave["start_ns"],
        "status": status_name(call["domain"], leave["code"]),
    }
    if leave["handle_address"] is not None:
        call["created"] = call["handle_address"] = leave["handle_address"]
