from tests.support import CAPTURES
from tests.support.explorer import exploring


async def test_a_nan_is_followed_back_to_the_buffer_that_overflowed():
    async with exploring(CAPTURES / "nan-loss", size=(100, 40)) as explorer:
        text = await explorer.press("p")
        assert "Values of buf 6 through 9 steps" in text and "·NNN" in text
        assert any("normalise" in row and "1 NaN" in row for row in explorer.rows)
        await explorer.press("down")
        assert "buf 4" in explorer.cursor and "1 ∞" in explorer.cursor
        text = await explorer.press("enter")
        assert (explorer.view, "Values of buf 4 through 6 steps" in text, "·∞∞∞" in text) == ("memory", True, True)
