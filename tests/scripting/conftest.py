import json

import pytest

from tests.support.hiplog import HipLog


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def racy(tmp_path):
    """Writes a log in which two streams write each of some buffers unordered. `shift` moves every address."""

    def write(name="racy.log", kernels=("scale(float*)",), shift=0):
        log = HipLog(tmp_path / name, pid=4242 + shift)
        one, other = (log.stream(address=0x5500_0000_1000 + shift + step) for step in (0, 256))
        for index, kernel in enumerate(kernels):
            buffer = log.malloc(address=0x7F00_0000_0000 + (index << 24) + shift)
            log.memset(buffer, stream=one)
            log.launch(kernel, buffer, stream=other)
            log.sync()
        log.save()
        return name

    return write


@pytest.fixture
def checked(hipscope):
    """The exit status and the JSON report of `hipscope check`."""

    def run(*arguments):
        result = hipscope("check", *arguments, "--format", "json")
        assert result.status != 2, result.err
        return result.status, json.loads(result.out)

    return run
