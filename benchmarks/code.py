"""What reading the kernels' code adds to `check` of real programs."""

import tempfile
from pathlib import Path

from benchmarks.beds import PROGRAMS, has_apps, record_app
from benchmarks.measuring import HIPSCOPE, in_turns

ROUNDS = 3


def run() -> None:
    if not has_apps():
        return
    print(f"Seconds, median of {ROUNDS}. The target is twice the time without code, plus 3 s.\n")
    print(f"{'':<20}{'no code':>9}{'code':>7}{'× no code':>11}{'× target':>10}{'--thorough':>12}")
    for name, line in PROGRAMS.items():
        with tempfile.TemporaryDirectory() as folder:
            bare, whole = Path(folder, "bare"), Path(folder, "whole")
            record_app(line, bare, recording=["--no-code"])
            record_app(line, whole)
            inputs = {"bare": [bare], "whole": [whole], "thorough": [whole, "--thorough"]}
            costs = in_turns({kind: [HIPSCOPE, "check", *given] for kind, given in inputs.items()}, ROUNDS)
        without, usual, thorough = (cost.seconds for cost in costs.values())
        ratios = f"{usual / without:>11.2f}{usual / (2 * without + 3):>10.2f}"
        print(f"{name:<20}{without:>9.1f}{usual:>7.1f}{ratios}{thorough:>12.1f}", flush=True)
