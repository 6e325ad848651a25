"""Every view at both sizes as text, and both themes as pictures. Refresh with `pytest --snapshot-update`."""

import pytest

from hipscope.views.explorer.app import Explorer
from hipscope.views.explorer.loader import Loader
from tests.support.explorer import Driver, exploring

TOUR = {
    "findings": [],
    "grid": ["p"],
    "race": ["1", "down", "p"],
    "events": ["2"],
    "timeline": ["3"],
    "log": ["4"],
    "replay": ["R"],
    "memory": ["1", "down", "p"],
    "graphs": ["1", "down", "p"],
    "kernels": ["9"],
    "gemms": ["0"],
    "diff": ["D"],
    "sql": ["S", "enter"],
}


@pytest.mark.parametrize("size", [(80, 24), (200, 60)], ids=["80x24", "200x60"])
async def test_every_view(story, good_story, snapshot, size):
    async with exploring(story, size=size, compare=[good_story]) as explorer:
        assert TOUR.keys() == explorer.main.views.keys()
        for view, keys in TOUR.items():
            text = await explorer.press(*keys)
            assert explorer.view == view
            assert text == snapshot(name=view)


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_theme(story, snap_compare, monkeypatch, theme):
    async def open_timeline(pilot):
        await Driver(pilot).settle()
        await Driver(pilot).press("3")

    monkeypatch.setenv("HIPSCOPE_THEME", theme)
    assert snap_compare(Explorer(Loader([story], follow=False)), run_before=open_timeline)
