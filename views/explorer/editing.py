"""Opens the user's editor at the chosen frame."""

import os
import shlex
import subprocess
from pathlib import Path

from textual.app import SuspendNotSupported

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.base.source_files import UnreadableSource
from hipscope.tracer.browse.sources import SourceFile, source_at
from hipscope.views.explorer.controls import Controls
from hipscope.views.explorer.pictures.choice import selected_subject, stack_in

_TAKE_GOTO = ("code", "codium", "cursor")


def edit(screen: Controls) -> None:
    session, event = screen.session, screen.session.selected_event()
    snapshot, subject, chosen = session.snapshot, selected_subject(session), session.place.frame

    def find() -> SourceFile:
        stack = stack_in(snapshot, subject, event)
        if not stack.frames:
            raise HipscopeError("This event has no call stack. `hipscope record` keeps them.")
        try:
            return source_at(snapshot.run, frame := stack.frames[stack.chosen(chosen)])
        except UnreadableSource as why:
            raise HipscopeError(f"No source for {frame.place}: {why}.") from why

    session.background.once("the stack", find, lambda file: _open(screen, file))


def _open(screen: Controls, file: SourceFile) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        with screen.app.suspend():
            failure = _run(editor, file)
    except SuspendNotSupported:
        failure = "this terminal cannot be handed over"
    if failure:
        raise HipscopeError(f"{editor} could not be run: {failure}. Set EDITOR to your editor.")
    screen.session.edits += 1


def _run(editor: str, file: SourceFile) -> str:
    """Why it failed, if it did. Textual takes the terminal back only if nothing is raised."""
    try:
        program, *options = shlex.split(editor)
        place = (
            ["--goto", f"{file.path}:{file.line}"]
            if Path(program).name in _TAKE_GOTO
            else [f"+{file.line}", str(file.path)]
        )
        subprocess.run([program, *options, *place])
    except (OSError, ValueError) as error:
        return getattr(error, "strerror", None) or str(error)
    return ""
