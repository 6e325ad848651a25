"""A run as the steps that the program took, without what depends on the runtime's release or on timing."""

import re
from enum import StrEnum

import polars as pl

from hipscope.tracer.base.frames import collect_sorted, lean, looked_up
from hipscope.tracer.base.numbers import decimal
from hipscope.tracer.model.calls.operations import is_action, operations
from hipscope.tracer.model.calls.streams import StreamKind
from hipscope.tracer.model.failures.endings import open_calls
from hipscope.tracer.model.objects.memory import resolve
from hipscope.tracer.model.objects.work import dispatches, streams
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import SUCCESS, Action, base_name
from hipscope.tracer.rocm.kernel_names import spelling
from hipscope.tracer.rocm.kernels import is_runtime_kernel, is_tensile_kernel
from hipscope.tracer.rocm.signatures import parameters, short_name
from hipscope.tracer.tables.events import CALLS
from hipscope.tracer.tables.schema import BLOCK, GROUPS


class StepKind(StrEnum):
    KERNEL = "kernel"
    CAPTURED_KERNEL = "captured kernel"
    COPY = "copy"
    FILL = "fill"
    WAIT = "wait"
    POLL = "poll"
    RECORD = "event record"
    ALLOCATION = "allocation"
    FREE = "free"
    STREAM = "stream call"
    GRAPH = "graph call"
    LIBRARY = "library call"
    OTHER = "call"
    """Other work on a stream, or any other call if it failed or never returned."""


_KINDS = {
    StepKind.KERNEL: (Action.LAUNCH,),
    StepKind.COPY: (Action.COPY,),
    StepKind.FILL: (Action.FILL,),
    StepKind.WAIT: (
        Action.WAIT_EVENT,
        Action.SYNC_EVENT,
        Action.SYNC_STREAM,
        Action.SYNC_DEVICE,
        Action.UNKNOWN_WAIT,
        Action.HOST_FUNCTION,
    ),
    StepKind.RECORD: (Action.RECORD_EVENT,),
    StepKind.ALLOCATION: (Action.ALLOCATE, Action.POOL_ALLOCATE),
    StepKind.FREE: (Action.FREE, Action.POOL_FREE),
    StepKind.STREAM: (Action.CREATE_STREAM, Action.DESTROY_STREAM),
    StepKind.GRAPH: (
        *(Action.BEGIN_STREAM_CAPTURE, Action.END_STREAM_CAPTURE, Action.ADD_NODE),
        *(Action.INSTANTIATE, Action.UPDATE_GRAPH, Action.LAUNCH_GRAPH),
    ),
    StepKind.OTHER: (Action.OTHER_WORK, Action.RESET_DEVICE),
}
_KIND_OF_ACTION = {int(action): kind.value for kind, actions in _KINDS.items() for action in actions}
_NARROW = {
    "kind": pl.Enum(StepKind),
    **dict.fromkeys(("name", "kernel", "status"), pl.Categorical()),
    **dict.fromkeys((*GROUPS, *BLOCK, "shared_bytes"), pl.UInt32()),
}
_LIBRARIES = ("rocblas", "rocsolver", "hipblaslt")
POLLS = ("hipEventQuery", "hipStreamQuery")
# Failing is how these answer a question, and how often libraries ask depends on their release.
_PROBES = (
    r"^hip(?:ModuleGet|ModuleLoad|(?:Drv)?PointerGet|PeekAtLastError|(?:Ext)?GetLastError|GetProcAddress"
    r"|EventQuery|StreamQuery|EventElapsedTime)"
)
# What a header or a release may put in the place of another call.
_SYNONYMS = {
    "hipStreamCreateWithFlags": "hipStreamCreate",
    "hipStreamCreateWithPriority": "hipStreamCreate",
    "hipEventRecordWithFlags": "hipEventRecord",
    "hipGraphInstantiateWithFlags": "hipGraphInstantiate",
    "hipGraphInstantiateWithParams": "hipGraphInstantiate",
    **dict.fromkeys(("hipHostAlloc", "hipMallocHost", "hipMemAllocHost"), "hipHostMalloc"),
    "hipFreeHost": "hipHostFree",
}
_VERSION_NAMESPACE = re.compile(r"::v\d{5,}::|::ROCPRIM_\d+_NS::")
IS_GEMM = is_tensile_kernel(pl.col("kernel").cast(pl.String))
UNFINISHED = "never returned"
UNNAMED = 0
"""The `key` of a launch whose kernel the source does not name."""
SHAPE = (*GROUPS, *BLOCK)


@per_run
def steps(run: Run) -> pl.DataFrame:
    """One row per kernel of the program's own and per call that matters, in issue order.

    `name` is the kernel or else the call. `key` is what another run's step must share to be the same step, `family`
    what it must share to be a variant of it. `record` is the event record that a step is or waits for, and `waited`
    the stream of that record. `dst` and `src` come with their `_buffer`, `_offset` and `_freed`. `text` is a library
    call's arguments, less their addresses. `fill_value` is what a fill writes.
    """
    calls = _calls(run)
    kernels = _kernels(run, calls)
    shown = pl.col("id").is_in(kernels["call"].implode()) & (pl.col("kind") == StepKind.KERNEL)
    parts = calls.lazy().filter(~shown), kernels.lazy(), _narrow(_library_calls(run).lazy())
    rows = collect_sorted(pl.concat(parts, how="diagonal"), "tick", "id")
    del calls, kernels, parts, shown
    kinds = streams(run).filter(pl.col("kind") != StreamKind.UNKNOWN).select("process", "stream", stream_kind="kind")
    kinds = kinds.cast({"stream_kind": pl.Categorical})
    placed = rows.select("process", "stream").join(kinds, on=["process", "stream"], how="left", maintain_order="left")
    return _with_keys(rows.with_columns(placed["stream_kind"]))


def _narrow(rows: pl.LazyFrame) -> pl.LazyFrame:
    """There may be millions of steps."""
    present = rows.collect_schema()
    return rows.with_columns(pl.col(name).cast(_NARROW[name], strict=False) for name in _NARROW if name in present)


def _calls(run: Run) -> pl.DataFrame:
    name, status = pl.col("name"), pl.col("status")
    modelled = _with_records(operations(run)).select(
        *("id", "action", "stream", "device", "stream_capture", "guessed", "record", "waited", "src", "size_bytes"),
        dst=pl.when(~is_action(Action.ALLOCATE, Action.POOL_ALLOCATE)).then("dst"),
    )
    unfinished = pl.col("id").is_in([open_call.call["id"] for open_call in open_calls(run)])
    unfinished &= status.is_not_null().any().over("process")  # or the returns were filtered out of the log
    went_wrong = (status != SUCCESS).fill_null(False) & ~name.str.contains(_PROBES)
    kind = (
        pl.when(name.is_in(POLLS))
        .then(pl.when(status == SUCCESS).then(pl.lit(StepKind.POLL.value)))
        .when(is_action(Action.LAUNCH) & pl.col("stream_capture").is_not_null())
        .then(pl.lit(StepKind.CAPTURED_KERNEL.value))
        .when((name != "hipEventElapsedTime") & ~((name == "hipFree") & pl.col("dst").eq_missing(0)))
        .then(pl.col("action").replace_strict(_KIND_OF_ACTION, default=None, return_dtype=pl.String))
        .fill_null(pl.when(went_wrong).then(pl.lit(StepKind.OTHER.value)))
    )
    latest_return = pl.col("end_id").fill_null(0).cum_max().shift().over("process", "thread")
    calls = (
        run.recorded(CALLS)
        .filter(domain="hip")
        .select(
            *("id", "end_id", "process", "thread", "shared_bytes", *SHAPE),
            name=base_name(name),
            status=status,
            fill_value=_fill_value(),
        )
        .with_columns(status=pl.when(unfinished).then(pl.lit(UNFINISHED)).otherwise(status))
        .filter(pl.col("id").is_in(modelled["id"].implode()) | went_wrong)
        .pipe(collect_sorted, "id")
    )
    calls = (
        calls.with_columns(looked_up(calls["id"], modelled, "id"))
        .lazy()
        .with_columns(kind=kind)
        .pipe(_narrow)
        .drop_nulls("kind")
        .with_columns(overlaps=(pl.col("id") < latest_return).fill_null(False))
        .filter(pl.col("thread").is_null() | ~pl.col("overlaps"))  # within a thread, the runtime is calling itself
        .with_columns(pl.col("guessed").fill_null(False), call="id", tick="id")
        .drop("end_id", "stream_capture")
        .collect(engine="in-memory")
        .pipe(lean)
    )
    return lean(calls.with_columns(*_placed(run, calls, "dst"), *_placed(run, calls, "src")))


def _fill_value() -> pl.Expr:
    """A profiler names the argument, and a log has it after the pointer and any pitch.

    The log prints that of `hipMemsetD8` as a character, which cannot be read back.
    """
    name = pl.col("name")
    args = pl.when(name.str.starts_with("hipMemset")).then("args")
    logged = (
        pl.when(name.str.contains("2D"))
        .then(args.str.extract(r"^\w+, \d+, (-?\d+),"))
        .when(~name.str.contains("D8|3D"))
        .then(args.str.extract(r"^\w+, (-?\d+),"))
    )
    named = args.str.extract(r"\bvalue(?: ?= ?|\()(-?\d+)\b")
    used_bits = pl.when(name.str.contains("D32")).then(0xFFFF_FFFF).when(name.str.contains("D16")).then(0xFFFF)
    return decimal(pl.coalesce(named, logged)) & used_bits.otherwise(0xFF).cast(pl.Int64)


def _placed(run: Run, calls: pl.DataFrame, side: str) -> list[pl.Series]:
    found = resolve(run, calls, side)
    return [
        found["buffer"].alias(f"{side}_buffer"),
        found["buffer_offset"].alias(f"{side}_offset"),
        found["freed"].is_not_null().alias(f"{side}_freed"),
    ]


def _with_records(calls: pl.DataFrame) -> pl.DataFrame:
    """An event's handle says nothing, as pools hand them out by timing. What counts is the record waited for."""
    records = is_action(Action.RECORD_EVENT) & ~pl.col("failed")
    concerned = is_action(Action.RECORD_EVENT, Action.WAIT_EVENT, Action.SYNC_EVENT)
    concerned &= pl.col("event_address").is_not_null()

    def at_latest_record(column: str) -> pl.Expr:
        latest = pl.when(records).then(column).forward_fill().over("process", "event_address")
        return pl.when(concerned).then(latest)

    # Which of another thread's records a wait meets may be a matter of timing.
    is_own = at_latest_record("thread").eq_missing(pl.col("thread"))
    return calls.with_columns(
        record=pl.when(is_own).then(at_latest_record("id")), waited=pl.when(~records).then(at_latest_record("stream"))
    )


def _kernels(run: Run, calls: pl.DataFrame) -> pl.DataFrame:
    """Where the log leaves open which launch a kernel belongs to, the launch call stands for it."""
    issuing = calls.select(
        *("call", "status", "shared_bytes", "overlaps"),
        call_thread="thread",
        in_graph=is_action(Action.LAUNCH_GRAPH),
        unsure=pl.col("guessed") & (pl.col("kind") == StepKind.KERNEL),
    )
    shown = dispatches(run)
    return (
        shown.select(
            "id", "process", "thread", "call", "kernel", *SHAPE, "stream", "device", "launch", "tick", "guessed"
        )
        .with_columns(looked_up(shown["call"], issuing, "call"))
        .lazy()
        .filter(~is_runtime_kernel(pl.col("kernel").fill_null("")), ~pl.col("unsure").fill_null(False))
        .with_columns(thread=pl.coalesce("call_thread", "thread"), name="kernel", kind=pl.lit(StepKind.KERNEL.value))
        .drop("call_thread", "unsure")
        .pipe(_narrow)
        .collect()
        .pipe(lean)
    )


def _library_calls(run: Run) -> pl.DataFrame:
    return (
        run.recorded(CALLS)
        .filter(pl.col("domain").is_in(_LIBRARIES))
        .select(
            *("id", "process", "thread", "name"),
            text=pl.col("args").str.replace_all(r"0x[0-9a-fA-F]+", "0x…"),
            kind=pl.lit(StepKind.LIBRARY.value),
            tick="id",
            guessed=False,
        )
        .collect()
    )


def _with_keys(steps: pl.DataFrame) -> pl.DataFrame:
    words = pl.struct("kind", "name", "kernel").hash().alias("words")
    distinct = steps.select("kind", "name", "kernel").unique()
    keys = _keys(distinct.cast(pl.String)).with_columns(distinct.select(words))
    found = looked_up(steps.select(words).to_series(), keys, "words")
    return steps.with_columns(*found, pl.col("in_graph").fill_null(False))


def _keys(rows: pl.DataFrame) -> pl.DataFrame:
    names = rows["kernel"].drop_nulls().unique()

    def of_kernel(values: list[str]) -> pl.Expr:
        hashes = pl.Series(values, dtype=pl.String).hash()
        return pl.col("kernel").replace_strict(names, hashes, default=UNNAMED, return_dtype=pl.UInt64)

    kind = pl.col("kind")
    call = pl.when(kind == StepKind.CAPTURED_KERNEL).then(kind).otherwise(pl.col("name").replace(_SYNONYMS))
    return rows.select(
        key=pl.when(kind == StepKind.KERNEL).then(of_kernel([spelling(name) for name in names])).otherwise(call.hash()),
        family=pl.when(kind == StepKind.KERNEL)
        .then(of_kernel([short_name(_VERSION_NAMESPACE.sub("::", name)) for name in names]))
        .when(kind.is_in([StepKind.COPY, StepKind.FILL, StepKind.ALLOCATION, StepKind.FREE]))
        .then(kind.hash())
        .otherwise(call.hash()),
        signature=of_kernel([_signature(name) for name in names]),
    )


def _signature(kernel: str) -> str:
    """Variants of a kernel that share this take the same arguments."""
    declared = parameters(kernel)
    return stable_kernel_name(short_name(kernel) + ",".join(each.type for each in declared) if declared else kernel)


def stable_kernel_name(kernel: str) -> str:
    """Equal across demanglers and releases. rocSOLVER's namespace has its version."""
    return spelling(_VERSION_NAMESPACE.sub("::", kernel))
