"""Says which operations a race check could not decide, and why."""

from collections.abc import Iterator

import polars as pl

from hipscope.tracer.base.prose import listed, sentences
from hipscope.tracer.model.access.unseen import Unseen
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.order.unmodelled import overtaking_launches, unknown_calls
from hipscope.tracer.model.races.branches import replays_with_open_branches
from hipscope.tracer.model.races.undecided import Open, undecided_pairs
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rules.common.failing import call_named
from hipscope.tracer.rules.rule import Lack, Remedy

_MOST_REASONS = 3
_MOST_EXAMPLES = 2
_REASONS: dict[int, tuple[str, Remedy | None]] = {
    Unseen.ARGUMENTS: ("the log lacks kernel arguments", Remedy.FULL_LOG),
    Unseen.OWNER: ("the log does not say which thread or graph kernel arguments belong to", Remedy.FULL_LOG),
    Unseen.KERNELS: ("the log does not show the kernels of a launch", Remedy.FULL_LOG),
    Unseen.LIBRARY: ("the buffers of RCCL's kernels are not among their arguments", Remedy.RECORDING),
    Unseen.STRUCT: ("the log does not show all of a struct, which may hold pointers", Remedy.RECORDING),
    Unseen.TABLE: ("a kernel loads its pointers from a table in memory", None),
    Unseen.POINTERS: ("the pointers or the size of a copy or fill are not shown", None),
    Unseen.GRAPH_MOVES: ("it is not known which copies and fills a graph runs", None),
    Open.STREAM: ("the stream of one is not shown", Remedy.FULL_LOG),
    Open.ASSUMED_WAIT: ("only a wait that is assumed orders them", None),
    Open.LOOKALIKE: ("they share a buffer through the bytes of a struct", Remedy.CODE),
    Open.DIRECTION: ("they share a buffer, and it is not known whether either writes it", Remedy.CODE),
    Open.EXTENT: (
        "they share a buffer, and it is not known which bytes a kernel touches",
        Remedy.CODE,
    ),
    Open.DATA: ("they share a buffer, and which bytes a kernel touches depends on data", None),
    Open.GLOBALS: ("both use __device__ variables, and one changes some", None),
    Open.BUDGET: ("they share a buffer, and running all of their code would pass the budget", Remedy.THOROUGH),
}


@per_run
def race_lacks(run: Run) -> list[Lack]:
    return [*_of_calls(run), *_of_pairs(run), *_of_graphs(run)]


def _of_calls(run: Run) -> Iterator[Lack]:
    if len(unknown := unknown_calls(run)):
        names = listed(unknown["name"])
        yield Lack(f"This version of hipscope does not know {names}, which may be work on a stream or a wait.")
    if len(overtaking := overtaking_launches(run)):
        yield Lack(
            f"With hipExtAnyOrderLaunch, {naming.counted(len(overtaking), 'kernel')} may overlap earlier work on the "
            f"same stream, and those pairs were not compared. The first is from {call_named(run, overtaking['id'][0])}."
        )


def _of_pairs(run: Run) -> Iterator[Lack]:
    pairs = undecided_pairs(run)
    if pairs.is_empty():
        return
    by_reason = list(pairs.partition_by("why", as_dict=True).items())[:_MOST_REASONS]
    start = f"At least {naming.counted(len(pairs), 'pair')} of unordered operations could not be decided"
    told = [(len(own), f"such as {_examples(own)}: {_REASONS[why][0]}.") for (why,), own in by_reason]
    several = sentences(f"{start}.", *(f"{count:,} {text}" for count, text in told))
    remedy = next(filter(None, (_REASONS[why][1] for (why,), _ in by_reason)), None)
    yield Lack(several if told[1:] else f"{start}, {told[0][1]}", remedy)


def _examples(pairs: pl.DataFrame) -> str:
    names = pairs.select("first_name", "second_name").unique(maintain_order=True).head(_MOST_EXAMPLES).rows()
    short = ((naming.kernel(first), naming.kernel(second)) for first, second in names)
    return ", or ".join(dict.fromkeys(f"{one} with {'another' if other == one else other}" for one, other in short))


def _of_graphs(run: Run) -> Iterator[Lack]:
    if len(replays := replays_with_open_branches(run)):
        yield Lack(
            f"The branches of {naming.counted(len(replays), 'graph')} could not all be compared with each other. "
            f"The first is launched by {call_named(run, replays[0])}."
        )
