import os
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest

from hipscope.views.cli import main
from tests.nullgpu.rig import Stack
from tests.support import SHARED
from tests.support.hiplog import HipLog


def pytest_collection_modifyitems(items):
    if not (SHARED / "recorded").is_dir():
        for item in items:
            if item.get_closest_marker("shared"):
                item.add_marker(pytest.mark.skip(reason="needs the reference inputs in ../shared"))


@pytest.fixture(autouse=True, scope="session")
def _own_environment(tmp_path_factory):
    """Keeps the tests out of the user's caches and state, and lets an internal error fail them."""
    for kind in ("CACHE", "STATE", "DATA"):
        os.environ[f"XDG_{kind}_HOME"] = str(tmp_path_factory.mktemp(kind.lower()))
    os.environ["HIPSCOPE_TRACEBACK"] = "1"
    os.environ["COLUMNS"] = "120"  # the workers of xdist inherit a width from readline


@pytest.fixture(scope="session")
def nullgpu():
    """Real ROCm on the null GPU: the stack that NULLGPU_STACK names, or rocm-6.4. Mark the test `nullgpu` too."""
    if not Stack().is_ready:
        pytest.skip(f"needs the null GPU: tests/nullgpu/nullgpu setup {Stack().name}")
    return Stack()


@pytest.fixture
def small_input_engine():
    """The engine that the commands choose for small inputs. Polars' default takes milliseconds to start each query."""
    with pl.Config(engine_affinity="in-memory"):
        yield


@pytest.fixture
def log(tmp_path):
    return HipLog(tmp_path / "run.log")


@dataclass
class Result:
    status: int
    out: str
    err: str


@pytest.fixture
def hipscope(capsys):
    """Runs the command line in this process."""

    def run(*arguments: str | Path) -> Result:
        status = main([str(argument) for argument in arguments])
        return Result(status, *capsys.readouterr())

    return run
