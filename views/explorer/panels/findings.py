"""The opening view: what is wrong, most important first."""

from collections.abc import Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from hipscope.tracer.base.findings import Finding, Report
from hipscope.tracer.model.objects.naming import counted
from hipscope.views.explorer.background import Pending
from hipscope.views.explorer.ink import Line, pad, spread
from hipscope.views.explorer.panels.view import Empty, View
from hipscope.views.explorer.pictures import finding as pages
from hipscope.views.explorer.pictures.choice import picture_of, view_of
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.widgets.rows import Rows
from hipscope.views.explorer.widgets.sheet import Sheet
from hipscope.views.explorer.widgets.surface import Pane
from hipscope.views.explorer.wording import highlighted, sign
from hipscope.views.reports.wording import checks_run


class FindingsView(View):
    NAME, KEY, TITLE, SHORT = "findings", "1", "Findings", "Finds"
    HELP = (
        "What is wrong, most important first, with the argument and evidence for the selected finding. On a wide "
        "screen its picture is beside it. The last row says what could not be checked or read.\n"
        "✖ error   ▲ warning   • note"
    )
    SCOPED_CSS = False
    DEFAULT_CSS = """
    FindingsView .list { max-height: 35%; }
    FindingsView .beside { display: none; }
    .-wide FindingsView .split > .beside { display: block; width: 3fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "read_on", "read on", tooltip="Scroll the explanation by a page")
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rows = Rows(on_move=self._moved, on_choose=self._chosen, classes="list")
        self.explanation = Sheet(session.follow, classes="main")
        self.picture = Sheet(session.follow, classes="beside")
        self._findings: list[Finding] = []

    def body(self) -> Iterable[Widget]:
        yield self.rows
        yield Pane(self.explanation, self.picture, classes="split")

    def update(self) -> None:
        snapshot, finding = self.session.snapshot, self.session.place.finding
        if (report := snapshot.report) is None:
            raise Pending("checking")
        if not len(snapshot.events) and snapshot.run.growing:
            raise Empty("Waiting for the first event…")
        self._findings = self.session.findings
        if finding not in self._findings:
            finding = None
        self.rows.styles.height = len(self._findings) + 1
        self.rows.show(
            len(self._findings) + 1,
            lambda start, stop, width: [self._line(report, row, width) for row in range(start, stop)],
            self._findings.index(finding) if finding else len(self._findings),
        )
        self.explanation.title = "Why" if finding else "What was checked"
        drawing = pages.explanation(snapshot, report, finding) if finding else pages.coverage(snapshot, report)
        self.explanation.draw(drawing, finding)
        if self.screen.has_class("-wide"):
            self.picture.title = f"{view_of(snapshot, finding).capitalize()} (p opens it)"
            shown = self.session.shown
            self.fill(
                self.picture, "picture", finding, lambda: picture_of(snapshot, finding, shown), shown, is_slow=True
            )

    def _line(self, report: Report, row: int, width: int) -> Line:
        if row == len(self._findings):
            return self._last_line(report)
        finding = self._findings[row]
        glyph, role = sign(finding)
        rule = pad(finding.rule, max(len(other.rule) for other in self._findings))
        left = [(f"{glyph} {rule}  ", role), (finding.title, "bold")]
        right = [
            (f"  ×{finding.count:,}" if finding.count > 1 else "", "dim"),
            (f"  {finding.confidence}" if width > 90 else "", "dim"),
        ]
        return spread(highlighted(left, self.session.search), right, width)

    def _last_line(self, report: Report) -> Line:
        snapshot, process = self.session.snapshot, self.session.place.process
        nothing = "No new findings" if report.baselined else "No findings"
        found = counted(len(self._findings), "finding") if self._findings else nothing
        if process is not None:
            found += f" in {snapshot.process_name(process)}"
        if snapshot.run.growing:
            found += " so far"
        if report.baselined:
            found += f"; {len(report.baselined):,} accepted by the baseline"
        text = f"  {found}. {checks_run(report)}"
        damage = f" {counted(len(report.problems), 'problem')} with the input." if report.problems else ""
        return [(text, "dim" if self._findings else "bold"), (damage, "warning")]

    def _moved(self, row: int) -> None:
        if row < len(self._findings):
            self.session.choose_finding(self._findings[row])
        else:
            self.session.move(finding=None)

    def _chosen(self, row: int) -> None:
        event = self.session.snapshot.event_of(self._findings[row]) if row < len(self._findings) else None
        self.session.follow(Link("events", event.id if event else None))

    def action_read_on(self) -> None:
        sheet = self.explanation
        sheet.scroll_rows(-sheet.top if sheet.top + sheet.page_rows >= sheet.count else sheet.page_rows - 1)

    def find(self, text: str, *, backwards: bool) -> None:
        """A word that is in no finding is looked for among the events."""
        snapshot = self.session.snapshot
        hits = [row for row, f in enumerate(self._findings) if text.lower() in pages.as_text(snapshot, f).lower()]
        if self.screen.focused is not self.rows:
            super().find(text, backwards=backwards)
        elif hits:
            ahead = [row for row in hits if (row < self.rows.cursor if backwards else row > self.rows.cursor)]
            self.rows.move_to((ahead or hits)[-1 if backwards else 0])
        else:
            self.session.go(view="events")
            super().find(text, backwards=backwards)
