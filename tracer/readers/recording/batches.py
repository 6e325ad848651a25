"""Many blocks of records as columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hipscope.tracer.storage.records import HEAD, TIME_BITS, VALUE_BITS, WORD_BYTES, Block, DamagedError, Kind, Records

BATCH_BYTES = 16 << 20
_SHOWN = (Kind.TEXT, Kind.CALL, Kind.RETURN, Kind.DISPATCH, Kind.NODE, Kind.TOUCH, Kind.BLOCK)
_NEWLINE, _BLANK = b"\n "
_RESUMES = "Of the run before this line, --keep-last has kept only what was still in use."
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Batch:
    heads: NDArray[np.void]
    payloads: bytes
    """With a word to spare at the end."""
    first_line: int

    @cached_property
    def _kinds(self) -> Integers:
        return np.array(self.heads["kind_and_time"] >> TIME_BITS, np.int64)

    @cached_property
    def _sizes(self) -> Integers:
        return self.heads["words"].astype(np.int64) * WORD_BYTES

    @cached_property
    def _starts(self) -> Integers:
        return np.cumsum(self._sizes) - self._sizes

    @cached_property
    def _lines(self) -> Integers:
        return np.cumsum(np.isin(self._kinds, _SHOWN)) + (self.first_line - 1)

    @property
    def next_line(self) -> int:
        return int(self._lines[-1]) + 1

    @property
    def kinds(self) -> set[Kind]:
        return {kind for kind in Kind if kind in self._kinds}

    @property
    def latest_ns(self) -> int:
        return int((self.heads["kind_and_time"] & (1 << TIME_BITS) - 1).max())

    def of_kind(self, kind: Kind, least_bytes: int = 0) -> pl.DataFrame:
        """`line`, `time_ns`, `value`, `depth`, `thread` by number, and the `start` and `stop` of the payload."""
        chosen = np.flatnonzero((self._kinds == kind) & (self._sizes >= least_bytes))
        heads = self.heads[chosen]
        columns = {
            "line": self._lines[chosen],
            "time_ns": heads["kind_and_time"] & (1 << TIME_BITS) - 1,
            "value": heads["depth_and_value"] & (1 << VALUE_BITS) - 1,
            "depth": heads["depth_and_value"] >> VALUE_BITS,
            "thread": heads["thread"],
            "start": self._starts[chosen],
            "stop": self._starts[chosen] + self._sizes[chosen],
        }
        return pl.DataFrame({name: values.astype(np.int64) for name, values in columns.items()})

    def numbers(self, offsets: pl.Series, format: str = "<i8") -> pl.Series:
        """The number at each of these places in the payloads, aligned or not."""
        count = len(self.payloads) - np.dtype(format).itemsize + 1
        everywhere = np.ndarray(count, format, self.payloads, strides=1)
        return pl.Series(everywhere[offsets.to_numpy()].astype(np.int64))

    def with_fields(self, records: pl.DataFrame, sizes: dict[str, int]) -> pl.DataFrame:
        """Adds the unsigned numbers that each payload begins with."""
        fields, offset = {}, 0
        for name, size_bytes in sizes.items():
            fields[name] = self.numbers(records["start"] + offset, f"<u{size_bytes}")
            offset += size_bytes
        return records.with_columns(**fields)

    def slices(self, starts: pl.Series, stops: pl.Series) -> list[bytes]:
        return [self.payloads[start:stop] for start, stop in zip(starts.to_list(), stops.to_list(), strict=True)]

    def texts(self, kind: Kind) -> list[str]:
        rows = self.of_kind(kind)
        return [data.rstrip(b"\0").decode(errors="replace") for data in self.slices(rows["start"], rows["stop"])]

    def lines(self) -> bytes:
        """A line for each record that is shown, which is blank unless the record is text. NULs pad them."""
        is_text = self._kinds == Kind.TEXT
        words = np.where(is_text, self._sizes // WORD_BYTES, 0)
        text = np.frombuffer(self.payloads, "<u8")[:-1][np.repeat(is_text, self._sizes // WORD_BYTES)].view(np.uint8)
        text[text == _NEWLINE] = _BLANK
        ends = np.cumsum(words)[np.isin(self._kinds, _SHOWN)] * WORD_BYTES
        return np.insert(text, ends, _NEWLINE).tobytes()


def sound_blocks(records: Records) -> Iterator[Block]:
    """With a line where --keep-last has cut, and one where the file stops making sense."""
    last = Block(0, b"", b"")
    try:
        for block in records.blocks():
            if last.holds_survivors and not block.holds_survivors:
                yield Block.of_texts(last.pid, [(Kind.TEXT, f"hipscope {last.pid} 0 0 resume text={_RESUMES}")])
            yield (last := block)
    except DamagedError:
        yield Block.of_texts(last.pid, [(Kind.TEXT, f"hipscope {last.pid} 0 0 cut text=the file is damaged there")])


def batches(blocks: Iterable[Block], line: int = 1) -> Iterator[Batch]:
    for group in _grouped(blocks):
        heads = np.frombuffer(b"".join(block.heads for block in group), HEAD)
        if len(heads):
            batch = Batch(heads, b"".join([*(block.payloads for block in group), bytes(WORD_BYTES)]), line)
            line = batch.next_line
            yield batch


def _grouped(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    group: list[Block] = []
    size_bytes = 0
    for block in blocks:
        group.append(block)
        size_bytes += len(block.heads) + len(block.payloads)
        if size_bytes >= BATCH_BYTES:
            yield group
            group, size_bytes = [], 0
    yield group
