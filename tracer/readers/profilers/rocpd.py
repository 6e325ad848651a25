"""rocprofv3's database, schema 3. Each process's tables end in a suffix of their own.

`rocpd_info_process` holds the whole environment and the command line, and only its `pid` is read.
"""

import polars as pl

from hipscope.tracer.base.numbers import decimal
from hipscope.tracer.readers.profilers.database import Database
from hipscope.tracer.readers.profilers.frames import looked_up
from hipscope.tracer.readers.profilers.profile import Profile, RecordKind, direction, memory_action, on_gpu_side

_KERNELS = "rocpd_kernel_dispatch"
_SCHEMA = 3
_RECORD = "event=event_id pid thread=tid start_ns=start end_ns=end"
_SHAPE = " ".join(f"items_{axis}=grid_size_{axis} block_{axis}=workgroup_size_{axis}" for axis in "xyz")


def suffixes(database: Database) -> list[str]:
    return sorted(name.removeprefix(_KERNELS) for name in database.tables if name.startswith(_KERNELS))


def read(database: Database, suffix: str, profile: Profile) -> None:
    def table(name: str, integers: str, texts: str = "") -> pl.DataFrame:
        return database.read(f"rocpd_{name}{suffix}", integers, texts)

    version = table("metadata", "", "tag value").filter(tag="schema_version")["value"].first()
    if version and str(version).partition(".")[0] != str(_SCHEMA):
        profile.refuse(
            f"Its rocpd schema is version {str(version)[:20]}, and this hipscope reads version {_SCHEMA}. "
            "Upgrade hipscope, or give it the files from `rocpd convert -i FILE --output-format csv`."
        )
        return
    strings = table("string", "name_id=id", "name=string")
    events = looked_up(
        table("event", "event=id name_id=category_id correlation=stack_id", "extdata"), "name_id", strings
    )
    events = events.select("event", "correlation", "extdata", domain="name")
    pids = table("info_process", "pid=id", "real_pid=pid").with_columns(decimal(pl.col("real_pid")))
    profile.pid = pids["real_pid"][0] if len(pids) else None

    def records(name: str, integers: str, texts: str = "") -> pl.DataFrame:
        rows = looked_up(looked_up(table(name, f"{_RECORD} {integers}", texts), "event", events), "pid", pids)
        return rows.with_columns(pid=pl.coalesce("real_pid", "pid"))

    profile.add(RecordKind.DEVICES, _gpus(table("info_agent", "agent=id", "type arch=name name=product_name extdata")))
    kernels = records(
        "kernel_dispatch",
        f"{_SHAPE} kernel_id agent=agent_id sequence=dispatch_id queue=queue_id stream=stream_id "
        "shared_bytes=group_segment_size scratch_bytes=private_segment_size",
    )
    profile.add(
        RecordKind.KERNELS,
        looked_up(kernels, "kernel_id", table("info_kernel_symbol", "kernel_id=id", "symbol=kernel_name")),
    )

    regions = looked_up(records("region", "name_id"), "name_id", strings)
    regions = looked_up(regions, "event", _arguments(table("arg", "event=event_id position", "name value")))
    profile.add_regions(regions.with_columns(name=_message().fill_null(pl.col("name"))))
    instants = looked_up(table("sample", "event=event_id track=track_id start_ns=timestamp"), "event", events)
    instants = looked_up(instants, "track", table("track", "track=id thread=tid"))
    profile.add(RecordKind.MARKERS, instants.with_columns(text=_message(), end_ns="start_ns").drop_nulls("text"))

    sides = "src_agent=src_agent_id dst_agent=dst_agent_id src=src_address dst=dst_address"
    copies = looked_up(records("memory_copy", f"name_id {sides} size_bytes=size stream=stream_id"), "name_id", strings)
    copies = copies.with_columns(pl.col("src", "dst").replace(0, None), direction=direction(pl.col("name")))
    profile.add(RecordKind.COPIES, on_gpu_side(copies))
    memory = records("memory_allocate", "agent=agent_id address size_bytes=size", "type level").filter(level="REAL")
    profile.add(RecordKind.MEMORY, memory.with_columns(action=memory_action(pl.col("type"))).drop_nulls("action"))


def _message() -> pl.Expr:
    """A marker's text."""
    is_marker = pl.col("domain").str.starts_with("MARKER")
    return pl.when(is_marker).then("extdata").str.json_path_match("$.message")


def _arguments(rows: pl.DataFrame) -> pl.DataFrame:
    said = pl.format("{}={}", "name", "value")
    return rows.sort("event", "position").group_by("event").agg(args=said.str.join(", "))


def _gpus(agents: pl.DataFrame) -> pl.DataFrame:
    def fact(key: str) -> pl.Expr:
        return decimal(pl.col("extdata").str.extract(rf'"{key}":\s*(\d+)'))

    return (
        agents.filter(type="GPU")
        .drop_nulls("agent")
        .with_columns(
            compute_units=fact("cu_count"),
            max_threads_per_block=fact("workgroup_max_size"),
            max_shared_bytes=fact("lds_size_in_kb") * 1024,
        )
    )
