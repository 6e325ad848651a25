"""What has been loaded so far. A worker builds one and never changes it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

from tracer.browse.events import Event, EventList
from tracer.findings import Finding, RacePicture, Report
from tracer.model.processes import Process, processes
from tracer.run import Run


@dataclass(frozen=True, eq=False)
class Snapshot:
    run: Run
    events: EventList
    report: Report | None = None
    """None while the rules run."""

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings if self.report else ()

    @property
    def processes(self) -> dict[int, Process]:
        return processes(self.run)

    @cached_property
    def flagged(self) -> dict[int, Finding]:
        """The most important finding that cites each event."""
        found = {}
        for finding in reversed(self.findings):
            for event in (finding.event, *(item.event for item in finding.evidence)):
                if event is not None:
                    found[event] = finding
        return found

    @cached_property
    def accused(self) -> frozenset[int | None]:
        """The events that are wrong, unlike the allocations and waits that findings only cite."""
        pairs = (finding.picture for finding in self.findings if isinstance(finding.picture, RacePicture))
        return frozenset([*(finding.event for finding in self.findings), *(pair.first for pair in pairs)])

    @cached_property
    def flagged_lines(self) -> dict[tuple[int | None, int | None], tuple[Finding, str]]:
        """By source and line, the finding that quotes it and what it says of it."""
        findings = reversed(self.findings)
        return {(item.source, item.line): (finding, item.note) for finding in findings for item in finding.evidence}

    def process_name(self, process: int) -> str:
        return self.processes[process].name if process in self.processes else f"process {process}"

    def place(self, source: int | None, line: int | None) -> str:
        """`run.log:412`. The folders are left out unless they tell files apart."""
        if source is None:
            return ""
        return self._file_names[source] if line is None else f"{self._file_names[source]}:{line}"

    @cached_property
    def _file_names(self) -> list[str]:
        paths = [PurePath(source.file).parts for source in self.run.sources]
        depth = next((n for n in range(1, 4) if len({parts[-n:] for parts in paths}) == len(paths)), 4)
        return ["/".join(parts[-depth:]) for parts in paths]

    def event_of(self, finding: Finding) -> Event | None:
        for event in (finding.event, *(item.event for item in finding.evidence)):
            if found := self.events.get(event):
                return found
        for item in finding.evidence:
            if item.source is not None and item.line:
                return self.events.get(self.events.at_line(item.source, item.line))
        return None

    def same_event(self, older: "Snapshot", event: int | None) -> int | None:
        """Ids shift when an earlier file grows, but an event keeps its file and line."""
        known = older.events.get(event)
        if known is None or known.line is None or older.events is self.events:
            return event
        files = [source.file for source in self.run.sources]
        file = older.run.sources[known.source].file
        return self.events.at_line(files.index(file), known.line) if file in files else None
