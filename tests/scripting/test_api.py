from pathlib import Path

import pytest

import hipscope


def test_tables_sql_and_findings(racy):
    run = hipscope.open(racy())
    assert "dispatches" in run.tables
    assert run.table("dispatches")["kernel"].to_list() == ["scale(float*)"]
    assert run.query("SELECT count(*) FROM calls WHERE name = 'hipMalloc'").item() == 1
    (finding,) = run.check().findings
    assert (finding.rule, finding.evidence[0].file) == ("stream-race", "racy.log")
    assert hipscope.check("racy.log").findings == (finding,)
    assert not hipscope.check("racy.log", ignore=["stream-race"]).findings


def test_settings_apply_only_when_named(racy):
    Path("hipscope.toml").write_text('ignore = ["stream-race"]')
    assert hipscope.open(racy()).check().findings
    assert not hipscope.open(racy(), config="hipscope.toml").check().findings


def test_fail_on_decides_what_fails(racy):
    assert hipscope.check(racy()).failures
    assert not hipscope.check(racy(), fail_on="never").failures


def test_what_orders_one_launch_before_another(log):
    one, other = log.stream(), log.stream()
    log.launch("a()", stream=one)
    log.order(one, other)
    log.launch("b()", stream=other)
    log.launch("c()", stream=one)
    log.sync(other)
    log.launch("d()", stream=one)
    run = hipscope.open(log.save())
    a, b, c, d = run.table("dispatches")["id"]
    call = dict(run.query("SELECT name, id FROM calls").iter_rows())

    assert run.what_orders(a, b) == (hipscope.Wait(call["hipStreamWaitEvent"], waiter=2, waited=1, cause="event"),)
    assert run.what_orders(b, d) == (hipscope.Wait(call["hipStreamSynchronize"], waiter=None, waited=2, cause="host"),)
    assert run.what_orders(a, c) == ()
    assert run.what_orders(b, c) is None
    assert run.what_orders(c, a) is None
    with pytest.raises(hipscope.HipscopeError, match="not work on a known stream"):
        run.what_orders(a, call["hipStreamSynchronize"])
    with pytest.raises(hipscope.HipscopeError, match="no event"):
        run.what_orders(a, 10**6)


def test_a_captured_call_is_not_work_to_be_ordered(log):
    stream = log.stream()
    log.launch("a()", stream=stream)
    log.begin_capture(stream)
    log.memset(log.malloc(), stream=stream)
    log.end_capture(stream)
    run = hipscope.open(log.save())
    call = dict(run.query("SELECT name, id FROM calls").iter_rows())
    with pytest.raises(hipscope.HipscopeError, match="not work on a known stream"):
        run.what_orders(call["hipLaunchKernel"], call["hipMemsetAsync"])


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda: hipscope.open(), "No input"),
        (lambda: hipscope.open(["racy.log"]), "not a list"),
        (lambda: hipscope.check("racy.log", fail_on="note"), "Choose from"),
        (lambda: hipscope.open("gone.log"), "does not exist"),
        (lambda: hipscope.open("racy.log").table("kernels"), "The tables are"),
        (lambda: hipscope.check("racy.log", select=["races"]), "no rule"),
    ],
)
def test_every_mistake_is_one_kind_of_error(racy, mistake, said):
    racy()
    with pytest.raises(hipscope.HipscopeError, match=said):
        mistake()
