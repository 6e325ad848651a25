"""The views, in the order of their tabs."""

from hipscope.views.explorer.panels.diff import DiffView
from hipscope.views.explorer.panels.events import EventsView
from hipscope.views.explorer.panels.findings import FindingsView
from hipscope.views.explorer.panels.gemms import GemmsView
from hipscope.views.explorer.panels.graphs import GraphsView
from hipscope.views.explorer.panels.kernels import KernelsView
from hipscope.views.explorer.panels.log import LogView
from hipscope.views.explorer.panels.memory import MemoryView
from hipscope.views.explorer.panels.picture import PictureView
from hipscope.views.explorer.panels.ranks import RanksView
from hipscope.views.explorer.panels.sql import SqlView
from hipscope.views.explorer.panels.timeline import TimelineView
from hipscope.views.explorer.panels.view import View

VIEWS: tuple[type[View], ...] = (
    FindingsView,
    EventsView,
    TimelineView,
    LogView,
    PictureView,
    MemoryView,
    KernelsView,
    GemmsView,
    GraphsView,
    RanksView,
    DiffView,
    SqlView,
)
