"""Pairs a recording's entries with their returns, and tells which call any other record was made inside."""

import polars as pl

from hipscope.tracer.readers.recording.batches import Batch
from hipscope.tracer.readers.recording.definitions import Definitions, looked_up
from hipscope.tracer.readers.recording.operands import operands
from hipscope.tracer.rocm.statuses import status_name
from hipscope.tracer.storage.records import WORD_BYTES, Kind

_STACK_BYTES = 4
_LEVEL = ["thread", "depth"]
_LINE = pl.col("line")


class Calls:
    """Holds back the calls that a later batch may end."""

    def __init__(self, definitions: Definitions, earlier: "Calls | None") -> None:
        """It takes over the open calls of an `earlier` one, which had fewer definitions."""
        self._definitions = definitions
        self._sites = definitions.sites()
        self._open: pl.DataFrame = earlier._open if earlier else pl.DataFrame()
        self._current = pl.DataFrame()

    def read(self, batch: Batch) -> pl.DataFrame:
        """The rows of `calls` that are now complete. `thread` is still a number."""
        entries = pl.concat([self._open, self._entries(batch)], how="diagonal")
        self._current = entries.join(_returns(batch, entries), on="line", how="left", maintain_order="left")
        parents = self.with_calls(self._current.select("line", *_LEVEL))["call"]
        calls = self._current.with_columns(parent=pl.coalesce("parent", parents))
        is_open = calls.select(pl.col("end_id").is_null() & (_LINE.max().over(_LEVEL) == _LINE)).to_series()
        self._open = calls.filter(is_open).select(entries.columns)
        return _with_results(calls.filter(~is_open))

    def unfinished(self) -> pl.DataFrame:
        return self._open.with_columns(status=pl.Series([None] * len(self._open), dtype=pl.String))

    def with_calls(self, records: pl.DataFrame, *columns: str) -> pl.DataFrame:
        """Adds the `call` that each record of the latest batch was made inside, and these columns of that."""
        callers = self._current.select("thread", "end_id", *columns, call="line", depth=pl.col("depth") + 1)
        found = records.join_asof(callers, left_on="line", right_on="call", by=_LEVEL, check_sortedness=False)
        return found.with_columns(pl.when(pl.col("end_id").fill_null(_LINE) >= _LINE).then("call")).drop("end_id")

    def _entries(self, batch: Batch) -> pl.DataFrame:
        """Most calls repeat an earlier one, so each distinct one is decoded once."""
        records = batch.of_kind(Kind.CALL, _STACK_BYTES)
        calls = zip(
            records["value"].to_list(), batch.slices(records["start"] + _STACK_BYTES, records["stop"]), strict=True
        )
        distinct: dict[tuple[int, bytes], int] = {}
        rows = pl.Series([distinct.setdefault(call, len(distinct)) for call in calls], dtype=pl.UInt32)
        entries = records.select(
            "line", *_LEVEL, id="line", start_ns="time_ns", stack=batch.numbers(records["start"], "<u4")
        ).with_columns(site=looked_up(pl.col("stack"), self._sites, pl.String), parent=pl.lit(None, pl.Int64))
        return entries.hstack(operands(self._definitions, distinct)[rows]).drop_nulls("name")


def _returns(batch: Batch, entries: pl.DataFrame) -> pl.DataFrame:
    """By the `line` of the entry."""
    records = batch.of_kind(Kind.RETURN)
    results = {}
    for index, name in enumerate(("created", "pitch")):
        start = records["start"] + index * WORD_BYTES
        results[name] = pl.when(start < records["stop"]).then(batch.numbers(start.clip(0, records["stop"])))
    returns = records.select(*_LEVEL, **results, end_id="line", end_line="line", end_ns="time_ns", code="value")
    returns = returns.join_asof(
        entries.select("line", *_LEVEL), left_on="end_id", right_on="line", by=_LEVEL, check_sortedness=False
    )
    return returns.drop(_LEVEL).filter(_LINE.is_first_distinct())


def _with_results(calls: pl.DataFrame) -> pl.DataFrame:
    outcomes = calls.select("domain", "code").drop_nulls().unique()
    statuses = outcomes.with_columns(status=pl.Series([status_name(*row) for row in outcomes.rows()], dtype=pl.String))
    is_library = pl.col("domain") != "hip"
    return calls.join(statuses, on=["domain", "code"], how="left", maintain_order="left").with_columns(
        pl.col("size_bytes").fill_null(pl.col("pitch") * pl.col("rows")),
        pl.col("handle_address").fill_null(pl.when(is_library).then("created")),
    )
