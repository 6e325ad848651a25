import os
import shutil
import signal
import subprocess
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

import polars as pl
import pytest

from hipscope.tracer.base.findings import Finding, Severity
from hipscope.tracer.check.engine import check
from hipscope.tracer.loading import open_run
from hipscope.tracer.model.run import Run
from hipscope.tracer.tables.events import CALLS, PROCESSES
from tests.nullgpu.rig import HIPSCOPE, TIMEOUT_S, read_truth


@dataclass
class Recorded:
    """What `hipscope record` left."""

    capture: Path
    result: subprocess.CompletedProcess[str] | None = None

    @cached_property
    def run(self) -> Run:
        return open_run([self.capture])

    @property
    def findings(self) -> list[Finding]:
        """The errors and warnings."""
        return [finding for finding in check(self.run).findings if finding.severity is not Severity.NOTE]

    @property
    def rules(self) -> list[str]:
        return [finding.rule for finding in self.findings]

    @property
    def calls(self) -> pl.DataFrame:
        return self.run.recorded(CALLS).sort("id").collect()

    @property
    def processes(self) -> list[dict]:
        return self.run.recorded(PROCESSES).collect().to_dicts()

    @property
    def truth(self) -> list[dict]:
        return read_truth(self.capture.with_suffix(".truth"))

    @property
    def text(self) -> str:
        return b"".join(block for source in self.run.sources for _, block in source.lines.blocks()).decode()


@pytest.fixture(scope="session")
def compiler():
    return shutil.which("cc") or pytest.skip("needs a C compiler")


@pytest.fixture
def start(nullgpu, tmp_path):
    """Starts `hipscope record` of a workload. Returns the process, and what it will leave."""
    numbers, started = count(), []

    def start(line, variables=None, *, options=(), shim=None, launcher=(HIPSCOPE,), **machine):
        capture = tmp_path / f"capture-{next(numbers)}"
        environment = nullgpu.variables(**machine) | nullgpu.python_variables | (variables or {})
        environment["NULLGPU_TRUTH"] = str(capture.with_suffix(".truth"))
        for name in filter(None, [shim, *os.environ.get("NULLGPU_SHIMS", "").split()]):
            environment["LD_PRELOAD"] += f":{nullgpu.shim(name)}"
            if name.endswith("_queues"):
                environment.setdefault("HSA_TOOLS_LIB", str(nullgpu.shim(name)))
        program = nullgpu.command(line) if isinstance(line, str) else line
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*launcher, "record", "-o", capture, *options, "--", *program]
        process = subprocess.Popen(command, env=environment, cwd=tmp_path, text=True, start_new_session=True, **pipes)
        started.append(process)
        return process, Recorded(capture)

    yield start
    for process in started:  # or a failed test leaves its hung program spinning
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def record(start):
    def record(*arguments, stdin="", **options) -> Recorded:
        process, recorded = start(*arguments, **options)
        output = process.communicate(stdin, TIMEOUT_S)
        recorded.result = subprocess.CompletedProcess(process.args, process.returncode, *output)
        assert recorded.capture.exists(), recorded.result.stderr
        return recorded

    return record
