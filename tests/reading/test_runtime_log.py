import polars as pl
import pytest

from hipscope.tracer.loading import open_run
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.query.catalog import TABLES, table
from hipscope.tracer.readers import inputs
from hipscope.tracer.readers.text import decoding
from tests.support.hiplog import DIALECTS, HipLog, Value

PACKET = (
    "SWq=0x7fb7630aa000, HWq=0x7fb651a00000, id=1, Dispatch Header = 0xb02 (type=2, barrier=1, acquire=1, release=1), "
    "setup=3, grid=[{}], workgroup=[{}], private_seg_size=16, group_seg_size=512, kernel_obj=0x7fb7611240c0, "
    "kernarg_address=0x7fb651400000, completion_signal=0x0, correlation_id=0, rptr=0, wptr=1"
)


def rows(run, name, *columns):
    return table(run, name, internal=True).select(columns).collect().rows()


def read(tmp_path, text):
    (tmp_path / "run.log").write_text(text)
    return open_run([tmp_path / "run.log"])


@pytest.mark.parametrize("release", DIALECTS)
def test_every_dialect_gives_the_same_launch(tmp_path, release):
    log = HipLog(tmp_path / "run.log", release)
    stream, buffer = log.stream(), log.malloc()
    log.launch("_Z5scalePfi", buffer + 64, Value(7), stream=stream, grid=(64, 16, 1))
    run = log.run()
    assert rows(run, "dispatches", "kernel", "groups_x", "groups_y", "block_x", "stream") == [
        ("scale(float*, int)", 64, 16, 256, 1)
    ]
    assert rows(run, "kernel_args", "position", "value", "buffer", "buffer_offset") == [
        (0, buffer + 64, 1, 64),
        (1, 7, None, None),
    ]
    assert {status for (status,) in rows(run, "calls", "status")} == {"hipSuccess"}
    assert str(processes(run)[0].releases) == release[:3]


@pytest.mark.parametrize(
    ("prefix", "pid", "thread"),
    [
        (":3:hip_memory.cpp           :345 : 23647702191: 5617 : [7fad295dd840] ", 5617, 0x7FAD295DD840),
        (":3:hip_memory.cpp           :345 : 266505876345 us: 120148: [7fb360ad23c0] ", 120148, 0x7FB360AD23C0),
        (":3:hip_memory.cpp           :345 : 1897736088d us: [pid:24896 tid: 7f2b72a6ab80] ", 24896, 0x7F2B72A6AB80),
        (":3:hip_memory.cpp           :345 : 1897736088 us: [pid:9364 tid: 0x 3564] ", 9364, 0x3564),
        (r":3:C:\builds\hipamd\src\hip_memory.cpp:346 : 605413871623 us: 29864: [tid:0x9298] ", 29864, 0x9298),
        (":3:                         :0   : 1897736088 us:  ", None, None),
        (":3:hip_memory.cpp :345 : ... us: [pid:7 tid:0x7f01] ", 7, 0x7F01),
        ("déjà 50%|██| :3:hip_memory.cpp           :345 : 1897736088 us:  ", None, None),
    ],
)
def test_prefixes(tmp_path, prefix, pid, thread):
    run = read(tmp_path, f"{prefix}hipFree ( 000001C4207A0000 )\n{prefix}hipFree: Returned hipSuccess : \n")
    assert rows(run, "calls", "name", "status", "thread", "dst") == [("hipFree", "hipSuccess", thread, 0x1C4207A0000)]
    assert rows(run, "processes", "pid") == [(pid,)]


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("  = val:-12", (None, -12, None, None)),
        ("  = val:", (None, None, None, None)),
        (" Gemm info = val:0x3600 (size:0x4)", ("Gemm info", 0x3600, 4, None)),
        ("ulong* bufULong = ptr:(nil) ", ("bufULong", 0, 8, None)),
        ("  = 0x00 38 85 1b e3 73 00 00 01 02  (size:0xa)", (None, 0x73E31B853800, 10, "0038851be37300000102")),
    ],
)
def test_argument_forms(log, shown, expected):
    log.enter_launch()
    log.say(f"Arg0: {shown}")
    log.kernel("plain")
    assert rows(log.run(), "kernel_args", "name", "value", "size_bytes", "data") == [expected]


def test_a_pointer_printed_twice_is_one_argument(log):
    buffer = log.malloc()
    log.enter_launch()
    log.say(f"Arg0:   = ptr:{buffer:#x}")
    log.kernel("plain", buffer)
    assert rows(log.run(), "kernel_args", "value", "object_end") == [(buffer, buffer + 4096)]


def test_work_items_become_workgroups(log):
    items, block = (16385, 16, 1), (256, 1, 1)
    log.enter("hipExtModuleLaunchKernel", "0x0x55d0", *items, *block, 0, "stream:<null>", 0, 0, "event:0", "event:0", 0)
    log.kernel("by_call")
    log.leave("hipExtModuleLaunchKernel")
    log.enter("hipMemset", "0x7f00", 0, 4)
    log.kernel("__amd_rocclr_fillBufferAligned")
    log.say(PACKET.format("1024, 6, 1", "256, 2, 1"), level=4)
    log.leave("hipMemset")
    assert rows(log.run(), "dispatches", "groups_x", "groups_y", "queue") == [(65, 16, None), (4, 3, 0x7FB651A00000)]


def test_the_heap_kernel_nests_between_a_name_and_its_packet(log):
    log.enter_launch(grid=(8, 1, 1))
    log.kernel("user")
    log.kernel("__amd_rocclr_initHeap")
    log.say(PACKET.format("256, 1, 1", "256, 1, 1"), level=4)
    log.say(PACKET.format("2048, 1, 1", "256, 1, 1"), level=4)
    log.leave("hipLaunchKernel")
    assert rows(log.run(), "dispatches", "kernel", "groups_x") == [("user", 8), ("__amd_rocclr_initHeap", 1)]


def test_a_kernel_named_at_instantiation_runs_only_when_replayed(log):
    stream, buffer = log.stream(), log.malloc()
    graph = log.instantiate(("stamp(int*)", buffer))
    for _ in range(2):
        log.launch_graph(graph, stream, "_Z5stampPi")
    run = log.run()
    replayed = table(run, "dispatches").join(table(run, "kernel_args"), on="launch").select("graph", "value").collect()
    assert replayed.rows() == [(1, buffer), (1, buffer)]
    assert rows(run, "graphs", "address", "launches") == [(graph, 2)]


def test_interleaved_threads_keep_their_own_returns(log):
    log.enter("hipMalloc", "0x10", 111)
    log.thread += 1
    log.enter("hipMalloc", "0x20", 222)
    log.thread -= 1
    log.leave("hipMalloc", result="0x7f1000")
    log.thread += 1
    log.leave("hipMalloc", result="0x7f2000")
    assert rows(log.run(), "allocations", "address", "size_bytes") == [(0x7F1000, 111), (0x7F2000, 222)]


def test_overlapping_launches_without_thread_ids_are_marked_as_guesses(tmp_path):
    log = HipLog(tmp_path / "run.log", "6.4 level 3")
    log.launch("alone")
    log.enter_launch(grid=(1, 1, 1))
    log.enter_launch(grid=(2, 1, 1))
    for name in ("one", "other"):
        log.kernel(name)
        log.leave("hipLaunchKernel")
    assert sorted(rows(log.run(), "dispatches", "groups_x", "guessed")) == [(1, True), (2, True), (4, False)]


def test_unknown_lines_are_counted_and_kept(log):
    log.print("epoch 1 loss 0.69")
    log.sync()
    run = log.run()
    assert rows(run, "sources", "unknown") == [(1,)]
    assert (3, "epoch 1 loss 0.69") in rows(run, "messages", "line", "text")


def test_a_cut_last_line_gives_no_wrong_value(log, tmp_path):
    log.malloc()
    run = read(tmp_path, log.text[: log.text.rindex("0x7f10") + 6])
    assert rows(run, "calls", "status", "created") == [("hipSuccess", None)]


def test_the_size_of_chunks_changes_nothing(log, monkeypatch):
    stream, buffer = log.stream(), log.malloc()
    log.enter("hipStreamSynchronize", log.handle("stream", stream))
    log.thread += 1
    for step in range(3):
        log.enter_launch(stream)
        log.kernel("step(float*, int)", buffer, Value(step))
        log.say(PACKET.format("1024, 1, 1", "256, 1, 1"), level=4)
        log.leave("hipLaunchKernel")
    log.thread -= 1
    log.leave("hipStreamSynchronize")
    log.enter("hipLaunchKernelExC")
    log.say("NullStream 0x55877dab9010, wait 1", level=5)
    log.say("Command (KernelExecution) enqueued: 0x55877ddb0440 to queue: 0x55877dab9010", level=5)
    log.leave("hipLaunchKernelExC")

    def everything():
        run = log.run()
        return {name: table(run, name, internal=True).collect() for name in TABLES}

    whole = everything()
    assert whole["calls"].select(pl.col("status").null_count()).item() == 0
    monkeypatch.setattr(inputs, "_READ_BYTES", 100)
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 100)
    assert [name for name, frame in everything().items() if not frame.equals(whole[name])] == []


@pytest.mark.parametrize(("second_grid", "expected"), [(2, [(1, 1), (2, 2)]), (1, [(1, None), (1, None)])])
def test_a_worker_threads_kernels_get_a_stream_only_if_just_one_fits(log, second_grid, expected):
    log.say("Direct Dispatch: 0")
    for grid in (1, second_grid):
        log.launch(None, stream=log.stream(), grid=(grid, 1, 1))
    for grid in (1, second_grid):
        log.thread += 1
        log.kernel("late")
        log.say(PACKET.format(f"{256 * grid}, 1, 1", "256, 1, 1"), level=4)
    assert rows(log.run(), "dispatches", "groups_x", "stream") == expected


def test_with_kernel_lines_masked_a_successful_launch_is_a_dispatch(log):
    log.launch(None, grid=(7, 1, 1))
    log.launch(None, status="hipErrorInvalidValue")
    assert rows(log.run(), "dispatches", "kernel", "groups_x", "stream") == [(None, 7, 0)]


def test_without_thread_ids_a_return_goes_to_the_launch_that_showed_its_kernel(tmp_path):
    log = HipLog(tmp_path / "run.log", "6.4 level 3")
    first, second = log.stream(), log.stream()
    log.enter_launch(first)
    log.kernel("one")
    log.enter_launch(second)
    log.leave("hipLaunchKernel")
    log.kernel("other")
    log.leave("hipLaunchKernel")
    assert rows(log.run(), "dispatches", "kernel", "stream") == [("one", 1), ("other", 2)]


def test_a_replay_has_its_grid_from_a_vendor_packet_and_its_barriers_are_no_kernels(log):
    log.enter("hipGraphLaunch", "0x55f013360100", log.handle("stream", 0))
    log.say("Graph ShaderName : smooth(float*), device id : 0", level=5)
    log.say(PACKET.replace("grid=[{}]", "cluster_count=[8, 3, 1], cluster_size=[2, 1, 1]").format("64, 1, 1"), level=5)
    for barrier in ("completion barrier", "cross dep barrier", "batch barrier", "vendor barrier value"):
        log.say(f"Graph ShaderName : [Graph {barrier}], device id : 0", level=5)
    log.leave("hipGraphLaunch")
    assert rows(log.run(), "dispatches", "kernel", "groups_x", "groups_y", "block_x") == [("smooth(float*)", 16, 3, 64)]


@pytest.mark.parametrize(
    ("hip", "rocm"), [("7.14", "7.14"), ("7.15", "10.0"), ("7.18", "10.3"), ("7.19", "10.3 or later")]
)
def test_the_release_is_the_one_that_contains_the_hip_version(log, hip, rocm):
    log.say(f"HIP Version: {hip}.60850.1, Direct Dispatch: 1")
    log.sync()
    assert str(processes(log.run())[0].releases) == rocm
