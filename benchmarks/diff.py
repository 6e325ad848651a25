"""How `diff` grows with the runs, beside what checking the same two runs costs.

A step of four launches on two streams is read from a log and repeated in the tables, so reading is not counted.
"""

import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import polars as pl

from benchmarks.measuring import HIPSCOPE, in_turns
from hipscope.tracer.check.engine import check
from hipscope.tracer.diff import compare
from hipscope.tracer.model.run import Run
from hipscope.tracer.storage.capture import write_capture
from hipscope.tracer.storage.part import Part
from hipscope.tracer.tables.events import CALLS, DISPATCHES, KERNEL_ARGS
from hipscope.tracer.tables.schema import Holds
from tests.support.hiplog import HipLog, Value

LARGEST = int(os.environ.get("HIPSCOPE_BENCHMARK_DISPATCHES", 1_000_000))
LAUNCHES_PER_STEP = 4
ROWS_PER_BATCH = 50_000


def run() -> None:
    cases: dict[str, Callable[[int], Run]] = {
        "the same": _repeated,
        "one grid changed": lambda steps: _repeated(steps, change=_one_grid_changed),
        "a wait missing in every step": lambda steps: _repeated(steps, waits=False),
        "1 launch in 1,000 missing": lambda steps: _repeated(steps, change=_thinned),
    }
    _whole_commands(LARGEST // LAUNCHES_PER_STEP)
    print("\nCPU seconds to compare two runs that have been read and checked\n")
    print(f"{'the bad run':<30}{'dispatches':>11}{'diff':>7}{'µs each':>9}{'× check':>9}  first difference")
    for name, make in cases.items():
        dispatches, steps = LARGEST // 10, LARGEST // 10 // LAUNCHES_PER_STEP
        print(f"{name:<30}{dispatches:>11,}{_measured(_repeated(steps), make(steps), dispatches)}", flush=True)


def _whole_commands(steps: int) -> None:
    print(f"{f'Captures of {LARGEST:,} dispatches':<41}{'CPU s':>7}{'peak MB':>9}{'× check':>9}")
    with tempfile.TemporaryDirectory() as folder:
        # In another process, since a child's peak starts from its parent's size.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            good, bad = pool.map(_saved, (Path(folder, "good"), Path(folder, "bad")), (steps, steps), (None, _thinned))
        costs = in_turns({"check of one": [HIPSCOPE, "check", good], "diff": [HIPSCOPE, "diff", good, bad]}, 1)
    for name, cost in costs.items():
        to_check = cost.peak_mb / costs["check of one"].peak_mb
        print(f"{name:<41}{cost.cpu_seconds:>7.1f}{cost.peak_mb:>9.0f}{to_check:>9.2f}")


def _saved(capture: Path, steps: int, change: Callable[[pl.DataFrame], pl.DataFrame] | None) -> Path:
    (part,) = _repeated(steps, change=change).parts
    for name, batches in part.batches.items():
        part.batches[name] = [some for rows in batches for some in rows.iter_slices(ROWS_PER_BATCH)]
    capture.mkdir()
    write_capture([part], capture)
    return capture


def _measured(good: Run, bad: Run, dispatches: int) -> str:
    began = time.process_time()
    check(good), check(bad)
    checked = time.process_time()
    differences = compare(good, bad).differences
    seconds = time.process_time() - checked
    first = f"{differences[0].kind}, {differences[0].count:,}×" if differences else "none"
    return f"{seconds:>7.1f}{seconds / dispatches * 1e6:>9.1f}{seconds / (checked - began):>9.2f}  {first}"


def _repeated(steps: int, *, waits: bool = True, change: Callable[[pl.DataFrame], pl.DataFrame] | None = None) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        log = HipLog(Path(folder, "step.log"))
        streams, event, buffers = (log.stream(), log.stream()), log.event(), (log.malloc(), log.malloc())
        setup_lines = len(log.lines)
        for stream, buffer in zip(streams, buffers, strict=True):
            log.launch("scale(float*, int)", buffer, Value(1024), stream=stream)
            log.launch("shift(float*, int, int)", buffer, Value(1024), Value(7), stream=stream)
        log.record(event, streams[0])
        if waits:
            log.wait(streams[1], event)
        (step,) = log.run().parts
    step_lines = len(log.lines) - setup_lines
    part = Part(sources=step.sources, batches=dict(step.batches))
    offsets = pl.select(shift=pl.int_range(steps) * step_lines)
    for table in (CALLS, DISPATCHES, KERNEL_ARGS):
        rows = pl.concat(part.batches.pop(table.name), how="diagonal")
        events = [column.name for column in table.columns if column.holds is Holds.EVENT and column.name in rows]
        in_step = pl.col("line") > setup_lines
        repeats = offsets.join(rows.filter(in_step), how="cross", maintain_order="left_right")
        repeats = repeats.with_columns(pl.col(events) + pl.col("shift"), step=pl.col("shift") // step_lines)
        part.add(table, rows.filter(~in_step))
        part.add(table, change(repeats) if change else repeats)
    return Run([part])


def _one_grid_changed(rows: pl.DataFrame) -> pl.DataFrame:
    if "kernel" not in rows:
        return rows
    is_middle = pl.int_range(pl.len()) == pl.len() // 2
    return rows.with_columns(groups_y=pl.when(is_middle).then(2).otherwise("groups_y"))


def _thinned(rows: pl.DataFrame) -> pl.DataFrame:
    """Takes the first launch out of every 250th step: its call, its dispatch and its two arguments."""
    of_first_launch = pl.int_range(pl.len()).over("step") < (2 if "position" in rows else 1)
    return rows.filter(~(of_first_launch & (pl.col("step") % 250 == 100)))
