import pytest


@pytest.fixture
def racy(log):
    """A log with one finding: two streams write one buffer."""
    first, second, buffer = log.stream(), log.stream(), log.malloc()
    log.memset(buffer, stream=first)
    log.launch("fill(float*)", buffer, stream=first)
    log.launch("twice(float*)", buffer, stream=second)
    log.sync()
    return log
