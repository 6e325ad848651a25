"""A race check ran in full only if it decided every unordered pair, and advice asks only for what is missing."""

import pytest

from hipscope.tracer.check.engine import check
from tests.support.hiplog import STACK, HipLog, Value
from tests.support.racing import CONSUME, PRODUCE, race_check


def with_struct(log, stream, kernel, shown):
    log.enter_launch(stream)
    log.say(f"Arg0:   = {shown}")
    log.kernel(kernel)
    log.leave("hipLaunchKernel")


def hidden_struct(log, stream, _data):
    with_struct(log, stream, "step(Fields)", "val:")


def cut_struct_of_a_c_kernel(log, stream, _data):
    with_struct(log, stream, "step", f"0x{bytes(64).hex(' ')} ... (size:0x80)")


def shown_struct(log, stream, data):
    with_struct(log, stream, "step(Fields)", f"0x{(data.to_bytes(8, 'little') + bytes(8)).hex(' ')}  (size:0x10)")


def table(log, stream, _data):
    log.launch("step(float* const*)", log.malloc(), stream=stream)


def collective(log, stream, _data):
    log.launch("ncclDevKernel_Generic(ncclDevComm*)", log.malloc(), stream=stream)


def no_arguments(log, stream, _data):
    log.launch("step(float*)", stream=stream)


def unknown_direction(log, stream, data):
    log.launch("step(float*, float*)", log.malloc(), data, stream=stream)


def unknown_extent(log, stream, data):
    log.launch(PRODUCE, data + 65536, Value(7), stream=stream)


def copy_to_a_symbol(log, stream, _data):
    log.call("hipMemcpyToSymbolAsync", STACK, f"{log.pinned():#x}", 64, 0, 1, log.handle("stream", stream))


UNDECIDED = {
    hidden_struct: "does not show all of a struct",
    cut_struct_of_a_c_kernel: "does not show all of a struct",
    shown_struct: "through the bytes of a struct",
    table: "from a table",
    collective: "RCCL",
    no_arguments: "lacks kernel arguments",
    unknown_direction: "whether either writes",
    unknown_extent: "which bytes",
    copy_to_a_symbol: "of a copy or fill",
}


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("work", UNDECIDED)
def test_work_that_cannot_be_decided_counts_only_while_it_is_unordered(log, work, is_ordered):
    first, second, data = log.stream(), log.stream(), log.malloc(1 << 20)
    log.memset(data, 1 << 20)
    log.sync()
    log.launch(CONSUME, log.malloc(), data, stream=first)
    if is_ordered:
        log.order(first, second)
    work(log, second, data)
    own = race_check(log)
    assert log.alarms() == []
    assert own.status == ("ran" if is_ordered else "partial")
    assert is_ordered or ("1 pair" in own.reason and "consume with" in own.reason and UNDECIDED[work] in own.reason)


def test_shared_inputs_and_chunks_that_lie_apart_are_decided(log):
    streams, weights, data, host = (log.stream(), log.stream()), log.malloc(), log.malloc(8192), log.pinned(8192)
    for index, stream in enumerate(streams):
        log.launch(CONSUME, log.malloc(), weights, stream=stream)
        log.copy(data + 4096 * index, host + 4096 * index, stream=stream)
    assert race_check(log).status == "ran"


def test_a_wait_that_never_returned_decides_nothing(log):
    first, second, data = log.stream(), log.stream(), log.malloc()
    log.memset(data, stream=first)
    log.enter("hipStreamSynchronize", log.handle("stream", first))
    log.thread += 1
    log.copy(log.pinned(), data, stream=second)
    assert "a wait that is assumed" in race_check(log).reason


def test_the_branches_of_a_graph_built_node_by_node_are_not_called_clean(log):
    built, graph, data = f"{log.new_handle():#x}", log.new_handle(), log.malloc()
    for _ in range(2):
        log.call("hipGraphAddKernelNode", STACK, built, "char array:<null>", 0, STACK)
    log.enter("hipGraphInstantiate", STACK, built)
    for _ in range(2):
        log.kernel(PRODUCE, data, Value(1024))
    log.leave("hipGraphInstantiate")
    log.launch_graph(graph, log.stream(), PRODUCE, PRODUCE)
    assert "branches of 1 graph" in race_check(log).reason


def reasons(log):
    return {one.rule: one.reason for one in check(log.run()).checks if one.status != "ran"}


def test_an_empty_graph_and_another_demanglers_spelling_are_no_lack(log):
    stream, data, spelled = log.stream(), log.malloc(), "void gate<&(silu(float))>(float*)"
    log.launch_graph(log.instantiate(), stream)
    log.launch_graph(log.instantiate((spelled, data)), stream, "_Z4gateIXadL_Z4silufEEEvPf")
    log.free(data)
    assert not [reason for reason in reasons(log).values() if "does not show" in reason]
    assert "stream-race" not in reasons(log)


@pytest.mark.parametrize(("release", "level", "asks"), [("7.2", 4, True), ("7.2", 5, False), ("6.4", 4, False)])
def test_a_log_at_the_highest_level_is_not_told_to_raise_it(tmp_path, release, level, asks):
    log = HipLog(tmp_path / "run.log", release)
    log.say("Using Code Object V5.", level)
    no_arguments(log, log.stream(), None)
    assert ("AMD_LOG_LEVEL" in reasons(log)["use-after-free"]) == asks


def test_checks_with_nothing_to_look_at_are_not_counted(log, hipscope):
    assert "grid-mismatch" in reasons(log)  # it has no call yet
    log.launch(PRODUCE, log.malloc(), Value(1024))
    idle = [one.rule for one in check(log.run()).checks if one.status == "ran" and one.reason]
    assert {"graph-stale-pointer", "workspace-overlap", "odd-rank"} <= set(idle)
    assert f"; {len(idle)} more had nothing to look at." in hipscope("check", log.save()).out
