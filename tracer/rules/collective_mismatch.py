"""The ranks of a communicator ask for different collectives at one step."""

from collections import defaultdict
from collections.abc import Mapping

from hipscope.tracer.base.findings import Confidence, Finding, Severity
from hipscope.tracer.base.prose import capitalised, sentences
from hipscope.tracer.model.ranks.accounts import Account, accounts
from hipscope.tracer.model.ranks.communicators import Call, communicators
from hipscope.tracer.model.ranks.differences import Difference, first_difference
from hipscope.tracer.rocm.collectives import TRANSFERS
from hipscope.tracer.rules.common.collectives import evidence_of, lacks, processes_of, spell_call, spell_step
from hipscope.tracer.rules.rule import AcrossRanks, Results, Rule
from hipscope.tracer.tables.shows import Shows

_MOST_CAMPS = 4
_NOUNS = {"operation": "collective", "datatype": "type"}
_FIXES = {
    "operation": "Make every rank call the same collectives in the same order. Look for a branch that depends on the "
    "rank or on its data, such as logging, a checkpoint, a skipped batch or an unused parameter.",
    "count": "Give every rank the same count: pad the data, or agree on the size first. If the two calls are from "
    "different places, a rank has skipped or added one.",
}


def _compare(ranks: Mapping[int, Account], _unread: Mapping[int, str]) -> Results:
    found = communicators(ranks)
    yield from map(_finding, filter(None, map(first_difference, found)))
    yield from lacks(ranks, found)


def _finding(difference: Difference) -> Finding:
    communicator, aspect = difference.communicator, difference.aspect
    camps = _camps(difference)
    usual, odd = camps[0][0], camps[-1][0]
    has_majority = len(camps[0]) > len(camps[1])
    odd_ranks = [call["rank"] for camp in camps[has_majority:] for call in camp]
    told = [(communicator.spell(call["rank"] for call in camp), camp[0]) for camp in camps[:_MOST_CAMPS]]
    said = "; ".join(f"{ranks} called {spell_call(communicator, call)}" for ranks, call in told)
    step = spell_step(difference.leading)
    is_crossing = aspect == "operation" and any(call["operation"] in TRANSFERS for call in difference.calls)
    noun = _NOUNS.get(aspect, aspect)
    who = f"{capitalised(communicator.spell(odd_ranks))} {'differ' if odd_ranks[1:] else 'differs'} from the others"
    return Finding(
        rule=RULE.id,
        severity=Severity.ERROR,
        confidence=Confidence.PROVEN if communicator.name else Confidence.LIKELY,
        title=f"{who if has_majority else 'The ranks differ'} in the {noun} of {step}: "
        f"{_value(odd, aspect)} against {_value(usual, aspect)}",
        explanation=sentences(
            f"At {step} of {communicator.title}, {said}.",
            "RCCL logs an all-to-all as sends and receives." if is_crossing else None,
            "Nothing compares them, so the job hangs there or goes on with wrong data.",
            None if communicator.name else "The input does not name the communicator. This assumes that it is one.",
        ),
        fix=_FIXES.get(aspect, f"Give every rank the same {noun}."),
        evidence=tuple(evidence_of(communicator, call, ranks) for ranks, call in reversed(told)),
        subject=" against ".join(dict.fromkeys(call["name"] for call in (odd, usual))) + f" in {communicator.title}",
        key=f"{aspect} of {' and '.join(sorted({str(camp[0]['operation']) for camp in camps}))}",
        processes=processes_of(communicator, odd_ranks),
        event=odd["call"],
    )


def _camps(difference: Difference) -> list[list[Call]]:
    """The calls that agree, the largest camp first."""
    camps = defaultdict(list)
    for call in difference.calls:
        if call[difference.aspect] is not None:
            camps[call[difference.aspect]].append(call)
    return sorted(camps.values(), key=len, reverse=True)


def _value(call: Call, aspect: str) -> str:
    return f"{call['count']:,}" if aspect == "count" else str(call["name" if aspect == "operation" else aspect])


RULE = Rule(
    id="collective-mismatch",
    summary="The ranks ask for different collectives, counts, types or roots at one step",
    doc="""\
Every rank of a communicator must call the same collectives in the same order, and each send needs a receive of its
size. RCCL checks none of that: the job hangs, or goes on with wrong data. This rule lines up the ranks' calls, and
reports each communicator's first step at which they differ in the operation, the count, the type, the reduction or the
root. It names the odd ranks, and the call sites where the input has them. RCCL's log shows an all-to-all as sends and
receives, so there a receive also differs from a collective that its sender makes first.

It needs the calls of at least two ranks, from [any of these](../many-ranks.md#collectives): a recording, RCCL's log,
PyTorch's flight recorder, or the lines of its watchdog.

It is silent on the sizes of an all-to-all whose ranks may send different amounts, and on counts and types that make
the same bytes where nothing is reduced. It does not compare past a place where a log lacks calls.
""",
    needs=Shows.NOTHING,
    across_ranks=AcrossRanks(accounts, _compare, needs_peers=False),
    rank=30,
)
