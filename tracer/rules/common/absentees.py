"""The ranks that a hung collective waits for, and what the input says of each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from hipscope.tracer.base.findings import Evidence
from hipscope.tracer.base.prose import capitalised, sentences
from hipscope.tracer.model.failures.last_words import LastWords
from hipscope.tracer.model.ranks.accounts import Account
from hipscope.tracer.model.ranks.communicators import job_ranks
from hipscope.tracer.model.ranks.stalls import Stall
from hipscope.tracer.rocm.collectives import DEFAULT_GROUP, TRANSFERS
from hipscope.tracer.rules.common.collectives import processes_of, spell_call, spell_step
from hipscope.tracer.tables.collectives import State

_MOST_TOLD = 64


class Absentees:
    """Of the first of `stalled`. Ranks are its communicator's."""

    def __init__(
        self,
        stalled: list[Stall],
        accounts: Mapping[int, Account],
        last_words: Mapping[int, LastWords],
        unread: Mapping[int, str],
    ) -> None:
        self._stall, *self._other_stalls = stalled
        self._communicator = self._stall.communicator
        self._accounts, self._words, self._unread = accounts, last_words, unread
        self._by_job_rank: defaultdict[int | None, list[int]] = defaultdict(list)
        for process, rank in sorted(job_ranks(accounts).items()):
            self._by_job_rank[rank].append(process)
        self.ranks = self._stall.absent or sorted([*self._stall.silent, *self._strangers()])

    @property
    def processes(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(process for rank in self.ranks for process in self._processes(rank)[:1]))

    def about(self, most: int) -> Iterator[str]:
        """Ranks of which the same is known share their sentences."""
        alike = defaultdict(list)
        for rank in self.ranks[:_MOST_TOLD]:
            words = self._last_words(rank)
            wait = self._own_timeout(rank) or self._other_wait(rank)
            whereabouts = self._progress(rank) if rank in self._stall.absent else self._silence(rank, bool(wait))
            alike[whereabouts, wait or (words.doing if words else None)].append(rank)
        for (whereabouts, doing), ranks in list(alike.items())[:most]:
            who = f"{'each of ' if ranks[1:] else ''}{self._communicator.spell(ranks)}"
            yield sentences(f"{capitalised(who)} {whereabouts}.", doing)

    def evidence(self, rank: int) -> Evidence | None:
        words = self._last_words(rank)
        return replace(words.evidence, note=f"the last of {self._communicator.spell([rank])}") if words else None

    def _strangers(self) -> list[int]:
        """Where a group's size is not known: the job's higher ranks, unless they have asked for all.

        One that waits elsewhere may not be in the group, unless that is the group of all.
        """
        group, highest = self._communicator, max(self._communicator.by_rank)
        if group.size or group.job_rank(highest + 1) is None:
            return []
        others = [] if group.name == DEFAULT_GROUP else self._other_stalls
        waiting = {rank for stall in others for rank in stall.in_job(stall.waiting_ranks)}
        known = {*self._by_job_rank, *self._unread} - waiting - self._stall.level
        return [rank for rank in known if rank is not None and rank > highest]

    def _progress(self, rank: int) -> str:
        reached = self._communicator.reached(rank)
        progress = f"got only to step {reached}" if reached else "made no call to it"
        if self._stall.waiting[0]["operation"] in TRANSFERS:
            progress = "made no call to match"
        has_left = self._communicator.by_rank[rank].member.has_left
        return progress + (", and destroyed the communicator" if has_left else "")

    def _silence(self, rank: int, waits_elsewhere: bool) -> str:
        if waits_elsewhere:
            return "was elsewhere"
        own = [self._accounts[process] for process in self._processes(rank)]
        if cut := [account.file for account in own if account.is_cut]:
            return f"has a file that is cut or unreadable, {cut[0]}, so it may have died"
        in_job = self._communicator.job_rank(rank)
        if file := own[0].file if own else in_job is not None and self._unread.get(in_job):
            return f"does not tell of it in {file}: it was elsewhere, had died, or was killed before its own timeout"
        return "is missing from the input: its output was left out, or it died without any"

    def _own_timeout(self, rank: int) -> str | None:
        for call in self._communicator.calls.filter(rank=rank, state=State.TIMED_OUT).head(1).to_dicts():
            stuck = ", so its GPU may be stuck there" if call["step"] and rank in self._stall.absent else ""
            return f"It timed out at {spell_step(call)}, in {spell_call(self._communicator, call)}{stuck}."
        return None

    def _other_wait(self, rank: int) -> str | None:
        in_job = self._communicator.job_rank(rank)
        alike = [one for one in self._other_stalls if one.communicator.is_pytorchs == self._communicator.is_pytorchs]
        for other in alike if in_job is not None else ():
            for call in other.waiting:
                if other.communicator.job_rank(call["rank"]) == in_job:
                    where = f"{other.communicator.title}, in {spell_call(other.communicator, call)}"
                    order = ", so the ranks may use their communicators in different orders"
                    return f"It waited in {where}{'' if other.communicator is self._communicator else order}."
        return None

    def _processes(self, rank: int) -> list[int]:
        """Its output, its HIP log and its dump may not have been recognised as one process's."""
        alike = self._by_job_rank.get(self._communicator.job_rank(rank), [])
        return list(dict.fromkeys([*alike, *processes_of(self._communicator, [rank])]))

    def _last_words(self, rank: int) -> LastWords | None:
        """Those of a process that also holds a waiting rank say nothing of this one."""
        waiting = processes_of(self._communicator, self._stall.waiting_ranks)
        known = (self._words.get(process) for process in self._processes(rank) if process not in waiting)
        return max(filter(None, known), key=lambda words: words.is_from_hip, default=None)
