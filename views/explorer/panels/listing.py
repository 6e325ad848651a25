"""The views, in the order of their tabs."""

from views.explorer.panels.events import EventsView
from views.explorer.panels.findings import FindingsView
from views.explorer.panels.log import LogView
from views.explorer.panels.view import View

VIEWS: tuple[type[View], ...] = (FindingsView, EventsView, LogView)
