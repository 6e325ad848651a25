"""The Textual application: themes, the command palette and the one screen."""

import asyncio
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from textual import events
from textual.app import App, SystemCommand
from textual.screen import Screen
from textual.widgets import Input, TextArea

from hipscope.tracer.loading import StrPath
from hipscope.views.explorer import colours
from hipscope.views.explorer.commands import COMMANDS
from hipscope.views.explorer.help import key_names, own_bindings
from hipscope.views.explorer.loader import Loader
from hipscope.views.explorer.screen import MainScreen


class Explorer(App[BaseException]):
    """The app. Its result is what the caller should raise: why the input did not load, or that a signal ended it."""

    TITLE = "hipscope"

    def __init__(self, loader: Loader, *, compare: Sequence[StrPath] = ()) -> None:
        colourless = bool(os.environ.get("NO_COLOR"))
        super().__init__(ansi_color=colourless or None)
        self.no_color = colourless
        self.animation_level = "none"
        self.register_theme(colours.DARK)
        self.register_theme(colours.LIGHT)
        self.theme = "ansi-dark" if colourless else (colours.LIGHT if _wants_light() else colours.DARK).name
        self._loader, self._compare = loader, compare

    def get_default_screen(self) -> Screen[None]:
        self.main = MainScreen(self._loader, self._compare)
        return self.main

    async def on_event(self, event: events.Event) -> None:
        if not (isinstance(event, events.Key) and not event.is_forwarded and await self._act_at_once(event)):
            await super().on_event(event)

    async def _act_at_once(self, key: events.Key) -> bool:
        """Textual runs a binding once its key has bubbled back up, by when later keys have been sent on their way.

        Over SSH keys come in bursts, and `/quit` would then not search but quit.
        """
        if self.main.session.message:
            self.main.session.say("")
        if self.screen is not self.main:
            return False
        if isinstance(field := self.focused, Input | TextArea):
            if key.is_printable:
                return False
            typed = asyncio.Event()
            if field.call_later(typed.set):
                await typed.wait()
        found = self.screen.active_bindings.get(key.key)
        with self.main.reporting_failure():
            return found is not None and await self.run_action(found.binding.action, found.node)
        return True

    def on_mount(self) -> None:
        """When killed or cut off, it still restores the terminal and removes its scratch files, which can be large."""
        if not self.is_headless and sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) is signal.SIG_DFL:
                    asyncio.get_running_loop().add_signal_handler(number, self._on_signal, number)

    def _on_signal(self, number: int) -> None:
        if number == signal.SIGHUP:  # writing to a terminal that is gone would fail, and block the way out
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, 1)
            os.dup2(nowhere, 2)
        self.exit(SystemExit(128 + number))

    def on_unmount(self) -> None:
        self._loader.stop()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        main = self.main
        for widget, binding in own_bindings(main.view):
            yield SystemCommand(binding.tooltip, key_names(binding.key), partial(widget.run_action, binding.action))
        for view in main.views.values():
            yield SystemCommand(f"View: {view.TITLE}", view.KEY, partial(main.action_view, view.NAME))
        for index, command in enumerate(COMMANDS):
            yield SystemCommand(command.title, key_names(command.keys), partial(main.action_command, index))


def _wants_light() -> bool:
    """Some terminals give their background's colour number last in COLORFGBG."""
    on_white = os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15")
    return os.environ.get("HIPSCOPE_THEME", "light" if on_white else "dark") == "light"
