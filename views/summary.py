"""A run's summary, for scripts and for people: a few narrow tables, each with its long text last."""

import textwrap
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import polars as pl

from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.objects import naming
from hipscope.tracer.rocm.kernel_labels import kernel_labels
from hipscope.tracer.summary.overview import Summary
from hipscope.views.reports.json import dumped
from hipscope.views.terminal import styled, terminal_width
from hipscope.views.text import printable
from hipscope.views.text_table import table_lines

SCHEMA = 1
_NARROWEST, _WIDEST = 60, 160
_WIDE = 110
_MOST_ROWS = 15
_MOST_KERNELS_WITH_GRIDS = 8
_MOST_GRIDS = 3
_MOST_OTHER_FILES = 3
_MOST_UNKNOWN_LINES = 5
_UNKNOWN = "-"

_Cell = Callable[[Row], str]
_Columns = dict[str, _Cell]
"""By heading, as `table_lines` takes it."""


def as_json(summary: Summary) -> str:
    """Keys are only ever added."""
    return dumped({"schema": SCHEMA, **summary.as_dict()})


def as_text(summary: Summary) -> str:
    page = _Page(summary, terminal_width(_NARROWEST, _WIDEST))
    sections = (
        *(page.inputs, page.processes, page.devices, page.kernels, page.grids, page.callers, page.gemms, page.streams),
        *(page.host_waits, page.copies, page.collectives, page.memory, page.holders, page.not_understood),
    )
    return "\n\n".join(filter(None, (section() for section in sections)))


def _cell(key: str, spell: Callable[[Any], str] = "{:,}".format) -> _Cell:
    return lambda row: _UNKNOWN if row[key] is None else spell(row[key])


def _time(key: str) -> _Cell:
    return _cell(key, naming.duration)


def _size(key: str) -> _Cell:
    return _cell(key, _bytes)


def _bytes(size_bytes: int) -> str:
    return f"{size_bytes / 1024:,.0f} KiB" if 10_000 <= size_bytes < 1 << 20 else naming.size(size_bytes)


def _busy_share(row: Row) -> str:
    span_ns = (row["busy_ns"] or 0) + (row["idle_ns"] or 0)
    return f"{row['busy_ns'] / span_ns:.0%}" if span_ns else _UNKNOWN


_BUSY: _Columns = {"busy": _time("busy_ns"), "idle": _time("idle_ns"), "busy %": _busy_share}


def _grid(grid: Row) -> str:
    """Some profilers give only the product of the axes."""
    groups, block = ([size for size in grid[key] if size is not None] or [None] for key in ("groups", "block"))
    return f"{naming.dim3(groups)} of {naming.dim3(block)}"


def _stream(row: Row) -> str:
    if row["stream"] is None:
        queue = row["queue"]
        return "unknown" if queue is None else f"queue {queue if 0 <= queue < 1 << 16 else naming.address(queue)}"
    return f"stream {row['stream']}" + ("" if row["kind"] in (None, "unknown") else f" ({row['kind']})")


def _file_name(file: str) -> str:
    return PurePath(file).name


class _Page:
    def __init__(self, summary: Summary, width: int) -> None:
        self._summary, self._width = summary, width
        labels = kernel_labels(summary.kernels["kernel"].drop_nulls())
        self._kernel: _Cell = lambda row: labels.get(row["kernel"]) or naming.kernel(row["kernel"])
        self._process: _Columns = {"process": _cell("process")} if len(summary.processes) > 1 else {}

    def inputs(self) -> str:
        columns = {"<format": _cell("format", str), "<file": _cell("file", str)}
        return self._table("Inputs", self._summary.sources.filter("recognised"), columns)

    def processes(self) -> str:
        is_seen = pl.any_horizontal(pl.col("calls", "kernels") > 0, pl.col("pid", "rank", "log_level").is_not_null())
        columns = {
            **self._process,
            **{key: _cell(key, str) for key in ("pid", "rank")},
            "log level": _cell("log_level"),
            "HIP calls": _cell("calls"),
            "kernels": _cell("kernels"),
            "<HIP": _cell("hip_version", str),
            "<ROCm": _cell("rocm", str),
        }
        return self._table("Processes", self._summary.processes.filter(is_seen), columns)

    def devices(self) -> str:
        devices = self._summary.devices
        used = devices.drop_nulls("kernels")
        shown = used if len(used) else devices.unique(["arch", "name"], keep="first", maintain_order=True)
        columns = {
            **self._process,
            "GPU": _cell("device"),
            **_BUSY,
            "CUs": _cell("compute_units"),
            "memory": _size("memory_bytes"),
            "<target": _cell("arch", str),
            "<name": _cell("name", str),
        }
        others = len(devices) - len(shown)
        return self._table(
            "Devices", shown, columns, f"{others:,} more, on which no kernel is known." if others else ""
        )

    def kernels(self) -> str:
        kernels = self._summary.kernels
        total_ns, count, timed = (int(kernels[key].sum()) for key in ("total_ns", "count", "timed"))
        title = f"Kernels: {naming.counted(count, 'launch', 'launches')} of {naming.counted(len(kernels), 'kernel')}"
        columns = {
            "count": _cell("count"),
            "total": _time("total_ns"),
            "share": _cell("total_ns", lambda own_ns: f"{own_ns / max(total_ns, 1):.0%}"),
            **{
                key: _time(f"{key}_ns")
                for key in (("p50", "p90", "p99", "max") if self._width >= _WIDE else ("p50", "p99"))
            },
            "<kernel": self._kernel,
        }
        if not timed:
            note = "The input has no GPU times. Add the output of `rocprofv3 --kernel-trace` from the same run."
            return self._table(title, kernels, columns, note)
        note = f"{count - timed:,} of the launches have no GPU time." if timed < count else ""
        return self._table(f"{title}, {naming.duration(total_ns)} in all", kernels, columns, note)

    def grids(self) -> str:
        rows = [
            {"kernel": kernel, "first": not place, "grid": _grid(grid), "count": grid["count"], "distinct": distinct}
            for kernel, distinct, grids in self._summary.kernels.select("kernel", "distinct_grids", "grids")
            .head(_MOST_KERNELS_WITH_GRIDS)
            .iter_rows()
            for place, grid in enumerate(grids[:_MOST_GRIDS])
        ]
        columns: _Columns = {
            "grids": lambda row: f"{row['distinct']:,}" if row["first"] else "",
            "count": _cell("count"),
            "<workgroups of work-items": _cell("grid", str),
            "<kernel": lambda row: self._kernel(row) if row["first"] else "",
        }
        return self._table("Commonest grids of the first kernels", pl.DataFrame(rows), columns, most=len(rows))

    def callers(self) -> str:
        totals = {"count": _cell("count"), "total": _time("total_ns")}
        summary = self._summary
        tables = (
            self._table("Kernels by line", summary.lines, {**totals, "<line": _cell("site", naming.short_site)}),
            self._table("Kernels by operator", summary.operators, {**totals, "<operator": _cell("operator", str)}),
            self._table(
                "Kernels by range", summary.ranges, {**totals, "ranges": _cell("ranges"), "<name": _cell("range", str)}
            ),
        )
        return "\n\n".join(filter(None, tables))

    def gemms(self) -> str:
        columns: _Columns = {
            "count": _cell("count"),
            "total": _time("total_ns"),
            "TFLOP/s": _cell("tflops", lambda rate: f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"),
            "<M×N×K": lambda row: _UNKNOWN if row["m"] is None else naming.dim3([row["m"], row["n"], row["k"]]),
            "batch": _cell("batch", lambda batch: f"{batch:,}" if batch != 1 else _UNKNOWN),
            "<op": _cell("transposes", str),
            "<types": _cell("types", str),
            "<tile": _cell("tile", str),
            "split": _cell("split_k", lambda slices: str(slices) if slices > 1 else _UNKNOWN),
        }
        if self._width >= _WIDE:
            columns["<kernel"] = lambda row: self._kernel(row) if row["kernel"] else _UNKNOWN
        gemms = self._summary.gemms
        note = "For the sizes, add a log of the same run with AMD_LOG_LEVEL=5 TENSILE_DB=0x40."
        return self._table("GEMMs", gemms, columns, note if gemms["k"].has_nulls() else "")

    def streams(self) -> str:
        rows = self._summary.streams
        if len(rows) > _MOST_ROWS:
            rows = rows.sort("busy_ns", "kernels", descending=True, nulls_last=True, maintain_order=True)
        columns = {**self._process, "GPU": _cell("device"), "kernels": _cell("kernels"), "copies": _cell("copies")}
        columns |= {**_BUSY, "<stream": _stream}
        return self._table("Streams", rows, columns)

    def host_waits(self) -> str:
        waits = self._summary.host_waits
        total = f": {naming.duration(int(waits['total_ns'].sum()))}" if waits["total_ns"].count() else ""
        columns = {
            "count": _cell("count"),
            "total": _time("total_ns"),
            "max": _time("max_ns"),
            "<call": _cell("call", str),
        }
        return self._table(f"Host time in calls that wait{total}", waits, columns)

    def copies(self) -> str:
        def partial(key: str, known: str, spell: Callable[[Any], str]) -> _Cell:
            return lambda row: ("≥ " if 0 < row[known] < row["count"] else "") + _cell(key, spell)(row)

        columns: _Columns = {
            "count": _cell("count"),
            "size": partial("size_bytes", "sized", _bytes),
            "GPU time": partial("total_ns", "timed", naming.duration),
            "GB/s": _cell("bytes_per_second", lambda rate: f"{rate / 1e9:,.2f}"),
            "<direction": lambda row: row["direction"] or "unknown",
        }
        return self._table("Copies and fills", self._summary.copies, columns)

    def collectives(self) -> str:
        columns = {
            "count": _cell("count"),
            "in all": _size("total_bytes"),
            "each": _size("size_bytes"),
            "elements": _cell("elements"),
            "<type": _cell("datatype", str),
            "ranks": _cell("ranks"),
            "<operation": _cell("operation", str),
        }
        return self._table("Collectives, over all ranks", self._summary.collectives, columns)

    def memory(self) -> str:
        memory = self._summary.memory
        columns: _Columns = {
            **self._process,
            "buffers": _cell("allocations"),
            "in all": _size("allocated_bytes"),
            "peak": _size("peak_bytes"),
            "unfreed" if memory["caveat"].count() else "leaked": lambda row: (
                f"{_size('unfreed_bytes')(row)} in {row['unfreed']:,}" if row["unfreed"] else _cell("unfreed")(row)
            ),
            "reserved but free": _size("reserved_free_bytes"),
            "<memory": _cell("kind", str),
        }
        return self._table("Memory", memory, columns, *memory["caveat"].drop_nulls().unique(maintain_order=True))

    def holders(self) -> str:
        columns = {**self._process, "buffers": _cell("buffers"), "size": _size("size_bytes")}
        columns["<line"] = _cell("site", naming.short_site)
        return self._table("Device memory by line, at its fullest", self._summary.holders, columns)

    def not_understood(self) -> str:
        sources = self._summary.sources
        notes = [f"{file}: {damage}" for file, damage in sources.select("file", "damage").drop_nulls().iter_rows()]
        if passed := [*map(_file_name, sources.filter(~pl.col("recognised"), pl.col("damage").is_null())["file"])]:
            named, others = passed[:_MOST_OTHER_FILES], passed[_MOST_OTHER_FILES:]
            more = f" and {len(others):,} more" if others else ""
            notes.append(f"Nothing from ROCm in {', '.join(named)}{more}.")
        unknown = int(sources.filter("recognised")["unknown"].sum())
        if not (unknown or notes):
            return ""
        title = "Not understood" + (
            f": {naming.counted(unknown, 'line or record', 'lines or records')}" if unknown else ""
        )
        columns = {
            "count": _cell("count"),
            "<first at": lambda row: f"{_file_name(row['file'])}:{row['line']}",
            "<text (may be the program's own)": _cell("text", str),
        }
        table = self._table(title, self._summary.not_understood.head(_MOST_UNKNOWN_LINES), columns, *notes)
        return table or "\n".join([_heading(title), *map(self._note, notes)])

    def _table(self, title: str, rows: pl.DataFrame, columns: _Columns, *notes: str, most: int = _MOST_ROWS) -> str:
        """Leaves out the columns in which nothing is known."""
        if rows.is_empty():
            return ""
        shown = rows.head(most).to_dicts()
        cells = {heading: [printable(spell(row)) for row in shown] for heading, spell in columns.items()}
        cells = {heading: texts for heading, texts in cells.items() if set(texts) != {_UNKNOWN}}
        if len(rows) > most:
            notes = (f"{len(rows) - most:,} more with --format json.", *notes)
        headings, *lines = table_lines(cells, self._width)
        return "\n".join([_heading(title), styled(headings, dim=True), *lines, *map(self._note, filter(None, notes))])

    def _note(self, text: str) -> str:
        return textwrap.fill(
            printable(text), self._width, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
        )


def _heading(title: str) -> str:
    return styled(title, bold=True)
