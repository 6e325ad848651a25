"""What works the same in every view."""

from dataclasses import replace

import pytest

from hipscope.tracer.base.findings import ProcessName, Suspect
from hipscope.views.cli.demo import shipped_captures
from hipscope.views.explorer import stages
from tests.support.explorer import exploring
from tests.support.hiplog import HipLog

PICTURES = {
    "split-k-grid": ("picture", "launched 64×1×1, expected 64×16×1"),
    "shared-workspace": ("picture", "+ hipStreamWaitEvent("),
    "null-stream": ("picture", "null stream"),
    "graph-arguments": ("graphs", "= graph 1"),
    "heap-crash": ("log", "▌✖"),
    "nan-loss": ("picture", "NaN"),
    "recycled-block": ("picture", "buf 2 has become buf 5"),
    "healthy": ("timeline", "▌host"),
}


@pytest.mark.parametrize("name", shipped_captures())
async def test_each_capture_has_its_picture_one_key_away(name):
    view, text = PICTURES[name]
    async with exploring(shipped_captures()[name]) as explorer:
        assert text in await explorer.press("p")
        assert explorer.view == view


async def test_enter_leads_from_a_finding_to_its_event_and_line_and_back(story):
    async with exploring(story) as explorer:
        assert "Why two streams race." in await explorer.press("down")
        await explorer.press("enter")
        assert "✖" in explorer.cursor and "reduce" in explorer.cursor
        await explorer.press("enter")
        assert "ShaderName : reduce" in explorer.cursor
        await explorer.press("[", "[")
        assert "two streams race" in explorer.cursor
        await explorer.press("]")
        assert explorer.view == "events"


async def test_what_was_not_checked_is_on_the_last_row(story):
    async with exploring(story) as explorer:
        text = await explorer.press("end")
        assert "1 of 2 checks ran in full" in explorer.cursor
        assert "Not checked: host-access" in text and "Record it." in text


async def test_a_pointer_leads_to_its_buffer_and_its_other_uses(story):
    async with exploring(story, size=(160, 40)) as explorer:
        assert "buf 3+0x40" in await explorer.press("down", "enter")
        await explorer.press("tab", "down", "down", "enter")
        assert explorer.view == "memory" and "buf 2" in explorer.cursor
        assert "handle:1" in await explorer.press("[", "u")
        text = await explorer.press("down", "down", "enter")
        assert "filter buffer:2" in text and "hipFree" in text and "stamp" not in text


async def test_a_filter_narrows_the_views_and_a_bad_one_says_why(story):
    async with exploring(story) as explorer:
        text = await explorer.enter("f", "stream:1 kernel:Cijk* grid.y=1")
        assert "1 of " in text and "Cijk" in explorer.cursor and "fill" not in text
        assert "fill" not in await explorer.press("7")
        assert "Did you mean stream?" in await explorer.enter("f", "straem:2")
        await explorer.press("escape")
        assert "No event matches stream:9" in await explorer.enter("f", "stream:9")
        assert "fill" in await explorer.press("escape")


async def test_routine_calls_are_hidden_until_asked_for(story):
    async with exploring(story) as explorer:
        await explorer.press("2", "home")
        assert "hipMalloc" in explorer.cursor
        await explorer.press(".", "home", "down", "down")
        assert "hipGetDevice" in explorer.cursor


async def test_search_goes_round_and_says_when_there_is_nothing(story):
    async with exploring(story) as explorer:
        await explorer.press("2", "home")
        await explorer.enter("/", "FILL")
        assert "4×1×1" in explorer.cursor
        await explorer.press("n")
        assert "16×2×1" in explorer.cursor
        await explorer.press("n", "N")
        assert "16×2×1" in explorer.cursor
        assert "Not found: nowhere" in await explorer.enter("/", "nowhere")
        await explorer.press("4")
        await explorer.enter("/", "returned hipError")
        assert "Returned hipErrorOutOfMemory" in explorer.cursor


async def test_a_key_finds_the_next_anomaly(story):
    async with exploring(story) as explorer:
        await explorer.press("2", "home", "E")
        assert "! " in explorer.cursor and "hipErrorOutOfMemory" in explorer.cursor
        await explorer.press("e")
        assert "reduce" in explorer.cursor


async def test_bookmarks(story):
    async with exploring(story) as explorer:
        assert "no bookmarks" in await explorer.press("enter", "B")
        await explorer.press("b", "home", "B", "enter")
        assert "*" in explorer.cursor and "Cijk" in explorer.cursor


async def test_copying_a_finding_and_its_command(story):
    async with exploring(story) as explorer:
        await explorer.press("y")
        assert "error[grid-mismatch] the grid is short" in explorer.app.clipboard
        await explorer.press("Y")
        assert explorer.app.clipboard == "hipblaslt-bench -m 4096"
        await explorer.press("down", "Y")
        assert explorer.app.clipboard == f"hipscope check {story}"


async def test_help_and_palette_offer_the_current_views_keys(story):
    async with exploring(story) as explorer:
        assert "Zoom out" in await explorer.press("3", "?")
        assert "Zoom out" not in await explorer.press("escape", "4", "?")
        await explorer.press("escape", ":", *"kernels")
        await explorer.until(lambda: "View: Kernels" in explorer.text and "View: Log" not in explorer.text)
        await explorer.press("enter")
        await explorer.until(lambda: explorer.view == "kernels")


async def test_the_theme_changes(story):
    async with exploring(story) as explorer:
        assert "#121212" in explorer.app.export_screenshot()
        await explorer.press("T")
        assert "#dadada" not in explorer.app.export_screenshot()


async def test_switching_ranks_keeps_the_place_in_the_program(tmp_path):
    for rank in range(3):
        log = HipLog(tmp_path / f"rank{rank}.log", pid=100 + rank)
        for step in range(3):
            log.launch("step()", grid=(10 * rank + step + 1, 1, 1))
        log.sync()
        log.save()
    async with exploring(*tmp_path.glob("*.log")) as explorer:
        assert "rank 2" in await explorer.press("3")
        await explorer.enter("f", "kernel:step")
        await explorer.press("2", ">", "home", "down")
        text = await explorer.press(">")
        assert "rank 1 of 3 processes" in text and "12×1×1" in explorer.cursor and "22×1×1" not in text
        await explorer.press("P", "end", "enter")
        assert "22×1×1" in explorer.cursor
        assert "12×1×1" in await explorer.press(">")


async def test_text_from_a_log_is_only_text(log):
    log.print("[bold red]loud[/] [@click=app.quit]x \x1b]0;title\x07 \u202egnirts 漢字")
    log.launch("kernel\x1bc[link=x]<" + "very_long, " * 500 + "int>()")
    log.sync()
    async with exploring(log.save()) as explorer:
        assert "[bold red]loud[/]" in await explorer.press("2")
        for key in "23457":
            text = await explorer.press(key, "end", "up", "home")
            assert not set(text) & {"\x1b", "\x07", "\u202e"}
        assert "Filter kernel=" in await explorer.press("enter", "f")
        assert "\x1b" not in explorer.text


async def test_empty_views_say_what_to_record(log):
    log.sync()
    async with exploring(log.save()) as explorer:
        for key in "67778":
            assert "hipscope record" in " ".join((await explorer.press(key)).split())
        assert "--compare GOOD" in await explorer.press("D")


async def test_a_search_stays_in_the_pane_that_it_began_in(story):
    async with exploring(story) as explorer:
        await explorer.enter("/", "ASTRAY")
        assert explorer.view == "findings" and "memory-fault" in explorer.cursor
        await explorer.press("tab")
        assert "▌Fix  Mend it." in await explorer.enter("/", "mend")


async def test_a_long_message_takes_the_whole_status_line(story):
    async with exploring(story) as explorer:
        assert "message, not 'gpu'." in await explorer.enter("f", "kind:gpu")


async def test_the_key_bar_offers_only_keys_that_work(story):
    async with exploring(story) as explorer:
        await explorer.press("S")
        assert "Esc leave the editor" in explorer.rows[-1] and "quit" not in explorer.rows[-1]
        await explorer.press("escape")
        assert "q quit" in explorer.rows[-1]
        await explorer.press("D")
        assert "Enter" not in explorer.rows[-1]


async def test_the_findings_say_what_else_the_report_does(story, monkeypatch):
    story_report = stages.check

    def report(run, settings):
        usual = story_report(run, settings)
        return replace(
            usual, findings=(), baselined=usual.findings, problems=("run.log: It is cut short.",),
            processes=(ProcessName(0, 3, None, "run.log"),), suspect=Suspect(0, "It fell behind."),
        )  # fmt: skip

    monkeypatch.setattr("hipscope.views.explorer.stages.check", report)
    async with exploring(story, size=(120, 24)) as explorer:
        assert "No new findings; 4 accepted by the baseline" in explorer.cursor
        assert "1 problem with the input" in explorer.cursor and "It is cut short." in explorer.text
        assert "Look first at rank 3 (run.log). It fell behind." in explorer.text


async def test_another_devices_null_stream_is_named_as_in_findings(log):
    log.launch("first()")
    log.call("hipSetDevice", 1)
    log.launch("second()")
    async with exploring(log.save()) as explorer:
        assert "null stream of device 1" in await explorer.press("2", "end")
        assert "null, dev 1" in await explorer.press("3")


async def test_a_findings_line_is_in_sight_beside_it_on_a_low_screen():
    async with exploring(shipped_captures()["heap-crash"], size=(140, 20)) as explorer:
        assert "✖ 17  hipLaunchKernel" in explorer.text
