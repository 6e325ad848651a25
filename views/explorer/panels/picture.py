"""The evidence for a finding or an event, beside its source."""

from collections.abc import Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from hipscope.tracer.browse.events import Event
from hipscope.tracer.browse.footprints import asked_by
from hipscope.views.explorer.background import Pending
from hipscope.views.explorer.ink import divider
from hipscope.views.explorer.panels.sourced import SourcedView
from hipscope.views.explorer.panels.view import Empty
from hipscope.views.explorer.pictures.choice import Subject, drawn, selected_subject, stack_in
from hipscope.views.explorer.pictures.source import source
from hipscope.views.explorer.session import Session
from hipscope.views.explorer.snapshot import Snapshot
from hipscope.views.explorer.widgets.sheet import Drawing, Page, Sheet
from hipscope.views.explorer.widgets.surface import Pane


class PictureView(SourcedView):
    NAME, KEY, TITLE, SHORT = "picture", "5", "Picture", "Picture"
    PAGES = ("Picture", "Source")
    HELP = (
        "The bytes that the selected event reads and writes, and its source. Where a stride is known, a buffer is "
        "drawn as a matrix whose rows follow each other in memory. If a finding is about the event, it shows what is "
        "wrong: the bytes past the end and whose they are, or the workgroups that never ran and what they left.\n"
        "For a race, or any two events that you mark with m, A and B stand on their streams in the order of issue, "
        "with the waits ◆ that order them or came too early, the calls + to add, and the bytes ╳ that both touch."
    )
    SCOPED_CSS = False
    DEFAULT_CSS = (
        ".-wide PictureView .split > .main { width: 5fr; } .-wide PictureView .split > .beside { width: 4fr; }"
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("x", "other_side", show=False, tooltip="Select the other event of a race")
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.picture = Sheet(session.follow, classes="main")
        self.source = Sheet(session.follow, classes="beside")

    def body(self) -> Iterable[Widget]:
        yield Pane(self.picture, self.source, classes="split")

    def update(self) -> None:
        snapshot, place, subject = self.session.snapshot, self.session.place, selected_subject(self.session)
        if snapshot.report is None:
            raise Pending("checking")
        if not subject.events and not subject.picture:
            raise Empty("No event is selected.")
        is_wide = self.screen.has_class("-wide")
        self.source.display, self.picture.pages = is_wide, None if is_wide else (self.PAGES, self.page)
        if is_wide or not self.page:
            self.fill(self.picture, "the picture", subject, lambda: drawn(snapshot, subject), is_slow=True)
        if is_wide or self.page:
            shown, chosen = self.source if is_wide else self.picture, (place.event, place.frame)
            self.fill(
                shown,
                "the source",
                (subject, "source"),
                lambda: _sources(snapshot, subject, *chosen),
                chosen,
                self.session.edits,
            )

    def action_other_side(self) -> None:
        others = [event.id for event in selected_subject(self.session).events if event.id != self.session.place.event]
        if others:
            self.session.move(event=others[0])
        else:
            self.session.say("There is one event here. Mark two with m to see what orders them.")


def _sources(snapshot: Snapshot, subject: Subject, selected: int | None, frame: int | None) -> Drawing:
    events: list[Event] = sorted(subject.events, key=lambda event: (event.tick, event.id))
    sides = [
        source(snapshot, event, stack_in(snapshot, subject, event), frame if event.id == selected else None)
        for event in events
    ]

    names = [snapshot.events.label(asked_by(snapshot.run, event, subject.address)) for event in events]

    def draw(page: Page) -> None:
        for number, (event, side) in enumerate(zip(events, sides, strict=True)):
            letter = f"{'AB'[number]} " if len(events) > 1 else ""
            hint = "" if event.id == selected else "  (x selects)"
            page.add(*divider(letter + names[number] + hint, page.width, "heading" if hint else "key"))
            page.include(side, (page.height - len(page.lines)) // (len(events) - number))

    return draw
