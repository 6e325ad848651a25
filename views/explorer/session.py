"""What the user is looking at: one selection and one filter for all views, with their history."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.base.findings import Finding
from hipscope.tracer.browse import filters
from hipscope.tracer.browse.events import Event, FilteredEvents
from hipscope.tracer.job.groups import FileGroup
from hipscope.tracer.loading import StrPath
from hipscope.views.explorer.background import Background, Pending
from hipscope.views.explorer.places import Link, Place, PlaceHistory
from hipscope.views.explorer.snapshot import Snapshot, cited_events


class Session:
    def __init__(
        self,
        background: Background,
        on_change: Callable[[], None],
        open_files: Callable[[FileGroup], None],
        compare: Sequence[StrPath] = (),
    ) -> None:
        self.open_files = open_files
        self.background = background
        self.changed = on_change
        self.compare = tuple(compare)
        """The good run, for the diff."""
        self.loaded: Snapshot | None = None
        self.place = Place()
        self.marks: tuple[int, ...] = ()
        self.bookmarks: set[int] = set()
        self.search = ""
        self.edits = 0
        """How often the editor has been opened, after which a file may differ."""
        self.message = ""
        """Shown in the status line until the next key."""
        self._trail = PlaceHistory()
        self._awaited: int | None = None
        """The place in `everyone` of the process to show once it is loaded."""

    @property
    def snapshot(self) -> Snapshot:
        """The start of an input is only for reading its first rows. A total or an answer from it would be wrong."""
        if self.loaded is None or (self.loaded.is_start and self.place.view not in ("findings", "events", "log")):
            raise Pending("loading")
        return self.loaded.for_place(self.place)

    @property
    def event(self) -> Event | None:
        return self.loaded.events.get(self.place.event) if self.loaded else None

    def selected_event(self) -> Event:
        """For a command that needs one."""
        if (event := self.event) is None:
            raise HipscopeError("No event is selected.")
        return event

    @property
    def process(self) -> int:
        """The process of views that show only one."""
        event = self.event
        return self.place.process if self.place.process is not None else event.process if event else 0

    @property
    def findings(self) -> list[Finding]:
        return self.snapshot.findings_of(self.place.process)

    @property
    def current_finding(self) -> Finding | None:
        """Away from the list of findings, one that cites the selected event comes before the selected finding."""
        place = self.place
        if place.view == "findings" or place.event is None:
            return place.finding
        if place.finding and place.event in cited_events(place.finding):
            return place.finding
        return self.snapshot.finding_by_event.get(place.event, place.finding)

    @property
    def shown(self) -> FilteredEvents:
        """The events that pass the filter. A filter looks at routine events too."""
        snapshot, place = self.snapshot, self.place
        if snapshot.extension and place.filter:
            snapshot = snapshot.extension.whole

        def select() -> FilteredEvents:
            keep = filters.expression(snapshot.run, filters.parse(place.filter), snapshot.finding_by_event)
            if place.process is not None:
                keep &= pl.col("process") == place.process
            if not place.routine and not place.filter:
                keep &= ~pl.col("routine") | pl.col("id").is_in(list(snapshot.finding_by_event))
            return FilteredEvents(snapshot.events, keep)

        return self.background.need("filter", (snapshot, place.filter, place.process, place.routine), select)

    def say(self, message: str) -> None:
        self.message = message
        self.changed()

    def move(self, **changes: Any) -> None:
        """A small step, which going back does not retrace."""
        if "event" in changes:
            changes = {"line": None, "buffer": None, "frame": None} | changes
        self.place = replace(self.place, **changes)
        self.changed()

    def settle_on(self, event: int) -> None:
        """A view that cannot show the selection takes the nearest event that it can."""
        if event != self.place.event:
            self.place = replace(self.place, event=event, line=None, buffer=None, frame=None)

    def go(self, **changes: Any) -> None:
        before = self.place
        self.background.forget_cancelled()
        self.move(**changes)
        if self.place != before:
            self._trail.leave(before)

    def follow(self, link: Link, **more: Any) -> None:
        """Goes there, lifting whatever would hide it."""
        if link.process is not None:
            self.show_process(link.process)
            return
        if self.place.view == "findings" and link.view != "ranks" and self._open_finding():
            return
        changes: dict[str, Any] = {"view": link.view, "line": link.line, "buffer": link.buffer}
        events = self.snapshot.events
        event = events.get(events.at_line(*link.line) if link.event is None and link.line else link.event)
        if event:
            changes["event"] = event.id
            if self.place.process not in (None, event.process):
                changes["process"] = event.process
        if link.filter is not None:
            changes["filter"] = link.filter
        elif event and link.view in ("events", "timeline") and not self._is_shown(event.id):
            changes["filter"] = ""
            changes["routine"] = self.place.routine or (
                event.routine and event.id not in self.snapshot.finding_by_event
            )
        self.go(**changes, **more)

    def _is_shown(self, event: int) -> bool:
        try:
            return event in self.shown
        except Pending:
            return False

    def choose_finding(self, finding: Finding) -> None:
        event = self.snapshot.event_of(finding)
        self.marks = ()
        self.move(finding=finding, event=event.id if event else self.place.event)

    def show_process(self, process: int | None) -> None:
        """Keeps the finding if this process has it too, and lands as far into this process as into the last."""
        if process is not None and process in self.snapshot.elsewhere:
            self._awaited = self.snapshot.everyone.index(process)
            self._open(process)
            return
        finding, event = self.place.finding, self.event
        own = self.snapshot.findings_of(process)
        if process is not None and event and event.process != process:
            event = self.snapshot.events.counterpart(event, process)
        finding = finding if finding in own else next(iter(own), None)
        self.go(process=process, finding=finding, event=event.id if event else None)

    def _open_finding(self) -> bool:
        """Returns whether the selected finding is of a process that has to be loaded first."""
        if not ((finding := self.place.finding) and self.snapshot.is_elsewhere(finding)):
            return False
        self._open(finding.processes[0])
        return True

    def _open(self, process: int) -> None:
        self.open_files(self.snapshot.elsewhere[process])
        self.say(f"Opening {self.snapshot.process_name(process)}…")

    def retrace(self, *, forward: bool = False) -> None:
        if place := self._trail.step(self.place, forward=forward):
            self.place = place
            self.changed()
        else:
            self.say(f"There is nothing to go {'forward' if forward else 'back'} to.")

    def take(self, snapshot: Snapshot) -> None:
        """Swaps in a newer reading of the input, and keeps the user's place in it."""
        older, self.loaded = self.loaded, snapshot
        if older is not None:
            self._carry_over(older, snapshot)
            if older.elsewhere and older.run is not snapshot.run:
                self._arrive()
        if self.place.event is None and len(snapshot.events):
            notable = snapshot.events.frame["routine"].arg_min()
            self.place = replace(self.place, event=snapshot.events.ids[notable or 0])
        if self.place.finding is None and snapshot.findings and self.place.view == "findings":
            self.choose_finding(snapshot.findings[0])
            if not (older and older.report):
                self._open_finding()
        elif snapshot.findings and not (older and older.findings):
            # The user went to another view meanwhile. Its selection stays, and `1` and `p` lead to the first finding.
            self.place = replace(self.place, finding=next(iter(self.findings), None))
        self.changed()

    def _carry_over(self, older: Snapshot, newer: Snapshot) -> None:
        at_end = self._is_at_end(older)
        self.place = newer.same_place(older, self.place)
        if at_end and older.events is not newer.events and len(newer.events):
            self.place = replace(self.place, event=newer.events.ids[-1], line=None)
        self._trail.rewrite(partial(newer.same_place, older))
        self.marks = tuple(filter(None, (newer.same_event(older, event) for event in self.marks)))
        self.bookmarks = set(filter(None, (newer.same_event(older, event) for event in self.bookmarks)))
        if older.report and (new := [finding for finding in newer.findings if not older.same_finding(finding)]):
            self.message = f"New finding: {new[0].title}"

    def _arrive(self) -> None:
        """In other ranks of a large job."""
        awaited, self._awaited, self.message = self._awaited, None, ""
        self.place = replace(self.place, process=None, event=None, line=None, buffer=None)
        if awaited is not None and self.snapshot.elsewhere:
            self.show_process(self.snapshot.everyone[awaited])
        if self.place.finding:
            self.choose_finding(self.place.finding)

    def _is_at_end(self, snapshot: Snapshot) -> bool:
        """Like `tail -f`, a selection on the last event stays on the last."""
        if self.place.view not in ("events", "log") or self.place.event is None:
            return False
        later = snapshot.events.frame.select(((pl.col("id") > self.place.event) & ~pl.col("routine")).any())
        return not later.item()
