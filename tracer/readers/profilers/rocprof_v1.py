"""rocprof v1's results.json and results.db, which hold the same records under the same names."""

import re
from collections import defaultdict
from typing import Any

import polars as pl

from hipscope.tracer.readers.profilers.database import Database
from hipscope.tracer.readers.profilers.frames import Batches, columns, frame, integer
from hipscope.tracer.readers.profilers.profile import COPY_KINDS, Profile, RecordKind, direction

_INTEGERS = {
    "start_ns": "BeginNs",
    "end_ns": "EndNs",
    "issued_ns": "DispatchNs",
    "pid": "pid",
    "thread": "tid",
    "correlation": "Index",
    "agent": "dev-id",
    "gpu": "gpu-id",
    "queue": "queue-id",
    "stream": "stream-id",
    "items_x": "grd",
    "block_x": "wgr",
    "shared_bytes": "lds",
    "scratch_bytes": "scr",
}
_TEXTS = {"name": "Name", "symbol": "KernelName", "args": "args"}
_KEYS = [*_INTEGERS.values(), *_TEXTS.values()]
TABLES = ("HIP", "HSA", "OPS", "COPY", "KERN")
_KINDS = {f"kind({number})": f"kind({name})" for number, name in COPY_KINDS.items()}
# The names of GPU records that are not kernels.
_OPERATIONS = r"^(?:Copy\w+|Fill(?:Buffer|Image)|async-copy|Marker|Barrier|<.*>)$"


def read_database(database: Database, profile: Profile) -> None:
    profile.about.format = "rocprof v1 database"
    rows = pl.concat(database.read(table, _INTEGERS, _TEXTS) for table in TABLES)
    # Only HIP calls and their GPU records share an `Index`.
    is_shared = pl.col("name").str.starts_with("hsa_").not_() & (pl.col("name") != "async-copy")
    _add(profile, rows.with_columns(correlation=pl.when(is_shared).then("correlation")))


class V1Events:
    def __init__(self) -> None:
        self.is_used = False
        self._rows = Batches(columns(" ".join(_INTEGERS), " ".join(_TEXTS)) | columns("track lane at_us"))
        self._flows = {phase: Batches(columns("flow track lane at_us")) for phase in "st"}

    def take(self, event: dict[str, Any]) -> None:
        if event.get("cat") == "DataFlow":
            self._flows[event["ph"]].append((event["id"], event["pid"], event["tid"], event["ts"]))
        elif event.get("ph") == "X" and "BeginNs" in (args := event.get("args") or {}):
            self._rows.append((*map(args.get, _KEYS), event["pid"], event["tid"], event["ts"]))
            self.is_used = True

    def finish(self, profile: Profile, rocminfo: Any) -> None:
        """A flow leads from a moment within the call to the start of its GPU record."""
        place = ["track", "lane", "at_us"]
        begun = self._flows["s"].frame().select("flow", flow_ns=pl.col("at_us") * 1000 + 999)
        flows = self._flows["t"].frame().join(begun.unique("flow"), on="flow").unique(place)
        rows = self._rows.frame().join(flows, on=place, how="left", maintain_order="left")
        _add(profile, rows.with_columns(issued_ns=pl.coalesce("issued_ns", "flow_ns")))
        if isinstance(rocminfo, dict):
            profile.add(RecordKind.DEVICES, _devices(rocminfo))


def _add(profile: Profile, rows: pl.DataFrame) -> None:
    profile.names_stream_handles, profile.shows_results = False, True
    name = pl.col("name")
    rows = rows.with_columns(agent=pl.coalesce("agent", "gpu"))
    is_call = pl.col("agent").is_null() & name.str.contains("^(?:_*hip|hsa_)").fill_null(False)
    profile.add_regions(
        rows.filter(is_call).with_columns(
            domain=name.str.strip_chars_start("_"),
            args=pl.col("args").str.replace(r"(?s)^\( ?(.*)\)(?: = \S+)?\s*$", "$1").str.replace_many(_KINDS),
        )
    )
    others = rows.filter(~is_call)
    is_operation, is_on_gpu = name.str.contains(_OPERATIONS), pl.col("agent").is_not_null()
    copies = others.filter(is_operation, name.str.contains("^(?:Copy|Fill|async-copy)"))
    profile.add(RecordKind.COPIES, copies.with_columns(direction=direction(name)))
    # With both HIP and HSA tracing a kernel can be there twice, and the HIP record has its stream.
    traced = others.filter(~is_operation, is_on_gpu, pl.col("symbol").is_null())
    profile.add(
        RecordKind.KERNELS, others.drop_nulls("symbol") if traced.is_empty() else traced.with_columns(symbol=name)
    )
    profile.add(RecordKind.MARKERS, others.filter(~is_operation, ~is_on_gpu).with_columns(text=name))


def _devices(rocminfo: dict[str, Any]) -> pl.DataFrame:
    agents: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in rocminfo.items():
        if found := re.fullmatch(r"Agent(\d+)\.(\w+)", key):
            agents[found[1]][found[2]] = value
    rows = [
        (agent.get("Node"), agent.get("ComputeUnit"), agent.get("Name"), agent.get("MarketingName") or None)
        for agent in agents.values()
        if agent.get("DeviceType") == "GPU" and integer(agent.get("Node")) is not None
    ]
    return frame(rows, columns("agent compute_units", "arch name"))
