"""What allocators declared of their blocks."""

import polars as pl

from hipscope.tracer.readers.recording.batches import Batch
from hipscope.tracer.readers.recording.definitions import Definitions, looked_up
from hipscope.tracer.storage.records import WORD_BYTES, Kind

# `block_action` in native/agent.h, and `struct block_record` in native/blocks.c.
BLOCK_ACTIONS = dict(enumerate(("allocate", "free", "describe", "name", "disown")))
_WORDS = ("address", "size_bytes", "stream_address", "allocator", "text", "stack")
_ADDRESS_LIMIT = 1 << 57


class Blocks:
    def __init__(self, definitions: Definitions) -> None:
        self._sites = definitions.sites()
        self._texts: dict[int, str | None] = {
            (key + 2**63) % 2**64 - 2**63: text for key, text in definitions.texts.items()
        }

    def read(self, batch: Batch) -> pl.DataFrame:
        """Rows of `memory_events`. `thread` is still a number."""
        records = batch.of_kind(Kind.BLOCK, len(_WORDS) * WORD_BYTES)
        if records.is_empty():
            return records
        words = {name: batch.numbers(records["start"] + index * WORD_BYTES) for index, name in enumerate(_WORDS)}
        is_taken = pl.col("value") == 0
        is_plausible = pl.all_horizontal(pl.col("address", "size_bytes").fill_null(0).is_between(0, _ADDRESS_LIMIT))
        return (
            records.with_columns(**words)
            .select(
                "line",
                "thread",
                "address",
                pl.when(is_taken).then(pl.col("size_bytes", "stream_address")),
                pl.col("stack").replace(0, None),
                id="line",
                action=pl.col("value").replace_strict(BLOCK_ACTIONS, default=None, return_dtype=pl.String),
                allocator=looked_up(pl.col("allocator"), self._texts, pl.String).fill_null(""),
                text=looked_up(pl.col("text"), self._texts, pl.String),
                site=looked_up(pl.col("stack"), self._sites, pl.String),
            )
            .filter(pl.col("action").is_not_null(), is_plausible)
        )
