"""The views, in the order of their tabs."""

from views.explorer.panels.diff import DiffView
from views.explorer.panels.events import EventsView
from views.explorer.panels.findings import FindingsView
from views.explorer.panels.gemms import GemmsView
from views.explorer.panels.graphs import GraphsView
from views.explorer.panels.grid import GridView
from views.explorer.panels.kernels import KernelsView
from views.explorer.panels.log import LogView
from views.explorer.panels.memory import MemoryView
from views.explorer.panels.race import RaceView
from views.explorer.panels.replay import ReplayView
from views.explorer.panels.sql import SqlView
from views.explorer.panels.timeline import TimelineView
from views.explorer.panels.view import View

VIEWS: tuple[type[View], ...] = (
    FindingsView,
    EventsView,
    TimelineView,
    LogView,
    GridView,
    RaceView,
    MemoryView,
    GraphsView,
    KernelsView,
    GemmsView,
    ReplayView,
    DiffView,
    SqlView,
)
