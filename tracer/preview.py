"""The start of a large input, which can be shown while the rest is read."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.model.run import Run
from hipscope.tracer.readers.inputs import Input
from hipscope.tracer.readers.paths import distinct_inputs, unpacked_bytes
from hipscope.tracer.readers.plan import plan
from hipscope.tracer.readers.text.context import TextSource
from hipscope.tracer.readers.text_logs import read_lines, read_text
from hipscope.tracer.storage.capture import read_capture
from hipscope.tracer.storage.part import Part
from hipscope.tracer.tables.declared import DECLARED

_LARGE_BYTES = 32 << 20
_START_BYTES = 1 << 20
_START_IDS = 10_000


def open_start(paths: Sequence[Path]) -> Run | None:
    """Of the first input that is large, if that is a log or a capture. Reading it all will tell of any fault."""
    with suppress(HipscopeError, OSError):
        for path in distinct_inputs(paths):
            if unpacked_bytes(path) > _LARGE_BYTES:
                part = _of_capture(path) if path.is_dir() else _of_log(Input(path, str(path)))
                return Run([part], growing=True) if any(source.recognised for source in part.sources) else None
    return None


def _of_capture(folder: Path) -> Part:
    (first,) = read_capture(folder, only_start=True).parts
    part = Part(sources=first.sources)
    for table in DECLARED.values():
        if (rows := first.scan(table)) is not None:
            part.add(table, rows.filter(pl.col("id") < _START_IDS if "id" in table.schema else True).collect())
    return part


def _of_log(file: Input) -> Part:
    part = Part()
    if plan([file])[0].read is read_text:
        start = file.start(_START_BYTES)
        read_lines(TextSource(part, file.name), part, [start[: start.rfind(b"\n") + 1]], file.head)
    return part
