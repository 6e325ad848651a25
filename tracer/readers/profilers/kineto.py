"""PyTorch's traces. Kineto files HIP calls under `cuda_runtime`."""

from typing import Any

import polars as pl

from hipscope.tracer.readers.profilers.frames import Batches, columns, frame, integer
from hipscope.tracer.readers.profilers.profile import COPY_KINDS, Profile, RecordKind, direction
from hipscope.tracer.rocm.calls import LAUNCHES_BY_ITEMS

_SDK_KEY = "rocprofiler-sdk_version"
HEADER_KEYS = {_SDK_KEY, "baseTimeNanoseconds", "deviceProperties", "distributedInfo", "hip_runtime_version"}

_SPAN = "start_ns end_ns"
_MOST_THREADS_PER_BLOCK = 1024
_ARGUMENTS = {
    **{name: name for name in ("dst", "src", "ptr", "size", "bytes", "stream", "event")},
    **dict.fromkeys(("shared memory", "shared size"), "sharedMemBytes"),
}
_DIM3 = {"grid": "grid", "grid dim": "grid", "block": "block", "block dim": "block"}
_DEVICE_KEYS = ("numSms", "totalGlobalMem", "maxThreadsPerBlock", "sharedMemPerBlock", "name")
_NO_DIM3 = (None, None, None)

_Event = dict[str, Any]


class Kineto:
    def __init__(self, header: dict[str, Any]) -> None:
        self.is_used = False
        self._header = header
        self._calls = Batches(columns(f"{_SPAN} pid thread correlation", "name args"))
        shape = "grid_x grid_y grid_z block_x block_y block_z"
        self._kernels = Batches(columns(f"{_SPAN} agent stream correlation {shape}", "symbol"))
        self._copies = Batches(columns(f"{_SPAN} agent stream correlation size_bytes", "name"))
        self._markers = Batches(columns(f"{_SPAN} pid thread", "text"))
        self._readers = {
            **dict.fromkeys(("cuda_runtime", "cuda_driver", "hip_runtime", "Runtime"), self._call),
            **dict.fromkeys(("kernel", "Kernel"), self._kernel),
            **dict.fromkeys(("gpu_memcpy", "gpu_memset", "Memcpy", "Memset"), self._copy),
            "user_annotation": self._marker,
        }

    def take(self, event: _Event) -> bool:
        reader = self._readers.get(event.get("cat", ""))
        if reader is None or event.get("ph") != "X":
            return False
        start_ns = _nanoseconds(event["ts"])
        reader(event, event.get("args") or {}, (start_ns, start_ns + _nanoseconds(event["dur"])))
        self.is_used |= reader != self._marker
        return True

    def _call(self, event: _Event, args: _Event, span: tuple[int, int]) -> None:
        said = []
        for key, value in args.items():
            if key in _ARGUMENTS:
                said.append(f"{_ARGUMENTS[key]}={value}")
            elif key in _DIM3 and _SDK_KEY not in self._header:
                said.append("{}={{x={}, y={}, z={}}}".format(_DIM3[key], *value))
            elif key == "kind":
                said.append(f"kind={COPY_KINDS.get(value, value)}")
        self._calls.append(
            (*span, event["pid"], event["tid"], _correlation(args), event["name"], ", ".join(said) or None)
        )

    def _kernel(self, event: _Event, args: _Event, span: tuple[int, int]) -> None:
        (gx, gy, gz), (bx, by, bz) = args.get("grid", _NO_DIM3), args.get("block", _NO_DIM3)
        self._kernels.append((*span, *_place(event, args), gx, gy, gz, bx, by, bz, event["name"]))

    def _copy(self, event: _Event, args: _Event, span: tuple[int, int]) -> None:
        self._copies.append((*span, *_place(event, args), args.get("bytes"), event["name"]))

    def _marker(self, event: _Event, _args: _Event, span: tuple[int, int]) -> None:
        self._markers.append((*span, event["pid"], event["tid"], event["name"]))

    def finish(self, profile: Profile) -> None:
        base_ns = integer(self._header.get("baseTimeNanoseconds")) or 0
        calls, kernels, copies, markers = (
            rows.frame().with_columns(pl.col("start_ns", "end_ns") + base_ns)
            for rows in (self._calls, self._kernels, self._copies, self._markers)
        )
        hip_calls = calls.filter(pl.col("name").str.contains("^_*hip"))
        if hip_calls.is_empty() and calls["name"].str.starts_with("cu").any():
            profile.refuse("It is a trace of CUDA calls. hipscope reads those of HIP programs on AMD GPUs.")
            return
        profile.about.unknown += len(calls) - len(hip_calls)
        profile.shows_results = True
        profile.add(RecordKind.CALLS, hip_calls.with_columns(domain=pl.lit("hip")))
        # With roctracer a kernel only repeats its call's numbers, whose unit depends on the call.
        if _SDK_KEY in self._header:
            kernels = _with_sdk_shape(kernels, hip_calls, str(self._header[_SDK_KEY]))
        profile.add(RecordKind.KERNELS, kernels)
        profile.add(RecordKind.COPIES, copies.with_columns(direction=direction(pl.col("name"))))
        profile.add(RecordKind.MARKERS, markers)
        self._describe_process(profile)

    def _describe_process(self, profile: Profile) -> None:
        if version := integer(self._header.get("hip_runtime_version")):
            profile.hip_version = f"{version // 10_000_000}.{version // 100_000 % 100}.{version % 100_000}"
        if isinstance(job := self._header.get("distributedInfo"), dict):
            profile.rank = integer(job.get("rank"))
        if isinstance(listed := self._header.get("deviceProperties"), list):
            rows = [[gpu.get(key) or None for key in _DEVICE_KEYS] for gpu in listed if isinstance(gpu, dict)]
            schema = columns("compute_units memory_bytes max_threads_per_block max_shared_bytes", "name")
            profile.add(RecordKind.DEVICES, frame(rows, schema))


def _nanoseconds(microseconds: int | str) -> int:
    if isinstance(microseconds, int):
        return microseconds * 1000
    if "e" in microseconds.lower():
        return round(float(microseconds) * 1000)
    whole, _, fraction = microseconds.partition(".")
    return int(whole + fraction[:3].ljust(3, "0"))


def _correlation(args: _Event) -> Any:
    return args.get("correlation", args.get("External id"))


def _place(event: _Event, args: _Event) -> tuple[Any, Any, Any]:
    return args.get("device", event["pid"]), args.get("stream", event["tid"]), _correlation(args)


def _with_sdk_shape(kernels: pl.DataFrame, calls: pl.DataFrame, sdk_version: str) -> pl.DataFrame:
    """`grid` has the unit of the launching call. A build on SDK 1.0 swapped it with `block`, and counted items."""
    grid, block = ([pl.col(f"{name}_{axis}") for axis in "xyz"] for name in ("grid", "block"))
    is_impossible = (block[0] * block[1] * block[2] > _MOST_THREADS_PER_BLOCK).any()
    fits_swapped = pl.all_horizontal(items % threads == 0 for threads, items in zip(grid, block, strict=True)).all()
    if kernels.select(is_impossible | (fits_swapped & (sdk_version == "1.0"))).item():
        grid, block = block, grid
        counts_items = pl.lit(True)
    else:
        by_items = calls.filter(pl.col("name").is_in(LAUNCHES_BY_ITEMS))["correlation"]
        counts_items = pl.col("correlation").is_in(by_items.implode())
    return kernels.with_columns(
        column
        for axis, size, threads in zip("xyz", grid, block, strict=True)
        for column in (
            threads.alias(f"block_{axis}"),
            pl.when(counts_items).then(size).otherwise(size * threads).alias(f"items_{axis}"),
        )
    )
