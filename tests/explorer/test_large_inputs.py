"""What the explorer does in place of loading everything at once, with the sizes at which it does so made small."""

import threading

import pytest

from hipscope.tracer.loading import open_run, save_capture
from tests.support.explorer import exploring
from tests.support.jobs import train, with_race_in, write_job

pytestmark = pytest.mark.usefixtures("small_input_engine")


@pytest.fixture
def opened(monkeypatch):
    """The files of each run that the explorer has opened."""
    files = []

    def noting(paths, *more, **options):
        files.append([str(path).rpartition("/")[2] for path in paths])
        return open_run(paths, *more, **options)

    monkeypatch.setattr("hipscope.views.explorer.stages.LARGE_JOB_BYTES", 0)
    monkeypatch.setattr("hipscope.views.explorer.stages.open_run", noting)
    return files


@pytest.mark.parametrize("is_capture", [False, True])
async def test_the_first_rows_come_before_the_rest_is_read_and_nothing_is_concluded_from_them(
    log, monkeypatch, is_capture
):
    train(log, steps=40)
    path, go_on = log.save(), threading.Event()
    if is_capture:
        save_capture([log.path], path := log.path.with_name("capture"))
    for name, value in {"_LARGE_BYTES": 0, "_START_BYTES": 4000, "_START_IDS": 30}.items():
        monkeypatch.setattr(f"hipscope.tracer.preview.{name}", value)
    monkeypatch.setattr(
        "hipscope.views.explorer.stages.open_run", lambda *given, **more: go_on.wait() and open_run(*given, **more)
    )
    async with exploring(path, wait=False) as explorer:
        await explorer.until(lambda: "events so far" in explorer.text)
        assert "No findings" not in explorer.text
        await explorer.pilot.press("3")
        assert "Issue order" not in explorer.text
        await explorer.pilot.press("2")
        await explorer.until(lambda: "hipMalloc" in explorer.text)
        await explorer.pilot.press("down", "down")
        selected, start = explorer.session.place.event, len(explorer.session.loaded.events)
        go_on.set()
        await explorer.settle()
        assert explorer.session.place.event == selected
        assert len(explorer.session.loaded.events) > 5 * start


async def test_a_large_job_has_every_ranks_findings_and_loads_a_rank_when_it_is_opened(tmp_path, opened):
    def program(log, rank):
        with_race_in(1, 2)(log, rank)
        train(log, steps=0 if rank else 20)

    write_job(tmp_path, 4, program)
    async with exploring(tmp_path, size=(120, 30)) as explorer:
        await explorer.until(lambda: "rank 1 open, of 4 processes" in explorer.text)
        assert opened == [["rank0.log"], ["rank1.log"]]
        assert "stream-race" in explorer.cursor and "ranks 1-2" in explorer.text
        await explorer.press(">")
        await explorer.until(lambda: "No findings in rank 0" in explorer.text)
        await explorer.press("<")
        assert "stream-race" in await explorer.press("home") and "rank1.log:" in explorer.text
        await explorer.press("P", "down", "down", "down", "enter")
        await explorer.until(lambda: "rank 2 of 4 processes" in explorer.text)
        assert "rank2.log:" in explorer.text and "rank1.log:" not in explorer.text
        assert "step" in await explorer.press("enter") and explorer.view == "events"
        await explorer.press("P", "end", "enter")
        await explorer.until(lambda: len(explorer.session.loaded.processes) == 4)


async def test_a_finding_of_a_rank_that_is_not_loaded_opens_it(tmp_path, opened):
    write_job(tmp_path, 2, with_race_in(1))
    (tmp_path / "core").write_bytes(b"\x7fELF" + bytes(100_000))
    async with exploring(tmp_path, size=(160, 42)) as explorer:
        await explorer.until(lambda: "rank 1 open" in explorer.text)
        await explorer.press(">")
        await explorer.until(lambda: "rank 0 of 2" in explorer.text)
        await explorer.press("<", "home", "p")
        await explorer.until(lambda: "rank 1 open" in explorer.text)
        assert explorer.session.place.event == explorer.session.findings[0].event is not None
