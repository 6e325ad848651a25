"""`bed` from Python."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from tests.nullgpu.rig import HIPSCOPE, HOME, TIMEOUT_S

HERE = Path(__file__).parent
PROGRAMS = HERE / "programs"
WORK = HOME / "frameworks"
TORCH_PYTHON = WORK / "torch/bin/python"


def is_ready() -> bool:
    return (WORK / "done/join_parts").exists()


def run(*command: str | Path, variables: Mapping[str, str] = {}) -> subprocess.CompletedProcess[str]:
    """On the null GPU, in the programs' folder. They can import hipscope, but none of its dependencies."""
    environment = os.environ | {"PYTHONPATH": str(HERE.parents[1])} | dict(variables)
    line = [HERE / "bed", "run", "--", *command]
    return subprocess.run(line, env=environment, cwd=PROGRAMS, capture_output=True, text=True, timeout=TIMEOUT_S)


def record(capture: Path, *command: str | Path, variables: Mapping[str, str] = {}) -> str:
    """Returns what the program printed."""
    result = run(HIPSCOPE, "record", "-o", capture, "--", *command, variables=variables)
    if not capture.exists():
        raise RuntimeError(f"{command} was not recorded:\n{result.stderr}")
    return result.stdout


def line_of(program: str, code: str) -> str:
    """The place of the first line with `code`, as findings give it."""
    lines = (PROGRAMS / program).read_text().splitlines()
    return f"{program}:{next(number for number, line in enumerate(lines, 1) if code in line)}"
