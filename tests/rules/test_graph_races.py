"""Races with a graph's launch, and between its nodes."""

import pytest

from tests.support.hiplog import STACK, HipLog, Value
from tests.support.racing import CONSUME, PRODUCE, race_check, verdicts


def replay_at_level_4(log, graph, stream, pool):
    log.enter("hipGraphLaunch", graph, log.handle("stream", stream))
    log.say(f"Graph shader name : {PRODUCE}")
    log.say(
        "SWq=0x7f375cd8c000, HWq=0x7f3658600000, id=1, Dispatch Header = 0xb02 (type=2, barrier=1, acquire=1, "
        "release=1), setup=3, grid=[1024, 1, 1], workgroup=[256, 1, 1], private_seg_size=0, group_seg_size=0, "
        f"kernel_obj=0x7f375cd5c800, kernarg_address={pool:#x}, completion_signal=0x0",
        level=4,
    )
    log.leave("hipGraphLaunch")


@pytest.mark.parametrize("repaired", [False, True])
def test_a_graph_launch_uses_its_nodes_memory(tmp_path, repaired):
    log = HipLog(tmp_path / "run.log", "7.2")
    first, second, data, out = log.stream(), log.stream(), log.malloc(), log.malloc()
    log.begin_capture(first)
    log.launch(None, stream=first)
    log.end_capture(first)
    graph = log.instantiate((CONSUME, out, data))
    log.memset(data, stream=second)
    if repaired:
        log.order(second, first)
    log.launch_graph(graph, first)
    assert verdicts(log) == ([] if repaired else [("error", "stream-race", "likely")])


@pytest.mark.parametrize("repaired", [False, True])
def test_a_missing_edge_inside_one_captured_graph(log, repaired):
    main, side = log.stream(), log.stream()
    source, left, right, total = (log.malloc() for _ in range(4))
    log.begin_capture(main)
    log.order(main, side)
    log.launch(None, stream=main)
    log.launch(None, stream=side)
    if repaired:
        log.order(side, main)
    log.launch(None, stream=main, function=0x55F029100E00)
    log.order(side, main)
    log.end_capture(main)
    branches = [(CONSUME, left, source), (CONSUME, right, source)]
    kernels = [*branches, ("add(float*, float const*, float const*)", total, left, right)]
    log.launch_graph(log.instantiate(), main, *(kernels if repaired else [kernels[0], kernels[2], kernels[1]]))
    said = [(finding.rule, "nodes of one graph" in finding.explanation) for finding in log.alarms()]
    assert said == ([] if repaired else [("stream-race", True)])


def test_graphs_that_swap_their_capture_streams_are_not_mistaken_for_each_other(log):
    streams, buffers, graphs = [log.stream(), log.stream()], [log.malloc(), log.malloc()], []
    for stream, buffer in zip(streams, buffers, strict=True):
        log.begin_capture(stream)
        log.launch(None, stream=stream)
        log.end_capture(stream)
        graphs.append(log.instantiate((PRODUCE, buffer, Value(0))))
    for graph, buffer, stream in zip(graphs, buffers, reversed(streams), strict=True):
        log.memset(buffer, stream=stream)
        log.launch_graph(graph, stream, PRODUCE)
    assert log.alarms() == []


@pytest.mark.parametrize("uploaded", [False, True])
@pytest.mark.parametrize(("filled", "expected"), [(0, []), (1, [("error", "stream-race", "likely")])])
def test_a_replays_packet_tells_which_of_two_like_graphs_it_is(log, filled, expected, uploaded):
    streams, buffers = [log.stream(), log.stream()], [log.malloc(), log.malloc()]
    pools = [0x7E0000000000, 0x7E0000021000]
    for stream, buffer, pool in zip(streams, buffers, pools, strict=True):
        log.begin_capture(stream)
        log.launch(None, stream=stream)
        log.end_capture(stream)
        log.enter("hipGraphInstantiate", STACK, f"{log.new_handle():#x}")
        log.say(f"Allocate hsa device memory {pool:#x}, size 0x20180, hsa_mem_flags 0x0h", level=4)
        log.kernel(PRODUCE, buffer, Value(0))
        log.leave("hipGraphInstantiate")
    log.memset(buffers[filled], stream=streams[1])
    graph = f"{log.new_handle():#x}"
    if uploaded:
        log.call("hipGraphUpload", graph, log.handle("stream", streams[0]))
    replay_at_level_4(log, graph, streams[0], pools[1])
    assert verdicts(log) == expected


def test_graphs_instantiated_in_reverse_are_not_mistaken_for_each_other(log):
    streams, buffers = [log.stream(), log.stream()], [log.malloc(), log.malloc()]
    for stream in streams:
        log.begin_capture(stream)
        log.launch(None, stream=stream)
        log.end_capture(stream)
    second, first = (log.instantiate((PRODUCE, buffer, Value(0))) for buffer in reversed(buffers))
    for graph, buffer, stream in zip((first, second), buffers, streams, strict=True):
        log.memset(buffer, stream=stream)
        log.launch_graph(graph, stream, PRODUCE)
    assert log.alarms() == []


def fill_in_a_graph_beside_a_kernel(log, edit):
    first, second, data = log.stream(), log.stream(), log.malloc()
    log.begin_capture(first)
    log.memset(data, stream=first)
    log.end_capture(first)
    log.call(edit, STACK, STACK)
    log.launch_graph(log.instantiate(), first, "__amd_rocclr_fillBufferAligned")
    log.launch(CONSUME, log.malloc(), data, stream=second)


@pytest.mark.parametrize("edit", ["hipGraphMemsetNodeSetParams", "hipGraphDestroyNode", "hipGraphClone"])
def test_a_captured_fill_that_may_not_be_what_runs_leaves_the_check_partial(log, edit):
    fill_in_a_graph_beside_a_kernel(log, edit)
    assert log.findings() == []
    assert "which copies and fills" in race_check(log).reason


@pytest.mark.parametrize(
    ("node", "severity"),
    [("hipGraphAddEventRecordNode", "note"), ("hipGraphAddHostNode", "note"), ("hipGraphAddEmptyNode", "error")],
)
def test_a_node_that_may_order_other_streams_leaves_only_a_note(log, node, severity):
    fill_in_a_graph_beside_a_kernel(log, node)
    assert [finding.severity for finding in log.findings()] == [severity]


@pytest.mark.parametrize("repaired", [False, True])
def test_a_missing_edge_from_the_second_half_of_an_upload(log, repaired):
    main, side, data, host = log.stream(), log.stream(), log.malloc(4096), log.pinned()
    log.begin_capture(main)
    log.order(main, side)
    log.copy(data + 2048, host, 2048, side)
    if repaired:
        log.order(side, main)
    log.launch(None, stream=main)
    log.order(side, main)
    log.end_capture(main)
    replay_at_level_4(log, f"{log.instantiate((PRODUCE, data, Value(1024))):#x}", main, 0x7E0000000000)
    assert verdicts(log) == ([] if repaired else [("warning", "stream-race", "likely")])
