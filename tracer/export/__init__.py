"""Writes a run for other tools and for bug reports. docs/export.md describes the targets."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

from hipscope.tracer.check.engine import check
from hipscope.tracer.check.settings import Settings
from hipscope.tracer.export.output import Destination
from hipscope.tracer.export.perfetto import write_trace
from hipscope.tracer.export.reproducer import MEMBERS, README, SOURCE, Reproducer
from hipscope.tracer.export.tables import table_files, write_tables
from hipscope.tracer.model.run import Run
from hipscope.tracer.storage.bundle import write_bundle


class Target(StrEnum):
    PERFETTO = "perfetto"
    PARQUET = "parquet"
    CSV = "csv"
    BUNDLE = "bundle"
    REPRODUCER = "reproducer"


def destination(path: Path, target: Target, *, overwrite: bool = False, inputs: Sequence[Path] = ()) -> Destination:
    """Raises at once if `path` may not be written, so that nobody waits for a long input to be read first."""
    members = table_files(target) if target in (Target.CSV, Target.PARQUET) else None
    found = Destination(path, MEMBERS if target is Target.REPRODUCER else members, overwrite, inputs)
    found.require_writable()
    return found


def export(run: Run, target: Target, where: Destination, settings: Settings) -> None:
    with where.draft() as draft:
        if target is Target.PERFETTO:
            write_trace(run, check(run, settings).findings, draft)
        elif target is Target.BUNDLE:
            write_bundle(run.parts, draft, run.about)
        else:
            write_tables(run, draft, target, settings)


def export_reproducer(made: Reproducer, readme: str, where: Destination) -> None:
    with where.draft() as draft:
        draft.mkdir()
        for name, data in {SOURCE: made.source.encode(), README: readme.encode(), **made.code_objects}.items():
            (draft / name).write_bytes(data)
