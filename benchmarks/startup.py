"""What a small log costs, beside what importing polars does."""

import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import HIPSCOPE, in_turns
from tests.support.hiplog import HipLog
from tests.support.programs import pipeline

ROUNDS = 11


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        commands = {"import polars": [sys.executable, "-c", "import polars"], "--help": [HIPSCOPE, "--help"]}
        for name, waits in (("healthy", True), ("with a race", False)):
            log = pipeline(HipLog(Path(folder, name)), waits=waits)
            commands[f"check, {len(log.lines)} lines, {name}"] = [HIPSCOPE, "check", log.save()]
        costs = in_turns(commands, ROUNDS)
    print(f"{'':<32}{'ms':>6}{'× import polars':>17}   median of {ROUNDS}")
    for name, cost in costs.items():
        print(f"{name:<32}{cost.seconds * 1000:>6.0f}{cost.seconds / costs['import polars'].seconds:>17.2f}")
