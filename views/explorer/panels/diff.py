"""This run beside a good one."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from hipscope.tracer.browse.calls import arguments
from hipscope.tracer.browse.events import Event
from hipscope.tracer.browse.gists import Gists
from hipscope.tracer.browse.integers import integers
from hipscope.tracer.browse.merging import event_list
from hipscope.tracer.browse.search import find_row
from hipscope.tracer.diff import DIFFERING, Comparison, OverallVerdict, Verdict, compare
from hipscope.tracer.loading import open_run
from hipscope.tracer.model.objects.naming import counted
from hipscope.tracer.model.run import Run
from hipscope.views.explorer.ink import Line, Span, fit, pad, plain
from hipscope.views.explorer.panels.view import Empty, View
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.widgets.rows import Rows
from hipscope.views.explorer.widgets.sheet import Drawing, Page, Sheet
from hipscope.views.explorer.widgets.table import RowValues
from hipscope.views.explorer.wording import highlighted, particulars, stream_of, title

_SIGNS: dict[str, Span] = {
    Verdict.SAME: ("│", "faint"),
    Verdict.PARTLY: ("┊", "faint"),
    Verdict.CHANGED: ("≠", "warning bold"),
    Verdict.ONLY_GOOD: ("<", "error bold"),
    Verdict.ONLY_BAD: (">", "error bold"),
    Verdict.NOT_COMPARED: ("?", "dim"),
}
_SENTENCES: dict[str, str] = {
    Verdict.SAME: "The same in both runs.",
    Verdict.PARTLY: "The same in what both runs show.",
    Verdict.CHANGED: "It differs.",
    Verdict.ONLY_GOOD: "Only the good run has this.",
    Verdict.ONLY_BAD: "Only this run has this.",
    Verdict.NOT_COMPARED: "The other run’s input would not show this.",
}


@dataclass(frozen=True, eq=False)
class _Aligned:
    good: Snapshot
    comparison: Comparison
    differing: Sequence[int]
    gists: dict[str, Gists]
    """By side."""

    @staticmethod
    def of(good: Run, bad: Snapshot) -> "_Aligned":
        if bad.elsewhere:
            raise Empty("Only a part of this job is loaded. P offers to load all of it.")
        comparison = compare(good, bad.run, bad.settings)
        differing = comparison.rows["verdict"].is_in([verdict.value for verdict in DIFFERING]).arg_true()
        gists = {"good": Gists(good), "bad": Gists(bad.run)}
        return _Aligned(Snapshot(good, event_list(good)), comparison, integers(differing), gists)


class DiffView(View):
    NAME, KEY, TITLE, SHORT = "diff", "D", "Diff", "Diff"
    HELP = (
        "A good run on the left and this one on the right, aligned step by step as by `hipscope diff`. It opens on "
        "the difference that matters most. Give the good run with --compare, or with c.\n"
        "≠ differs   < only in the good run   > only in this one   ┊ partly compared   ? not compared"
    )
    DEFAULT_CSS = "DiffView .steps { height: 2fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "difference(False)", "next difference", tooltip="The next difference"),
        Binding("comma", "difference(True)", "previous", tooltip="The previous difference"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rows = Rows(on_move=self._moved, on_choose=self._chosen, classes="steps")
        self.sheet = Sheet(session.follow)
        self.sheet.title = "Step"
        self._aligned: _Aligned | None = None
        self._selected: int | None = None

    @property
    def is_of_use(self) -> bool:
        return bool(self.session.compare)

    def body(self) -> Iterable[Widget]:
        return self.rows, self.sheet

    def update(self) -> None:
        snapshot, paths = self.session.snapshot, self.session.compare
        if not paths:
            raise Empty("There is no run to compare with. Press c and name a good run, or start with --compare GOOD.")
        good = self.need("the good run", str(paths), lambda: open_run(paths))
        aligned = self.need("the diff", (good, snapshot.run), lambda: _Aligned.of(good, snapshot))
        comparison, cursor = aligned.comparison, self._cursor(aligned)
        if comparison.verdict is OverallVerdict.NOT_COMPARED or comparison.rows.is_empty():
            raise Empty("The two runs show nothing of the same kind. Record both in the same way.")
        self._aligned, self._selected = aligned, self.session.place.event
        count = counted(len(aligned.differing), "step differs", "steps differ")
        self.rows.title = f"{count}, of {len(comparison.rows):,}" if aligned.differing else "No step differs"
        self.rows.show(len(comparison.rows), lambda *window: self._lines(aligned, *window), cursor, _heading)
        self.fill(self.sheet, "step", cursor, lambda: _step(aligned, snapshot, cursor), aligned)

    def _cursor(self, aligned: _Aligned) -> int:
        comparison, event = aligned.comparison, self.session.place.event
        if self._aligned is None or self._aligned.good.run is not aligned.good.run:
            return comparison.differences[0].row if comparison.differences else 0
        if event != self._selected and len(rows := (comparison.rows["bad_id"] == (event or 0)).arg_true()):
            return int(rows[0])
        return min(self.rows.cursor, len(comparison.rows) - 1)

    def _lines(self, aligned: _Aligned, start: int, stop: int, width: int) -> list[Line]:
        half, lines, runs = (width - 3) // 2, [], {"good": aligned.good, "bad": self.session.snapshot}
        for row in aligned.comparison.rows.slice(start, stop - start).iter_rows(named=True):
            glyph, role = _SIGNS[row["verdict"]]
            sides = [_side(run, aligned.gists[side], row, side, half) for side, run in runs.items()]
            left, right = ([(text, role if row["verdict"] in DIFFERING else own) for text, own in s] for s in sides)
            lines.append(highlighted([*left, (f" {glyph} ", role), *right], self.session.search))
        return lines

    def _event_at(self, row: int) -> int | None:
        """A step that this run lacks stands for the one before it."""
        if self._aligned and len(ids := self._aligned.comparison.rows["bad_id"][: row + 1].drop_nulls()):
            return int(ids[-1])
        return self.session.place.event

    def _moved(self, row: int) -> None:
        self._selected = self._event_at(row)
        self.session.move(event=self._selected)

    def _chosen(self, row: int) -> None:
        self.session.follow(Link("events", self._event_at(row)))

    def action_difference(self, backwards: bool) -> None:
        rows, here = self._aligned.differing if self._aligned else (), self.rows.cursor
        index = bisect_left(rows, here) - 1 if backwards else bisect_right(rows, here)
        if 0 <= index < len(rows):
            self.rows.move_to(rows[index])
        else:
            self.session.say(f"No difference {'above' if backwards else 'below'}.")

    def find(self, text: str, *, backwards: bool) -> None:
        if self._aligned:
            names, row = self._aligned.comparison.rows.select("good_name", "bad_name"), self.rows.cursor
            self.search(text, lambda: find_row(names, text, row, backwards=backwards), self.rows.move_to)


def _heading(width: int) -> list[Line]:
    return [[(pad("good run", (width - 3) // 2 + 3), "heading"), ("this run", "heading")]]


def _side(snapshot: Snapshot, gists: Gists, row: RowValues, side: str, width: int) -> Line:
    event = snapshot.events.get(row[f"{side}_id"])
    if event is None:
        return fit([(row[f"{side}_name"] or "", "")], width)
    number = (f"{event.line or event.id:>{len(str(snapshot.events.ids[-1]))}} ", "dim")
    return fit([number, *title(snapshot, event, width - len(number[0])), ("  ", ""), *particulars(event, gists)], width)


def _step(aligned: _Aligned, bad: Snapshot, number: int) -> Drawing:
    comparison = aligned.comparison
    row = comparison.rows.row(number, named=True)
    titles = [difference.title for difference in comparison.differences if difference.row == number]
    sides = [
        (snapshot, snapshot.events.get(row[side])) for snapshot, side in ((aligned.good, "good_id"), (bad, "bad_id"))
    ]
    good_facts, bad_facts = (_facts(snapshot, event) if event else {} for snapshot, event in sides)

    def draw(page: Page) -> None:
        differs = f"It differs in: {', '.join(row['changed'])}." if row["changed"] else _SENTENCES[row["verdict"]]
        for text in titles or [differs]:
            page.text(text, "bold" if row["verdict"] in DIFFERING else "dim")
        if row["not_compared"]:
            page.text(f"Not compared: {', '.join(row['not_compared'])}.", "dim")
        width = min((page.width - 16) // 2, 50)
        names = sorted({**good_facts, **bad_facts}, key=lambda name: good_facts.get(name) == bad_facts.get(name))
        for name in names:
            one, other = good_facts.get(name, ""), bad_facts.get(name, "")
            page.add((pad(name, 15), "dim"), (f" {pad(one, width - 1)} {other}", "dim" if one == other else ""))
        if comparison.not_compared:
            page.heading("Not compared in these runs")
        for omission in comparison.not_compared:
            page.text(f"{omission.what}: {omission.reason}", "dim")

    return draw


def _facts(snapshot: Snapshot, event: Event) -> dict[str, str]:
    what = "grid" if event.launch else "arguments"
    facts = {"stream": stream_of(snapshot, event), what: plain(particulars(event))}
    given = arguments(snapshot.run, event) if event.launch else []
    facts |= {argument.name: str(argument.pointee or argument.value) for argument in given}
    return {name: value for name, value in facts.items() if value}
