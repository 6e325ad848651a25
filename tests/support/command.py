"""The installed command, in a process of its own."""

import os
import resource
import subprocess
import sysconfig
from pathlib import Path

HIPSCOPE = Path(sysconfig.get_path("scripts"), "hipscope")
_MEMORY_BYTES = 2 << 30
_CPU_SECONDS = 30


def _cap():
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))


def capped(*arguments):
    """Runs it with so little memory and CPU time that taking a bomb at its word kills it."""
    variables = os.environ | {"POLARS_MAX_THREADS": "2"}
    return subprocess.run([HIPSCOPE, *arguments], capture_output=True, text=True, env=variables, preexec_fn=_cap)
