"""The real programs of ../shared/live/apps, recorded on the null GPU."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from benchmarks.measuring import HIPSCOPE
from tests.support import SHARED

APPS = SHARED / "live" / "apps"
PROGRAMS = {
    "llama.cpp": "llama-bench -r 1 -t 1 -m q8_0.gguf -p 32 -n 8",
    "MAGMA's Cholesky": "testing_dpotrf_gpu -n 1000",
    "MAGMA's LU": "testing_dgetrf_gpu -n 1500",
}


def has_apps() -> bool:
    if not APPS.is_dir():
        print("Skipped: it needs the beds in ../shared/live.")
    return APPS.is_dir()


def run_app(command: Sequence[str | Path], *options: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([APPS / "bed", "run", APPS, *options, "--", *command], capture_output=True, text=True)


def record_app(line: str, capture: Path, *options: str, recording: Sequence[str] = ()) -> None:
    result = run_app([HIPSCOPE, "record", *recording, "-o", capture, "--", *line.split()], *options)
    if not capture.exists():
        raise RuntimeError(f"{line} was not recorded:\n{result.stderr}")
