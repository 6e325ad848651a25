"""Collectives in rows and ranks in columns."""

import pytest

from tests.support.collectives import write_logs
from tests.support.explorer import exploring

pytestmark = pytest.mark.usefixtures("small_input_engine")


def short_in(odd):
    def program(rank):
        rank.call(times=30).call(count=512 if rank.rank == odd else 1024).call("Broadcast")

    return program


def words(row):
    return " ".join(row.split())


async def test_one_key_leads_from_the_finding_to_the_step_where_the_ranks_part(tmp_path):
    async with exploring(*write_logs(tmp_path, 8, short_in(5))) as explorer:
        text = await explorer.press("p")
        assert explorer.view == "ranks" and "step ranks 0-4, 6-7 rank 5" in words(text)
        assert words(explorer.cursor).startswith("▌✖ 31 AllReduce 1,024 f32 sum ≠ AllReduce 512 f32 sum")
        await explorer.press("enter")
        assert "count 512" in explorer.session.snapshot.run.line(*explorer.session.place.line)


async def test_a_large_job_shows_the_ranks_that_are_not_loaded_and_opens_one(tmp_path, monkeypatch):
    monkeypatch.setattr("hipscope.views.explorer.stages.LARGE_JOB_BYTES", 0)
    async with exploring(*write_logs(tmp_path, 3, short_in(2))) as explorer:
        await explorer.until(lambda: explorer.session.loaded.elsewhere and not explorer.main.loader.busy)
        await explorer.press("8")
        assert explorer.cursor.count("AllReduce") == 3 and explorer.cursor.count("≠") == 1
        absent = min(explorer.session.loaded.elsewhere.values())
        row = [str(tmp_path / f"rccl.node.{6000 + rank}.log") for rank in range(3)].index(absent[0])
        await explorer.press("tab", *["down"] * row, "enter")
        await explorer.until(lambda: explorer.session.loaded.run.sources[0].file == absent[0])


async def test_a_run_without_collectives_has_no_such_tab_and_its_key_says_what_to_set(story):
    async with exploring(story) as explorer:
        assert "Ranks" not in explorer.rows[0] and "Diff" not in explorer.rows[0]
        assert "NCCL_DEBUG=INFO" in await explorer.press("8") and "Ranks" in explorer.rows[0]
