"""Each faulty program beside its repaired twin, and the correct programs that look most like a race."""

import pytest

from tests.support.hiplog import NULL, STACK, HipLog, Value
from tests.support.racing import CONSUME, PRODUCE, verdicts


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


def test_a_missing_wait_for_the_last_of_many_small_chunks(log):
    compute, other, data, host = log.stream(), log.stream(), log.malloc(4096), log.pinned()
    for offset in range(0, 4096, 128):
        log.copy(data + offset, host + offset, 128, other if offset == 4096 - 128 else compute)
    log.launch(PRODUCE, data, Value(1024), stream=compute)
    assert verdicts(log) == [("warning", "stream-race", "likely")]


@pytest.mark.parametrize("part_bytes", [2048, 4096])
@pytest.mark.parametrize("selector", ["bool", "bool const*", "int const*", "int, int"])
def test_a_kernel_that_may_skip_elements_races_only_with_all_of_its_buffer(log, selector, part_bytes):
    compute, upload, data = log.stream(), log.stream(), log.malloc(4096)
    rest = [log.malloc() if "*" in one else Value(1) for one in selector.split(",")]
    log.launch(f"update(float*, int, {selector})", data, Value(1024), *rest, stream=compute)
    for offset in range(0, 4096, part_bytes):
        log.copy(data + offset, log.pinned(), part_bytes, upload)
    assert [finding.severity for finding in log.findings()] == ["error" if part_bytes == 4096 else "note"]


@pytest.mark.parametrize(("buffer_bytes", "severity"), [(4096, "note"), (1 << 20, "error")], ids=["halo", "sub-buffer"])
def test_a_small_upload_to_the_start_of_a_kernels_buffer(log, buffer_bytes, severity):
    compute, upload, data = log.stream(), log.stream(), log.malloc(buffer_bytes)
    log.launch(CONSUME, log.malloc(), data, stream=compute)
    log.copy(data, log.pinned(), 128, upload)
    assert [finding.severity for finding in log.findings()] == [severity]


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


def counts_from_two_inputs(log, streams, _data):
    bins = log.malloc(4096)
    for stream in streams:
        log.launch("add(int*, float const*, int)", bins, log.malloc(), Value(1024), stream=stream)


def masks_that_divide_a_buffer(log, streams, _data):
    values = log.malloc(4096)
    for stream in streams:
        log.launch("masked(float*, bool const*, int)", values, log.malloc(), Value(1024), stream=stream)


def halo_beside_interior(log, streams, data):
    old = log.malloc(1 << 20)
    log.memset(old)
    log.sync()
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
        *(
            built_graph_after_a_captured_one,
            end_pointer_at_the_next_buffer,
        ),
        *(masks_that_divide_a_buffer, counts_from_two_inputs),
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


def test_the_wait_belongs_after_the_last_work_that_races(log):
    first, second, data = log.stream(), log.stream(), log.malloc()
    log.memset(data, stream=first)
    log.launch(PRODUCE, data, Value(0), stream=first)
    log.launch(CONSUME, log.malloc(), data, stream=second)
    assert "after the produce that follows A, and hipStreamWaitEvent(stream 2, event) before B." in log.alarms()[0].fix


def test_a_race_of_two_calls_of_one_name_tells_them_apart(log):
    data = log.malloc()
    for stream in (log.stream(), log.stream()):
        log.launch(PRODUCE, data, Value(0), stream=stream)
    (race,) = log.alarms()
    first, second, _ = race.explanation.splitlines()
    assert first.startswith("A: produce on stream 1") and second.startswith("B: produce on stream 2")
    assert "after A, and" in race.fix and race.fix.endswith("before B.")
    notes = (item.note for item in race.evidence)
    assert " ".join([race.title, race.subject, race.explanation, race.fix, *notes]).count("produce") == 2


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


def test_doubtful_races_on_different_buffers_stay_apart(log):
    streams = log.stream(), log.stream()
    for kernel in ("look(float*, float*)", "mix(float*, float*)"):
        data = log.malloc()
        log.memset(data)
        log.sync()
        for stream in streams:
            log.launch(kernel, log.malloc(), data, stream=stream)
    assert [(one.severity, one.explanation.split()[1]) for one in log.findings()] == [("note", "look"), ("note", "mix")]


def test_buffers_that_a_loop_uses_alike_are_one_cause_and_are_all_named(log):
    upload, compute, host = log.stream(), log.stream(), log.pinned()
    for data in [log.malloc() for _ in range(3)]:
        log.copy(data, host, stream=upload)
        log.launch(CONSUME, log.malloc(), data, stream=compute)
    (finding,) = log.findings()
    assert (finding.count, "The same goes for buf 3 and buf 4." in finding.explanation) == (3, True)


@pytest.mark.parametrize(("maker", "severity"), [("hipMalloc", "warning"), ("hipHostMalloc", "note")])
def test_two_kernels_may_signal_through_pinned_memory(log, maker, severity):
    flags = log.malloc(4096, maker)
    log.launch(PRODUCE, flags, Value(1024), stream=log.stream())
    log.launch(CONSUME, log.malloc(), flags, stream=log.stream())
    assert [finding.severity for finding in log.findings()] == [severity]
