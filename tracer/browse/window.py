"""The stretch of the lanes that is in sight."""

from dataclasses import dataclass, replace

from hipscope.tracer.browse.lanes import LaneRole, Lanes

_NARROWEST_NS = 8
_NARROWEST_EVENTS = 4


@dataclass(frozen=True)
class Window:
    """In the unit of its lanes: nanoseconds, or events in issue order."""

    start: float
    span: float

    @property
    def end(self) -> float:
        return self.start + self.span

    def __contains__(self, at: float) -> bool:
        return self.start <= at < self.end

    @staticmethod
    def of_all(lanes: Lanes) -> "Window":
        return Window(lanes.start, max(lanes.end - lanes.start, 1))

    @staticmethod
    def of_work(lanes: Lanes) -> "Window":
        """In time, starting the runtime can take longer than all the work."""
        busy = [lane for lane in lanes.lanes if lane.role >= LaneRole.STREAM]
        if not lanes.timed or not busy:
            return Window.of_all(lanes)
        start, end = min(lane.starts[0] for lane in busy), max(lane.reach[-1] for lane in busy)
        return Window(start - (end - start) / 20, (end - start) * 1.1).within(lanes)

    def within(self, lanes: Lanes) -> "Window":
        narrowest = _NARROWEST_NS if lanes.timed else _NARROWEST_EVENTS
        span = min(max(self.span, narrowest), Window.of_all(lanes).span)
        return Window(max(min(self.start, lanes.end - span), lanes.start), span)

    def zoomed(self, factor: float, fixed: float) -> "Window":
        """`fixed` stays where it is on the screen."""
        return Window(fixed - (fixed - self.start) * factor, self.span * factor)

    def panned(self, share: float) -> "Window":
        return replace(self, start=self.start + share * self.span)

    def showing(self, start: int, end: int) -> "Window":
        """This window if any of that stretch is in sight, or else one moved to it."""
        if end > self.start and start < self.end:
            return self
        return replace(self, start=start - self.span / 2)
