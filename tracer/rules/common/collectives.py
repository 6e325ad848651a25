"""What the rules on collectives share: how far the input lets them look, and how a call is spelled."""

from collections.abc import Iterator, Mapping

import polars as pl

from hipscope.tracer.base.findings import Evidence, Status
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.objects.collectives import IS_TRANSFER
from hipscope.tracer.model.ranks.accounts import Account
from hipscope.tracer.model.ranks.communicators import Call, Communicator
from hipscope.tracer.model.ranks.differences import steps
from hipscope.tracer.rocm.collectives import TRANSFERS, Operation
from hipscope.tracer.rules.common.coverage import nothing_to_check
from hipscope.tracer.rules.rule import Lack
from hipscope.tracer.tables.collectives import Witness

LOG_SETTINGS = "NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,COLL NCCL_DEBUG_FILE=rccl.%h.%p.log"
RERUN = f"Rerun with {LOG_SETTINGS}, or under `hipscope record`, and check all ranks' files together."


def lacks(accounts: Mapping[int, Account], found: list[Communicator]) -> Iterator[Lack]:
    """The gravest first."""
    used = [one for one in found if any(len(seat.member.calls) for seat in one.seats)]
    if not used and not any(account.uses_rccl for account in accounts.values()):
        yield nothing_to_check("The input shows no use of RCCL.")
    elif not used:
        yield Lack(f"The input does not show the calls to RCCL. {RERUN}", status=Status.SKIPPED)
    elif all(map(_has_only_timeouts, used)):
        yield Lack(f"The input shows only the collectives that timed out. {RERUN}")
    for one in used:
        if one.beneath and _has_only_timeouts(one) and len(one.beneath.calls):
            continue
        if unshown := one.unshown:
            yield Lack(
                f"The input lacks the calls of {one.spell(unshown)} in {one.title}. Check all ranks' files together."
            )
        elif one.is_ambiguous:
            yield Lack(f"The input does not tell its communicators or runs apart. {RERUN}")
        elif any(seat.member.may_go_further for seat in one.seats) or _is_out_of_step(one):
            yield Lack(f"Some calls of {one.title} are missing or torn, so the ranks cannot be lined up. {RERUN}")
        elif len(one.calls.filter(IS_TRANSFER, pl.col("step").is_null(), pl.col("count").ne_missing(0))):
            yield Lack(f"The input does not show which send of {one.title} is for which receive.")
    if any(account.is_cut and not account.members for account in accounts.values()):
        yield Lack("The file of a rank is cut or unreadable.")


def _has_only_timeouts(communicator: Communicator) -> bool:
    return all(seat.member.witness is Witness.WATCHDOG for seat in communicator.seats)


def _is_out_of_step(communicator: Communicator) -> bool:
    if not (communicator.calls["unlogged"] != 0).any():
        return False
    return (
        len(
            steps(communicator)
            .filter(pl.col("unlogged").n_unique().over("step") > 1)
            .head(1)
            .collect(engine="in-memory")
        )
        > 0
    )


def spell_call(communicator: Communicator, call: Call) -> str:
    """As in `ncclReduce (sum) of 2,048 f32 with root 1`."""
    count, datatype = call["count"], call["datatype"]
    way, root = {Operation.SEND: "to", Operation.RECEIVE: "from"}.get(call["operation"]), call["root"]
    parts = (
        call["name"],
        call["reduction"] and f"({call['reduction']})",
        f"of {count:,} {datatype or 'element' + 's' * (count != 1)}"
        if count is not None
        else datatype and f"of {datatype}",
        None if root is None else f"{way} {communicator.spell([root])}" if way else f"with root {root}",
        call["site"] and f"at {call['site']}",
    )
    return sentences(*parts)


def spell_step(call: Call) -> str:
    kind = "transfer" if call["operation"] in TRANSFERS else "step"
    return f"a {kind}" if call["step"] is None else f"{kind} {call['step']}"


def evidence_of(communicator: Communicator, call: Call, note: str) -> Evidence:
    """The line itself has stayed where the file was read."""
    member = communicator.seats[call["seat"]].member
    return Evidence(note, call["call"], member.source, call["line"], member.file, spell_call(communicator, call))


def processes_of(communicator: Communicator, ranks: list[int]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(communicator.by_rank[rank].process for rank in ranks if rank in communicator.by_rank))
