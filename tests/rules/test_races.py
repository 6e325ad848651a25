"""Each faulty program beside its repaired twin, and the correct programs that look most like a race."""

import pytest

from tests.support.hiplog import NULL, STACK, HipLog, Value
from tracer.checking import check

PRODUCE = "produce(float*, int)"
CONSUME = "consume(float*, float const*)"
DOT = "void rocblas_dot_kernel_reduce<512, 4, float, float>(int, float*, float*)"
TRSM = "void rocblas_copy_matrix_trsm<128, 8, float, float*, float*>(float*, float*)"


def verdicts(log):
    return [(finding.severity, finding.rule, finding.confidence) for finding in log.alarms()]


def upload_then_kernel(log, repair=None):
    upload, compute = log.stream(), log.stream()
    source, data, out = log.pinned(), log.malloc(), log.malloc()
    log.copy(data, source, stream=upload)
    if repair:
        repair(log, upload, compute)
    log.launch(CONSUME, out, data + 64, stream=compute)


def poll(status):
    def repair(log, upload, _compute):
        event = log.event()
        log.record(event, upload)
        log.call("hipEventQuery", log.handle("event", event), status=status)

    return repair


def test_a_kernel_that_does_not_wait_for_its_upload(log):
    upload_then_kernel(log)
    (finding,) = log.alarms()
    assert (finding.severity, finding.rule) == ("error", "stream-race")
    assert "buf 2+0x40" in finding.explanation
    assert "hipStreamWaitEvent(stream 2, event)" in finding.fix
    assert "hipMemcpyAsync" in finding.evidence[0].text


@pytest.mark.parametrize(
    "repair",
    [
        HipLog.order,
        poll("hipSuccess"),
        lambda log, upload, _: log.sync(upload),
        lambda log, *_: log.sync(),
        lambda log, *_: log.free(log.malloc()),
    ],
)
def test_any_wait_repairs_it(log, repair):
    upload_then_kernel(log, repair)
    assert log.findings() == []


@pytest.mark.parametrize(
    "repair",
    [
        poll("hipErrorNotReady"),
        lambda log, upload, compute: log.order(compute, upload),
        lambda log, _, compute: log.wait(compute, log.event()),
        lambda log, *_: log.sync(NULL),
        lambda log, *_: log.free(0),
    ],
)
def test_what_only_looks_like_a_wait_does_not(log, repair):
    upload_then_kernel(log, repair)
    assert verdicts(log) == [("error", "stream-race", "likely")]


def test_a_host_function_that_may_signal_leaves_only_a_note(log):
    upload_then_kernel(
        log, lambda log, upload, _: log.call("hipLaunchHostFunc", log.handle("stream", upload), STACK, 0)
    )
    (finding,) = log.findings()
    assert (finding.severity, finding.rule) == ("note", "stream-race")
    assert "hipLaunchHostFunc" in finding.explanation
    assert "hipStreamWaitEvent(stream 2, event)" in finding.fix


def test_a_gap_in_the_log_leaves_only_a_note(log):
    upload_then_kernel(log, lambda log, *_: log.print("--"))
    (finding,) = log.findings()
    assert finding.severity == "note"
    assert "missing from the log" in finding.explanation


@pytest.mark.parametrize(("offset", "expected"), [(2047, [("error", "stream-race", "likely")]), (2048, [])])
def test_copies_race_only_where_their_ranges_overlap(log, offset, expected):
    data, host = log.malloc(), log.pinned(8192)
    log.copy(data, host, 2048, log.stream())
    log.copy(host + 4096, data + offset, 100, log.stream())
    assert verdicts(log) == expected


@pytest.mark.parametrize("repaired", [False, True])
def test_producer_and_consumer_kernels(log, repaired):
    first, second, data, out = log.stream(), log.stream(), log.malloc(), log.malloc()
    for step in range(3):
        log.launch(PRODUCE, data, Value(step), stream=first)
        if repaired:
            log.order(first, second)
        log.launch(CONSUME, out, data, stream=second)
        log.order(second, first)
    assert [(f.severity, f.count) for f in log.alarms()] == ([] if repaired else [("warning", 3)])


@pytest.mark.parametrize("repaired", [False, True])
@pytest.mark.parametrize(
    ("part_bytes", "count", "races"),
    [(2048, 1024, True), (2048, 512, False), (4, 1024, False)],
    ids=["half", "told another size", "halo"],
)
def test_a_copy_of_the_last_part_of_a_kernels_buffer(log, part_bytes, count, repaired, races):
    compute, download, data = log.stream(), log.stream(), log.malloc(4096)
    log.launch(PRODUCE, data, Value(count), stream=compute)
    if repaired:
        log.order(compute, download)
    log.copy(log.pinned(), data + 4096 - part_bytes, part_bytes, stream=download)
    assert verdicts(log) == [("warning", "stream-race", "likely")] * (races and not repaired)


@pytest.mark.parametrize(("streams", "status"), [(1, "ran"), (2, "partial")])
def test_a_struct_that_the_log_does_not_show_is_not_taken_as_clean(log, streams, status):
    for stream in [log.stream() for _ in range(streams)]:
        log.enter_launch(stream)
        log.say("Arg0:   = val:")
        log.kernel("step(Fields)")
        log.leave("hipLaunchKernel")
    (own,) = [one for one in check(log.run()).checks if one.rule == "stream-race"]
    assert (own.status, "struct that step" in own.reason) == (status, status == "partial")


@pytest.mark.parametrize("repaired", [False, True])
def test_a_pool_block_freed_under_its_reader(log, repaired):
    first, second, out = log.stream(), log.stream(), log.malloc()
    block = log.malloc_async(first)
    log.order(first, second)
    log.launch(CONSUME, out, block, stream=second)
    if repaired:
        log.order(second, first)
    log.free_async(block, first)
    assert verdicts(log) == ([] if repaired else [("error", "stream-race", "likely")])


def test_a_pool_block_whose_address_only_a_kernel_shows(tmp_path):
    log = HipLog(tmp_path / "run.log", "5.2.3")
    first, second, block = log.stream(), log.stream(), log.new_buffer(4096)
    log.call("hipMallocAsync", STACK, 4096, log.handle("stream", first))
    log.launch(CONSUME, log.malloc(), block, stream=second)
    log.free_async(block, first)
    assert verdicts(log) == [("error", "stream-race", "likely")]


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


def test_a_pytorch_kernel_holds_its_tensors_in_a_struct(tmp_path):
    log = HipLog(tmp_path / "run.log", "7.2")
    segment, host = log.malloc(20 << 20), log.pinned()
    log.copy(segment + 8192, host, stream=log.stream())
    log.enter_launch(log.stream())
    pointers = (segment.to_bytes(8, "little") + (segment + 8192).to_bytes(8, "little")).hex(" ")
    log.say(f"Arg1:   = 0x{pointers}  (size:0x10)")
    log.kernel("void at::native::vectorized_elementwise_kernel<4>(int, std::array<char*, 2ul>)")
    log.leave("hipLaunchKernel")
    assert verdicts(log) == [("error", "stream-race", "likely")]


SPLIT = "split(float*, float*, float const*)"
BLEND = "blend(float*, float*)"


def two_outputs(log, first, second, repair):
    left, right = log.malloc(), log.malloc()
    log.launch(SPLIT, left, right, log.malloc(), stream=first)
    repair()
    log.launch(CONSUME, log.malloc(), right, stream=second)


def download_of_a_new_buffer(log, first, second, repair):
    out = log.malloc()
    log.launch(BLEND, out, log.malloc(), stream=first)
    repair()
    log.copy(log.pinned(), out, stream=second)


def stages_without_const(log, first, second, repair):
    source, middle = log.malloc(), log.malloc()
    log.copy(source, log.pinned(), stream=first)
    log.launch(BLEND, middle, source, stream=first)
    repair()
    log.launch("sharpen(float*, float*)", log.malloc(), middle, stream=second)


def ping_pong(log, first, second, repair):
    ping, pong = log.malloc(), log.malloc()
    log.launch(BLEND, pong, ping, stream=first)
    repair()
    log.launch(BLEND, ping, pong, stream=second)


def grid_stride_loops(log, first, second, repair):
    data = log.malloc(1 << 20)
    log.launch(PRODUCE, data, Value(1 << 18), stream=first)
    repair()
    log.launch("shift(float*, int)", data, Value(1 << 18), stream=second)


def first_slice(log, first, second, repair):
    data = log.malloc(1 << 20)
    log.launch("slice(float*, int, int)", data, Value(0), Value(1024), stream=first)
    repair()
    log.copy(log.pinned(), data, stream=second)


@pytest.mark.parametrize("repaired", [False, True])
@pytest.mark.parametrize(
    "program", [two_outputs, download_of_a_new_buffer, stages_without_const, ping_pong, grid_stride_loops, first_slice]
)
def test_a_write_that_only_the_circumstances_show(log, program, repaired):
    first, second = log.stream(), log.stream()
    program(log, first, second, lambda: repaired and log.order(first, second))
    assert set(verdicts(log)) == (set() if repaired else {("warning", "stream-race", "likely")})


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


def uploaded_input_without_const(log, streams, data):
    log.copy(data, log.pinned())
    log.launch(BLEND, log.malloc(), data, stream=streams[0])
    log.launch("sharpen(float*, float*)", data, log.malloc(), stream=streams[1])
    log.copy(log.pinned(), data, stream=streams[2])


def counter_in_one_workgroup(log, streams, data):
    total = log.malloc(4)
    for stream in streams:
        log.launch(CONSUME, total, data, stream=stream, grid=(1, 1, 1))


def begin_and_end_pointers(log, streams, data):
    for index, stream in enumerate(streams):
        begin = data + 4096 * index
        log.memset(begin, stream=stream)
        log.launch("gather(float*, float const*, float const*)", log.malloc(), begin, begin + 4096, stream=stream)


def end_pointer_at_the_next_buffer(log, streams, _data):
    first = log.malloc(4096)
    for values, stream in zip((first, log.malloc(4096, address=first + 4096)), streams, strict=False):
        log.memset(values, stream=stream)
        log.launch("sort(float*, float*)", values, values + 4096, stream=stream)


def kernels_that_only_look(log, streams, data):
    log.copy(log.pinned(), data, stream=streams[0])
    log.launch("check_finite(float*, int)", data, Value(1024), stream=streams[1])
    log.launch("debugPrint(float*)", data, stream=streams[2])


def built_graph_after_a_captured_one(log, streams, data):
    log.begin_capture(streams[0])
    log.memset(data, stream=streams[0])
    log.end_capture(streams[0])
    built, graph = f"{log.new_handle():#x}", log.new_handle()
    log.call("hipGraphAddMemsetNode", STACK, built, "char array:<null>", 0, STACK)
    log.call("hipGraphInstantiate", STACK, built)
    log.launch_graph(graph, streams[1])
    log.launch(CONSUME, log.malloc(), data, stream=streams[2])


def shared_input(log, streams, data):
    for stream in streams:
        log.launch("blend(float*, float*)", log.malloc(), data, stream=stream)


def sub_allocator(log, streams, data):
    for index, stream in enumerate(streams):
        log.memset(data + 8192 * index, stream=stream)
        log.launch(PRODUCE, data + 8192 * index, Value(1024), stream=stream)


def slices_by_offset_argument(log, streams, data):
    host = log.pinned(1 << 20)
    for index, stream in enumerate(streams):
        log.copy(data + 4096 * index, host + 4096 * index, stream=stream)
        log.launch(PRODUCE, data, Value(1024 * index), stream=stream)
        log.copy(host + 4096 * index, data + 4096 * index, stream=stream)


def two_stages_by_offset_argument(log, streams, data):
    out = log.malloc(1 << 20)
    for index in range(3):
        log.launch(PRODUCE, data, Value(1024 * index), stream=streams[0])
        log.order(streams[0], streams[1])
        log.launch("finish(float*, float const*, int)", out, data, Value(1024 * index), stream=streams[1])


def atomic_total(log, streams, data):
    total = log.malloc(4)
    for stream in streams:
        log.launch(CONSUME, total, data, stream=stream)


def halo_beside_interior(log, streams, data):
    old = log.malloc(1 << 20)
    log.launch("interior(float*, float const*)", data, old, stream=streams[0], grid=(1024, 1, 1))
    log.launch("edges(float*, float const*)", data, old, stream=streams[1])
    log.copy(log.pinned(), data, stream=streams[1])


def bandwidth_test(log, streams, data):
    host = log.pinned()
    for stream in streams:
        log.copy(data, host, stream=stream)


def collectives(log, streams, data):
    log.memset(data, stream=streams[0])
    log.launch("ncclDevKernel_Generic(ncclDevComm*)", data, stream=streams[1])


def captured_work(log, streams, data):
    log.memset(data, stream=streams[0])
    log.begin_capture(streams[1])
    log.copy(log.pinned(), data, stream=streams[1])
    log.end_capture(streams[1])


def signalled_through_memory(log, streams, data):
    flag = f"{log.malloc():#x}"
    log.call("hipStreamWaitValue32", log.handle("stream", streams[1]), flag, 1, 0, 0)
    log.copy(log.pinned(), data, stream=streams[1])
    log.memset(data, stream=streams[0])
    log.call("hipStreamWriteValue32", log.handle("stream", streams[0]), flag, 1, 0)


@pytest.mark.parametrize(
    "program",
    [
        *(shared_input, sub_allocator, slices_by_offset_argument, two_stages_by_offset_argument, atomic_total),
        *(halo_beside_interior, bandwidth_test, collectives, captured_work, signalled_through_memory),
        *(uploaded_input_without_const, counter_in_one_workgroup, begin_and_end_pointers),
        *(built_graph_after_a_captured_one, end_pointer_at_the_next_buffer, kernels_that_only_look),
    ],
)
def test_correct_programs_raise_no_alarm(log, program):
    program(log, [log.stream() for _ in range(3)], log.malloc(1 << 20))
    assert log.alarms() == []


def test_operands_that_lie_side_by_side_are_not_taken_for_a_range(log):
    upload, compute, left = log.stream(), log.stream(), log.malloc(4096)
    right = log.malloc(4096, address=left + 4096)
    log.copy(right, log.pinned(), stream=upload)
    log.launch("add(float*, float const*, float const*)", log.malloc(), left, right, stream=compute)
    assert verdicts(log) == [("error", "stream-race", "likely")]


@pytest.mark.parametrize("kernel", ["checkerboard(float*)", "spread(float*)", "check(float*, float const*)"])
def test_a_name_excuses_only_a_kernel_that_needs_no_output(log, kernel):
    one, other, data = log.stream(), log.stream(), log.malloc()
    log.launch(kernel, *[data, log.malloc()][: kernel.count("*")], stream=one)
    log.copy(log.pinned(), data, stream=other)
    assert verdicts(log) == [("warning", "stream-race", "likely")]


@pytest.mark.parametrize(
    ("release", "blocking", "races"), [("6.4", False, True), ("6.4", True, False), ("5.2.3", False, False)]
)
def test_hipmemset_before_a_non_blocking_stream(tmp_path, release, blocking, races):
    log = HipLog(tmp_path / "run.log", release)
    stream, data = log.stream(blocking), log.malloc()
    log.memset(data)
    log.launch(PRODUCE, data, Value(0), stream=stream)
    assert verdicts(log) == ([("error", "null-stream-race", "likely")] if races else [])


@pytest.mark.parametrize("by_kernel", [False, True])
def test_a_small_factorisation_beside_null_stream_work(log, by_kernel):
    stream, matrix = log.stream(), log.malloc(1 << 20)
    kernel = "void rocsolver::potf2_kernel_small<float>(int, float*, long, int, int*)"
    log.launch(kernel, Value(32), matrix, Value(0), Value(32), log.malloc(4), stream=stream)
    log.launch(PRODUCE, matrix, Value(32)) if by_kernel else log.copy(log.pinned(), matrix)
    assert verdicts(log) == [("warning", "null-stream-race", "likely")]


def test_a_stream_of_unknown_flags_is_taken_as_blocking(tmp_path):
    log = HipLog(tmp_path / "tail.log", start=False)
    data = log.malloc()
    log.memset(data)
    log.launch(PRODUCE, data, Value(0), stream=log.new_handle())
    assert log.findings() == []


def test_null_stream_work_in_a_workspace_is_the_librarys(tmp_path):
    log = HipLog(tmp_path / "run.log", "5.2.1")
    workspace, stream = log.rocblas_handle(), log.stream()
    log.launch(TRSM, log.malloc(), workspace + 64, stream=stream)
    log.memset(workspace + 64, 8)
    (finding,) = log.alarms()
    assert finding.rule == "null-stream-race"
    assert "the fault is the library's" in finding.fix
    assert finding.references[0].fixed == "ROCm 5.3"


def rocblas_calls(log, kernel, repair, with_arguments=True):
    workspace, streams = log.rocblas_handle(), [log.stream(), log.stream()]
    for stream in streams:
        if repair == "handles":
            workspace = log.rocblas_handle()
        arguments = (Value(512), workspace, log.malloc()) if kernel == DOT else (log.malloc(), workspace + 256)
        log.launch(kernel, *(arguments if with_arguments else ()), stream=stream)
        if repair == "event":
            log.order(stream, streams[1])


@pytest.mark.parametrize("kernel", [DOT, TRSM])
def test_one_workspace_on_two_streams(log, kernel):
    rocblas_calls(log, kernel, None)
    (finding,) = log.alarms()
    assert (finding.severity, finding.rule) == ("error", "workspace-overlap")
    assert "stream 1 and stream 2 share the workspace of rocBLAS handle 1" in finding.title


@pytest.mark.parametrize("kernel", ["rocblas_trtri_trsm_kernel", "rocblas_hemvn_kernel_lower"])
def test_a_workspace_that_the_program_lends(log, kernel):
    workspace = log.malloc(1 << 20)
    for stream in (log.stream(), log.stream()):
        log.launch("void rocblas_trtri_fill<128, float, float*>(float*)", workspace, stream=stream)
        log.launch(f"void {kernel}<128>(float const*, float*)", log.malloc(), workspace, stream=stream)
    assert verdicts(log) == [("error", "workspace-overlap", "likely")]


@pytest.mark.parametrize("with_arguments", [True, False])
@pytest.mark.parametrize("repair", ["event", "handles"])
def test_a_wait_or_a_handle_each_repairs_it(log, repair, with_arguments):
    rocblas_calls(log, DOT, repair, with_arguments)
    assert log.findings() == []


def test_without_arguments_the_switch_is_a_warning_and_the_check_partial(log):
    rocblas_calls(log, DOT, None, with_arguments=False)
    assert verdicts(log) == [("warning", "handle-stream-switch", "likely")]
    (overlap,) = (item for item in check(log.run()).checks if item.rule == "workspace-overlap")
    assert overlap.status == "partial"
    assert "AMD_LOG_LEVEL=5" in overlap.reason


@pytest.mark.parametrize(("routine", "expected"), [("sdot", [("note", "handle-stream-switch")]), ("sscal", [])])
def test_rocblas_own_log_gives_at_most_a_note(tmp_path, routine, expected):
    log = HipLog(tmp_path / "rocblas.log", start=False)
    for stream in ("0x55d97d453a60", "0x55d97d5aad00"):
        log.print(f"rocblas_set_stream,{stream},atomics_allowed")
        log.print(f"rocblas_{routine},1048576,0x7f6199800000,1,0x7f6199200000,1,atomics_allowed")
    assert [(finding.severity, finding.rule) for finding in log.findings()] == expected


def test_the_wait_belongs_after_the_last_work_that_races(log):
    first, second, data = log.stream(), log.stream(), log.malloc()
    log.memset(data, stream=first)
    log.launch(PRODUCE, data, Value(0), stream=first)
    log.launch(CONSUME, log.malloc(), data, stream=second)
    assert log.alarms()[0].fix.endswith("between produce and consume.")


@pytest.mark.parametrize(
    ("calls", "said"), [("record again wait", "recorded again"), ("wait record", "before that record")]
)
def test_an_event_that_is_there_but_misused_is_explained(log, calls, said):
    def misuse(log, upload, compute):
        event, idle = log.event(), log.stream()
        for call in calls.split():
            log.wait(compute, event) if call == "wait" else log.record(event, idle if call == "again" else upload)

    upload_then_kernel(log, misuse)
    assert said in log.alarms()[0].explanation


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


@pytest.mark.parametrize(("filled", "expected"), [(0, []), (1, [("error", "stream-race", "likely")])])
def test_a_replays_packet_tells_which_of_two_like_graphs_it_is(log, filled, expected):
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
    log.enter("hipGraphLaunch", f"{log.new_handle():#x}", log.handle("stream", streams[0]))
    log.say(f"Graph shader name : {PRODUCE}")
    log.say(
        "SWq=0x7f375cd8c000, HWq=0x7f3658600000, id=1, Dispatch Header = 0xb02 (type=2, barrier=1, acquire=1, "
        "release=1), setup=3, grid=[1024, 1, 1], workgroup=[256, 1, 1], private_seg_size=0, group_seg_size=0, "
        f"kernel_obj=0x7f375cd5c800, kernarg_address={pools[1]:#x}, completion_signal=0x0",
        level=4,
    )
    log.leave("hipGraphLaunch")
    assert verdicts(log) == expected
