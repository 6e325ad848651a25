"""What any profiler says of a run, before its records are numbered and tied to each other."""

from dataclasses import dataclass, field
from enum import Enum, auto

import polars as pl

from hipscope.tracer.base.numbers import workgroups
from hipscope.tracer.readers.profilers.frames import columns
from hipscope.tracer.storage.part import Part, Source

COPY_KINDS = {0: "HostToHost", 1: "HostToDevice", 2: "DeviceToHost", 3: "DeviceToDevice", 4: "Default"}


class RecordKind(Enum):
    CALLS = auto()
    KERNELS = auto()
    COPIES = auto()
    MEMORY = auto()
    MARKERS = auto()
    DEVICES = auto()


_RECORD = "source line pid thread correlation start_ns end_ns"
# Work is tied to its call by `correlation`, or else by `thread` and `issued_ns`, a host time within the call.
# `sequence` rises in issue order. `agent` and `stream` are the profiler's own ids.
_WORK = f"{_RECORD} issued_ns sequence agent stream"
_SCHEMAS = {
    RecordKind.CALLS: columns(_RECORD, "domain name args status"),
    RecordKind.KERNELS: columns(
        f"{_WORK} queue groups_x groups_y groups_z block_x block_y block_z shared_bytes scratch_bytes", "symbol"
    ),
    RecordKind.COPIES: columns(f"{_WORK} dst src size_bytes", "direction"),
    RecordKind.MEMORY: columns(f"{_WORK} address size_bytes", "action"),
    RecordKind.MARKERS: columns(_RECORD, "text"),
    RecordKind.DEVICES: columns(
        "source line agent compute_units memory_bytes max_threads_per_block max_shared_bytes", "arch name"
    ),
}


@dataclass
class Profile:
    part: Part
    source: int = 0
    """Where the records now being added come from."""
    pid: int | None = None
    """For records that state none."""
    rank: int | None = None
    hip_version: str | None = None
    numbers_hip_streams: bool = False
    """Stream 0 is the null stream and the others are unique in the process, as in rocprofiler-sdk."""
    names_stream_handles: bool = True
    """A `stream` argument is the handle. rocprof v1 puts a number of its own there."""
    shows_results: bool = False
    """`hipMalloc`'s `ptr` is the allocation, and not the variable that receives it."""
    _batches: dict[RecordKind, list[pl.DataFrame]] = field(default_factory=dict)

    @property
    def about(self) -> Source:
        return self.part.sources[self.source]

    def note(self, damage: str) -> None:
        if damage not in self.about.damage:
            self.about.damage.append(damage)

    def refuse(self, reason: str) -> None:
        self.about.recognised = False
        self.note(reason)

    def add(self, kind: RecordKind, rows: pl.DataFrame) -> None:
        """Takes the columns of `_SCHEMAS[kind]` that `rows` has. A grid may be given in work-items, as `items_x`."""
        if rows.is_empty():
            return
        given = {name: pl.col(name) for name in rows.columns} | {"source": pl.lit(self.source)}
        for axis in "xyz":
            if {f"items_{axis}", f"block_{axis}"} <= given.keys():
                given[f"groups_{axis}"] = workgroups(pl.col(f"items_{axis}"), pl.col(f"block_{axis}"))
        if "symbol" in given:  # so that equal names, of up to 5 KB each, share their memory
            names = pl.Series(rows["symbol"].drop_nulls().unique().to_list(), dtype=pl.String)
            given["symbol"] = pl.col("symbol").replace_strict(names, names, default=None, return_dtype=pl.String)
        typed = {name: given.get(name, pl.lit(None)).cast(dtype) for name, dtype in _SCHEMAS[kind].items()}
        self._batches.setdefault(kind, []).append(rows.with_columns(**typed)[list(typed)])

    def add_regions(self, rows: pl.DataFrame) -> None:
        """Calls and markers, told apart by a `domain` such as `HIP_RUNTIME_API_EXT`."""
        family = pl.col("domain").str.to_lowercase().str.extract(r"^(hip|hsa|rccl|marker|roctx)")
        rows = rows.with_columns(domain=family).drop_nulls("name")
        is_marker = pl.col("domain").is_in(["marker", "roctx"])
        self.add(RecordKind.MARKERS, rows.filter(is_marker).with_columns(text="name"))
        self.add(RecordKind.CALLS, rows.filter(~is_marker))
        self.about.unknown += rows["domain"].null_count()

    def has(self, kind: RecordKind) -> bool:
        return kind in self._batches

    def take(self, kind: RecordKind) -> pl.DataFrame:
        batches = self._batches.pop(kind, None)
        return pl.concat(batches) if batches else pl.DataFrame(schema=_SCHEMAS[kind])


def direction(text: pl.Expr) -> pl.Expr:
    """From `MEMORY_COPY_HOST_TO_DEVICE`, `CopyHostToDevice`, `Memcpy HtoD`, `FillBuffer` and the like."""
    plain = text.str.to_uppercase().str.replace_many(["_", "HOST", "DEVICE"], ["", "H", "D"])
    sides = plain.str.extract(r"([HD]TO[HD])").str.replace("TO", "to")
    return pl.when(plain.str.contains("^FILL|^MEMSET")).then(pl.lit("fill")).otherwise(sides)


def memory_action(operation: pl.Expr) -> pl.Expr:
    """Null for scratch memory and for virtual memory handles, which are not addresses."""
    plain = operation.str.to_uppercase().str.strip_prefix("MEMORY_ALLOCATION_")
    return plain.replace_strict({"ALLOCATE": "allocate", "ALLOC": "allocate", "FREE": "free"}, default=None)


def add_operations(profile: Profile, rows: pl.DataFrame, *, with_kernels: bool = True) -> None:
    """roctracer's GPU records, which rpd and rocprof v2 pass on. `operation` says what each is."""
    operation = pl.col("operation")
    is_kernel = operation.str.contains("(?i)^(?:KernelExecution|Task)") & (pl.col("symbol") != "")
    if with_kernels:
        profile.add(RecordKind.KERNELS, rows.filter(is_kernel))
    copies = rows.filter(operation.str.contains("(?i)^(?:Copy|Fill)"))
    profile.add(RecordKind.COPIES, copies.with_columns(direction=direction(operation)))


def on_gpu_side(copies: pl.DataFrame) -> pl.DataFrame:
    if not {"src_agent", "dst_agent"} <= set(copies.columns):
        return copies
    way = pl.col("direction")
    return copies.with_columns(agent=pl.when(way == "HtoD").then("dst_agent").when(way != "HtoH").then("src_agent"))
