"""Buffers and handles that are used after their release, directly or by a graph."""

import pytest

from tests.support.hiplog import STACK, HipLog

ADD = "add(float*, float const*)"


def kinds(log):
    return [(finding.rule, finding.severity) for finding in log.findings()]


@pytest.mark.parametrize("offset", [0, 0x400])
def test_a_kernel_is_given_a_freed_buffer(log, offset):
    total, part = log.malloc(), log.malloc()
    log.free(part)
    for _ in range(3):
        log.launch(ADD, total, part + offset)
    (finding,) = log.findings()
    assert (finding.rule, finding.severity, finding.count) == ("use-after-free", "error", 3)
    assert [item.note for item in finding.evidence] == ["used", "created", "released"]
    assert (finding.picture.address, finding.picture.buffer) == (part + offset, 2)


def test_an_address_that_is_given_out_again_is_a_new_buffer(log):
    total, part = log.malloc(), log.malloc()
    log.launch(ADD, total, part)
    log.free(part)
    log.launch(ADD, total, log.malloc(address=part))
    assert log.findings() == []


def test_the_end_of_a_range_may_equal_the_start_of_a_freed_neighbour(log):
    data = log.malloc(4096)
    log.free(log.malloc(4096, address=data + 4096))
    log.launch("sort(float*, float*)", data, data + 4096)
    assert log.alarms() == []


@pytest.mark.parametrize(("release", "silent_severity"), [("6.4", "error"), ("5.7", "note")])
def test_the_fault_that_follows_is_part_of_the_finding(tmp_path, release, silent_severity):
    log = HipLog(tmp_path / "run.log", release)
    total, part = log.malloc(), log.malloc()
    log.launch(ADD, total, part)
    log.free(part)
    log.launch(ADD, total, part)
    assert kinds(log) == [("use-after-free", silent_severity)]
    log.enter("hipDeviceSynchronize")
    log.print(
        f"Memory access fault by GPU node-1 (Agent handle: 0x561d58272e70) on address {part:#x}. Reason: Unknown."
    )
    assert kinds(log) == [("use-after-free", "error")]


@pytest.mark.parametrize("is_allocated_again", [False, True])
def test_a_pool_block_is_used_after_its_free(log, is_allocated_again):
    stream, total = log.stream(), log.malloc()
    block = log.malloc_async(stream)
    log.free_async(block, stream)
    if is_allocated_again:
        log.malloc_async(stream, address=block)
    log.launch(ADD, total, block, stream=stream)
    assert kinds(log) == ([] if is_allocated_again else [("use-after-free", "error")])


def test_a_second_free_is_named_as_such(log):
    data = log.malloc()
    log.free(data)
    log.call("hipFree", f"{data:#x}", status="hipErrorInvalidValue")
    assert [finding.title for finding in log.findings()] == ["buf 1 was freed twice"]


@pytest.mark.parametrize(("kind", "found"), [("hipMemcpyDeviceToHost", 1), ("hipMemcpyHostToDevice", 0)])
def test_a_copy_from_a_freed_address_counts_only_on_its_device_side(log, kind, found):
    live, freed = log.malloc(), log.malloc()
    log.free(freed)
    log.call("hipMemcpy", STACK if found else f"{live:#x}", f"{freed:#x}", 64, kind)
    assert kinds(log) == [("use-after-free", "warning")] * found


@pytest.mark.parametrize("is_made_again", [False, True])
def test_a_destroyed_stream_is_one_finding_however_often_it_is_used(log, is_made_again):
    stream = log.stream()
    log.call("hipStreamDestroy", log.handle("stream", stream))
    if is_made_again:
        log.stream(address=stream)
    status = "hipSuccess" if is_made_again else "hipErrorContextIsDestroyed"
    log.launch(None, stream=stream, status=status)
    log.call("hipStreamSynchronize", log.handle("stream", stream), status=status)
    assert kinds(log) == ([] if is_made_again else [("use-after-free", "error")])


def test_a_crash_on_a_destroyed_event_is_explained(log):
    event = log.event()
    log.call("hipEventDestroy", log.handle("event", event))
    log.enter("hipEventSynchronize", log.handle("event", event))
    log.print("Segmentation fault")
    assert kinds(log) == [("use-after-free", "error")]


@pytest.mark.parametrize("is_made_again", [False, True])
def test_a_graph_exec_may_be_made_again_at_an_address_that_is_not_logged(log, is_made_again):
    stream, graph = log.stream(), log.instantiate()
    log.call("hipGraphExecDestroy", f"{graph:#x}")
    if is_made_again:
        log.instantiate()
    log.launch_graph(graph, stream)
    assert kinds(log) == ([] if is_made_again else [("use-after-free", "warning")])


def captured(log, stream, *kernel):
    log.begin_capture(stream)
    log.launch(None, stream=stream)
    log.end_capture(stream)
    return log.instantiate(*([kernel] if log.release >= "6.2" else []))


@pytest.mark.parametrize("release", ["5.7", "6.4", "7.2"])
@pytest.mark.parametrize(("then", "severity"), [("free", "error"), ("reuse", "warning"), ("capture", None)])
def test_a_graph_keeps_the_pointer_to_a_freed_buffer(tmp_path, release, then, severity):
    log = HipLog(tmp_path / "run.log", release)
    stream, total, part = log.stream(), log.malloc(), log.malloc()

    def replay(graph, part):
        log.launch_graph(graph, stream, ADD if release >= "6.2" else (ADD, total, part))

    graph = captured(log, stream, ADD, total, part)
    replay(graph, part)
    log.free(part)
    if then != "free":
        log.malloc(address=part)
    if then == "capture":
        graph = captured(log, stream, ADD, total, part)
    replay(graph, part)
    assert kinds(log) == ([("graph-stale-pointer", severity)] if severity else [])
    assert all("argument 1 of add" in finding.explanation for finding in log.findings())


@pytest.mark.parametrize("is_made_again", [False, True])
def test_a_recording_shows_a_library_handle_used_after_its_destruction(log, is_made_again):
    handle = "handle=55e830d9c4e0"
    create = ["enter name=rocblas_create_handle depth=0", f"leave name=rocblas_create_handle depth=0 status=0 {handle}"]
    destroy, use = (
        [f"enter name={name} depth=0 {handle}", f"leave name={name} depth=0 status=0"]
        for name in ("rocblas_destroy_handle", "rocblas_sscal")
    )
    for text in ["start text=./app", *create, *destroy, *(create if is_made_again else []), *use, "exit status=0"]:
        log.print(f"hipscope {log.pid} {log.thread:x} 3798735000000 {text}")
    assert kinds(log) == ([] if is_made_again else [("use-after-free", "warning")])
