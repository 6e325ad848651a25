"""A rank that did not do what the others did."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, Severity, Suspect
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.ranks.summaries import RankSummary, rank_summaries
from hipscope.tracer.rules.rule import AcrossRanks, Rule
from hipscope.tracer.tables.shows import Shows

_STOPPED_EARLY = "stopped early"
_FEWEST_RANKS = 3
_USUAL_SPREAD = 0.2
_RARE_ONE_IN = 8


def _compare(ranks: Mapping[int, RankSummary], _unread: Mapping[int, str]) -> list[Finding]:
    """Nothing, unless most of the ranks agree: the stages of a pipeline all differ, and rightly."""
    launching = {number: summary for number, summary in ranks.items() if summary.launches}
    if 0 < 2 * len(launching) <= len(ranks):  # the rest are helpers, such as data loaders
        ranks = launching
    if len(ranks) < _FEWEST_RANKS:
        return []
    findings = _stopped_early(ranks) + _launched_otherwise(ranks)
    odd = {finding.processes[0] for finding in findings}
    return findings if 2 * len(odd) < len(ranks) else []


def _stopped_early(ranks: Mapping[int, RankSummary]) -> list[Finding]:
    """Launches measure progress better than calls, whose number varies with polling."""
    by_launches = any(summary.launches for summary in ranks.values())
    progress = {number: summary.launches if by_launches else summary.calls for number, summary in ranks.items()}
    usual = sorted(progress.values())[len(ranks) // 2]
    in_step = 2 * sum(done == usual for done in progress.values()) > len(ranks)
    least = usual if in_step else usual * (1 - _USUAL_SPREAD)
    unit = "launches" if by_launches else "HIP calls"
    return [
        _note(
            number,
            _STOPPED_EARLY,
            f"Stopped early, after {done:,} of the usual {usual:,} {unit}",
            f"Its log has {done:,} {unit}, where a typical rank's has {usual:,}. It died, hung or had less to do, or "
            "its log was cut. Ranks that wait for it in a collective would hang or time out.",
            "Read the end of its log, and the launcher's output for how it ended.",
            ranks[number].last or list(ranks[number].kernels.values())[-1],
        )
        for number, done in sorted(progress.items(), key=lambda pair: pair[1])
        if done < least
    ]


def _launched_otherwise(ranks: Mapping[int, RankSummary]) -> list[Finding]:
    users = Counter(kernel for summary in ranks.values() for kernel in summary.kernels)
    few = max(len(ranks) // _RARE_ONE_IN, 1)
    findings = []
    for number, summary in ranks.items():
        if extra := [kernel for kernel in summary.kernels if users[kernel] <= few]:
            name, others = naming.kernel(extra[0]), len(ranks) - users[extra[0]]
            more = f" The same goes for {naming.counted(len(extra) - 1, 'more kernel')}." if extra[1:] else ""
            findings.append(
                _note(
                    number,
                    f"launched {extra[0]}",
                    f"Launched {name}, which {others} of {len(ranks)} ranks did not",
                    f"It took a path that the others did not.{more} That is normal for a rank with a duty of its own, "
                    "such as saving checkpoints.",
                    "If all ranks should do the same, compare this one with another: `hipscope diff GOOD BAD`.",
                    replace(summary.kernels[extra[0]], note="its first launch"),
                )
            )
    return findings


def _note(process: int, key: str, title: str, explanation: str, fix: str, evidence: Evidence) -> Finding:
    return Finding(
        rule=RULE.id,
        severity=Severity.NOTE,
        confidence=Confidence.POSSIBLE,
        title=title,
        explanation=explanation,
        fix=fix,
        evidence=(evidence,),
        key=key,
        processes=(process,),
        event=evidence.event,
    )


def _suspect(finding: Finding, _working: Collection[int]) -> Suspect | None:
    if finding.key == _STOPPED_EARLY and len(finding.processes) == 1:
        return Suspect(finding.processes[0], "It stopped earlier than the others.")
    return None


RULE = Rule(
    id="odd-rank",
    summary="A rank stopped early, or launched what the others did not",
    doc="""\
The ranks of a job mostly do the same. This rule compares them, and notes:

- a rank with fewer launches than the others, or with over a fifth fewer where their numbers vary;
- a rank that launched a kernel which at most one rank in eight did.

A difference alone is no fault, so it is always a note. When a job hangs, it shows which rank the others wait for.

It needs at least three processes, with calls or launches in their logs.

It is silent when half of the ranks or more would be odd, as the stages of a pipeline are.
""",
    needs=Shows.NOTHING,
    across_ranks=AcrossRanks(rank_summaries, _compare),
    suspect=_suspect,
    rank=95,
)
