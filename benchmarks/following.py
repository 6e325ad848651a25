"""How soon a followed log's new line is on the screen with its finding, beside the time to open the log."""

import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.explorer import Terminal
from benchmarks.measuring import megabytes
from benchmarks.scaling import plain_steps, written
from tests.support.hiplog import HipLog

STEPS = (4_000, 40_000, 190_000)
ROUNDS = 3


def run() -> None:
    print(f"{'MB':>6}{'to open':>9}{'a new finding':>15}{'× to open':>11}{'target':>8}   seconds; median of {ROUNDS}")
    for steps in STEPS:
        with tempfile.TemporaryDirectory() as folder:
            log = written(Path(folder, "run.log"), plain_steps, steps)
            terminal = Terminal("--follow", str(log.path))
            try:
                to_open = terminal.until("checks ran in full").wall_ms / 1000
                delay = statistics.median(_delay(terminal, log, number) for number in range(ROUNDS))
            finally:
                terminal.close()
            figures = f"{to_open:>9.2f}{delay:>15.2f}{delay / to_open:>11.2f}{max(to_open / 10, 1):>8.2f}"
            print(f"{megabytes(log.path):>6.0f}{figures}", flush=True)


def _delay(terminal: Terminal, log: HipLog, number: int) -> float:
    """Adds a race that is unlike the earlier ones. The whole check after the last may still be under way."""
    time.sleep(2)
    one, other, buffer = log.stream(), log.stream(), log.malloc()
    log.memset(buffer, stream=one)
    log.launch(f"late{number}(float*)", buffer, stream=other)
    with log.path.open("a") as file:
        file.write(log.text)
    log.lines.clear()
    written_at = time.monotonic()
    terminal.until(f"stream {2 * number + 2} and stream {2 * number + 3} race")
    return time.monotonic() - written_at
