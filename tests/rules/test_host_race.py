"""The signs in a plain log, and the search for pairs. Recordings are in tests/agent/test_host.py."""

import random
from itertools import product

import polars as pl
import pytest

from hipscope.tracer.model.access.terms import Direction
from hipscope.tracer.model.objects.memory import resolve
from hipscope.tracer.model.races.host.overlaps import IS_HOST_VISIBLE, gpu_accesses, overlaps
from hipscope.tracer.rules.host_race import RULE
from tests.support.hiplog import HipLog
from tests.support.rules import outcome_in

pytestmark = pytest.mark.usefixtures("small_input_engine")


@pytest.fixture
def log(tmp_path):
    return HipLog(tmp_path / "run.log")


def notes(log):
    findings = outcome_in(log.run(), RULE).findings
    assert all((one.severity, one.confidence) == ("note", "possible") for one in findings)
    return [one.title for one in findings]


@pytest.mark.parametrize("waits", [False, True])
def test_a_round_trip_needs_a_wait(log, waits):
    device, host, stream = log.malloc(), log.pinned(), log.stream()
    log.copy(host, device, stream=stream)
    if waits:
        log.sync(stream)
    log.copy(device, host, stream=stream)
    log.sync()
    assert notes(log) == ["buf 2 is downloaded and uploaded again, and the host never waits between"] * (not waits)


@pytest.mark.parametrize("first_wait", ["free", "stream", "another thread's free"])
def test_a_result_that_only_the_teardown_waits_for(log, first_wait):
    device, host, stream = log.malloc(), log.pinned(), log.stream()
    log.copy(host, device, stream=stream)
    if first_wait == "stream":
        log.sync(stream)
    log.thread += first_wait == "another thread's free"
    log.free(device)
    assert notes(log) == ["The host does not wait for the result in buf 2 until hipFree"] * (first_wait == "free")


def test_a_flag_that_may_be_polled_is_no_sign(log):
    device, host, flag, stream = log.malloc(), log.pinned(), log.pinned(), log.stream()
    log.copy(host, device, stream=stream)
    log.memset(flag, 4, stream)
    log.free(device)
    assert notes(log) == []


@pytest.mark.parametrize("is_async", [False, True])
def test_watching_is_offered_only_if_such_memory_was_in_flight(log, is_async):
    log.copy(log.malloc(), log.pinned(), stream=log.stream() if is_async else None)
    log.sync()
    outcome = outcome_in(log.run(), RULE)
    assert (outcome.status, "--watch-host" in outcome.reason) == (("partial", True) if is_async else ("ran", False))


@pytest.mark.parametrize("seed", range(4))
def test_the_pairs_are_those_of_a_plain_comparison(log, seed):
    chance = random.Random(seed)
    device, pinned, streams = log.malloc(), log.pinned(), [log.stream() for _ in range(3)]
    for offset in chance.sample(range(1000), 40):
        ends = chance.sample([device, pinned + offset], 2)
        log.copy(*ends, chance.randint(1, 300), chance.choice(streams))
        if chance.random() < 0.3:
            log.sync(chance.choice(streams))
    run = log.run()
    work = gpu_accesses(run, IS_HOST_VISIBLE)
    starts = chance.sample(range(work["tick"].min(), work["tick"].max() + 5), 50)
    host = pl.DataFrame({"id": starts}).with_columns(
        process=work["process"][0],
        until=pl.col("id") + pl.Series([chance.choice([0, 0, 9]) for _ in starts]),
        address=pl.Series([pinned + chance.randrange(1200) for _ in starts]),
        size_bytes=pl.Series([chance.randint(1, 99) for _ in starts]),
        direction=pl.Series([int(chance.choice([Direction.READ, Direction.WRITE])) for _ in starts]),
    )
    host = host.cast({"process": pl.Int64})
    expected = {
        (use["id"], gpu["tick"])
        for use, gpu in product(host.iter_rows(named=True), work.rows(named=True))
        if gpu["tick"] < use["until"] and use["id"] < gpu["awaited"]
        if Direction.WRITE in (use["direction"], gpu["direction"])
        if -gpu["size_bytes"] < gpu["address"] - use["address"] < use["size_bytes"]
    }
    pairs, is_whole = overlaps(run, host.with_columns(resolve(run, host)))
    assert expected
    assert (set(pairs.select("id", "gpu_tick").rows()), is_whole) == (expected, True)
