"""Says what could not be seen or decided of the host's and MPI's accesses."""

from collections.abc import Iterator

import polars as pl

from hipscope.tracer.base.prose import listed
from hipscope.tracer.model.access.host import host_accesses, is_way, touches
from hipscope.tracer.model.access.unseen import Unseen
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.races.host.polls import polls
from hipscope.tracer.model.races.host.signs import unwatched_work
from hipscope.tracer.model.races.host_conflicts import Unsettled, host_conflicts, unseen_beside_host
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.rule import Lack, Remedy
from hipscope.tracer.tables.host import Way

_WATCH = "`hipscope record --watch-host` shows them, but is untried on a real GPU."
_REASONS: dict[int, tuple[str, Remedy | None]] = {
    Unsettled.SIGNALS: ("a host function, a wait on memory or a call that is not shown may order them", None),
    Unsettled.UNSEEN_POLL: ("the host may have polled a flag, which `hipscope record --watch-host` would show", None),
    Unsettled.HOLES: ("the MPI datatype has holes, and where they lie is not recorded", None),
    Unsettled.NO_CODE: ("it is not known which bytes the kernel touches", Remedy.CODE),
    Unsettled.BUDGET: ("running all of the kernel's code would pass the budget", Remedy.THOROUGH),
    Unsettled.DATA: ("which bytes the kernel touches depends on data", None),
}


def host_lacks(run: Run) -> Iterator[Lack]:
    if len(host_accesses(run)):
        yield from _undecided(run)
    yield from _unseen(run)


def _undecided(run: Run) -> Iterator[Lack]:
    pairs, is_whole = host_conflicts(run)
    if len(pairs):
        pairs = pairs.filter(pl.col("grade").is_null().all().over("gpu_event"))
    for pair in pairs.head(1).iter_rows(named=True):
        why, remedy = _REASONS[pair["why"]]
        both = f"{pair['name'] or 'The host'} and {naming.kernel(pair['gpu_name'])}"
        yield Lack(f"{both} use buf {pair['buffer']} with no wait between, and it is undecided: {why}.", remedy)
    if not is_whole:
        yield Lack("The host and the GPU share buffers too often for all their accesses to be compared.")
    for poll in polls(run).head(1).iter_rows(named=True):
        flag = naming.pointer(run, poll["process"], poll["address"], poll["buffer"])
        yield Lack(f"The host's read of {flag} at {poll['site']} looks like a poll, and was taken for a wait.")


def _unseen(run: Run) -> Iterator[Lack]:
    if len(work := unwatched_work(run)):
        in_flight = f"{listed(work['buffer_kind'].unique().sort())} memory was in flight"
        if work["is_watched"].all():
            yield Lack(
                "Memory from hipHostRegister was in flight. Its pages cannot be protected, so it is not watched."
            )
        else:
            yield Lack(f"{in_flight.capitalize()}, and the host's own reads and writes are not shown. {_WATCH}")
    for one in unseen_beside_host(run).head(1).iter_rows(named=True):
        why = "it loads pointers from memory" if one["why"] == Unseen.TABLE else "its pointers are not shown"
        yield Lack(f"{naming.kernel(one['name'])} may use memory that the host or MPI does: {why}.")
    overlooked = touches(run).filter(is_way(Way.OVERLOOKS))
    if names := overlooked.select(pl.col("name").drop_nulls().unique().sort())["name"].to_list():
        yield Lack(f"The bytes of {listed(names)} are not recorded.")
    elif len(overlooked):
        yield Lack("The host worked so much beside unawaited GPU work that its accesses were only sampled.")
