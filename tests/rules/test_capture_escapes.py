"""Kernels that the capturing thread launches on a stream outside its capture."""

import pytest

from tests.support.hiplog import NULL

pytestmark = pytest.mark.usefixtures("small_input_engine")

SCALE, PICK = "scale(float*, float const*)", "pick(int*, float const*)"


def capture(log, beside, *, shows_nodes=True):
    """Captures `scale` from `given` to `scaled`, and calls `beside` with both meanwhile."""
    stream, given, scaled = log.stream(), log.malloc(), log.malloc()
    log.begin_capture(stream)
    log.launch(None, stream=stream)
    beside(given, scaled)
    log.end_capture(stream)
    graph = log.instantiate(*[(SCALE, scaled, given)] * shows_nodes)
    log.sync()
    log.launch_graph(graph, stream, *[SCALE] * shows_nodes)
    log.sync()
    return [(finding.rule, finding.severity) for finding in log.findings()]


@pytest.mark.parametrize(("on_null_stream", "severity"), [(True, "error"), (False, "warning")])
def test_a_kernel_that_reads_what_the_graph_writes_has_escaped(log, on_null_stream, severity):
    token, stream = log.malloc(), NULL if on_null_stream else log.stream()
    found = capture(log, lambda _given, scaled: log.launch(PICK, token, scaled, stream=stream))
    assert found == [("capture-violation", severity)]
    assert log.findings()[0].title == "pick escaped a stream capture, so no replay includes it"


@pytest.mark.parametrize(("on_null_stream", "severity"), [(True, "warning"), (False, "note")])
def test_a_kernel_that_writes_the_graphs_input_may_only_set_it_up(log, on_null_stream, severity):
    stream = NULL if on_null_stream else log.stream()
    found = capture(log, lambda given, _scaled: log.launch("fill(float*)", given, stream=stream))
    assert found == [("capture-violation", severity)]


def test_a_kernel_that_only_reads_what_the_graph_only_reads_is_silent(log):
    token = log.malloc()
    assert capture(log, lambda given, _scaled: log.launch(PICK, token, given)) == []


def test_the_same_step_run_beside_its_capture_is_silent(log):
    assert capture(log, lambda given, scaled: log.launch(SCALE, scaled, given)) == []


def test_another_threads_kernel_is_silent(log):
    def on_another_thread(_given, scaled):
        log.thread += 1
        log.launch(PICK, token, scaled)
        log.thread -= 1

    token = log.malloc()
    assert capture(log, on_another_thread) == []


def test_a_graph_whose_pointers_are_not_shown_is_not_called_clean(log, hipscope):
    token = log.malloc()
    assert capture(log, lambda _given, scaled: log.launch(PICK, token, scaled), shows_nodes=False) == []
    assert "1 launch escaped a capture" in " ".join(hipscope("check", log.save()).out.split())
