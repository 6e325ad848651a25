import os
import shutil
import subprocess
import sys

import pytest

from hipscope.tracer.agent.library import preload_library
from hipscope.tracer.agent.variables import Layer, recording_variables
from tests.frameworks import rig


@pytest.fixture(scope="session")
def bed(pytestconfig):
    """These tests take minutes, so they run only when asked for."""
    if "frameworks" not in pytestconfig.option.markexpr or not rig.is_ready():
        pytest.skip("needs the frameworks: scripts/test-frameworks")


@pytest.fixture
def python(tmp_path):
    """Runs code in `tmp_path` under the library, without ROCm. Returns what it printed, and the recording's folder."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")

    def run(code, **more):
        (tmp_path / "main.py").write_text(code)
        (folder := tmp_path / "recording").mkdir()
        variables = recording_variables(os.environ | more, folder, Layer.LIBRARY, preload_library())
        result = subprocess.run(
            [sys.executable, "main.py"], env=variables, cwd=tmp_path, capture_output=True, text=True
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout, folder

    return run
