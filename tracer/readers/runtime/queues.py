"""The queue of work that does not log its stream. From ROCm 7, level 5 names the queue of every command.

A created stream's queue has the stream's handle. The null stream's has a handle that the runtime prints as it picks it.
Captured work makes no command, but has a line that names its stream.
"""

import polars as pl

from hipscope.tracer.base.numbers import pointer
from hipscope.tracer.base.strings import after, between
from hipscope.tracer.rocm.calls import NULL_STREAM, Action, names_of

LINE = (
    r"^(?:Command \((?:Kernel|Copy|Fill|Read|Write).* to queue: |NullStream "
    r"|\[hipGraph\] Current capture node .* on stream : \w+$)"
)
_WORK = names_of(Action.LAUNCH, Action.COPY, Action.FILL)
_HANDLES = ("used_queue", "null_queue")


def parsed(lines: pl.DataFrame) -> pl.DataFrame:
    text = pl.col("text")
    return lines.select(used_queue=pointer(after(text, ": ")), null_queue=pointer(between(text, "NullStream ", ",")))


def lacks_stream(calls: pl.DataFrame) -> pl.Series:
    is_work = calls["name"].is_in(_WORK)
    return is_work & calls["stream_address"].is_null() if "stream_address" in calls else is_work


def with_queues(calls: pl.DataFrame, queues: pl.DataFrame) -> pl.DataFrame:
    """Adds `queue_address`. Both frames are by `id`, and `calls` may have been through here with earlier `queues`."""
    entered = calls.select("key", "end_id", call="id", is_wanted=lacks_stream(calls))
    inside = queues.join_asof(entered, left_on="id", right_on="call", by="key", check_sortedness=False)
    inside = inside.filter("is_wanted", (pl.col("id") < pl.col("end_id")).fill_null(True))
    latest = inside.group_by(id="call").agg(pl.col(_HANDLES).drop_nulls().last())
    used, null = map(pl.col, _HANDLES)
    is_null_stream = (null == used) | (null == 0)  # it has no handle before its first use
    return (
        pl.concat([calls, latest.clear()], how="diagonal")
        .update(latest, on="id")
        .with_columns(queue_address=pl.when(is_null_stream & used.is_not_null()).then(NULL_STREAM).otherwise(used))
    )
