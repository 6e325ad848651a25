"""A job's report, as it reads beside a run of only some of the job's processes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from hipscope.tracer.base.findings import Evidence, Finding, ProcessName, Report, identity
from hipscope.tracer.check.engine import check, process_names
from hipscope.tracer.check.settings import Settings
from hipscope.tracer.job.groups import FileGroup
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.ranks.accounts import Account
from hipscope.tracer.model.run import Run


@dataclass(frozen=True)
class Job:
    report: Report
    groups: Mapping[int, FileGroup]
    """For each process of the report, the files with which it was checked."""
    accounts: Mapping[int, Account]
    """Each process's part in the collectives."""

    def seen_from(self, run: Run, settings: Settings) -> "Job":
        """`run` is of one group, which `groups` then lacks. The run's processes get the run's numbers."""
        own = {without_number(name): name.process for name in process_names(run)}
        names, first_free = self.report.processes, max(processes(run), default=0) + 1
        numbers = {name.process: own.get(without_number(name), first_free + name.process) for name in names}
        elsewhere = {new: self.groups[old] for old, new in numbers.items() if new >= first_free}

        def placed(finding: Finding) -> Finding:
            affected = tuple(numbers[old] for old in finding.processes)
            if affected and affected[0] in elsewhere:
                here = () if elsewhere.keys() >= set(affected) else check(run, settings).findings
                alike = (replace(one, count=finding.count) for one in here if identity(one) == identity(finding))
                finding = next(alike, replace(finding, event=None, picture=None))
            return replace(finding, processes=affected, evidence=tuple(_within(run, one) for one in finding.evidence))

        suspect = self.report.suspect
        report = replace(
            self.report,
            findings=tuple(map(placed, self.report.findings)),
            processes=tuple(replace(name, process=numbers[name.process]) for name in names),
            suspect=suspect and replace(suspect, process=numbers[suspect.process]),
        )
        return Job(report, elsewhere, {numbers[old]: account for old, account in self.accounts.items()})


def without_number(name: ProcessName) -> ProcessName:
    """Equal for one process in whichever run."""
    return replace(name, process=0)


def _within(run: Run, item: Evidence) -> Evidence:
    is_here = any(source.file == item.file for source in run.sources)
    return item if is_here else replace(item, event=None, source=None)
