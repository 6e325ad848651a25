"""What the views that show an event's source have in common."""

from typing import ClassVar

from textual.binding import Binding, BindingType

from hipscope.tracer.browse.sources import Stack
from hipscope.views.explorer.panels.view import TURNING, View
from hipscope.views.explorer.pictures.choice import selected_subject, stack_in


class SourcedView(View):
    """One of its `PAGES` is `Source`."""

    PAGES: ClassVar[tuple[str, ...]]
    BINDINGS: ClassVar[list[BindingType]] = [
        *TURNING,
        Binding("right_curly_bracket", "frame(1)", "caller", tooltip="The source one frame further out"),
        Binding("left_curly_bracket", "frame(-1)", show=False, tooltip="The source one frame further in"),
    ]
    page = 0

    def action_turn(self, step: int) -> None:
        self.page = (self.page + step) % len(self.PAGES)
        self.session.changed()

    def action_frame(self, step: int) -> None:
        session, event = self.session, self.session.selected_event()
        snapshot, subject, self.page = session.snapshot, selected_subject(session), self.PAGES.index("Source")

        def arrive(stack: Stack) -> None:
            session.move(frame=stack.chosen(stack.chosen(session.place.frame) + step))

        session.background.once("the stack", lambda: stack_in(snapshot, subject, event), arrive)
