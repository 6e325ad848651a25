"""Every view at both sizes as text, and both themes as pictures. Refresh with `pytest --snapshot-update`."""

import pytest

from hipscope.tracer.query.catalog import TABLES
from hipscope.views.explorer.app import Explorer
from hipscope.views.explorer.loader import Loader
from tests.support.explorer import Driver, exploring

TOUR = {
    "findings": [],
    "picture grid": ["p"],
    "picture race": ["1", "down", "p"],
    "events": ["2"],
    "timeline": ["3"],
    "log": ["4"],
    "events state": ["2", "left"],
    "picture overrun": ["1", "down", "p"],
    "memory": ["6"],
    "graphs": ["1", "down", "p"],
    "kernels": ["7"],
    "gemms": ["7"],
    "ranks": ["8"],
    "diff": ["D"],
    "sql": ["S", "enter"],
}


@pytest.mark.parametrize("size", [(80, 24), (160, 42)], ids=["80x24", "160x42"])
async def test_every_view(story, good_story, snapshot, size, monkeypatch):
    few = {name: TABLES[name] for name in ("calls", "dispatches")}  # so that a new table changes no picture
    monkeypatch.setattr("hipscope.views.explorer.panels.sql.TABLES", few)
    async with exploring(story, size=size, compare=[good_story]) as explorer:
        assert {name.split()[0] for name in TOUR} == explorer.main.views.keys()
        for name, keys in TOUR.items():
            text = await explorer.press(*keys)
            assert explorer.view == name.split()[0]
            assert text == snapshot(name=name)


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_theme(story, snap_compare, monkeypatch, theme):
    async def open_timeline(pilot):
        await Driver(pilot).settle()
        await Driver(pilot).press("3")

    monkeypatch.setenv("HIPSCOPE_THEME", theme)
    assert snap_compare(Explorer(Loader([story], follow=False)), run_before=open_timeline)
