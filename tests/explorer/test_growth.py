"""A long run that grows is extended, and not checked anew. The sizes at which it is are made small."""

import random
import threading

import pytest
from polars.testing import assert_frame_equal

from hipscope.tracer.browse.merging import event_list, spliced
from hipscope.tracer.check.engine import check
from hipscope.tracer.check.extending import new_findings
from hipscope.tracer.check.settings import DEFAULTS
from hipscope.tracer.condensing import Condensed, can_be_condensed
from hipscope.tracer.loading import open_run
from hipscope.tracer.tables.events import CALLS
from hipscope.views.explorer.growth import Growth
from tests.support import tensile
from tests.support.explorer import exploring
from tests.support.hiplog import HipLog

pytestmark = pytest.mark.usefixtures("small_input_engine")


@pytest.fixture(autouse=True)
def _short_runs(monkeypatch):
    monkeypatch.setattr("hipscope.tracer.condensing.OVERLAP_IDS", 40)
    monkeypatch.setattr("hipscope.views.explorer.snapshot.OVERLAP_IDS", 40)
    monkeypatch.setattr("hipscope.views.explorer.growth.LONG_RUN_IDS", 100)


class Program:
    """Correct: a buffer is filled before it is read, and passes from stream to stream with a wait."""

    def __init__(self, log):
        self.log, self.event, self.streams, self.users = log, log.event(), [log.stream(), log.stream()], {}

    def steps(self, count, rng):
        log = self.log
        for _ in range(count):
            stream = rng.choice(self.streams)
            if not self.users or rng.random() < 0.1:
                self.streams.append(log.stream())
                log.memset(buffer := log.malloc(), stream=stream)
            else:
                buffer = rng.choice(list(self.users))
                log.record(self.event, self.users[buffer])
                log.wait(stream, self.event)
                log.launch("scale(float*)", buffer, stream=stream)
            self.users[buffer] = stream
        return log.save()

    def race(self):
        self.log.memset(buffer := self.log.malloc(), stream=self.streams[0])
        self.log.launch("late(float*)", buffer, stream=self.streams[1])
        return self.log.save()


def condensed(*paths):
    past = Condensed(open_run(paths, growing=True))
    past.condense()
    return past


@pytest.mark.parametrize("seed", range(2))
def test_an_extended_run_has_the_events_and_the_finding_of_the_whole_from_few_calls(log, seed):
    rng, program = random.Random(seed), Program(log)
    past = condensed(program.steps(200, rng))
    program.steps(10, rng)
    whole = open_run([program.race()], growing=True)
    recent = past.extended(whole)
    events = spliced(event_list(past.run), event_list(recent), past.stretches)
    assert_frame_equal(events.frame, event_list(whole).frame)
    (found,), (expected,) = new_findings(check(past.run), past, recent, DEFAULTS), check(whole).findings
    assert (found.title, found.subject, found.event) == (expected.title, expected.subject, expected.event)
    assert len(recent.recorded(CALLS).collect()) < len(whole.recorded(CALLS).collect()) / 3


def test_a_log_that_is_written_anew_or_gains_a_process_is_not_extended(log):
    past = condensed(Program(log).steps(30, random.Random(0)))
    for text in (
        Program(HipLog(log.path, pid=7)).steps(40, random.Random(0)).read_text(),
        log.text + HipLog(None, pid=7).text,
    ):
        log.path.write_text(text)
        assert past.extended(open_run([log.path], growing=True)) is None


def test_a_process_whose_work_is_in_two_files_is_not_condensed(log):
    log.malloc()
    (dumps := log.path.with_suffix(".out")).write_text(tensile.legacy().dump())
    assert can_be_condensed(open_run([log.save()])) and not can_be_condensed(open_run([log.path, dumps]))


async def test_a_new_finding_comes_before_the_next_whole_check_and_the_selection_stays(tmp_path, monkeypatch):
    go_on, check_whole = threading.Event(), Growth._check
    monkeypatch.setattr(Growth, "_check", lambda *given: go_on.wait() and check_whole(*given))
    first, second = (Program(HipLog(tmp_path / f"rank{rank}.log", pid=rank + 1)) for rank in range(2))
    rng = random.Random(0)
    async with exploring(first.steps(20, rng), second.steps(20, rng), follow=True, size=(160, 42)) as explorer:
        await explorer.press("2", "end", *["up"] * 3)
        selected = explorer.session.event
        first.steps(5, rng)
        first.race()
        await explorer.until(lambda: "New finding" in explorer.text)
        assert explorer.session.loaded.extension and explorer.session.event == selected
        assert "late" in await explorer.press("1", "home") and "stream-race" in explorer.cursor
        assert "late" in await explorer.press("enter") and explorer.view == "events"
        for key in "34567":
            assert "could not be worked out" not in await explorer.press(key)
        await explorer.press("1", "home")
        finding = explorer.session.place.finding
        go_on.set()
        await explorer.until(lambda: explorer.session.loaded.extension is None)
        assert [one.title for one in explorer.session.findings] == [finding.title]
        assert explorer.session.place.finding.event == finding.event
