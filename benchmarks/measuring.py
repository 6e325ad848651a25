"""Times whole commands."""

import os
import statistics
import subprocess
import sysconfig
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

HIPSCOPE = Path(sysconfig.get_path("scripts"), "hipscope")
NO_CACHE = {"HIPSCOPE_CACHE_MB": "0"}
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float


def measure(command: Command, variables: Mapping[str, str] = NO_CACHE) -> Cost:
    began = time.perf_counter()
    # Into a pipe, since grep stops at its first match when it writes to /dev/null.
    with subprocess.Popen(command, env=os.environ | dict(variables), stdout=subprocess.PIPE) as process:
        process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise RuntimeError(f"{command} ended with status {process.returncode}")
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def in_turns(commands: Mapping[str, Command], rounds: int, variables: Mapping[str, str] = NO_CACHE) -> dict[str, Cost]:
    """Medians. The commands take turns, so that a busy moment of the machine falls on all alike."""
    costs = [{name: measure(command, variables) for name, command in commands.items()} for _ in range(rounds)]
    return {
        name: Cost(*(statistics.median(getattr(each[name], field) for each in costs) for field in Cost.__annotations__))
        for name in commands
    }


def megabytes(path: Path) -> float:
    return sum(file.stat().st_size for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file()) / 1e6
