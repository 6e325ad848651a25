import json

import pytest

from hipscope.tracer.diff import OverallVerdict, Verdict, compare
from hipscope.tracer.loading import open_run
from tests.support.hiplog import STACK, HipLog, Value

# test_real_runs.py uses the engine for large inputs.
pytestmark = pytest.mark.usefixtures("small_input_engine")

SCALE = "scale(float*, float, int)"
ADD = "add(float*, float const*)"
TWO, THREE = 0x40000000, 0x40400000


@pytest.fixture
def good(tmp_path):
    return HipLog(tmp_path / "good.log")


@pytest.fixture
def bad(tmp_path):
    """Its handles, buffers and pid are all others."""
    log = HipLog(tmp_path / "bad.log", pid=977)
    log._next_handle += 0x7700000
    log._next_buffer += 0x99000000
    return log


def program(log, *, grid=(4, 1, 1), factor=TWO, offset=0, kernel=SCALE, blocking=False, waits=True, **slips):
    first, second = log.stream(), log.stream(blocking)
    a, b, host = log.malloc(), log.malloc(), log.pinned()
    log.copy(a, host, slips.get("size", 4096), stream=first)
    log.launch(kernel, a + offset, Value(factor), Value(1000), stream=first, grid=grid)
    if waits:
        log.order(first, second)
    operands = (a, b) if slips.get("swapped") else (b, a)
    log.launch(ADD, *operands, stream=first if slips.get("one_stream") else second)
    log.call("hipDeviceSynchronize", status=slips.get("status", "hipSuccess"))
    return log


def leading(good, bad):
    comparison = compare(good.run(), bad.run())
    assert comparison.verdict is OverallVerdict.DIFFERENT
    first = comparison.differences[0]
    return first.kind, first.good, first.bad


def test_two_runs_of_one_program_are_the_same(good, bad, hipscope):
    result = hipscope("diff", program(good).save(), program(bad).save())
    assert (result.status, result.out) == (0, "Same. Steps: 11 same.\n")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"grid": (4, 2, 1)}, ("grid", "4×1×1", "4×2×1")),
        ({"factor": THREE}, ("argument", "2", "3")),
        ({"offset": 64}, ("argument", "buf 1", "buf 1+0x40")),
        ({"swapped": True}, ("argument", "buf 2", "buf 1")),
        ({"kernel": "shift(float*, float, int)"}, ("kernel", SCALE, "shift(float*, float, int)")),
        ({"blocking": True}, ("stream kind", "non-blocking", "blocking")),
        ({"one_stream": True}, ("stream", "stream 2", "stream 1")),
        ({"waits": False}, ("missing wait", "hipStreamWaitEvent on stream 2 for stream 1", "")),
        ({"size": 4000}, ("size", "4 KiB", "4,000 bytes")),
        ({"status": "hipErrorIllegalAddress"}, ("status", "hipSuccess", "hipErrorIllegalAddress")),
    ],
)
def test_it_leads_with_what_changed(good, bad, change, expected):
    assert leading(program(good), program(bad, **change)) == expected


@pytest.mark.parametrize(
    ("call", "layout", "values", "outcome", "shown"),
    [
        ("hipMemset", "{}, 4096", (0, 90), "changed", ("0x0", "0x5a")),
        ("hipMemset", "{}, 4096", (-1, 255), "same", None),
        ("hipMemsetD32", "{}, 1024", (1, 257), "changed", ("0x1", "0x101")),
        ("hipMemset2D", "64, {}, 64, 2", (1, 2), "changed", ("0x1", "0x2")),
        ("hipMemsetD8", "{}, 4096", ("A", "B"), "partly compared", None),
    ],
)
def test_the_value_of_a_fill_is_compared(good, bad, call, layout, values, outcome, shown):
    for log, value in zip((good, bad), values, strict=True):
        log.call(call, f"{log.malloc():#x}", layout.format(value))
    comparison = compare(good.run(), bad.run())
    assert comparison.rows["verdict"][-1] == outcome
    found = [(one.kind, one.good, one.bad) for one in comparison.differences]
    assert found == ([("fill value", *shown)] if shown else [])


def test_the_report_cites_both_sides_and_the_new_finding(good, bad, hipscope):
    paths = program(good).save(), program(bad, waits=False).save()
    result = hipscope("diff", *paths, "--format", "json")
    report = json.loads(result.out)
    assert (result.status, report["result"]) == (1, "different")
    cited = report["differences"][0]["good"]
    assert "hipStreamWaitEvent" in good.lines[cited["line"] - 1]
    assert [finding["rule"] for finding in report["new_findings"]] == ["stream-race"]
    assert "gone findings:\n  error[stream-race]" in hipscope("diff", *reversed(paths)).out


def test_a_call_that_never_returned_leads(good, bad):
    for log in (good, bad):
        log.launch(ADD, log.malloc(), 0)
    good.sync()
    good.launch(ADD, 0, 0)
    bad.enter("hipDeviceSynchronize")
    assert leading(good, bad) == ("status", "hipSuccess", "never returned")


def test_an_extra_buffer_does_not_shift_the_others(good, bad):
    bad.malloc()
    comparison = compare(program(good).run(), program(bad).run())
    assert [difference.kind for difference in comparison.differences] == ["extra allocation"]


def test_the_launch_that_is_missing_from_a_loop_is_the_one_named(good, bad):
    for log, steps in ((good, range(9)), (bad, (0, 1, 2, 4, 5, 6, 7, 8))):
        buffer = log.malloc()
        for step in steps:
            log.launch(SCALE, buffer, Value(TWO), Value(step))
    verdicts = compare(good.run(), bad.run()).rows["verdict"].to_list()
    assert verdicts == [Verdict.SAME] * 4 + [Verdict.ONLY_GOOD] + [Verdict.SAME] * 5


def test_dialects_mangling_blits_and_polling_make_no_difference(good, tmp_path):
    old = HipLog(tmp_path / "old.log", release="5.7")
    for log, name, junk, polls in ((good, SCALE, 0, 1), (old, "_Z5scalePffi", 0x7F3A << 32, 5)):
        buffer, event = log.malloc(), log.event()
        log.enter("hipMemset", f"{buffer:#x}", 0, 4096)
        for _ in range(polls):
            log.kernel("__amd_rocclr_fillBufferAligned", buffer)
        log.leave("hipMemset")
        log.launch(name, buffer, Value(TWO + junk), Value(1000 + junk))
        log.record(event, 0)
        for status in ["hipErrorNotReady"] * polls + ["hipSuccess"] * polls:
            log.call("hipEventQuery", log.handle("event", event), status=status)
    comparison = compare(good.run(), old.run())
    assert (comparison.verdict, comparison.not_compared) == (OverallVerdict.SAME, ())


def threads(log, order, sizes=(100, 200, 300)):
    own = {}
    for worker in order:
        log.thread = 0x7F0000001000 + log.pid + worker * 0x1000
        if worker not in own:
            own[worker] = log.stream(), log.malloc()
        log.launch(SCALE, own[worker][1], Value(TWO), Value(sizes[worker]), stream=own[worker][0])
    return log


def test_threads_may_interleave_in_any_way(good, bad):
    comparison = compare(threads(good, (0, 1, 2, 0, 1, 2)).run(), threads(bad, (2, 2, 1, 0, 0, 1)).run())
    assert set(comparison.rows["verdict"]) == {Verdict.SAME}


def test_a_change_in_one_thread_is_found(good, bad):
    threads(good, (0, 1, 2, 0, 1, 2)), threads(bad, (2, 2, 1, 0, 0, 1), sizes=(100, 201, 300))
    assert leading(good, bad) == ("argument", "200", "201")


def test_null_streams_count_as_one_where_a_side_cannot_tell_the_devices(good, tmp_path):
    blind = HipLog(tmp_path / "blind.log", release="6.4 level 3")
    for log in (good, blind):
        for device in (0, 1):
            log.call("hipSetDevice", device)
            log.memset(log.malloc())
        log.thread += 0x1000
        log.launch(ADD, 0, 0, stream=log.stream())
    assert compare(good.run(), blind.run()).differences == ()


def create_at_once(log):
    """Two threads create a stream each. Without thread ids, the log does not say which got which flags."""
    made = log.new_handle(), log.new_handle()
    for flags in (0, 1):
        log.enter("hipStreamCreateWithFlags", STACK, flags)
    for stream in made:
        log.leave("hipStreamCreateWithFlags", result=log.handle("stream", stream))
    return made


def test_streams_whose_kind_a_log_hides_are_paired_by_their_work(tmp_path):
    good, bad = (HipLog(tmp_path / name, release="6.4 level 3") for name in ("good.log", "bad.log"))
    for log in (good, bad):
        hidden, shown = create_at_once(log), (log.stream(), log.stream())
        # The runs differ in which streams were created at once, and in the order of their threads' launches.
        grids = (1, 2, 3, 4) if log is good else (4, 3, 2, 1)
        for stream, groups in zip((*hidden, *shown), grids, strict=True):
            log.launch(ADD, 0, 0, stream=stream, grid=(groups, 1, 1))
    assert compare(good.run(), bad.run()).differences == ()


def test_hidden_arguments_are_not_compared_rather_than_the_same(good, bad, hipscope):
    program(good), program(bad, factor=THREE)
    bad.lines = [line for line in bad.lines if "Arg" not in line]
    result = hipscope("diff", good.save(), bad.save())
    assert result.status == 0
    assert "not compared:\n  - argument (2)" in result.out
    assert "No difference in what both runs show. Steps: 9 same, 2 partly compared." in result.out


def test_steps_before_the_start_of_a_cut_log_are_not_missing(good, bad):
    program(good), program(bad)
    bad.lines = bad.lines[12:]
    comparison = compare(good.run(), bad.run())
    assert comparison.verdict is OverallVerdict.SAME
    assert Verdict.NOT_COMPARED in comparison.rows["verdict"]


def test_runs_with_nothing_to_compare_are_not_the_same(good, bad, hipscope):
    result = hipscope("diff", program(good).save(), bad.save())
    assert result.status == 2
    assert "Nothing was compared" in result.out


def job(folder, grids):
    folder.mkdir()
    for rank, grid in enumerate(grids):
        program(HipLog(folder / f"rank{rank}.log", pid=100 + rank), grid=grid).save()
    return open_run([folder])


def test_ranks_are_compared_each_with_its_own(tmp_path):
    grids = [(1, 1, 1), (2, 1, 1), (3, 1, 1)]
    comparison = compare(job(tmp_path / "good", grids), job(tmp_path / "bad", [grids[0], (9, 1, 1)]))
    assert [(one.kind, one.process) for one in comparison.differences] == [("grid", "rank 1"), ("missing process", "")]
    assert comparison.rows[comparison.differences[0].row]["changed"].to_list() == [["grid"]]


def profile(path, scale_ns):
    rows = [(SCALE, 1_000_000, scale_ns), (ADD, 2_000_000, 500)]
    axes = [f"{what}_Size_{axis}" for what in ("Workgroup", "Grid") for axis in "XYZ"]
    header = ["Kind", "Agent_Id", "Queue_Id", "Kernel_Id", "Kernel_Name", "Correlation_Id", "Start_Timestamp"]
    lines = [",".join(f'"{name}"' for name in (*header, "End_Timestamp", *axes))]
    for number, (kernel, start, length) in enumerate(rows, 1):
        lines.append(f'"KERNEL_DISPATCH",1,1,{number},"{kernel}",{number},{start},{start + length},256,1,1,1024,1,1')
    path.write_text("\n".join(lines) + "\n")
    return path


def test_time_by_kernel_is_shown_and_is_no_difference(tmp_path, hipscope):
    result = hipscope("diff", profile(tmp_path / "a.csv", 1000), profile(tmp_path / "b.csv", 3000))
    assert result.status == 0
    assert result.out.splitlines()[2].split() == ["1", "µs", "3", "µs", "+200%", "1", "scale"]


def test_a_profile_is_compared_with_a_log_on_its_kernels(good, bad, tmp_path):
    timed = open_run([profile(tmp_path / "a.csv", 1000)])
    comparison = compare(program(good).run(), timed)
    assert comparison.verdict is OverallVerdict.SAME
    assert {"argument", "wait steps", "time by kernel"} <= {omission.what for omission in comparison.not_compared}
    assert compare(timed, program(bad, grid=(8, 1, 1)).run()).differences[0].kind == "grid"


@pytest.mark.parametrize(
    "thinned",
    [
        lambda lines: lines[len(lines) // 2 :],
        lambda lines: [line for line in lines if "Returned" not in line],
        lambda lines: [line for line in lines if "ShaderName" in line],
    ],
    ids=["tail", "no returns", "only kernel names"],
)
def test_thinning_a_log_changes_no_step(good, bad, thinned):
    for log in (good, bad):
        first, second, buffer, host = log.stream(), log.stream(), log.malloc(), log.pinned()
        for _ in range(4):
            log.copy(buffer, host, stream=first)
            log.order(first, second)
            log.launch(ADD, buffer, 0, stream=second)
            log.sync()
    bad.lines = thinned(bad.lines)
    assert compare(good.run(), bad.run()).differences == ()
