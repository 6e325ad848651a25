"""What very many streams cost: to check a ring of them, and to draw them."""

import tempfile
import time
from pathlib import Path

from benchmarks.explorer import Terminal
from benchmarks.measuring import HIPSCOPE, in_turns, megabytes
from benchmarks.scaling import Step, many_streams, plain_steps, written
from tests.support.hiplog import HipLog

RING_STEPS = 50_000
LANES = 20_000
ROUNDS = 3


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _ring(Path(folder))
        _timeline(Path(folder))


def _ring(folder: Path) -> None:
    logs = {one.__name__: written(folder / one.__name__, one, RING_STEPS).path for one in (plain_steps, many_streams)}
    costs = in_turns({name: [HIPSCOPE, "check", log] for name, log in logs.items()}, ROUNDS)
    print(f"{'check':<24}{'MB':>6}{'seconds':>9}{'× plain':>9}{'in CPU':>8}   median of {ROUNDS}")
    for name, cost in costs.items():
        print(f"{name:<24}{megabytes(logs[name]):>6.0f}{cost.seconds:>9.2f}", end="")
        plain = costs["plain_steps"]
        print(f"{cost.seconds / plain.seconds:>9.2f}{cost.cpu_seconds / plain.cpu_seconds:>8.2f}", flush=True)


def _a_stream_each(log: HipLog) -> Step:
    buffer = log.malloc()

    def step(_number: int) -> None:
        log.launch("fill(float*)", buffer, stream=(stream := log.stream()))
        log.sync(stream)

    return step


def _timeline(folder: Path) -> None:
    terminal = Terminal(str(written(folder / "lanes", _a_stream_each, LANES).path))
    try:
        loading = terminal.until("checks ran in full").wall_ms / 1000
        terminal.press("")
        began = time.monotonic()
        terminal.send("3")
        terminal.until("Issue order")
        drawing = time.monotonic() - began
        terminal.press("")
        key_ms = max(sample.wall_ms for sample in terminal.each("jjjj++--"))
    finally:
        terminal.close()
    print(f"\n{LANES:,} streams load in {loading:.2f} s. Their first Timeline takes {drawing / loading:.2f} of that,")
    print(f"and the slowest of 8 keys in it {key_ms:.0f} ms.")
