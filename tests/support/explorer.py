"""Drives the explorer by pressing keys, and reads its screen."""

import asyncio
from contextlib import asynccontextmanager

from hipscope.views.explorer.app import Explorer
from hipscope.views.explorer.loader import Loader

_PATIENCE_SECONDS = 60


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app, self.main = pilot, pilot.app, pilot.app.main
        self.session = self.main.session

    @property
    def rows(self):
        """Textual has no public way to read a screen as text."""
        return [strip.text.rstrip() for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.rows)

    @property
    def cursor(self):
        """The first row that has a cursor."""
        return next(row for row in self.rows if row.startswith("▌"))

    @property
    def view(self):
        return self.session.place.view

    async def settle(self):
        for _ in range(2):
            await self.pilot.pause(0)
            await self.until(lambda: not self.main.loader.busy and not self.session.background.running)
        await self.pilot.pause(0)

    async def until(self, condition):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while not condition():
                await asyncio.sleep(0.01)

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.settle()
        return self.text

    async def enter(self, key, text):
        """Opens a prompt or an editor with `key`, and submits `text` in it."""
        await self.press(key)
        field = self.app.focused
        field.clear()
        (getattr(field, "insert_text_at_cursor", None) or field.insert)(text)
        return await self.press("enter")


@asynccontextmanager
async def exploring(*paths, size=(80, 24), follow=False, finished=None, compare=(), wait=True):
    app = Explorer(Loader(paths, follow=follow, finished=finished), compare=compare)
    async with app.run_test(size=size) as pilot:
        driver = Driver(pilot)
        if wait:
            await driver.settle()
        yield driver
