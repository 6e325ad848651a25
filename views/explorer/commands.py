"""What a key does in every view. The bindings, the palette and the help are all made from this list."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.browse import filters
from hipscope.views.explorer import clipboard, colours, menus
from hipscope.views.explorer.background import Pending
from hipscope.views.explorer.controls import Controls
from hipscope.views.explorer.editing import edit
from hipscope.views.explorer.help import help_page
from hipscope.views.explorer.lineage import follow_bytes
from hipscope.views.explorer.pictures.choice import view_of
from hipscope.views.explorer.places import Link
from hipscope.views.explorer.snapshot import cited_events
from hipscope.views.explorer.widgets.dialogs import Choice, Menu, TextDialog

_FILTER_WORDS = [f"{field}{'=' if '.' in field else ':'}" for field in filters.FIELDS]
_FILTER_WORDS += ["is:finding", "is:failed", "is:routine", "kind:kernel", "kind:call", "kind:copy", "kind:message"]


@dataclass(frozen=True)
class Command:
    keys: str
    title: str
    run: Callable[[Controls], None]


def _picture(screen: Controls) -> None:
    session = screen.session
    if session.snapshot.report is None:
        raise Pending("checking")
    finding = session.current_finding
    if session.place.view != "findings" and not (finding and session.place.event in cited_events(finding)):
        session.go(view="picture")
        return
    event = session.snapshot.event_of(finding) if finding else session.event
    session.marks = ()
    session.follow(Link(view_of(session.snapshot, finding), event.id if event else None), finding=finding)


def _search(screen: Controls) -> None:
    def accept(text: str) -> None:
        screen.session.search = text
        with screen.reporting_failure():
            _find(screen, backwards=False)
        screen.sync()

    screen.prompt.ask("Search", accept)


def _find(screen: Controls, *, backwards: bool) -> None:
    if screen.session.search:
        screen.view.find(screen.session.search, backwards=backwards)
    else:
        screen.session.say("/ starts a search.")


def _filter(screen: Controls) -> None:
    def accept(text: str) -> None:
        filters.parse(text)
        view = screen.session.place.view
        screen.session.go(filter=text, view=view if screen.view.FILTERED else "events")

    example = "stream:2 kernel:Cijk* grid.y=1"
    screen.prompt.ask("Filter", accept, text=screen.session.place.filter, example=example, words=_FILTER_WORDS)


def _toggle_routine(screen: Controls) -> None:
    screen.session.go(routine=not screen.session.place.routine)


def _escape(screen: Controls) -> None:
    session = screen.session
    if session.background.running:
        session.background.cancel()
    elif screen.loader.busy and not screen.loader.following:
        screen.loader.cancel()
    elif session.search:
        session.search = ""
    elif session.place.filter:
        session.go(filter="")
    else:
        session.go(view="findings")


def _next_anomaly(screen: Controls, *, backwards: bool) -> None:
    session = screen.session
    shown, flagged, after = session.shown, session.snapshot.finding_by_event, session.place.event or 0
    wanted = pl.col("failed") | pl.col("id").is_in(list(flagged))

    def arrive(event: int | None) -> None:
        if event is None:
            session.say("No shown event failed or is cited by a finding.")
        else:
            session.go(event=event, finding=flagged.get(event, session.place.finding))

    session.background.once("search", lambda: shown.next_match(wanted, after, backwards=backwards), arrive)


def _uses(screen: Controls) -> None:
    session = screen.session
    event = session.selected_event()

    def offer(choices: list[Choice]) -> None:
        screen.app.push_screen(Menu("Other uses of", choices))

    session.background.once("uses", lambda: menus.uses(session, event), offer)


def _bookmark(screen: Controls) -> None:
    session, event = screen.session, screen.session.selected_event().id
    session.bookmarks ^= {event}
    session.say("Bookmarked. B lists the bookmarks." if event in session.bookmarks else "Bookmark removed.")


def _bookmarks(screen: Controls) -> None:
    if not screen.session.bookmarks:
        raise HipscopeError("There are no bookmarks. b sets one on the selected event.")
    screen.app.push_screen(Menu("Bookmarks", menus.bookmarks(screen.session)))


def _mark(screen: Controls) -> None:
    session, event = screen.session, screen.session.selected_event().id
    if session.marks == (event,):
        session.marks = ()
    elif len(session.marks) == 1:
        session.marks = tuple(sorted((*session.marks, event)))
        session.follow(Link("picture", event))
    else:
        session.marks = (event,)
        session.say("Marked. Mark a second event to see what orders the two.")


def _processes(screen: Controls) -> None:
    row = [None, *screen.session.snapshot.everyone].index(screen.session.place.process)
    screen.app.push_screen(Menu("Show", menus.processes(screen.session), row))


def _next_process(screen: Controls, step: int) -> None:
    session = screen.session
    if not session.snapshot.is_job:
        raise HipscopeError("This run has one process. Name a job's folder to see all of its ranks.")
    ring = [None, *session.snapshot.everyone]
    session.show_process(ring[(ring.index(session.place.process) + step) % len(ring)])


def _compare(screen: Controls) -> None:
    def accept(text: str) -> None:
        path = Path(os.path.expanduser(text))  # noqa: PTH111  Path's own raises for a user who does not exist
        if not text or not (path.is_file() or path.is_dir()):
            raise HipscopeError(f"{text or 'That'} is no file or folder. Name a log, a profiler file or a capture.")
        screen.session.compare = (path.absolute(),)
        screen.session.go(view="diff")

    screen.prompt.ask("Good run", accept, example="a log, a profiler file, a capture or a folder")


def _follow(screen: Controls) -> None:
    screen.loader.set_following(not screen.loader.following)


def _theme(screen: Controls) -> None:
    if screen.app.no_color:
        raise HipscopeError("NO_COLOR is set, so the terminal's own colours are used.")
    screen.app.theme = (colours.LIGHT if screen.app.current_theme.dark else colours.DARK).name


def _help(screen: Controls) -> None:
    page = help_page(screen.view, [(command.keys, command.title) for command in COMMANDS])
    screen.app.push_screen(TextDialog(f"Help: {screen.view.TITLE}", page))


COMMANDS = (
    Command("p", "Open the picture of the selected finding or event", _picture),
    Command("slash", "Search this pane", _search),
    Command("n", "Next match", partial(_find, backwards=False)),
    Command("N", "Previous match", partial(_find, backwards=True)),
    Command("f", "Filter the events", _filter),
    Command("full_stop", "Show or hide routine calls", _toggle_routine),
    Command("escape", "Cancel work, clear the search or the filter, or return to the findings", _escape),
    Command("e", "Next event that failed or that a finding cites", partial(_next_anomaly, backwards=False)),
    Command("E", "Previous event that failed or that a finding cites", partial(_next_anomaly, backwards=True)),
    Command("left_square_bracket,backspace", "Back", lambda screen: screen.session.retrace()),
    Command("right_square_bracket", "Forward", lambda screen: screen.session.retrace(forward=True)),
    Command("u", "Other uses of this event's kernel, stream, site, pointers or handle", _uses),
    Command("left_parenthesis", "The last writer of this buffer or argument", partial(follow_bytes, forward=False)),
    Command("right_parenthesis", "Its next reader", partial(follow_bytes, forward=True)),
    Command("v", "Open the source in $EDITOR", edit),
    Command("m", "Mark this event; with two, see what orders them", _mark),
    Command("b", "Bookmark this event", _bookmark),
    Command("B", "List the bookmarks", _bookmarks),
    Command("greater_than_sign", "Next rank or process", partial(_next_process, step=1)),
    Command("less_than_sign", "Previous rank or process", partial(_next_process, step=-1)),
    Command("P", "Choose a rank or process", _processes),
    Command("y", "Copy the finding, event or line", clipboard.copy_selection),
    Command("Y", "Copy a command that reproduces the finding", clipboard.copy_command),
    Command("c", "Compare with a good run", _compare),
    Command("F", "Follow the input as it grows, or stop", _follow),
    Command("T", "Light or dark theme", _theme),
    Command("colon", "Command palette", lambda screen: screen.app.action_command_palette()),
    Command("question_mark", "Help for this view", _help),
    Command("ctrl+z", "Suspend", lambda screen: screen.app.action_suspend_process()),
    Command("q,ctrl+c", "Quit", lambda screen: screen.app.exit()),
)
