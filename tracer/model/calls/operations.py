"""The HIP calls that bear on streams, memory and graphs, each with its stream and whether it was only captured."""

from dataclasses import dataclass

import polars as pl

from hipscope.tracer.base.frames import collect_sorted, lean, stretches
from hipscope.tracer.model.calls.processes import Process, processes
from hipscope.tracer.model.calls.streams import StreamTracker
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.calls import LEGACY_STREAM, NULL_STREAM, SUCCESS, Action, action_of, names_of
from hipscope.tracer.rocm.other_calls import may_be_work_or_wait
from hipscope.tracer.tables.events import CALLS
from hipscope.tracer.tables.objects import STREAMS

_COLUMNS = (
    *("id", "end_id", "process", "thread", "name", "stream_address", "event_address", "stop_event_address"),
    *("object_address", "created", "dst", "src", "size_bytes", "row_bytes", "flags", "device", "source", "line"),
    *("dst_pitch_bytes", "src_pitch_bytes", "queue_address"),
)
_ISSUING = (Action.LAUNCH, Action.COPY, Action.FILL, Action.LAUNCH_GRAPH, Action.INSTANTIATE)


@dataclass(frozen=True)
class _Tracked:
    operations: pl.DataFrame
    streams: pl.DataFrame


def operations(run: Run) -> pl.DataFrame:
    """The modelled calls in issue order: the operand columns of `calls`, and these.

    - `action`: an `Action`.
    - `returned`: the source shows its status. `failed`: that is an error, so the call did nothing.
    - `guessed`: it overlaps a like call in a log without thread ids, so they may have each other's results.
    - `stream`: its stream's number, or null. `device`: its thread's current device, or null if that is unclear.
    - `stream_capture`: the call that began the capture which took it. Null if it really ran.
    """
    return _tracked(run).operations.clone()


def logged_streams(run: Run) -> pl.DataFrame:
    """The streams that calls name."""
    return _tracked(run).streams


def is_action(*actions: Action) -> pl.Expr:
    return pl.col("action").is_in([int(action) for action in actions])


@per_run
def _tracked(run: Run) -> _Tracked:
    calls = _modelled_calls(run)
    tracked, streams = [], []
    for number, own in stretches(calls, "process").items():
        tracker = StreamTracker(_tells_devices(processes(run)[number], own))
        own = _with_unlogged_streams(processes(run)[number], own)
        tracked.append(own.with_columns(tracker.track(own)))
        streams.append(tracker.table().with_columns(process=pl.lit(number, pl.Int64)))
    unknown = pl.lit(None, pl.Int64)
    return _Tracked(
        lean(pl.concat(tracked)) if tracked else calls.with_columns(stream=unknown, stream_capture=unknown),
        pl.concat(streams).select(STREAMS.schema.names()) if streams else pl.DataFrame(schema=STREAMS.schema),
    )


def _modelled_calls(run: Run) -> pl.DataFrame:
    names = run.recorded(CALLS).filter(domain="hip").select(pl.col("name").unique()).collect()["name"].drop_nulls()
    known = names_of(*Action)
    unknown = [name for name in set(names) - set(known) if may_be_work_or_wait(name)]
    calls = (
        run.recorded(CALLS)
        .filter(pl.col("name").is_in(known + unknown))
        .select(
            *_COLUMNS,
            action=action_of(pl.col("name")).fill_null(int(Action.UNKNOWN)),
            returned=pl.col("status").is_not_null(),
            failed=(pl.col("status") != SUCCESS).fill_null(False),
        )
        .pipe(collect_sorted, "process", "id")
    )
    if not calls["thread"].has_nulls():
        return calls.with_columns(guessed=False)
    alike = ["process", pl.when(is_action(*_ISSUING)).then(0).otherwise("action")]
    end = pl.col("end_id").fill_null(pl.col("id"))
    overlaps = (pl.col("id") < end.cum_max().shift()) | (pl.col("id").shift(-1) < end)
    guessed = pl.col("thread").is_null() & overlaps.over(alike).fill_null(False)
    # Of two overlapping queries, either may be the one that succeeded.
    is_query = is_action(Action.SYNC_EVENT, Action.SYNC_STREAM)
    return calls.with_columns(guessed=guessed).with_columns(pl.col("failed") & ~(pl.col("guessed") & is_query))


def _with_unlogged_streams(process: Process, calls: pl.DataFrame) -> pl.DataFrame:
    """Work that logs no stream is on the one that its queue stands for, or on the null stream if there is no other."""
    stream, queue, creates = pl.col("stream_address"), pl.col("queue_address"), is_action(Action.CREATE_STREAM)
    is_work = is_action(Action.LAUNCH, Action.COPY, Action.FILL)
    if not calls.select((stream.is_null() & (is_work | queue.is_not_null())).any()).item():
        return calls
    handles = pl.when(creates).then("created").otherwise(stream).unique().implode()
    is_alone = ~(creates | (stream > LEGACY_STREAM)).any() & process.is_whole & process.logs_calls
    found = (
        pl.when(queue.is_in(handles) | (queue == NULL_STREAM)).then(queue).when(is_alone & is_work).then(NULL_STREAM)
    )
    return calls.with_columns(stream.fill_null(found))


def _tells_devices(process: Process, calls: pl.DataFrame) -> bool:
    """Whether each thread's current device can be followed. If not, all devices count as one, which hides no wait."""
    switches = calls.filter(is_action(Action.SET_DEVICE))["device"]
    if not switches.has_nulls() and set(switches) <= {0}:
        return process.has_start or switches.is_empty()
    return process.is_whole and not switches.has_nulls() and not calls["thread"].has_nulls()
