"""Rules from other packages. They see the public API only, and cannot stop a check by failing."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING

from tracer.findings import Confidence, Finding, Severity, Status
from tracer.model.processes import processes
from tracer.quoting import with_sources
from tracer.rules.crashes import CRASHES, described
from tracer.rules.rule import Outcome, Rule, skipped
from tracer.run import Run

if TYPE_CHECKING:
    from tracer import api

GROUP = "hipscope.rules"
_ID = re.compile(r"[a-z][a-z0-9]*(?:-[a-z0-9]+)*")
_FAILURES = (*CRASHES, SystemExit)
_TEXTS = ("title", "explanation", "fix", "subject", "key")


def plugin_rules(taken: Collection[str]) -> list[Rule]:
    """One that does not load becomes a rule that is always skipped, with the reason."""
    rules: list[Rule] = []
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: (entry.name, entry.value)):
        try:
            rules.append(_loaded(entry, {*taken, *(rule.id for rule in rules)}))
        except _FAILURES as error:
            rules.append(_stand_in(entry, f"The plugin {entry.value} did not load: {described(error)}", taken))
    return rules


def _loaded(entry: EntryPoint, taken: Collection[str]) -> Rule:
    from tracer import api

    rule = entry.load()
    if not isinstance(rule, api.Rule):
        raise TypeError(f"it is a {type(rule).__name__}, not a hipscope.Rule")
    if not _ID.fullmatch(rule.id):
        raise ValueError(f"its id {rule.id!r} is not lower-case words joined by hyphens")
    if rule.id in taken:
        raise ValueError(f"another rule has the id {rule.id!r}")
    return Rule(id=rule.id, summary=str(rule.summary), doc=str(rule.doc), check=partial(_check, rule, entry.value))


def _stand_in(entry: EntryPoint, reason: str, taken: Collection[str]) -> Rule:
    rule_id = f"{entry.name}-plugin" if entry.name in taken else entry.name
    return Rule(id=rule_id, summary="A plugin that did not load", doc=reason, check=lambda _run: skipped(reason))


def _check(rule: "api.Rule", origin: str, run: Run) -> Outcome:
    from tracer import api

    try:
        outcome = rule.check(api.Run(run))
        if not isinstance(outcome, Outcome):
            raise TypeError(f"it returned a {type(outcome).__name__}, not a hipscope.Outcome")
        findings = with_sources(run, [_vetted(finding, rule.id, run) for finding in outcome.findings])
        return Outcome(findings, Status(outcome.status), str(outcome.reason))
    except _FAILURES as error:
        return skipped(f"The plugin {origin} failed: {described(error)}")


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
