import pytest

from tests.support.hiplog import HipLog, Value

STAMP = "_Z5stampPii"


def capture(log, stream, function=0x55F029100D68):
    log.begin_capture(stream)
    log.launch(None, stream=stream, function=function)
    log.end_capture(stream)
    return log.instantiate()


def two_graphs(tmp_path, release, *, tickets=(101, 101), functions=(0x10, 0x10), interleaved=False):
    log = HipLog(tmp_path / "run.log", release)
    slots, waiting = log.malloc(), []
    for index, (ticket, function) in enumerate(zip(tickets, functions, strict=True)):
        stream = log.stream(blocking=True)
        junk = index << 40
        waiting.append((capture(log, stream, function), stream, (STAMP, slots + ticket, Value(ticket + junk))))
        while waiting and (interleaved or index == 1):
            log.launch_graph(*waiting.pop(0))
            log.sync()
    return log


def test_both_graphs_get_the_last_arguments_on_an_affected_release(tmp_path):
    (finding,) = two_graphs(tmp_path, "5.2.1").alarms()
    assert (finding.severity, finding.rule) == ("warning", "graph-args-duplicated")
    assert finding.title == "2 graph nodes replay stamp with the same arguments"
    assert finding.references[0].affected == "ROCm 5.0.0 to 5.2.1"


@pytest.mark.parametrize(
    ("release", "twin"),
    [("5.2.3", {}), ("5.2.1", {"interleaved": True}), ("5.2.1", {"functions": (0x10, 0x20), "tickets": (100, 101)})],
)
def test_silent_on_a_fixed_release_or_when_nothing_overwrites_a_node(tmp_path, release, twin):
    assert two_graphs(tmp_path, release, **twin).alarms() == []


def test_a_plain_launch_overwrites_a_node_too(tmp_path):
    log = HipLog(tmp_path / "run.log", "5.2.1")
    stream, slot = log.stream(), log.malloc()
    graph = capture(log, stream)
    log.launch(STAMP, slot, Value(7), stream=stream)
    log.launch_graph(graph, stream, (STAMP, slot, Value(7)))
    assert [finding.title for finding in log.alarms()] == ["graph 1 replays stamp with a later launch's arguments"]
