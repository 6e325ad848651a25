"""Why two events are ordered, or that they are not."""

from hipscope.tracer.base.findings import RacePicture
from hipscope.views.explorer.background import Pending
from hipscope.views.explorer.panels.view import Empty, SheetView
from hipscope.views.explorer.pictures.race import race


class RaceView(SheetView):
    NAME, KEY, TITLE, SHORT = "race", "6", "Race", "Race"
    HELP = (
        "Two events, A and B, on their streams, in the order of issue from top to bottom. It shows the memory that "
        "they share, the waits ◆ that order them or the last one that came too early, and with + the calls to add. "
        "They are the selected finding's events, or any two that you mark with m."
    )

    def update(self) -> None:
        snapshot, pair = self.session.snapshot, self.session.marks
        found = None if len(pair) == 2 else self.session.picture(RacePicture)
        picture = found[1] if found else None
        events = list(filter(None, map(snapshot.events.get, (picture.first, picture.second) if picture else pair)))
        if len(events) != 2 and snapshot.report is None:
            raise Pending("checking")
        if len(events) != 2:
            raise Empty(
                "No finding is about a race. To ask what orders any two events, mark each with m in Events, Timeline "
                "or Log.\n\nFinding races needs kernel arguments: use `hipscope record`, or AMD_LOG_LEVEL=5."
            )
        one, other = events
        subject = one.id, other.id, picture
        self.sheet.draw(self.need("race", (snapshot, subject), lambda: race(snapshot, one, other, picture)), subject)
