"""Runs one rule alone."""

from hipscope import Outcome
from hipscope.tracer.check.outcomes import outcome_of
from hipscope.tracer.check.settings import DEFAULTS


def outcome_in(run, rule):
    findings, check = outcome_of(run, rule, DEFAULTS)
    return Outcome(findings, check.status, check.reason)
