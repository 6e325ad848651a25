"""Rules from other packages. They see the public API only, and cannot stop a check by failing."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from hipscope.tracer.api import objects as api
from hipscope.tracer.base.findings import Confidence, Finding, Severity, Status
from hipscope.tracer.base.internal_errors import CRASHES, described
from hipscope.tracer.check.registry import builtin_rules
from hipscope.tracer.check.settings import Settings
from hipscope.tracer.check.settings.file import read_settings
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.calls.quoting import with_sources
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.rule import Lack, Results, Rule
from hipscope.tracer.tables.shows import Shows

GROUP = "hipscope.rules"
_ID = re.compile(r"[a-z][a-z0-9]*(?:-[a-z0-9]+)*")
_FAILURES = (*CRASHES, SystemExit)
_TEXTS = ("title", "explanation", "fix", "subject", "key")


def load_settings(file: Path | None = None) -> Settings:
    """The settings in `file`, or else in the nearest settings file, with the installed plugins."""
    return read_settings(file, default_settings())


@cache
def default_settings() -> Settings:
    """A plugin that does not load becomes a rule that is always skipped, with the reason."""
    taken = {rule.id for rule in builtin_rules()}
    rules: list[Rule] = []
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: (entry.name, entry.value)):
        try:
            rules.append(_adapted(entry.value, {*taken, *(rule.id for rule in rules)}))
        except _FAILURES as error:
            rules.append(_stand_in(entry, f"The plugin {entry.value} did not load: {described(error)}", taken))
    return Settings(plugins=tuple(rules))


def _loaded(origin: str) -> api.Rule:
    rule = EntryPoint("", origin, GROUP).load()
    if not isinstance(rule, api.Rule):
        raise TypeError(f"it is a {type(rule).__name__}, not a hipscope.Rule")
    return rule


def _adapted(origin: str, taken: Collection[str]) -> Rule:
    """The result holds only the plugin's name, so a worker loads its own copy."""
    rule = _loaded(origin)
    if not _ID.fullmatch(rule.id):
        raise ValueError(f"its id {rule.id!r} is not lower-case words joined by hyphens")
    if rule.id in taken:
        raise ValueError(f"another rule has the id {rule.id!r}")
    check = partial(_check, origin)
    return Rule(id=rule.id, summary=str(rule.summary), doc=str(rule.doc), needs=Shows.NOTHING, check=check)


def _stand_in(entry: EntryPoint, reason: str, taken: Collection[str]) -> Rule:
    rule_id = f"{entry.name}-plugin" if entry.name in taken else entry.name
    check = partial(_skip, reason)
    return Rule(id=rule_id, summary="A plugin that did not load", doc=reason, needs=Shows.NOTHING, check=check)


def _skip(reason: str, _run: Run) -> Results:
    return [Lack(reason, status=Status.SKIPPED)]


def _check(origin: str, run: Run) -> Results:
    try:
        rule = _loaded(origin)
        outcome = rule.check(api.Run(run))
        if not isinstance(outcome, api.Outcome):
            raise TypeError(f"it returned a {type(outcome).__name__}, not a hipscope.Outcome")
        findings = with_sources(run, [_vetted(finding, rule.id, run) for finding in outcome.findings])
        return [*findings, Lack(str(outcome.reason), status=Status(outcome.status))]
    except _FAILURES as error:
        return _skip(f"The plugin {origin} failed: {described(error)}", run)


def _vetted(finding: Finding, rule_id: str, run: Run) -> Finding:
    """A mistake shows here, where it can be put down to the plugin, and not later in a report."""
    if not isinstance(finding, Finding) or finding.rule != rule_id:
        raise TypeError(f"its findings must be hipscope.Finding objects with rule={rule_id!r}")
    texts = [getattr(finding, name) for name in _TEXTS] + [item.note for item in finding.evidence]
    if not all(isinstance(text, str) for text in texts):
        raise TypeError(f"a finding's {', '.join(_TEXTS)} and the notes of its evidence must be text")
    if strangers := set(finding.processes) - set(processes(run)):
        raise ValueError(f"the run has no process {strangers.pop()!r}")
    return replace(
        finding,
        severity=Severity(finding.severity),
        confidence=Confidence(finding.confidence),
        count=int(finding.count),
        processes=tuple(finding.processes or (processes(run) if len(processes(run)) == 1 else ())),
    )
