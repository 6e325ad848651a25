"""A collective that never completed, and the rank that never came to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, Severity
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.calls.processes import messages
from hipscope.tracer.model.calls.quoting import quoted
from hipscope.tracer.model.failures.last_words import LastWords, last_words
from hipscope.tracer.model.ranks.accounts import Account, accounts
from hipscope.tracer.model.ranks.communicators import communicators
from hipscope.tracer.model.ranks.differences import first_difference
from hipscope.tracer.model.ranks.stalls import Sign, Stall, stalls
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.collectives import NO_IOMMU_PASSTHROUGH
from hipscope.tracer.rules.common.absentees import Absentees
from hipscope.tracer.rules.common.collectives import RERUN, evidence_of, lacks, processes_of, spell_call, spell_step
from hipscope.tracer.rules.rule import AcrossRanks, Results, Rule
from hipscope.tracer.tables.shows import Shows

_MOST_ABSENTEES = 3
_GRADES = {
    Sign.TIMEOUT: (Severity.ERROR, Confidence.LIKELY, ""),
    Sign.LEFT: (Severity.ERROR, Confidence.PROVEN, "The call cannot complete."),
    Sign.DUMPS: (
        Severity.WARNING,
        Confidence.LIKELY,
        "This assumes that the job had hung when the dumps were written.",
    ),
    Sign.SHORTER_LOG: (Severity.WARNING, Confidence.POSSIBLE, "A job that was stopped midway can look the same."),
    Sign.RAGGED_LOGS: (Severity.NOTE, Confidence.POSSIBLE, "A log that was cut or stopped midway can look the same."),
}
_FIND_WHY = (
    "Find out what kept it: an error or a kill in its own output and the launcher's, fewer batches than the others, or "
    "a branch that only it takes. If it was only slow, as with a checkpoint, raise the timeout."
)
_OR_STUCK = "It is not the first, so a GPU may also be stuck in the work before it."
_TRY_LINK = (
    "Run rccl-tests on the same GPUs. If that hangs too, try NCCL_P2P_DISABLE=1 within a node; where that helps, boot "
    "with iommu=pt and turn off PCIe ACS. Between nodes, set NCCL_SOCKET_IFNAME and try NCCL_IB_DISABLE=1."
)


@dataclass(frozen=True)
class _Summary:
    account: Account
    last_words: LastWords | None
    iommu_warning: Evidence | None


def _summarise(run: Run) -> dict[int, _Summary]:
    warned = messages(run).filter(pl.col("text").str.contains(NO_IOMMU_PASSTHROUGH)).unique("process", keep="first")
    warnings = {row["process"]: quoted(run, Evidence("RCCL's warning", row["id"]), row) for row in warned.to_dicts()}
    words = last_words(run)
    return {number: _Summary(own, words.get(number), warnings.get(number)) for number, own in accounts(run).items()}


def _compare(summaries: Mapping[int, _Summary], unread: Mapping[int, str]) -> Results:
    """A job hangs once: the other stalls follow from the first."""
    ranks = {number: summary.account for number, summary in summaries.items()}
    found = communicators(ranks)
    if (stalled := stalls(found, ranks)) and not any(map(first_difference, found)):
        words = {number: summary.last_words for number, summary in summaries.items() if summary.last_words}
        absentees = Absentees(stalled, ranks, words, unread)
        warning = next(filter(None, (summary.iommu_warning for summary in summaries.values())), None)
        sign = Sign.LEFT if stalled[0].sign is Sign.LEFT else min(stall.sign for stall in stalled)
        hang = _hang(stalled[0], sign)
        hang = _with_absentees(hang, stalled[0], absentees) if absentees.ranks else _with_all(hang, stalled[0], warning)
        timeouts = [stall for stall in stalled if stall.sign is Sign.TIMEOUT and stalled[0].sign is not Sign.TIMEOUT]
        timeout = f"The watchdog of {timeouts[0].spell_waiting()} timed out." if timeouts else None
        yield replace(hang, explanation=sentences(hang.explanation, timeout, _GRADES[sign][2]))
    yield from lacks(ranks, found)


def _hang(stall: Stall, sign: Sign) -> Finding:
    communicator, call = stall.communicator, stall.waiting[0]
    severity, confidence, _ = _GRADES[sign]
    verb = "timed out" if stall.sign is Sign.TIMEOUT else "may hang" if confidence is Confidence.POSSIBLE else "hangs"
    everyone = communicator.beneath or communicator
    return Finding(
        rule=RULE.id,
        severity=severity,
        confidence=Confidence.LIKELY if confidence is Confidence.PROVEN and not communicator.name else confidence,
        title=f"{call['name']} {verb} at {spell_step(call)}",
        explanation=f"In {communicator.title}, {stall.spell_waiting()} waited in {spell_call(communicator, call)}.",
        fix=RERUN,
        evidence=(evidence_of(communicator, call, f"{communicator.spell([call['rank']])} waits here"),),
        subject=f"{call['name']} in {communicator.title}",
        key=str(call["operation"]),
        processes=processes_of(everyone, list(everyone.by_rank)),
        event=call["call"],
    )


def _with_absentees(hang: Finding, stall: Stall, absentees: Absentees) -> Finding:
    names = stall.communicator.spell(absentees.ranks)
    shown = absentees.ranks[:_MOST_ABSENTEES]
    is_sure = stall.absent and hang.severity is not Severity.NOTE
    return replace(
        hang,
        title=hang.title + (f": {names} never arrived" if is_sure else f": nothing shows that {names} arrived"),
        explanation=sentences(hang.explanation, *absentees.about(_MOST_ABSENTEES)),
        fix=sentences(f"Look at {names}, not at those that wait.", _FIND_WHY, None if stall.absent else RERUN),
        evidence=(*hang.evidence, *filter(None, map(absentees.evidence, shown))),
        key=f"a rank is absent from {hang.key}",
        processes=absentees.processes,
    )


def _with_all(hang: Finding, stall: Stall, iommu_warning: Evidence | None) -> Finding:
    group, step = stall.communicator, stall.waiting[0]["step"]
    is_for_all = step is not None and stall.waiting[0]["operation"] is not None
    if not is_for_all or group.is_ambiguous or (group.size or len(group.by_rank)) < 2:
        return replace(hang, explanation=f"{hang.explanation} The input does not show whom for.")
    everyone = "Every rank" if group.size else f"Each of the {len(group.by_rank):,} ranks in the input"
    return replace(
        hang,
        title=f"{hang.title}, though every rank {'' if group.size else 'in the input '}arrived",
        explanation=sentences(
            hang.explanation,
            f"{everyone} asked for it, so the link between the GPUs is the suspect, and not the program.",
            "It is the first collective, where a broken link shows." if step == 1 else _OR_STUCK,
            None if group.size else "If the job has more ranks, look at those first.",
            "RCCL warned that the machine lacks iommu=pt, which causes such hangs." if iommu_warning else None,
        ),
        fix=_TRY_LINK,
        evidence=(*hang.evidence, *filter(None, [iommu_warning])),
        key=f"all ranks are in {hang.key}",
    )


RULE = Rule(
    id="collective-hang",
    summary="A collective never completed: a rank did not arrive, or the link failed",
    doc="""\
The ranks that time out in a collective are seldom at fault: they wait for one that never came. This rule names that
rank, and says what it was doing, from its own HIP log or output. Beside a timeout, a rank whose file is missing, cut or
silent is a suspect too. If every rank arrived, the suspect is the link between the GPUs, and the finding says what to
try. Of several communicators that hang, it reports the one whose absent rank does not itself wait in another.

| It is | If |
|---|---|
| An error | PyTorch's watchdog timed out, or a rank destroyed the communicator or exited without making the call |
| A warning | No rank's flight recorder has the call completed, or a rank's log stops short of where all others do |
| A note | The ranks' logs stop at different places, as they also do when a healthy job is killed |

It needs [the ranks' calls or the watchdog's lines](../many-ranks.md#collectives).

It is silent where [`collective-mismatch`](collective-mismatch.md) has the cause. Without a timeout, it is silent on a
file that is missing or visibly cut. RCCL's log and a recording do not show whether a call completed, so from those
alone it cannot find a hang in which every rank arrived.
""",
    needs=Shows.NOTHING,
    across_ranks=AcrossRanks(_summarise, _compare, needs_peers=False),
    rank=65,
)
