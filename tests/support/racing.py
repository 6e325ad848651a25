"""What the tests of the race rules share."""

from hipscope.tracer.check.engine import check

PRODUCE = "produce(float*, int)"
CONSUME = "consume(float*, float const*)"


def verdicts(log):
    return [(finding.severity, finding.rule, finding.confidence) for finding in log.alarms()]


def race_check(log):
    (own,) = [one for one in check(log.run()).checks if one.rule == "stream-race"]
    return own
