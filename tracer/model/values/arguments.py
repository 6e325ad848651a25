"""The launches that are given a NaN by value."""

import struct
from typing import NamedTuple

import polars as pl

from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.tables.events import KERNEL_ARGS

_IS_CONSTANT = {0x7FC0_0000: True, 0xFFC0_0000: False, 0x7FF8 << 48: True, 0xFFF8 << 48: False}
"""The f32 and f64 that languages call NaN, and those that x86's arithmetic makes. No type is needed to tell them."""
_POINTERS = range(1 << 44, 1 << 47)


class NanArgument(NamedTuple):
    position: int
    is_constant: bool


@per_run
def nan_arguments(run: Run) -> dict[int, NanArgument]:
    """By dispatch."""
    may_hold_one = pl.col("value").is_in(list(_IS_CONSTANT)) | pl.col("data").str.contains("0000(?:c0|f8)[7f]f")
    launches = dispatches(run).lazy().select("launch", event="id")
    rows = run.recorded(KERNEL_ARGS).filter(may_hold_one).join(launches, on="launch")
    return {
        event: NanArgument(position, _IS_CONSTANT[bits])
        for event, position, value, data in rows.select("event", "position", "value", "data").collect().iter_rows()
        for bits in (_numbers(data) if data else [value])
        if bits in _IS_CONSTANT
    }


def _numbers(data: str) -> list[int]:
    """A struct's words and their halves. Half of an aligned pointer can look like a NaN."""
    whole = bytes.fromhex(data)
    words = [word for (word,) in struct.iter_unpack("<Q", whole + bytes(-len(whole) % 8)) if word not in _POINTERS]
    return [*words, *(half for word in words for half in divmod(word, 1 << 32))]
