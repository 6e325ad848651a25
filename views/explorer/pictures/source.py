"""An event's call stack, and the highlighted source at one frame of it."""

from functools import lru_cache
from pathlib import Path, PurePosixPath

from pygments import token
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.util import ClassNotFound

from hipscope.tracer.base.source_files import UnreadableSource
from hipscope.tracer.browse.events import Event
from hipscope.tracer.browse.sources import Age, Frame, SourceFile, Stack, source_at
from hipscope.views.explorer.ink import Line, clip, fit, pad, width_of
from hipscope.views.explorer.pictures.event import log_lines
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.widgets.sheet import Drawing, Page

_LINES_AROUND = 40
_LINES_TO_LEX_FROM = 400
"""Before the line, so that a long comment is seldom taken for code."""
_LONGEST_LINE = 400
_MOST_ROWS_OF_LINE = 3
_WIDEST_PLACE = 36
_ROLES = {
    token.Comment.Preproc: "copy",
    token.Comment: "dim",
    token.Keyword.Type: "note",
    token.Keyword: "link",
    token.Operator.Word: "link",
    token.String: "good",
    token.Number: "marker",
    token.Name.Function: "bold",
}
_AGES = {
    Age.SAME: ("", ""),
    Age.CHANGED: ("▲ changed since the recording  ", "warning bold"),
    Age.UNKNOWN: ("may have changed  ", "dim"),
}


def source(snapshot: Snapshot, event: Event, stack: Stack, chosen: int | None) -> Drawing:
    """It fills the page and no more. Without a stack, the log's own lines stand in."""
    if not stack.frames:
        return _without_stack(snapshot, event)
    index = stack.chosen(chosen)
    try:
        file = source_at(snapshot.run, stack.frames[index])
    except UnreadableSource as why:
        return _without_file(stack, index, str(why))
    numbered = _highlighted(file)

    def draw(page: Page) -> None:
        _frames(page, stack, index, max(page.height // 4, 1))
        note = _AGES[Age.CHANGED if file.line not in numbered else file.age]
        page.add(("─ ", "rule"), note, (_tail(_from_here(file.path), page.width - len(note[0]) - 2), "dim"))
        room = max(page.height - len(page.lines), 1)
        first = max(min(file.line - room * 3 // 5, max(numbered, default=0) - room + 1), min(numbered, default=1))
        shown = {number: numbered[number] for number in range(first, first + room) if number in numbered}
        indent = min((_indent(line) for line in shown.values() if line), default=0)
        digits, rows = len(str(first + room)), []
        for number, line in shown.items():
            if number == file.line:
                rows += _in_full(f"▶{number:>{digits}} ", _from(line, indent), page.width)
            else:
                rows.append([(f" {number:>{digits}} ", "faint"), *_from(line, indent)])
        page.extend(rows[:room])

    return draw


def _without_stack(snapshot: Snapshot, event: Event) -> Drawing:
    lines = log_lines(snapshot, event.source, event.line, _LINES_AROUND, _LINES_AROUND)

    def draw(page: Page) -> None:
        page.text("No call stack: `hipscope record` keeps them.", "dim")
        page.include(lines, page.height - 1)
        del page.lines[page.height :]

    return draw


def _without_file(stack: Stack, index: int, why: str) -> Drawing:
    name = _short(stack.frames[index]).rpartition("+")[0] or stack.frames[index].place.rpartition(":")[0]

    def draw(page: Page) -> None:
        _frames(page, stack, index, max(page.height - 2, 1))
        page.text(f"No source for {name or 'this frame'}: {why}.", "dim")

    return draw


def _frames(page: Page, stack: Stack, index: int, most: int) -> None:
    first = max(min(index - most // 2, len(stack.frames) - most), 0)
    shown = stack.frames[first : first + most]
    width = min(max(len(_short(frame)) for frame in shown), _WIDEST_PLACE)
    for number, frame in enumerate(shown, first):
        role = "bold" if number == index else "dim"
        where = ("kernel ", "kernel") if frame.is_in_kernel else (f"{number + 1}/{len(stack.frames)}".ljust(7), "faint")
        doing = frame.doing
        page.add(
            ("▸ " if number == index else "  ", "key"),
            where,
            (pad(_short(frame), width, middle=True), role),
            (f"  {doing}", role),
        )


def _short(frame: Frame) -> str:
    return PurePosixPath(frame.place).name


def _from_here(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _tail(text: str, width: int) -> str:
    return text if len(text) <= width else "…" + clip(text[len(text) - width + 1 :], width - 1)


def _indent(line: Line) -> int:
    text = "".join(text for text, _ in line)
    return len(text) - len(text.lstrip(" ")) if text.strip() else _LONGEST_LINE


def _in_full(margin: str, line: Line, width: int) -> list[Line]:
    room = max(width - len(margin), 1)
    starts = range(0, max(width_of(line), 1), room)[:_MOST_ROWS_OF_LINE]
    return [
        fit([(" " * len(margin) if start else margin, "key"), *_upto(_from(line, start), room)], width, role="cursor")
        for start in starts
    ]


def _upto(line: Line, count: int) -> Line:
    start = []
    for text, role in line:
        start.append((text[:count], role))
        count = max(count - len(text), 0)
    return start


def _from(line: Line, indent: int) -> Line:
    rest = []
    for text, role in line:
        rest.append((text[indent:], role))
        indent = max(indent - len(text), 0)
    return rest


@lru_cache(maxsize=32)
def _highlighted(file: SourceFile) -> dict[int, Line]:
    """The lines around the file's own, by number."""
    first = max(file.line - _LINES_TO_LEX_FROM, 1)
    texts = file.text.removesuffix("\n").split("\n")[first - 1 : file.line + _LINES_AROUND]
    code = "".join(f"{text.replace(chr(13), '').expandtabs(4)[:_LONGEST_LINE]}\n" for text in texts)
    try:
        lexer = get_lexer_for_filename(file.path.name.replace(".h", ".cpp"), stripnl=False)
    except ClassNotFound:
        lexer = get_lexer_by_name("cpp", stripnl=False)
    lines: list[Line] = [[]]
    for kind, text in lexer.get_tokens(code):
        role = next((role for family, role in _ROLES.items() if kind in family), "")
        for count, piece in enumerate(text.split("\n")):
            lines += [[]] if count else []
            lines[-1] += [(piece, role)] if piece else []
    return dict(enumerate(lines[: len(texts)], first))
