"""How quickly the explorer answers on five million events, measured on the real program in a pseudo-terminal.

A key's time runs from writing it to the last byte of the frame that answers it, side panes included. The capture is
a log of four streams with a race in it, read once and repeated in the tables.
"""

import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pexpect
import polars as pl
import psutil

from benchmarks.measuring import NO_CACHE
from hipscope.tracer.storage.capture import write_capture
from hipscope.tracer.storage.capture_folder import part_folder
from hipscope.tracer.storage.part import Part
from hipscope.tracer.tables.events import CALLS, DISPATCHES, KERNEL_ARGS, PROCESSES
from hipscope.tracer.tables.schema import Holds
from tests.support.hiplog import STACK, HipLog, Value

EVENTS = int(os.environ.get("HIPSCOPE_BENCHMARK_EVENTS", 5_000_000))
COLUMNS, ROWS = 200, 60
_STEPS_PER_BLOCK = 2000
_QUIET_SECONDS = 0.12
_PATIENCE_SECONDS = 1800
_DOWN, _UP, _RIGHT, _PAGE_DOWN, _HOME, _END = "\x1b[B", "\x1b[A", "\x1b[C", "\x1b[6~", "\x1b[H", "\x1b[F"
_VIEWS = "234567771"
_FILTERS = ("stream:2", "kernel:Cijk*", "stream:2 kernel:Cijk* grid.y=1", "grid.x>64 -stream:1", "name:Event", "wait")


@dataclass(frozen=True)
class Sample:
    wall_ms: float
    cpu_ms: float


class Terminal:
    def __init__(self, *arguments: str) -> None:
        environment = os.environ | NO_CACHE | {"TERM": "xterm-256color"}
        self.began = time.monotonic()
        program = str(Path(sys.executable).with_name("hipscope"))
        self._child = pexpect.spawn(program, list(arguments), env=environment, dimensions=(ROWS, COLUMNS))
        self._child.delaybeforesend = None
        self.process = psutil.Process(self._child.pid)

    def cpu_seconds(self) -> float:
        """Linux has a clock for each process, which is finer than the ticks that psutil reports."""
        if sys.platform == "linux":
            return time.clock_gettime((~self._child.pid << 3) | 2)
        return sum(self.process.cpu_times()[:2])

    def until(self, text: str) -> Sample:
        """From the start of the program."""
        self._child.expect_exact(text, timeout=_PATIENCE_SECONDS, searchwindowsize=1 << 18)
        return Sample((time.monotonic() - self.began) * 1000, self.cpu_seconds() * 1000)

    def memory(self) -> str:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        peak, now = (int(kib) / 2**20 for kib in re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", status))
        return f"{now:.2f} GiB resident, after a peak of {peak:.2f}"

    def send(self, keys: str) -> None:
        self._child.send(keys)

    def press(self, keys: str) -> Sample:
        began = last_output = time.monotonic()
        cpu_before = cpu_seen = self.cpu_seconds()
        self.send(keys)
        while True:
            with suppress(pexpect.TIMEOUT):
                self._child.read_nonblocking(1 << 20, _QUIET_SECONDS)
                last_output = time.monotonic()
                continue
            if (cpu_now := self.cpu_seconds()) - cpu_seen < 0.002:
                return Sample((last_output - began) * 1000, (cpu_now - cpu_before) * 1000)
            cpu_seen = cpu_now

    def each(self, keys: Iterable[str]) -> list[Sample]:
        return [self.press(key) for key in keys]

    def close(self) -> None:
        self.process.kill()
        self._child.expect(pexpect.EOF, timeout=_PATIENCE_SECONDS)
        self._child.wait()
        self._child.close()


def run() -> None:
    with tempfile.TemporaryDirectory(prefix="hipscope-benchmark-") as scratch:
        capture = Path(scratch, "capture")
        events = _write_capture(capture)
        print(f"The explorer on {events:,} events at {COLUMNS}×{ROWS}, in milliseconds\n")
        _keys(capture, _first_screens(capture))


def _first_screens(capture: Path) -> Sample:
    """Returns the start of the empty explorer."""
    starts: dict[str, list[Sample]] = {"empty": [], "full": [], "rows": []}
    for _ in range(5):
        for name, arguments in (("empty", ["--follow", f"{capture}-absent"]), ("full", [str(capture)])):
            terminal = Terminal(*arguments)
            starts[name].append(terminal.until("Findings"))
            if name == "full":
                terminal.send("2")
                starts["rows"].append(terminal.until("hipMalloc"))
            terminal.close()
    empty, full, rows = (min(samples, key=lambda sample: sample.wall_ms) for samples in starts.values())
    print(f"{'from the start to':<38}{'wall':>8}{'CPU':>8}{'× empty':>9}")
    _print_once("first screen, empty (best of 5)", empty, empty)
    _print_once("first screen, capture (best of 5)", full, empty)
    _print_once("first rows (best of 5)", rows, empty)
    return empty


def _keys(capture: Path, empty: Sample) -> None:
    terminal = Terminal(str(capture))
    try:
        _print_once("all events", terminal.until("Checking"), empty)
        _print_once("findings", terminal.until("checks ran in full"), empty)
        terminal.press("")
        print(f"Memory by then: {terminal.memory()}")
        print(f"\n{'':<22}{'keys':>5}{'median':>8}{'95%':>8}{'most':>8}{'CPU 95%':>9}{'target':>8}")
        _print_spread("first visit of a view", terminal.each(_VIEWS))
        samples = {"view change": terminal.each(_VIEWS * 4), "scroll": [], "jump": []}
        for view in "24":
            terminal.press(view)
            samples["scroll"] += terminal.each([_DOWN] * 8 + [_PAGE_DOWN] * 8 + [_UP] * 4)
            samples["jump"] += terminal.each([_END, _HOME, "e", "e", "["] * 2)
        terminal.press("3")
        samples["zoom and pan"] = terminal.each(["z", *"-" * 16, *"+" * 16, *"dddaaa", *[_RIGHT] * 4, _DOWN, _UP])
        for name, own in samples.items():
            _print_spread(name, own, 50)
        _print_spread("all four", [sample for own in samples.values() for sample in own], 50)
        terminal.press("2")
        _print_spread("filter", [_filter(terminal, text) for text in _FILTERS * 2], 500)
        print(f"\nMemory at the end: {terminal.memory()}")
    finally:
        terminal.close()


def _filter(terminal: Terminal, text: str) -> Sample:
    terminal.each(["f", f"\x15{text}"])
    return terminal.press("\r")


def _print_once(name: str, sample: Sample, empty: Sample) -> None:
    print(f"{name:<38}{sample.wall_ms:>8,.0f}{sample.cpu_ms:>8,.0f}{sample.wall_ms / empty.wall_ms:>9.2f}", flush=True)


def _print_spread(name: str, samples: list[Sample], target_ms: int | None = None) -> None:
    wall, cpu = sorted(sample.wall_ms for sample in samples), sorted(sample.cpu_ms for sample in samples)
    high = -(-len(samples) * 95 // 100) - 1
    figures = f"{statistics.median(wall):>8,.0f}{wall[high]:>8,.0f}{wall[-1]:>8,.0f}{cpu[high]:>9,.0f}"
    print(f"{name:<22}{len(samples):>5}{figures}{target_ms or '':>8}", flush=True)


def _block(path: Path) -> HipLog:
    """It frees what it makes, so that it can be repeated."""
    log = HipLog(path, start=False)
    streams, event = [log.stream() for _ in range(4)], log.event()
    buffers = [log.malloc(1 << 20) for _ in range(8)]
    for stream in streams[:2]:
        log.memset(buffers[0], stream=stream)
    log.sync()
    for step in range(_STEPS_PER_BLOCK):
        for index, stream in enumerate(streams):
            name = (
                f"Cijk_Ailk_Bljk_HHS_BH_MT128x{16 << index}x32" if step % 2 else f"void scale<{step % 50}>(float*, int)"
            )
            log.call("hipGetDevice", STACK, result="0")
            log.launch(name, buffers[index + step % 2 * 4], Value(step), stream=stream, grid=(1 + step % 128, 1, 1))
        log.record(event, streams[step % 4])
        log.wait(streams[(step + 1) % 4], event)
        if step % 10 == 9:
            log.sync()
    for buffer in buffers:
        log.free(buffer)
    for stream in streams:
        log.call("hipStreamDestroy", log.handle("stream", stream))
    return log


def _write_capture(capture: Path) -> int:
    """Returns how many events it has."""
    log = _block(capture.with_name("block.log"))
    block, text, lines = log.run(), log.text.encode(), len(log.lines)
    tables = {table: block.recorded(table).collect() for table in (CALLS, DISPATCHES, KERNEL_ARGS)}
    events = len(tables[CALLS]) + len(tables[DISPATCHES])
    part = Part(part_folder(capture, 0))
    part_folder(capture, 0).mkdir(parents=True)
    store = part.sources[part.add_source("run.log", block.sources[0].format, has_lines=True)].lines
    assert store is not None
    part.add(PROCESSES, block.recorded(PROCESSES).collect())
    copies = -(-EVENTS // events)
    for copy in range(copies):
        store.append(text)
        for table, rows in tables.items():
            places = [c.name for c in table.columns if c.holds is Holds.EVENT or c.name in ("line", "end_line")]
            moved = pl.col(name for name in places if name in rows.columns) + copy * lines
            part.add(table, rows.with_columns(moved, pl.selectors.ends_with("_ns") + copy * lines * 1000))
    write_capture([part], capture)
    return events * copies
