"""The first screen, cancelling, and following a log as it grows."""

import threading

import pytest

from hipscope.tracer.check.engine import check
from hipscope.tracer.loading import open_run
from tests.support.explorer import exploring
from tests.support.hiplog import HipLog


@pytest.fixture
def slow_reading(monkeypatch):
    """Reading stops half-way until the returned event is set."""
    go_on = threading.Event()

    def open_slowly(paths, on_progress, **options):
        on_progress(1, 2)
        go_on.wait()
        on_progress(2, 2)
        return open_run(paths, on_progress, **options)

    monkeypatch.setattr("hipscope.views.explorer.stages.open_run", open_slowly)
    yield go_on
    go_on.set()


async def test_the_first_screen_shows_progress_and_every_key_is_safe_on_it(story, slow_reading):
    async with exploring(story, wait=False) as explorer:
        await explorer.until(lambda: "50%" in explorer.text)
        for view in "23456778D1":
            await explorer.pilot.press(view, "down", "enter", "space")
        await explorer.pilot.press(*"pumbyYe>[]n1")
        slow_reading.set()
        await explorer.until(lambda: "the grid is short" in explorer.text)


async def test_the_first_finding_is_selected_even_if_it_arrives_in_another_view(story, slow_reading):
    async with exploring(story, wait=False) as explorer:
        await explorer.until(lambda: "50%" in explorer.text)
        await explorer.pilot.press("2")
        slow_reading.set()
        await explorer.until(lambda: explorer.session.loaded and explorer.session.loaded.report)
        assert explorer.session.place.event != explorer.session.findings[0].event
        await explorer.press("1")
        assert "the grid is short" in explorer.cursor
        await explorer.press("p")
        assert explorer.view == "picture"


async def test_loading_can_be_cancelled_and_taken_up_again(story, slow_reading):
    async with exploring(story, wait=False) as explorer:
        await explorer.until(lambda: "50%" in explorer.text)
        await explorer.pilot.press("escape")
        slow_reading.set()
        await explorer.until(lambda: "cancelled" in explorer.text)
        await explorer.press("F")
        await explorer.until(lambda: "the grid is short" in explorer.text)


async def test_a_slow_query_can_be_cancelled(story, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr("hipscope.views.explorer.panels.sql.query", lambda *_: release.wait())
    async with exploring(story) as explorer:
        await explorer.pilot.press("S", "enter")
        await explorer.until(lambda: "Running" in explorer.text)
        assert "Cancelled" in await explorer.press("escape")
        release.set()


async def test_following_waits_for_the_log_and_shows_findings_as_they_arise(log):
    async with exploring(log.path, follow=True) as explorer:
        assert "Waiting for the first event" in explorer.text
        first, second, data = log.stream(), log.stream(), log.malloc()
        log.memset(data, stream=first)
        log.save()
        await explorer.until(lambda: "No findings so far" in explorer.text)
        log.copy(log.malloc(), data, stream=second)
        log.save()
        await explorer.until(lambda: "New finding" in explorer.text)
        assert "stream-race" in explorer.cursor


async def test_following_keeps_the_place_or_else_the_end(tmp_path):
    one, other = (HipLog(tmp_path / f"rank{rank}.log", pid=rank + 1) for rank in range(2))
    for size in (11, 12, 13):
        one.malloc(size + 10)
        other.malloc(size)
    async with exploring(one.save(), other.save(), follow=True) as explorer:
        await explorer.press("2", "end", "up", "b")
        one.malloc(24)
        one.save()
        await explorer.until(lambda: "24 bytes" in explorer.text)
        assert "12 bytes" in explorer.cursor and "*" in explorer.cursor
        await explorer.press("end")
        other.malloc(14)
        other.save()
        await explorer.until(lambda: "14 bytes" in explorer.text)
        assert "14 bytes" in explorer.cursor


async def test_an_open_call_counts_only_once_the_writer_has_ended(log):
    log.enter("hipDeviceSynchronize")
    ended = threading.Event()
    async with exploring(log.save(), follow=True, finished=ended.is_set) as explorer:
        assert "No findings so far" in explorer.text
        ended.set()
        await explorer.until(lambda: "▲ unfinished-call" in explorer.text)
        assert "following" not in explorer.text


async def test_no_picture_is_drawn_before_the_rules_have_run(log, monkeypatch):
    go_on = threading.Event()
    monkeypatch.setattr(
        "hipscope.views.explorer.stages.check", lambda run, settings: go_on.wait() and check(run, settings)
    )
    log.sync()
    async with exploring(log.save(), wait=False) as explorer:
        await explorer.until(lambda: "Checking" in explorer.text)
        await explorer.pilot.press("5")
        assert explorer.view == "picture" and "no kernel" not in explorer.text
        go_on.set()
        await explorer.until(lambda: "no kernel" in explorer.text)
