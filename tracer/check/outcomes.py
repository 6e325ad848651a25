"""Runs one rule, and puts into words how far it could look."""

from collections.abc import Sequence

from hipscope.tracer.base.findings import Check, Finding, Status
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.check.settings import Settings
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.common.advice import advice
from hipscope.tracer.rules.common.coverage import unmet
from hipscope.tracer.rules.rule import Lack, Results, Rule


def outcome_of(run: Run, rule: Rule, settings: Settings) -> tuple[list[Finding], Check]:
    """Only the first thing that the rule lacks is told, since the rest may follow from it."""
    findings, own = _findings_and_lacks(rule.check(run))
    own = [lack for lack in own if lack.status is not Status.RAN] or ([] if findings else own)
    lacks = (unmet(run, rule.needs) or own)[:1]
    could_look = bool(findings)
    if expectations := [one for one in settings.expectations if one.rule == rule.id]:
        from hipscope.tracer.check.expectations.grids import check_expectations

        more, untested = _findings_and_lacks(check_expectations(expectations, run))
        findings, lacks, could_look = (
            findings + more,
            untested + [lack for lack in lacks if lack.status is not Status.RAN],
            True,
        )
    remedies = dict.fromkeys(advice(run, lack.remedy) for lack in lacks if lack.remedy)
    reason = sentences(*(lack.what for lack in lacks), *remedies)
    return findings, Check(rule.id, _status(lacks, could_look=could_look), reason)


def with_comparison(check: Check, results: Results) -> tuple[list[Finding], Check]:
    """Adds the results of a rule's second stage to how its first went. No run is at hand to fit a remedy to."""
    findings, lacks = _findings_and_lacks(results)
    if lacks and check.status is Status.RAN:
        return findings, Check(check.rule, _status(lacks[:1], could_look=bool(findings)), lacks[0].what)
    return findings, check


def _findings_and_lacks(results: Results) -> tuple[list[Finding], list[Lack]]:
    both = list(results)
    return [one for one in both if isinstance(one, Finding)], [one for one in both if isinstance(one, Lack)]


def _status(lacks: Sequence[Lack], *, could_look: bool) -> Status:
    statuses = {lack.status for lack in lacks} - {Status.RAN}
    if not statuses:
        return Status.RAN
    return Status.SKIPPED if statuses == {Status.SKIPPED} and not could_look else Status.PARTIAL
