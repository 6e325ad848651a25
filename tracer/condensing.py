"""Lets the models of a growing run go on from where they were, at a cost that does not depend on its past.

The past is condensed to what later work can refer to: streams, buffers, handles and graphs. With the latest rows added,
that is a run like any other, in which objects have the same numbers. It states a gap where the finished work was, so
the rules conclude nothing from its absence.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, count
from pathlib import Path
from typing import NamedTuple

import polars as pl

from hipscope.tracer.link.processes import link_processes
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.processes import process_table
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import Action
from hipscope.tracer.storage.part import Part
from hipscope.tracer.tables.agent import CALL_NOTES, PACKETS, RECORDED_GAPS
from hipscope.tracer.tables.collectives import COLLECTIVES
from hipscope.tracer.tables.events import CALLS, DISPATCHES, GRAPH_NODES, KERNEL_ARGS, MARKERS, MESSAGES, PROCESSES
from hipscope.tracer.tables.gemm import BLAS_LINES, TENSILE_ARGS, TENSILE_DUMPS
from hipscope.tracer.tables.host import TOUCHES
from hipscope.tracer.tables.schema import Table
from hipscope.tracer.tables.values import VALUE_STEPS

OVERLAP_IDS = 10_000
"""How much of the past stays whole, for new work to be compared with."""
_IDS_OF_A_PART = 10**9
_PASSING = (
    *(Action.LAUNCH, Action.COPY, Action.FILL, Action.OTHER_WORK, Action.LAUNCH_GRAPH, Action.HOST_FUNCTION),
    *(Action.SYNC_DEVICE, Action.SYNC_STREAM, Action.SYNC_EVENT, Action.WAIT_EVENT, Action.UNKNOWN_WAIT),
    *(Action.CREATE_EVENT, Action.RECORD_EVENT, Action.DESTROY_EVENT, Action.SET_DEVICE, Action.UNKNOWN),
)
_SETS_A_HANDLE = pl.col("name").str.contains("^(?:roc|hipblas).*(?:[Cc]reate|[Dd]estroy|_set_(?:stream|workspace))")
_WORK = (CALLS, DISPATCHES, TENSILE_DUMPS, BLAS_LINES)


class Stretch(NamedTuple):
    """The ids of one part."""

    start: int
    seam: int
    """From here on, a recent run shows the events as the whole one does."""
    end: int
    """From here on they are new."""
    stop: int


@dataclass(frozen=True)
class _Past:
    cut: int
    lasting: dict[Table, pl.DataFrame]
    settled: frozenset[Path]
    """The batches that have nothing from the cut on."""


def can_be_condensed(run: Run) -> bool:
    """Two files that tell of one process's work are paired by their order, which a cut would upset.

    A bad value is traced back through any amount of earlier work.
    """
    if any(VALUE_STEPS.name in part.batches for part in run.parts):
        return False
    numbers, processes = link_processes([part for part in run.parts if any(one.name in part.batches for one in _WORK)])
    return sum(map(len, numbers)) == len(processes) and all(part.id_limit < _IDS_OF_A_PART for part in run.parts)


class Condensed:
    def __init__(self, growing: Run) -> None:
        self.run = run = _of_parts(growing, growing.parts)
        """The same run, numbered so that no id changes when a file grows."""
        self.stretches = [
            Stretch(
                start, start + max(part.id_limit - OVERLAP_IDS // 2, 0), start + part.id_limit, start + _IDS_OF_A_PART
            )
            for start, part in zip(count(0, _IDS_OF_A_PART), growing.parts)
        ]
        self._parts, self._marks = growing.parts, _marks(run, run)
        self._pasts: list[_Past] = []

    def condense(self) -> None:
        """As slow as the run is long."""
        calls, sources = _lasting_calls(self.run), accumulate((len(part.sources) for part in self._parts), initial=0)
        mentioned = allocations(self.run).filter(pl.col("created").is_null())
        self._pasts = [
            _past(
                part,
                calls.filter(calls.is_between(own.start, own.end)) - own.start,
                mentioned.filter(source=source)["line"],
            )
            for part, own, source in zip(self._parts, self.stretches, sources, strict=False)
        ]

    def is_new(self, event: int | None) -> bool:
        return event is not None and any(own.end <= event < own.stop for own in self.stretches)

    def extended(self, newer: Run) -> Run | None:
        """The condensed past with the latest rows of `newer`. None unless the same processes have only gone on."""
        if len(newer.parts) != len(self._parts) or _marks(newer, self.run) != self._marks:
            return None
        for old, new in zip(self._parts, newer.parts, strict=True):
            if new is not old and not (_has_lines(old) and old.id_limit <= new.id_limit < _IDS_OF_A_PART):
                return None
        recent = _of_parts(newer, list(map(_recent, self._pasts, newer.parts)))
        recent.sources = newer.sources
        known, now = (process_table(run).select("source", "pid", "label") for run in (self.run, recent))
        return recent if known.equals(now) else None


def _of_parts(run: Run, parts: Sequence[Part]) -> Run:
    spaced = Run(
        [replace(part, id_limit=_IDS_OF_A_PART) for part in parts], growing=True, code_options=run.code_options
    )
    spaced.about = run.about
    spaced.keep_alive.append(run)
    return spaced


def _has_lines(part: Part) -> bool:
    return all(source.lines for source in part.sources)


def _marks(run: Run, older: Run) -> list[tuple[str, str, str]]:
    """Lines have times, so a file that was written anew differs in these. Its last lines may yet be mended."""
    counts = [source.lines.count if source.lines else 0 for source in older.sources]
    return [
        (source.file, run.line(number, 1), run.line(number, max(lines - OVERLAP_IDS, 1)))
        for number, (source, lines) in enumerate(zip(run.sources, counts, strict=False))
    ]


def _lasting_calls(run: Run) -> pl.Series:
    """A stream that needs no creation is numbered at its first use."""
    device = pl.col("device")
    switches = is_action(Action.SET_DEVICE) & device.ne_missing(device.shift().over("process", "thread"))
    is_first_use = pl.struct("process", "stream").is_first_distinct()
    is_lasting = ~is_action(*_PASSING) | pl.col("stream_capture").is_not_null() | switches | is_first_use
    return operations(run).select(pl.col("id").filter(is_lasting)).to_series()


def _past(part: Part, calls: pl.Series, mentions: pl.Series) -> _Past:
    cut = part.id_limit - OVERLAP_IDS if _has_lines(part) else 0
    if cut <= 0:
        return _Past(0, {}, frozenset())
    nodes = part.scan(GRAPH_NODES)
    node_ids = pl.Series(dtype=pl.Int64) if nodes is None else nodes.select("id").collect().to_series()
    is_lasting = {
        CALLS: pl.col("id").is_in(calls.implode()) | _SETS_A_HANDLE,
        CALL_NOTES: _SETS_A_HANDLE | (pl.col("kind") == "node"),
        BLAS_LINES: _SETS_A_HANDLE,
        KERNEL_ARGS: pl.col("launch").is_in(node_ids.implode()) | pl.col("line").is_in(mentions.implode()),
        MESSAGES: (pl.col("origin") == "rocm") | pl.col("text").str.starts_with("Pool "),
        **dict.fromkeys((DISPATCHES, PACKETS, TENSILE_DUMPS, TENSILE_ARGS, MARKERS), pl.lit(False)),
        **dict.fromkeys((COLLECTIVES, TOUCHES), pl.lit(False)),
    }
    lasting, settled = {}, set()
    for table, wanted in is_lasting.items():
        if (rows := part.scan(table)) is not None:
            lasting[table] = rows.filter(_place(table) < cut, wanted).collect()
            files = (batch for batch in part.batches[table.name] if isinstance(batch, Path))
            is_settled = (_place(table) < cut).all()
            settled |= {file for file in files if pl.scan_ipc(file, glob=False).select(is_settled).collect().item()}
    return _Past(cut, lasting, frozenset(settled))


def _place(table: Table) -> pl.Expr:
    return pl.col("id" if "id" in table.schema else "launch")


def _recent(past: _Past, part: Part) -> Part:
    open_batches = {
        name: [batch for batch in batches if not (isinstance(batch, Path) and batch in past.settled)]
        for name, batches in part.batches.items()
    }
    recent = replace(part, folder=None, batches=open_batches)
    for table, lasting in past.lasting.items():
        rows = recent.scan(table)
        recent.batches[table.name] = []
        recent.add(table, lasting)
        if rows is not None:
            recent.add(table, rows.filter(_place(table) >= past.cut).collect())
    if past.cut and (processes := part.scan(PROCESSES)) is not None:
        recent.add(RECORDED_GAPS, processes.select("process", id=pl.lit(past.cut, pl.Int64)).collect())
    return recent
