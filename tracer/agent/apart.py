"""Runs a script that uses the GPU in a process of its own, which a broken driver may crash or hang."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Answers:
    lines: list[dict[str, Any]]
    """The JSON objects that it printed, as far as it got."""
    status: int | None
    """Null if it passed the time limit."""


def run_apart(script: str, *arguments: str, timeout_s: float) -> Answers:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("AMD_LOG_")}
    child = subprocess.Popen(
        [sys.executable, "-P", script, *arguments],
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    try:
        return Answers(_objects_in(child.communicate(timeout=timeout_s)[0]), child.returncode)
    except subprocess.TimeoutExpired as expired:
        child.kill()  # and not waited for: a process stuck in the driver cannot die
        return Answers(_objects_in(expired.output or b""), None)


def _objects_in(output: bytes) -> list[dict[str, Any]]:
    """The runtime prints to stdout too."""
    objects = []
    for line in output.splitlines():
        if line.startswith(b"{"):
            with suppress(ValueError):
                objects.append(json.loads(line))
    return objects
