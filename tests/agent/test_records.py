"""The agent's records in a log, read and linked. The shapes are those of real recordings."""

import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from hipscope.tracer.base.findings import Status
from hipscope.tracer.check.engine import check
from hipscope.tracer.loading import open_run
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.tables.events import CALLS, KERNEL_ARGS, PROCESSES


@pytest.fixture
def agent(log):
    def write(*records):
        log.print("\n".join(f"hipscope {log.pid} {log.thread:x} 3798735000000 {record}" for record in records))

    write("start text=./app --fast", "code at=55c61976937b offset=137b text=/home/me/app")
    return write


def opened(log):
    log.path.write_text("\n".join(log.lines) + "\n")
    return open_run([log.path])


def host_access(run):
    report = check(run)
    status = next(each.status for each in report.checks if each.rule == "host-access")
    return status, [finding for finding in report.findings if finding.rule == "host-access"]


def launch(log, kernarg):
    log.enter("hipLaunchKernel", "0x55ce4d092d70", "{1,1,1}", "{64,1,1}", "0x7ffd2df0ac70", 0, "stream:<null>")
    log.say("Arg0:   = val:")
    log.say("ShaderName : scale(Pair)")
    log.say(
        "SWq=0x7f7541634000, HWq=0x7f7438600000, id=1, Dispatch Header = 0xb02 (type=2, barrier=1, acquire=1, "
        "release=1), setup=3, grid=[64, 1, 1], workgroup=[64, 1, 1], private_seg_size=0, group_seg_size=0, "
        f"kernel_obj=0x7f7439c00a40, kernarg_address={kernarg:#x}, completion_signal=0x0",
        level=4,
    )
    log.leave("hipLaunchKernel")


def test_a_hip_call_inside_a_library_call_has_its_parent_and_site(log, agent):
    agent("enter name=rocblas_create_handle depth=0 at=55c61976937b")
    log.malloc()
    agent("enter name=hipblasLtCreate depth=1 at=0")
    log.malloc()
    agent("leave depth=1 status=0 handle=b0")
    log.thread += 0x1000
    log.malloc()
    log.thread -= 0x1000
    agent("leave depth=0 status=0 handle=a0")
    log.malloc()
    agent("line at=55c61976937b text=app.cpp:12")
    calls = opened(log).recorded(CALLS).sort("id").collect()
    outer, inner = calls.filter(pl.col("domain") != "hip")["id"]
    assert calls["parent"].to_list() == [None, outer, outer, inner, None, None]
    assert calls["site"].to_list() == ["app.cpp:12"] * 4 + [None] * 2
    assert calls["handle_address"].drop_nulls().to_list() == [0xA0, 0xB0]


def test_a_site_goes_to_no_later_call_if_its_own_was_not_logged(log, agent):
    agent("call name=hipFree at=55c61976937b")
    log.malloc()
    agent("call name=hipMalloc at=55c61976937b")
    log.malloc()
    assert opened(log).recorded(CALLS).sort("id").collect()["site"].to_list() == [None, "app+0x137b"]


def test_a_packet_gives_the_bytes_and_times_that_the_log_lacks(log, agent):
    launch(log, 0x7F00)
    agent(f"packet number=1 queue=7f7438600000 address=7f00 args=0:{bytes(range(16)).hex()},16*00100000ff7f0000")
    agent("ran number=1 start=500 end=700")
    run = opened(log)
    assert dispatches(run)["start_ns", "end_ns"].rows() == [(500, 700)]
    assert run.recorded(KERNEL_ARGS).sort("position").collect()["size_bytes", "data", "value", "is_pointer"].rows() == [
        (16, bytes(range(16)).hex(), 0x0706050403020100, False),
        (8, None, 0x7FFF00001000, True),
    ]


def test_a_missing_packet_does_not_shift_the_others(log, agent):
    launch(log, 0x7F00)
    for number in (1, 2):
        launch(log, 0x7F00)
        agent(
            f"packet number={number} queue=1 address=7f00 args=0:0{number}", f"ran number={number} start={number} end=9"
        )
    assert dispatches(opened(log))["start_ns"].to_list() == [None, 1, 2]


def test_packets_that_the_sdk_gives_no_address_for_go_by_their_order(log, agent):
    for number in (1, 2):
        launch(log, 0x7F00 + number)
        agent(f"packet number={number}")
    agent("ran number=2 start=30 end=40", "ran number=1 start=10 end=20")
    assert dispatches(opened(log))["start_ns"].to_list() == [10, 30]


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([], ("unknown", None, None, None)),
        (["exit status=3"], ("exited", 3, None, None)),
        (["exit status=0", "crash signal=11 fatal=1 address=8"], ("signalled", None, "SIGSEGV", 8)),
        (["crash signal=11 fatal=0 address=8", "end status=0"], ("exited", 0, None, None)),
        (["crash signal=11 fatal=0 address=8", "end signal=9"], ("signalled", None, "SIGKILL", None)),
        (["crash signal=11 fatal=0 address=8", "crash signal=6 fatal=1"], ("signalled", None, "SIGABRT", 8)),
        (["crash signal=7 fatal=1 address=8", "call name=hipFree at=1"], ("signalled", None, "SIGBUS", 8)),
    ],
)
def test_how_a_process_ended(log, agent, records, expected):
    agent(*records)
    process = opened(log).recorded(PROCESSES).collect()
    assert process["ending", "exit_status", "signal", "crash_address"].rows() == [expected]
    assert process["command"].item() == "./app --fast"


def test_a_crash_in_device_memory_is_a_host_access(log, agent):
    buffer = log.malloc()
    agent(f"crash signal=11 fatal=1 address={buffer + 64:x}")
    agent(
        "frame at=7f01 offset=180976 symbol=memcpy text=/lib/libc.so.6", "frame at=5501 offset=13d0 symbol= text=/a/app"
    )
    status, (finding,) = host_access(opened(log))
    assert (status, finding.subject) == (Status.RAN, "SIGSEGV at app+0x13d0")
    assert "buf 1+0x40" in finding.title
    assert "crash signal=11" in finding.evidence[1].text


@pytest.mark.parametrize("where", ["pinned", "freed", "past the end"])
def test_a_crash_elsewhere_is_not(log, agent, where):
    pinned, freed, live = log.pinned(), log.malloc(), log.malloc(4096)
    log.free(freed)
    address = {"pinned": pinned, "freed": freed, "past the end": live + 4096}[where]
    agent(f"crash signal=11 fatal=1 address={address:x}")
    assert host_access(opened(log)) == (Status.RAN, [])


def test_host_access_says_when_it_could_not_look(log):
    log.malloc()
    assert host_access(opened(log)) == (Status.SKIPPED, [])
    log.print(f"hipscope {log.pid} 0 0 end signal=11")
    assert host_access(opened(log)) == (Status.PARTIAL, [])


KINDS = (
    "call made node enter leave packet ran mark push pop begin stop start rank device code line crash frame exit cut"
)
KEYS = "name at handle symbol args depth status stream workspace bytes number address start end signal fatal text"
VALUES = ["", "0", "1", "-1", "f" * 16, "9" * 30, "hipLaunchKernel", "rocblas_create_handle", "0:0,x*zz,,:", "7f00"]
FIELDS = st.dictionaries(st.sampled_from(KEYS.split()), st.sampled_from(VALUES), max_size=6)


@settings(
    max_examples=15, deadline=None, derandomize=True, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
@given(records=st.lists(st.tuples(st.sampled_from(KINDS.split()), FIELDS), min_size=30, max_size=60))
def test_garbled_records_do_not_stop_the_rest(log, agent, records):
    del log.lines[4:]
    launch(log, 0x7F00)
    agent(*(" ".join([kind, *(f"{key}={value}" for key, value in fields.items())]) for kind, fields in records))
    run = opened(log)
    check(run)
    assert dispatches(run)["kernel"].to_list() == ["scale(Pair)"]
