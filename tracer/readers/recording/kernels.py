"""A recording's dispatches and graph nodes, with their arguments and their times on the GPU."""

import polars as pl

from hipscope.tracer.readers.recording.batches import Batch
from hipscope.tracer.readers.recording.calls import Calls
from hipscope.tracer.readers.recording.definitions import Argument, Definitions, looked_up
from hipscope.tracer.rocm.name_columns import with_kernel_names
from hipscope.tracer.storage.records import WORD_BYTES, Kind
from hipscope.tracer.tables.schema import BLOCK, GROUPS

# `struct dispatch` in native/agent.h.
_DISPATCH = {"index": 4, "queue": 2, **dict.fromkeys(BLOCK, 2), **dict.fromkeys(GROUPS, 4)}
_DISPATCH |= {"shared_bytes": 4, "scratch_bytes": 4}
_DISPATCH_BYTES = sum(_DISPATCH.values())
_RAN = {"index": 4, "queue": 4, "end_ns": 8}
_TICKET = ["queue", "index"]
_MOST_UNTIMED = 1 << 18
_MASKS = {size: (1 << 8 * size) - 1 for size in range(WORD_BYTES)}


class Kernels:
    """Holds back the dispatches that a later batch may give times to."""

    def __init__(self, definitions: Definitions, earlier: "Kernels | None") -> None:
        self._queues = definitions.queues
        kernels = definitions.kernels.items()
        names = [(number, kernel.code, kernel.symbol, definitions.operations.get(number)) for number, kernel in kernels]
        texts = dict.fromkeys(("code", "symbol", "operator"), pl.String)
        self._names = with_kernel_names(pl.DataFrame(names, {"value": pl.Int64, **texts}, orient="row"))
        layouts = [(number, *each) for number, kernel in kernels for each in _numbered(kernel.arguments)]
        schema = dict.fromkeys(("value", "position", "offset", "size_bytes"), pl.Int64)
        self._layouts = pl.DataFrame(layouts, {**schema, "is_pointer": pl.Boolean, "name": pl.String}, orient="row")
        self._untimed: pl.DataFrame = earlier._untimed if earlier else pl.DataFrame()

    def dispatches(self, batch: Batch, calls: Calls) -> pl.DataFrame:
        """Those that are now complete. `thread` is still a number."""
        sent = batch.with_fields(calls.with_calls(batch.of_kind(Kind.DISPATCH, _DISPATCH_BYTES)), _DISPATCH)
        sent = self._named(sent).with_columns(issued_ns="time_ns", exact_args=pl.col("kernel").is_not_null())
        ran = batch.with_fields(batch.of_kind(Kind.RAN, sum(_RAN.values())), _RAN)
        times = ran.select(*_TICKET, "end_ns", start_ns="time_ns").unique(_TICKET)
        rows = pl.concat([self._untimed, sent], how="diagonal").join(
            times, on=_TICKET, how="left", maintain_order="left"
        )
        is_untimed = pl.col("end_ns").is_null()
        is_held = rows.select(is_untimed & (is_untimed.cum_sum(reverse=True) <= _MOST_UNTIMED)).to_series()
        self._untimed = rows.filter(is_held).select(sent.columns)
        return self._with_rings(rows.filter(~is_held))

    def untimed(self) -> pl.DataFrame:
        return self._untimed if self._untimed.is_empty() else self._with_rings(self._untimed)

    def nodes(self, batch: Batch, calls: Calls) -> pl.DataFrame:
        given = calls.with_calls(batch.of_kind(Kind.NODE, WORD_BYTES), *GROUPS, *BLOCK, "shared_bytes")
        handle = batch.numbers(given["start"]).replace(0, None)
        return self._named(given.with_columns(node_address=handle, role=pl.lit("intended")))

    def arguments(self, batch: Batch) -> pl.DataFrame:
        blocks = pl.concat(
            batch.of_kind(kind, size_bytes).select("line", "value", "stop", pl.col("start") + size_bytes)
            for kind, size_bytes in ((Kind.DISPATCH, _DISPATCH_BYTES), (Kind.NODE, WORD_BYTES))
        )
        size, start = pl.col("size_bytes"), pl.col("start")
        rows = blocks.join(self._layouts, on="value", maintain_order="left_right")
        rows = rows.with_columns(start + pl.col("offset")).filter(start + size <= pl.col("stop"))
        wide = rows.with_row_index().filter(size > WORD_BYTES)
        wide_data = [data.hex() for data in batch.slices(wide["start"], wide["start"] + wide["size_bytes"])]
        return rows.with_columns(
            launch="line",
            value=size.replace_strict(_MASKS, default=-1, return_dtype=pl.Int64) & batch.numbers(rows["start"]),
            data=pl.repeat(None, len(rows), dtype=pl.String, eager=True).scatter(wide["index"], wide_data),
        )

    def _named(self, records: pl.DataFrame) -> pl.DataFrame:
        return records.join(self._names, on="value", how="left", maintain_order="left").with_columns(id="line")

    def _with_rings(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(looked_up(pl.col("queue"), self._queues, pl.Int64))


def _numbered(arguments: list[Argument]) -> list[tuple[object, ...]]:
    return [(position, *argument) for position, argument in enumerate(arguments)]
