"""One process's entry in rocprofv3's results.json."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from hipscope.tracer.base.strings import map_distinct
from hipscope.tracer.readers.profilers.frames import Batches, columns, frame, integer, looked_up
from hipscope.tracer.readers.profilers.json_stream import JsonStream
from hipscope.tracer.readers.profilers.profile import Profile, RecordKind, direction, memory_action, on_gpu_side
from hipscope.tracer.rocm.calls import SUCCESS
from hipscope.tracer.rocm.statuses import hip_status_in

WRONG_SHAPE = (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError)
"""What taking a record apart raises when it is not as the profiler writes it."""

_GPU = 2
_COMMON = "kind operation thread correlation start_ns end_ns stream"
_RETURN_NO_STATUS = r"^__hip|^hipGetError|^hipApiName|^hipKernelNameRef|^hipCreateChannelDesc|^hipGetStreamDeviceId"

_Record = dict[str, Any]


def _handle(value: Any) -> Any:
    return value["handle"] if isinstance(value, dict) else value


def _call(record: _Record) -> Sequence[Any]:
    arguments = ", ".join(f"{argument['name']}={argument['value']}" for argument in record.get("args", ()))
    # The result is a union that is saved whole, so only its low half means anything.
    result = integer(record.get("retval", {}).get("uint64_t_retval"))
    return None if result is None else result & 0xFFFFFFFF, arguments or None


def _status(number: int) -> str:
    return SUCCESS if number == 0 else hip_status_in(f"hipError_t({number})") or f"hipError {number}"


def _kernel(record: _Record) -> Sequence[Any]:
    info = record["dispatch_info"]
    grid, block = info["grid_size"], info["workgroup_size"]
    return (
        *(_handle(info["agent_id"]), _handle(info["queue_id"]), info["kernel_id"], info.get("dispatch_id")),
        *(info.get("group_segment_size"), info.get("private_segment_size")),
        *(grid["x"], grid["y"], grid["z"], block["x"], block["y"], block["z"]),
    )


def _copy(record: _Record) -> Sequence[Any]:
    return _handle(record["src_agent_id"]), _handle(record["dst_agent_id"]), record.get("bytes")


def _allocation(record: _Record) -> Sequence[Any]:
    address = record.get("address", record.get("starting_address"))
    return _handle(record["agent_id"]), _handle(address), record["allocation_size"]


_KERNEL_COLUMNS = "agent queue kernel_id sequence shared_bytes scratch_bytes items_x items_y items_z"
_RECORDS: dict[str, tuple[pl.Schema, Callable[[_Record], Sequence[Any]]]] = {
    **dict.fromkeys(("hip_api", "hsa_api", "rccl_api", "marker_api"), (columns(f"{_COMMON} result", "args"), _call)),
    "kernel_dispatch": (columns(f"{_COMMON} {_KERNEL_COLUMNS} block_x block_y block_z"), _kernel),
    "memory_copy": (columns(f"{_COMMON} src_agent dst_agent size_bytes"), _copy),
    "memory_allocation": (columns(f"{_COMMON} agent address size_bytes"), _allocation),
}


class Results:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._records = {key: Batches(schema) for key, (schema, _) in _RECORDS.items()}
        self._gpus: list[Sequence[Any]] = []
        self._symbols = Batches(columns("kernel_id", "symbol"))
        self._names = Batches(columns("kind operation", "domain name"))
        self._messages = Batches(columns("correlation", "message"))

    def read(self, stream: JsonStream) -> None:
        for key in stream.keys():  # noqa: SIM118
            if key == "metadata":
                metadata = stream.value()
                self._profile.pid = integer(metadata.get("pid")) if isinstance(metadata, dict) else None
            elif key in ("agents", "kernel_symbols"):
                self._each(stream, self._agent if key == "agents" else self._symbol)
            elif key == "strings":
                self._read_strings(stream)
            elif key == "buffer_records":
                for kind in stream.keys():  # noqa: SIM118
                    self._read_records(stream, kind)
            else:
                stream.skip()

    def _each(self, stream: JsonStream, take: Callable[[_Record], None]) -> None:
        for record in stream.records():
            try:
                take(record)
            except WRONG_SHAPE:
                self._profile.about.unknown += 1

    def _agent(self, agent: _Record) -> None:
        if agent["type"] == _GPU:
            facts = map(agent.get, ("logical_node_id", "cu_count", "workgroup_max_size", "lds_size_in_kb", "name"))
            self._gpus.append((_handle(agent["id"]), *facts, agent.get("product_name")))

    def _symbol(self, symbol: _Record) -> None:
        self._symbols.append((symbol["kernel_id"], symbol["kernel_name"] or symbol["formatted_kernel_name"] or None))

    def _read_strings(self, stream: JsonStream) -> None:
        for key in stream.keys():  # noqa: SIM118
            if key == "marker_api":
                self._each(stream, lambda entry: self._messages.append((entry["key"], entry["value"])))
            elif key == "buffer_records":
                self._read_names(stream)
            else:
                stream.skip()

    def _read_names(self, stream: JsonStream) -> None:
        """A record's `kind` and `operation` are places in these lists."""
        for kind, entry in enumerate(stream.records()):
            if isinstance(entry, dict) and isinstance(entry.get("operations"), list):
                for operation, name in enumerate(entry["operations"]):
                    self._names.append((kind, operation, entry.get("kind"), name))

    def _read_records(self, stream: JsonStream, kind: str) -> None:
        if kind not in _RECORDS:
            stream.skip()
            return
        rows, own_values = self._records[kind], _RECORDS[kind][1]

        def take(record: _Record) -> None:
            who = record["kind"], record["operation"], record.get("thread_id"), record["correlation_id"]["internal"]
            when = record["start_timestamp"], record["end_timestamp"]
            rows.append((*who, *when, _handle(record.get("stream_id")), *own_values(record)))

        self._each(stream, take)

    def finish(self) -> Profile:
        profile = self._profile
        gpus = frame(self._gpus, columns("handle node compute_units max_threads_per_block lds_kib", "arch name"))
        profile.add(
            RecordKind.DEVICES,
            gpus.with_columns(agent="handle", max_shared_bytes=pl.col("lds_kib") * 1024).drop_nulls("agent"),
        )
        names = self._names.frame().unique(["kind", "operation"])
        named = {
            key: rows.frame().join(names, on=["kind", "operation"], how="left", maintain_order="left")
            for key, rows in self._records.items()
        }
        profile.add(RecordKind.KERNELS, looked_up(named["kernel_dispatch"], "kernel_id", self._symbols.frame()))
        way = direction(pl.col("name"))
        profile.add(RecordKind.COPIES, on_gpu_side(named["memory_copy"].with_columns(direction=way)))
        memory = named["memory_allocation"].with_columns(action=memory_action(pl.col("name")))
        profile.add(RecordKind.MEMORY, memory.drop_nulls("action"))
        markers = looked_up(named["marker_api"], "correlation", self._messages.frame())
        profile.add_regions(markers.with_columns(name=pl.coalesce("message", "name")))
        status = map_distinct(named["hip_api"]["result"], _status, pl.String)
        has_status = ~pl.col("name").str.contains(_RETURN_NO_STATUS)
        profile.add_regions(named["hip_api"].with_columns(status=pl.when(has_status).then(status)))
        for key in ("hsa_api", "rccl_api"):
            profile.add_regions(named[key])
        return profile
