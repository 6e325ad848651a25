"""Reads a set of CSV files from rocprofv3, rocprof v2 or rocprof v1."""

import re
from pathlib import PurePath

import polars as pl

from hipscope.tracer.readers.inputs import Input, Progress
from hipscope.tracer.readers.profilers.assemble import assemble
from hipscope.tracer.readers.profilers.csv_header import CsvContent, Header, find_header, head_text
from hipscope.tracer.readers.profilers.csv_rows import read_rows
from hipscope.tracer.readers.profilers.profile import (
    Profile,
    RecordKind,
    add_operations,
    direction,
    memory_action,
    on_gpu_side,
)
from hipscope.tracer.storage.part import Part

_PID_IN_NAME = re.compile(r"(\d{2,7})_(?:kernel_trace|counter_collection|memory_)")
# Agents come first, as the others refer to them. Counters and operations repeat the kernels, so they come last.
_ORDER = (
    CsvContent.AGENTS,
    CsvContent.KERNELS,
    CsvContent.CALLS,
    CsvContent.COPIES,
    CsvContent.MEMORY,
    CsvContent.COUNTERS,
    CsvContent.OPERATIONS,
)
_NO_TRACE = (
    "It {}, with no kernel or call in it. Give the trace of the same run: "
    "*_kernel_trace.csv, *_results.db or *_results.json from `rocprofv3 --kernel-trace --hip-runtime-trace`, "
    "or results.csv or results.json from rocprof."
)
_HOLDS = {
    CsvContent.STATISTICS: "is a profiler's summary of totals",
    CsvContent.AGENTS: "is a profiler's list of devices",
    CsvContent.SCRATCH: "is a trace of scratch memory",
}


def read(inputs: tuple[Input, ...], part: Part, progress: Progress, *, beside_trace: bool) -> None:
    files = [(file, header) for file in inputs if (header := find_header(head_text(file.head)))]
    files.sort(key=lambda found: _ORDER.index(found[1].rows) if found[1].rows in _ORDER else len(_ORDER))
    profile = Profile(part, numbers_hip_streams=True)
    reader = _SetReader(profile)
    for file, header in files:
        is_read = header.rows in _ORDER
        profile.source = part.add_source(file.name, f"{header.tool} CSV", has_lines=is_read)
        if pid := _PID_IN_NAME.match(PurePath(file.name).name):
            profile.pid = int(pid[1])
        if header.rows is CsvContent.INCOMPLETE:
            profile.refuse(
                "It has a profiler's columns, but not those of a kernel trace (Kernel_Name), an API trace (Domain, "
                "Function) or a copy trace (Direction). Give the file as the profiler wrote it."
            )
        elif not header.rows.is_trace and not beside_trace:
            profile.refuse(_NO_TRACE.format(_HOLDS[header.rows]))
        if is_read:
            reader.read(file, header, progress)
    if any(header.rows.is_trace for _, header in files):
        assemble(profile)


class _SetReader:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._gpus: list[int] = []

    def read(self, file: Input, header: Header, progress: Progress) -> None:
        profile = self._profile
        repeats_kernels = profile.has(RecordKind.KERNELS)
        counted = []
        if header.rows is CsvContent.KERNELS and (lacking := _lacking(header)):
            profile.note(f"It has no column for {lacking}.")
        for rows in read_rows(file, header, profile, progress):
            rows = self._with_agents(rows)
            match header.rows:
                case CsvContent.AGENTS:
                    self._add_agents(rows)
                case CsvContent.KERNELS:
                    profile.add(RecordKind.KERNELS, rows)
                case CsvContent.CALLS:
                    profile.add_regions(rows)
                case CsvContent.COPIES:
                    profile.add(
                        RecordKind.COPIES, on_gpu_side(rows.with_columns(direction=direction(pl.col("direction"))))
                    )
                case CsvContent.MEMORY:
                    rows = rows.with_columns(action=memory_action(pl.col("operation")))
                    profile.add(RecordKind.MEMORY, rows.drop_nulls("action"))
                case CsvContent.OPERATIONS:
                    named = rows if "symbol" in rows.columns else rows.with_columns(symbol=pl.lit(None, pl.String))
                    add_operations(profile, named, with_kernels=not repeats_kernels)
                case CsvContent.COUNTERS if not repeats_kernels:
                    counted.append(_one_per_dispatch(rows))
        if counted:
            profile.add(RecordKind.KERNELS, _one_per_dispatch(pl.concat(counted)))

    def _add_agents(self, rows: pl.DataFrame) -> None:
        gpus = rows.filter(pl.col("agenttype").str.to_uppercase() == "GPU").drop_nulls("node").sort("node")
        self._gpus += gpus["node"].to_list()
        gpus = gpus.rename({"name": "arch", "product": "name"}, strict=False).with_columns(agent="node")
        if "lds_kib" in gpus.columns:
            gpus = gpus.with_columns(max_shared_bytes=pl.col("lds_kib") * 1024)
        self._profile.add(RecordKind.DEVICES, gpus)

    def _with_agents(self, rows: pl.DataFrame) -> pl.DataFrame:
        """`GPU 1` counts GPUs alone, whereas `Agent 1` counts CPUs too."""
        for name in {"agent", "src_agent", "dst_agent"} & set(rows.columns):
            kind, number = pl.col(f"{name}_type"), pl.col(name)
            nth_gpu = number.replace(dict(enumerate(self._gpus)))
            agent = pl.when(kind == "GPU").then(nth_gpu).when(kind.is_null()).then(number)
            rows = rows.with_columns(agent.alias(name))
        return rows


def _lacking(header: Header) -> str:
    needs = {"the start": "start_ns", "the end": "end_ns", "the grid": "items_x", "the workgroup": "block_x"}
    return ", ".join(what for what, column in needs.items() if column not in header.columns)


def _one_per_dispatch(counters: pl.DataFrame) -> pl.DataFrame:
    key = [name for name in ("pid", "sequence", "start_ns") if name in counters.columns]
    return counters.unique(key, keep="first", maintain_order=True)
