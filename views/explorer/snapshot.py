"""What has been loaded so far. A worker builds one and never changes it."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath

from hipscope.tracer.base.findings import Finding, Identity, RacePicture, Report, identity
from hipscope.tracer.browse.collectives import RankGrid, rank_grids
from hipscope.tracer.browse.events import Event, EventList
from hipscope.tracer.check.settings import DEFAULTS, Settings
from hipscope.tracer.condensing import OVERLAP_IDS, Stretch
from hipscope.tracer.job.groups import FileGroup
from hipscope.tracer.job.names import spell_processes
from hipscope.tracer.model.calls.processes import Process, processes
from hipscope.tracer.model.ranks.accounts import Account, accounts
from hipscope.tracer.model.run import Run
from hipscope.views.explorer.places import Place


@dataclass(frozen=True, eq=False)
class Extension:
    """A snapshot with one has all events and findings of a growing run, but its `run` has only the recent work."""

    whole: "Snapshot"
    """Of the last whole check."""
    stretches: Sequence[Stretch]
    findings: tuple[Finding, ...]
    """Those that are new since."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    run: Run
    events: EventList
    report: Report | None = None
    """None while the rules run."""
    settings: Settings = DEFAULTS
    is_start: bool = False
    """It has only the first events of a large input."""
    elsewhere: Mapping[int, FileGroup] = field(default_factory=dict)
    """The files of each process of the report that is not loaded."""
    job_accounts: Mapping[int, Account] | None = None
    """Of all processes, if some are not loaded."""
    extension: Extension | None = None

    def for_place(self, place: Place) -> "Snapshot":
        """One whose run can tell all about the selection. Totals and filters wait for the next whole check."""
        if (extension := self.extension) is None:
            return self
        if place.view == "findings":
            is_recent = place.finding in extension.findings
        elif place.view in ("events", "log") and not place.filter:
            is_recent = any(one.seam + OVERLAP_IDS // 4 <= (place.event or 0) < one.stop for one in extension.stretches)
        else:
            return extension.whole
        return self if is_recent else self._with_whole_run

    @cached_property
    def _with_whole_run(self) -> "Snapshot":
        assert self.extension is not None
        run = copy(self.extension.whole.run)  # it shares the models
        run.sources = self.run.sources
        return replace(self, run=run)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings if self.report else ()

    @property
    def processes(self) -> dict[int, Process]:
        return processes(self.run)

    @property
    def everyone(self) -> list[int]:
        """The processes, whether they are loaded or not."""
        return [name.process for name in self.report.processes] if self.report and self.elsewhere else [*self.processes]

    @property
    def is_job(self) -> bool:
        return len(self.processes) + len(self.elsewhere) > 1

    def is_elsewhere(self, finding: Finding | None) -> bool:
        return finding is not None and bool(finding.processes) and self.elsewhere.keys() >= set(finding.processes)

    @cached_property
    def rank_grids(self) -> list[RankGrid]:
        return rank_grids(self.job_accounts or accounts(self.run))

    def filter_in_process(self, terms: str, process: int) -> str:
        """A filter for an object, whose number holds only within its process."""
        return f"{terms} process:{process}" if self.is_job else terms

    def findings_of(self, process: int | None) -> list[Finding]:
        """The findings of a process and of the run as a whole. None stands for every process."""
        return [one for one in self.findings if process is None or not one.processes or process in one.processes]

    @cached_property
    def finding_by_event(self) -> dict[int, Finding]:
        """The most important finding that cites each event."""
        found = {}
        for finding in reversed(self.findings):
            for event in cited_events(finding):
                found[event] = finding
        return found

    @cached_property
    def events_at_fault(self) -> frozenset[int | None]:
        """The events that are wrong, unlike the allocations and waits that findings only cite."""
        pairs = (finding.picture for finding in self.findings if isinstance(finding.picture, RacePicture))
        return frozenset([*(finding.event for finding in self.findings), *(pair.first for pair in pairs)])

    @cached_property
    def finding_by_line(self) -> dict[tuple[int | None, int | None], tuple[Finding, str]]:
        """By source and line, the finding that quotes it and what it says of it."""
        findings = reversed(self.findings)
        return {(item.source, item.line): (finding, item.note) for finding in findings for item in finding.evidence}

    def process_name(self, process: int) -> str:
        if self.report and process in self.elsewhere:
            return spell_processes([process], self.report.processes)
        return self.processes[process].name if process in self.processes else f"process {process}"

    def file_and_line(self, source: int | None, line: int | None) -> str:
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
        for event in cited_events(finding):
            if found := self.events.get(event):
                return found
        for item in finding.evidence:
            if item.source is not None and item.line:
                return self.events.get(self.events.at_line(item.source, item.line))
        return None

    def source_view(self, event: Event | None) -> str:
        """The view that shows where an event came from."""
        return "log" if event and event.line and self.run.sources[event.source].lines else "timeline"

    def same_event(self, older: "Snapshot", event: int | None) -> int | None:
        """Ids shift when an earlier file grows, but an event keeps its file and line."""
        known = older.events.get(event)
        if known is None or known.line is None or older.events is self.events:
            return event
        files = [source.file for source in self.run.sources]
        file = older.run.sources[known.source].file
        return self.events.at_line(files.index(file), known.line) if file in files else None

    def same_finding(self, finding: Finding) -> Finding | None:
        """The finding here with the same cause as one from another reading of the input."""
        return self._by_identity.get(identity(finding))

    def same_place(self, older: "Snapshot", place: Place) -> Place:
        return replace(
            place,
            event=self.same_event(older, place.event),
            finding=self.same_finding(place.finding) if place.finding else None,
            line=place.line if len(older.run.sources) == len(self.run.sources) else None,
        )

    @cached_property
    def _by_identity(self) -> dict[Identity, Finding]:
        return {identity(finding): finding for finding in self.findings}


def cited_events(finding: Finding) -> list[int]:
    """The events that a finding cites, beginning with the one that it is about."""
    return [event for event in (finding.event, *(item.event for item in finding.evidence)) if event is not None]
