"""Shows a recording's records as lines. Its stored text has blank lines for them, which are filled from its tables."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from hipscope.tracer.storage.lines import Frame, LineStore
from hipscope.tracer.storage.part import Part, Source
from hipscope.tracer.tables.events import CALLS, DISPATCHES, GRAPH_NODES, KERNEL_ARGS, MEMORY_EVENTS, STACKS
from hipscope.tracer.tables.host import TOUCHES, Way
from hipscope.tracer.tables.schema import BLOCK, GROUPS, Table

RECORDING = "recording"
"""The `format` of such a source."""
_PAGE_LINES = 4096
_MOST_CALLERS = 4
_STARTS = ("__libc_start_main", "__libc_start_call_main", "_start")
_LONGEST_ARGUMENT = 64
_TOUCHES = {
    Way.READS: "The host reads {at}",
    Way.WRITES: "The host writes {at}",
    Way.TESTS: "The host tests {at}",
    Way.READS_AGAIN: "The host reads {at} again",
    Way.UPDATES: "The host atomically updates {at}",
    Way.HAS_CHANGED: "The source of an upload has changed at {at}",
    Way.SENDS: "MPI reads {at}",
    Way.RECEIVES: "MPI writes {at}",
    Way.COMPLETES: "MPI completes a transfer",
    Way.WATCHES: "The host's use of pinned and managed memory is watched",
    Way.OVERLOOKS: "Some accesses are not recorded here",
}
_Row = dict[str, Any]


class RecordLines(LineStore):
    def __init__(self, text: LineStore, part: Part) -> None:
        pages = [Frame(first, 0, 0) for first in range(1, text.count + 1, _PAGE_LINES)]
        super().__init__(frames=pages, count=text.count)
        self._text, self._part = text, part
        self._spans: dict[tuple[str, str, int], tuple[int, int]] = {}

    def _unpacked(self, frame: Frame) -> bytes:
        page = range(frame.first_line, frame.first_line + _PAGE_LINES)
        lines = dict(zip(page, self._text.lines(page.start, len(page)), strict=False))
        for call in self._rows(CALLS, "line", page):
            lines[call["line"]] = self._entry(call)
        for call in self._rows(CALLS, "end_line", page):
            lines[call["end_line"]] = _return(call)
        for block in self._rows(MEMORY_EVENTS, "line", page):
            lines[block["line"]] = _block(block)
        for touch in self._rows(TOUCHES, "line", page):
            lines[touch["line"]] = _touch(touch) + self._origin(touch)
        arguments = defaultdict(list)
        for argument in self._rows(KERNEL_ARGS, "line", page):
            arguments[argument["line"]].append(_argument(argument))
        for table, word in ((DISPATCHES, "Dispatch"), (GRAPH_NODES, "Graph node")):
            for kernel in self._rows(table, "line", page):
                lines[kernel["line"]] = _kernel(word, kernel, arguments[kernel["line"]])
        return "".join(" ".join(line.split("\n")) + "\n" for line in lines.values()).encode()

    def _rows(self, table: Table, column: str, page: range) -> Iterator[_Row]:
        """Only the batches that reach into the page are read."""
        for index, batch in enumerate(self._part.batches.get(table.name, ())):
            rows = table.conform(pl.scan_ipc(batch, glob=False) if isinstance(batch, Path) else batch.lazy())
            if (key := (table.name, column, index)) not in self._spans:
                line = pl.col(column)
                self._spans[key] = rows.select(first=line.min(), last=line.max()).fill_null(0).collect().row(0)
            if self._spans[key][0] < page.stop and page.start <= self._spans[key][1]:
                yield from rows.filter(pl.col(column).is_between(page.start, page[-1])).collect().iter_rows(named=True)

    @cached_property
    def _callers(self) -> dict[int, list[tuple[str | None, str | None]]]:
        frames = defaultdict(list)
        if (stacks := self._part.scan(STACKS)) is not None:
            for stack, *frame in stacks.sort("depth").select("stack", "place", "function").collect().iter_rows():
                frames[stack].append((frame[0], frame[1]))
        return frames

    def _entry(self, call: _Row) -> str:
        return f"{call['name']} ( {'…' if call['args'] is None else call['args']} ){self._origin(call)}"

    def _origin(self, call: _Row) -> str:
        frames = self._callers.get(call["stack"], [])
        at_site = next((index for index, (place, _) in enumerate(frames) if place == call["site"]), 0)
        names = [name.partition("(")[0] for _, name in frames[at_site:][:_MOST_CALLERS] if name and name not in _STARTS]
        where = (f" at {call['site']}" if call["site"] else "") + (f" in {' < '.join(names)}" if names else "")
        return where + _thread(call)


def with_records_shown(source: Source, part: Part) -> Source:
    return (
        replace(source, lines=RecordLines(source.lines, part))
        if source.format == RECORDING and source.lines
        else source
    )


def _thread(row: _Row) -> str:
    return f" [thread {row['thread']:#x}]" if row["thread"] else ""


def _return(call: _Row) -> str:
    made = f" : {call['created'] % 2**64:#x}" if call["created"] else ""
    return f"{call['name']}: Returned {call['status']}{made}{_thread(call)}"


def _block(row: _Row) -> str:
    stream = row["stream_address"] and f"stream:{row['stream_address'] % 2**64:#x}"
    operands = (f"{row['address']:#x}", row["size_bytes"], stream, row["allocator"], row["text"])
    where = f" at {row['site']}" if row["site"] else ""
    return f"Block: {row['action']} ( {', '.join(map(str, filter(None, operands)))} ){where}{_thread(row)}"


def _touch(row: _Row) -> str:
    size = f"{row['size_bytes']} bytes at " if (row["size_bytes"] or 0) > 1 else ""
    request = f" (request {row['request']})" if row["request"] else ""
    return _TOUCHES.get(row["way"], "{at}").format(at=f"{size}{(row['address'] or 0) % 2**64:#x}") + request


def _kernel(word: str, row: _Row, arguments: list[str]) -> str:
    grid, block = (",".join(str(row[name]) for name in axes) for axes in (GROUPS, BLOCK))
    shape = f" grid={{{grid}}} block={{{block}}}" if row["groups_x"] is not None else ""
    return f"{word} {row['kernel'] or 'of an unknown kernel'}{shape} arguments=( {', '.join(arguments)} ){_thread(row)}"


def _argument(row: _Row) -> str:
    if data := str(row["data"] or ""):
        return data[:_LONGEST_ARGUMENT] + "…" * (len(data) > _LONGEST_ARGUMENT)
    return f"{(row['value'] or 0) % 2**64:#x}"
