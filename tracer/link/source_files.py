"""Notes what the program's source files were when it was recorded. Their text is not kept."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from hipscope.tracer.base.source_files import UnreadableSource, checksum, file_and_line, read_source
from hipscope.tracer.rocm.code.kernel import UnreadableCode
from hipscope.tracer.storage.part import Part
from hipscope.tracer.tables.events import KERNEL_CODE, SOURCE_FILES, STACKS


def note_source_files(parts: Sequence[Part], began_ns: int) -> None:
    for part in parts:
        rows = []
        for file in sorted({*_of_stacks(part), *_of_kernels(part)}):
            with suppress(UnreadableSource, OSError):
                own = checksum(read_source(Path(file)))
                rows.append((file, own if Path(file).stat().st_mtime_ns <= began_ns else None))
        if rows:
            part.add(SOURCE_FILES, pl.DataFrame(rows, SOURCE_FILES.schema, orient="row"))


def _of_stacks(part: Part) -> Iterator[str]:
    if (stacks := part.scan(STACKS)) is not None:
        places = stacks.select(pl.col("place").drop_nulls().unique()).collect().to_series()
        yield from (file for file, _ in filter(None, map(file_and_line, places)))


def _of_kernels(part: Part) -> Iterator[str]:
    if (kernels := part.scan(KERNEL_CODE)) is not None:
        from hipscope.tracer.rocm.code.saving import restored

        for extract in kernels.select("extract").drop_nulls().collect().to_series():
            with suppress(UnreadableCode):
                yield from restored(extract).files.values()
