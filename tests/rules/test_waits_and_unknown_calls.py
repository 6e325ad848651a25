"""What stands between a producer and a consumer: a wait, no wait, or something that the log leaves open."""

import pytest

from tests.support.hiplog import NULL, STACK, HipLog
from tests.support.racing import CONSUME, race_check, verdicts

pytestmark = pytest.mark.usefixtures("small_input_engine")

LEGACY, CONTEXT, PAGEABLE = 1, "0x55d0c0de0000", 0x55AA00000000
RACE, ORDERED, UNDECIDED = "race", "ordered", "undecided"


@pytest.fixture
def log(tmp_path):
    return HipLog(tmp_path / "run.log", "7.2")


def outcome(log):
    return RACE if log.alarms() else ORDERED if race_check(log).status == "ran" else UNDECIDED


def on_device_1(log, allocate):
    log.call("hipSetDevice", 1)
    address = allocate()
    log.call("hipSetDevice", 0)
    return address


def copy_near_with_two_devices(log, _first, _second):
    on_device_1(log, log.malloc)
    log.copy(log.malloc(), log.malloc())


def context_event(log, _first, second):
    event = log.event()
    log.call("hipExecutionCtxRecordEvent", CONTEXT, log.handle("event", event))
    log.wait(second, event)


def context_wait(log, first, _second):
    event = log.event()
    log.record(event, first)
    log.call("hipExecutionCtxWaitEvent", CONTEXT, log.handle("event", event))


def batch_copy(log, first, _second):
    log.call("hipMemcpyBatchAsync", STACK, STACK, STACK, 1, STACK, STACK, 0, STACK, log.handle("stream", first))


def free_async_of_plain_memory(log, _first, second):
    log.enter("hipFreeAsync", f"{log.malloc():#x}", log.handle("stream", second))


def peer_copy(log, _first, _second):
    log.call("hipMemcpyPeer", f"{on_device_1(log, log.malloc):#x}", 1, f"{log.malloc():#x}", 0, 4096)


BETWEEN = {
    "free": (ORDERED, lambda log, *_: log.free(log.malloc())),
    "free on another device": (RACE, lambda log, *_: log.free(on_device_1(log, log.malloc))),
    "free of another device's pinned memory": (RACE, lambda log, *_: log.free(on_device_1(log, log.pinned))),
    "hipFreeAsync of plain memory": (ORDERED, free_async_of_plain_memory),
    "copy within a device": (RACE, copy_near_with_two_devices),
    "copy between devices": (ORDERED, lambda log, *_: log.copy(on_device_1(log, log.malloc), log.malloc())),
    "copy within another device": (UNDECIDED, lambda log, *_: log.copy(*(on_device_1(log, log.malloc) for _ in "ab"))),
    "peer copy": (UNDECIDED, peer_copy),
    "download": (ORDERED, lambda log, *_: log.copy(PAGEABLE, log.malloc())),
    "download of nothing": (RACE, lambda log, *_: log.copy(PAGEABLE, log.malloc(), 0)),
    "batch copy": (UNDECIDED, batch_copy),
    "sync of the null stream": (ORDERED, lambda log, *_: log.sync(NULL)),
    "sync of the legacy stream": (RACE, lambda log, *_: log.sync(LEGACY)),
    "wait for a value": (UNDECIDED, lambda log, _, to: log.call("hipStreamWaitValue32", hex(to), STACK, 0, 0, 0)),
    "batch of waits": (UNDECIDED, lambda log, *_: log.call("hipStreamBatchMemOp", 1, STACK, 0)),
    "sync of a context": (UNDECIDED, lambda log, *_: log.call("hipExecutionCtxSynchronize", CONTEXT)),
    "event of a context": (UNDECIDED, context_event),
    "wait of a context": (UNDECIDED, context_wait),
    "unknown wait": (UNDECIDED, lambda log, *_: log.call("hipFenceWait", STACK)),
    "unknown wait that failed": (RACE, lambda log, *_: log.call("hipFenceWait", STACK, status="hipErrorNotReady")),
    "unknown query": (RACE, lambda log, *_: log.call("hipStreamGetSyncPolicy", STACK)),
}


@pytest.mark.parametrize("between", BETWEEN)
def test_what_orders_a_blocking_stream_before_another(log, between):
    expected, happen = BETWEEN[between]
    first, second, data, out = log.stream(blocking=True), log.stream(), log.malloc(), log.malloc()
    log.memset(data, stream=first)
    happen(log, first, second)
    log.launch(CONSUME, out, data, stream=second)
    assert outcome(log) == expected


@pytest.mark.parametrize("streams", [1, 2])
def test_an_unknown_call_is_named_unless_there_is_one_stream(log, hipscope, streams):
    for _ in range(streams):
        log.memset(log.malloc(), stream=log.stream())
        log.sync()
    log.call("hipScatterAsync", STACK, 3)
    own = race_check(log)
    assert (own.status, "hipScatterAsync" in (own.reason or "")) == (("ran", False), ("partial", True))[streams - 1]
    assert hipscope("diff", log.save(), log.save()).status == 0


def launch_from_configuration(log, queue, *arguments, is_null=False):
    log.enter("hipLaunchKernelExC", STACK, "0x55b864007d78", STACK)
    if is_null:
        log.say(f"NullStream {queue:#x}, wait 1", level=5)
    if queue:
        log.say(f"Command (KernelExecution) enqueued: 0x55b87b23d900 to queue: {queue:#x}", level=5)
    log.kernel(CONSUME, *arguments)
    log.leave("hipLaunchKernelExC")


@pytest.mark.parametrize(
    ("queue", "expected"),
    [("same", ORDERED), ("other", RACE), ("null", ORDERED), ("per-thread", UNDECIDED), ("not logged", UNDECIDED)],
)
def test_a_launch_without_a_stream_is_on_that_of_its_queue(log, queue, expected):
    queues = {"same": log.stream(blocking=True), "other": log.stream(), "not logged": None}
    data, out = log.malloc(), log.malloc()
    log.memset(data, stream=queues["same"])
    launch_from_configuration(log, queues.get(queue, log.new_handle()), out, data, is_null=queue == "null")
    assert outcome(log) == expected


@pytest.mark.parametrize(("streams", "expected"), [(0, ORDERED), (2, UNDECIDED)])
def test_launches_without_queues_are_in_order_only_if_there_is_no_other_stream(log, streams, expected):
    for _ in range(streams):
        log.stream()
    data, out = log.malloc(), log.malloc()
    if not streams:
        log.memset(data)
    launch_from_configuration(log, None, out, data)
    launch_from_configuration(log, None, data, out)
    assert outcome(log) == expected


def test_a_launch_without_a_queue_may_be_the_null_stream_work_that_orders_two_streams(log):
    first, second, data = log.stream(blocking=True), log.stream(blocking=True), log.malloc()
    log.memset(data, stream=first)
    launch_from_configuration(log, None, log.malloc(), log.malloc())
    log.launch(CONSUME, log.malloc(), data, stream=second)
    assert outcome(log) == UNDECIDED


def test_a_captured_launch_without_a_stream_does_not_run(log):
    first, second = log.stream(), log.stream()
    log.memset(log.malloc(), stream=second)
    log.begin_capture(first)
    log.enter("hipLaunchKernelExC", STACK, "0x55b864007d78", STACK)
    log.say(f"[hipGraph] Current capture node LaunchKernel on stream : {first:#x}")
    log.leave("hipLaunchKernelExC")
    log.end_capture(first)
    assert outcome(log) == ORDERED


def test_a_2d_fill_races_by_its_first_row(log):
    first, second, data = log.stream(), log.stream(), log.malloc()
    log.call("hipMemsetD2D32Async", f"{data:#x}", 1024, 0, 64, 4, f"{first:#x}")
    log.copy(log.pinned(), data + 252, 4, stream=second)
    assert verdicts(log) == [("error", "stream-race", "likely")]


@pytest.mark.parametrize(
    ("flags", "is_idle", "expected"), [(1, False, UNDECIDED), (1, True, ORDERED), (0, False, ORDERED)]
)
def test_a_kernel_in_any_order_may_overtake_its_own_stream(log, flags, is_idle, expected):
    stream, data = log.stream(), log.malloc()
    log.memset(data, stream=stream)
    if is_idle:
        log.sync(stream)
    nothing = log.handle("event", 0)
    log.enter("hipExtLaunchKernel", STACK, "{1,1,1}", "{64,1,1}", STACK, 0, f"{stream:#x}", nothing, nothing, flags)
    log.kernel(CONSUME, data, data)
    log.leave("hipExtLaunchKernel")
    assert outcome(log) == expected
