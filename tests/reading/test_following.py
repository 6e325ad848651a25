"""A log that is read as it grows gives the tables of one that is read at once, and its start is read only once."""

import fcntl
import gzip
import random
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hipscope.tracer.loading import open_run
from hipscope.tracer.readers import following, text_logs
from hipscope.tracer.readers.following import Follower
from hipscope.tracer.readers.recording.batches import Batch
from hipscope.tracer.storage.part import problems_of
from hipscope.tracer.storage.record_files import pending_path
from hipscope.tracer.tables.declared import DECLARED
from hipscope.tracer.tables.events import CALLS, DISPATCHES, KERNEL_ARGS
from tests.support import breaking, tensile
from tests.support.hiplog import HipLog
from tests.support.programs import pipeline

pytestmark = pytest.mark.usefixtures("small_input_engine")


@pytest.fixture(autouse=True)
def _short_margin(monkeypatch):
    monkeypatch.setattr(following, "MARGIN_BYTES", 2048)


@pytest.fixture
def parsed_bytes(monkeypatch):
    """The size of each chunk that has been parsed."""
    sizes, parse = [], text_logs._parse

    def counting(chunk, *more):
        sizes.append(sum(map(len, chunk.pieces)))
        return parse(chunk, *more)

    monkeypatch.setattr(text_logs, "_parse", counting)
    return sizes


def program(pid=4242):
    log = HipLog(None, pid=pid)
    for step in range(3):
        pipeline(log, waits=False)
        log.print(tensile.legacy().dump())
        log.print(f"größe {step}")
    return log.text


def assert_same(run, expected):
    for table in filter(expected.has, DECLARED.values()):
        assert_frame_equal(*(one.recorded(table).sort(pl.all()).collect() for one in (run, expected)))
    assert [one.lines.lines(1, 10_000) for one in run.sources] == [
        one.lines.lines(1, 10_000) for one in expected.sources
    ]
    assert problems_of(run.parts) == problems_of(expected.parts)


@pytest.mark.parametrize("is_torn", [False, True])
def test_a_log_that_grows_by_any_bytes_reads_as_it_does_at_once(tmp_path, is_torn):
    rng, path, follower = random.Random(1), tmp_path / "run.log", Follower()
    ranks = [breaking.as_rank(program(), rank) for rank in range(2)]
    text = (breaking.through_one_pipe(ranks, rng, 0.02) if is_torn else ranks[0]).encode()
    pairs = []
    for size_bytes in [*sorted(rng.sample(range(len(text)), 4)), len(text)]:
        path.write_bytes(text[:size_bytes])
        pairs.append((open_run([path], growing=True, follower=follower), open_run([path], growing=True)))
    for run, expected in pairs:  # the earlier runs are as they were
        assert_same(run, expected)


def test_only_the_end_of_a_log_is_read_again_and_nothing_of_one_that_has_not_changed(tmp_path, parsed_bytes):
    growing, packed, follower = tmp_path / "rank0.log", tmp_path / "rank1.log.gz", Follower()
    growing.write_text(program())
    packed.write_bytes(gzip.compress(program(pid=7).encode()))
    open_run([tmp_path], growing=True, follower=follower)
    parsed_bytes.clear()
    growing.write_text(program() + "one more\n")
    run = open_run([tmp_path], growing=True, follower=follower)
    assert sum(parsed_bytes) < 2 * following.MARGIN_BYTES
    assert run.line(0, run.sources[0].lines.count) == "one more"


@pytest.mark.parametrize(
    "anew",
    [program(pid=7) * 2, program()[:9000], program().replace("größe 2", "other") * 2],
    ids=["longer", "shorter", "alike"],
)
def test_a_log_that_is_written_anew_is_read_anew(tmp_path, anew):
    path, follower = tmp_path / "run.log", Follower()
    path.write_text(program())
    open_run([path], growing=True, follower=follower)
    path.write_text(anew)
    assert_same(open_run([path], growing=True, follower=follower), open_run([path], growing=True))


def test_reading_goes_on_rightly_after_it_was_cancelled(tmp_path):
    path, follower = tmp_path / "run.log", Follower()
    path.write_text(program())

    def cancel(done_bytes, total_bytes):
        if done_bytes == total_bytes:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        open_run([path], cancel, growing=True, follower=follower)
    assert_same(open_run([path], growing=True, follower=follower), open_run([path], growing=True))


def test_a_running_process_has_only_its_new_records_read(tmp_path, monkeypatch):
    monkeypatch.setattr(following, "MARGIN_BYTES", 0)
    monkeypatch.setattr("hipscope.tracer.readers.recording.growing.LONGEST_END_BYTES", 1500)
    sizes, lines = [], Batch.lines
    monkeypatch.setattr(Batch, "lines", lambda batch: sizes.append(len(batch.heads)) or lines(batch))
    path, follower = tmp_path / "hip_1.rec", Follower()
    data = (Path(__file__).parents[1] / "agent/sample.rec").read_bytes()
    with pending_path(path).open("wb", buffering=0) as pending:
        pending.write(b"\0")
        fcntl.flock(pending, fcntl.LOCK_EX)
        for size_bytes in (len(data) // 2, len(data) * 4 // 5, len(data)):
            path.write_bytes(data[:size_bytes])
            sizes.clear()
            run = open_run([path], growing=True, follower=follower)
        read_last, expected = sum(sizes), open_run([path], growing=True)
    assert 0 < read_last < sizes[-1]
    for table in (CALLS, DISPATCHES, KERNEL_ARGS):  # source lines come only once a process has ended
        rows = (one.recorded(table).select(pl.exclude("site")) for one in (run, expected))
        assert_frame_equal(*(own.sort(pl.all()).collect() for own in rows))
