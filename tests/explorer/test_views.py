"""Each view's own keys."""

import polars as pl
from textual import events

from hipscope.tracer.base.findings import GridPicture
from hipscope.tracer.browse.merging import event_list
from hipscope.tracer.loading import open_run
from hipscope.tracer.model.run import Run
from hipscope.tracer.tables.events import GRAPH_NODES, KERNEL_ARGS
from hipscope.views.explorer.ink import plain
from hipscope.views.explorer.pictures.grid import grid
from hipscope.views.explorer.widgets.sheet import Page
from tests.support.explorer import exploring
from tests.support.hiplog import HipLog


async def test_the_timeline_zooms_pans_and_selects_by_key(story):
    async with exploring(story) as explorer:
        await explorer.press("down", "3")
        timeline = explorer.app.focused
        assert "Issue order" in explorer.text and "stream 2" in explorer.cursor
        before = timeline.window
        await explorer.press("+")
        assert timeline.window.span == before.span / 2
        await explorer.press("-", "d")
        assert timeline.window.start == before.start + before.span / 4
        await explorer.press("right")
        assert explorer.session.event.groups == (16, 2, 1)
        await explorer.press("up")
        assert "stream 1" in explorer.cursor
        assert "↓" in explorer.text
        assert "Host time" in await explorer.press("t")


async def test_the_timeline_follows_the_mouse(story):
    async with exploring(story) as explorer:
        await explorer.press("3")
        timeline, pilot = explorer.app.focused, explorer.pilot
        before = timeline.window
        await pilot.mouse_down(timeline, (50, 3))
        await pilot.hover(timeline, (30, 3))
        await pilot.mouse_up(timeline, (30, 3))
        assert timeline.window.start > before.start
        timeline.post_message(events.MouseScrollUp(timeline, 40, 3, 0, 0, 0, False, False, False))
        await explorer.settle()
        assert timeline.window.span < before.span
        await pilot.click(timeline, (40, 2))
        await explorer.settle()
        assert "host" in explorer.cursor


async def test_any_two_marked_events_are_explained(story):
    async with exploring(story) as explorer:
        await explorer.press("enter", "m")
        await explorer.enter("/", "fill")
        text = await explorer.press("m")
        assert explorer.view == "picture"
        assert "✔ Ordered" in text and "◆ hipStreamWaitEvent" in text and "+ hip" not in text


async def test_the_log_skips_noise_and_moves_the_selection(story):
    async with exploring(story) as explorer:
        await explorer.press("4", "home", "space")
        assert "hipMalloc (" in explorer.cursor
        await explorer.press("space", "space", ",")
        assert "hipStreamCreateWithFlags (" in explorer.cursor
        assert explorer.session.event.name == "hipStreamCreateWithFlags"
        await explorer.press("x")
        assert ":3:hip_runtime.cpp" in explorer.cursor


async def test_the_log_goes_from_file_to_file(story):
    story.with_name("out.txt").write_text("the answer is 41\n")
    async with exploring(story, story.with_name("out.txt")) as explorer:
        assert "the answer is 41" in await explorer.press("4", "o")


async def test_memory_sorts_and_lists_a_buffers_uses(story):
    async with exploring(story, size=(100, 40)) as explorer:
        assert "of rocblas handle 1" in await explorer.press("6", "home")
        await explorer.press("s", "s", "s", "r")
        assert "4 KiB" in explorer.cursor
        assert "filter buffer:3" in await explorer.press("enter")


async def test_kernels_sort_and_list_their_launches(story):
    async with exploring(story) as explorer:
        await explorer.press("7", "s", "r")
        assert "stamp" in explorer.cursor
        text = await explorer.press("enter")
        assert "2 of " in text and "graph 2" in text and "fill" not in text


async def test_graphs_list_their_replays(story):
    async with exploring(story) as explorer:
        await explorer.press("7", "left", "down", "enter")
        assert "stamp" in explorer.cursor and "graph 2" in explorer.cursor


async def test_graphs_set_the_intended_arguments_beside_the_replayed(story, monkeypatch):
    def as_recorded(paths, *_, **__):
        """Gives the first captured launch the node that the agent would add."""
        run = open_run(paths)
        call = event_list(run).frame.filter(name="hipStreamBeginCapture")["id"][0] + 2
        node = {"id": call + 1, "process": 0, "call": call, "role": "intended", "kernel": "stamp(int*, int)"}
        run.parts[0].add(GRAPH_NODES, pl.DataFrame(node))
        run.parts[0].add(
            KERNEL_ARGS, pl.DataFrame({"launch": call + 1, "position": [0, 1], "value": [0x7F1002800000, 2]})
        )
        return Run(run.parts)

    monkeypatch.setattr("hipscope.views.explorer.stages.open_run", as_recorded)
    async with exploring(story) as explorer:
        text = " ".join((await explorer.press("7", "left")).split())
        assert "graph 1 intended buf 3 2 replayed ×1 buf 3 ≠3" in text


async def test_a_gemm_leads_to_where_it_was_asked_for(story):
    async with exploring(story) as explorer:
        assert "512×64×256" in await explorer.press("7", "7", "end")
        await explorer.press("enter")
        assert "gemm" in explorer.cursor


async def test_replay_plays_both_ways_and_stops_at_findings(story):
    async with exploring(story) as explorer:
        replay = explorer.main.views["events"].playback
        await explorer.press("2", "left", "home", *"++++", "space")
        await explorer.until(lambda: replay.direction == 0)
        await explorer.settle()
        assert "reduce" in explorer.cursor and explorer.text.count("▪ 1") == 2
        assert explorer.text.count("idle") == 0
        assert (await explorer.press("down")).count("idle") == 2
        await explorer.press(",")
        await explorer.until(lambda: replay.direction == 0)
        assert explorer.session.event.name.startswith("reduce")


async def test_the_diff_goes_from_difference_to_difference(story, good_story):
    async with exploring(story) as explorer:
        assert "no file or folder" in await explorer.enter("c", "absent.log")
        await explorer.press("escape")
        await explorer.enter("c", str(good_story))
        await explorer.press("home", "space", "space")
        assert " <" in explorer.cursor and "hipStreamWaitEvent" in explorer.cursor
        assert "No difference below" in await explorer.press("space")


async def test_sql_rows_lead_to_events_and_queries_are_remembered(story):
    async with exploring(story) as explorer:
        assert "no table 'nothing'" in await explorer.enter("S", "select * from nothing")
        await explorer.press("escape")
        assert "1 row" in await explorer.enter("i", "select id, thread from dispatches where groups_y = 2")
        assert "0x7f51a27fe6c0" in explorer.cursor
        await explorer.press("enter")
        assert explorer.view == "events" and "16×2×1" in explorer.cursor
    async with exploring(story) as explorer:
        await explorer.press("S", "ctrl+r", "enter")
        assert "1 row" in await explorer.press("enter")
        await explorer.press("tab", "enter", "down", "down", "enter")
        assert explorer.app.focused.text.endswith("file")


async def test_a_long_list_scrolls_by_its_bar(tmp_path):
    log = HipLog(tmp_path / "run.log")
    for size in range(1, 301):
        log.malloc(size)
    async with exploring(log.save()) as explorer:
        await explorer.press("2")
        rows = explorer.app.focused
        await explorer.pilot.click(rows, (79, rows.size.height - 1))
        await explorer.settle()
        assert "300 bytes" in explorer.text
        await explorer.pilot.click(rows, (20, rows.size.height - 1))
        assert explorer.session.event.size_bytes == 300


async def test_an_empty_views_advice_is_readable_on_a_wide_screen(log):
    log.sync()
    async with exploring(log.save(), size=(200, 60)) as explorer:
        assert "The input shows no matrix products." in await explorer.press("7", "7")


async def test_listing_a_kernels_launches_twice_filters_once(story):
    async with exploring(story) as explorer:
        await explorer.press("7", "enter")
        once = explorer.session.place.filter
        await explorer.press("7", "enter")
        assert explorer.session.place.filter == once and "kernel=" in once


async def test_an_answer_that_is_too_wide_shows_whole_columns_and_says_so(story):
    async with exploring(story) as explorer:
        text = await explorer.enter("S", "select kernel, groups_x, groups_y, groups_z, block_x from dispatches")
        assert "columns 1-3 of 5" in text and not any(row.split("▸")[0].rstrip().endswith("…") for row in explorer.rows)
        assert "columns 2-5 of 5" in await explorer.press("right")


def test_a_grid_of_the_wrong_shape_counts_the_workgroups_that_it_misses():
    page = Page(80, 24)
    grid(GridPicture((16, 64, 1), (64, 16, 1), ()))(page)
    assert "768 of 1,024 never run" in plain(page.lines[0])
