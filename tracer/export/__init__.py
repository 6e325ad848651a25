"""Writes a run for other tools and for bug reports. docs/export.md describes the targets."""

from collections.abc import Sequence
from pathlib import Path

from tracer.export.output import Destination
from tracer.export.perfetto import write_trace
from tracer.export.tables import table_files, write_tables
from tracer.run import Run
from tracer.storage.bundle import write_bundle


def destination(path: Path, target: str, *, overwrite: bool = False, inputs: Sequence[Path] = ()) -> Destination:
    """Raises at once if `path` may not be written, so that nobody waits for a long input to be read first."""
    found = Destination(path, table_files(target) if target in ("csv", "parquet") else None, overwrite, inputs)
    found.require_writable()
    return found


def export(run: Run, target: str, where: Destination) -> None:
    """`target` is `perfetto`, `parquet`, `csv` or `bundle`."""
    with where.draft() as draft:
        if target == "perfetto":
            write_trace(run, draft)
        elif target == "bundle":
            write_bundle(run.parts, draft, run.about)
        else:
            write_tables(run, draft, target)
