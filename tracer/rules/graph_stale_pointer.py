"""A graph was replayed after a buffer that it uses had been freed."""

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, MemoryPicture, Severity
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.access.accesses import accesses
from hipscope.tracer.model.access.bounds import with_bounds
from hipscope.tracer.model.access.terms import ACCESS
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.calls.operations import operations
from hipscope.tracer.model.failures.endings import open_calls
from hipscope.tracer.model.misuse.uses import Use, with_uses
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.graphs import graphs
from hipscope.tracer.model.objects.memory import allocations, resolve
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.common import blocks, coverage, dangling, failing
from hipscope.tracer.rules.common.buffers import buffer_row
from hipscope.tracer.rules.common.witnesses import argument_named, first_witness, surety
from hipscope.tracer.rules.rule import Lack, Remedy, Results, Rule
from hipscope.tracer.tables.events import CALLS
from hipscope.tracer.tables.shows import Shows


def _check(run: Run) -> Results:
    launches = graphs(run).launches
    if launches.is_empty():
        yield coverage.nothing_to_check("The run launches no graph.")
    if launches.is_empty() or not allocations(run)["destroyed"].count():
        return
    replays = launches.drop_nulls("version").select("graph", "version", event="call")
    held = _held_pointers(run, replays)
    stale = with_uses(run, _stale_pointers(run, held, replays))
    yield from (_finding(run, use) for use in dangling.first_of_each(_replayed(stale, replays), "graph", "buffer"))
    if allocations(run)["parent"].count():
        others = held.join(stale, on=["version", "address"], how="anti")
        dropped = with_uses(run, _stale_pointers(run, others, replays, of_blocks=True))
        uses = _at_risk(run, dropped, replays)
        yield from (_of_block(run, use) for use in dangling.first_of_each(uses, "graph", "buffer"))
        yield from dangling.undecided(dropped)
    yield from coverage.unmet(run, Shows.ARGUMENTS)
    yield from dangling.undecided(stale)
    if launches["version"].has_nulls() or not launches["certain"].all():
        yield Lack("The log does not show what some graphs hold.", Remedy.RECORDING)


def _held_pointers(run: Run, replays: pl.DataFrame) -> pl.DataFrame:
    return (
        accesses(run)
        .filter(~ACCESS.is_lookalike)
        .drop("event", "buffer", "buffer_offset", "buffer_kind", "segment", "freed")
        .join(replays, left_on="tick", right_on="event")
        .sort("since", "position", maintain_order=True)
        .unique(["version", "name", "is_kernel", "position", "address", "shape"], keep="first", maintain_order=True)
        .drop("graph")
    )


def _stale_pointers(run: Run, held: pl.DataFrame, replays: pl.DataFrame, *, of_blocks: bool = False) -> pl.DataFrame:
    """Those of each version of a graph whose buffers are freed before its last replay, as rows of `with_bounds`."""
    held = held.hstack(resolve(run, held, at="since", blocks=of_blocks))
    # A copy's pointer into what was once a buffer may be the host's own by now.
    held = held.filter(pl.col("is_kernel") | (pl.col("freed").is_null() & ~pl.lit(_edits_copies(run))))
    ends = allocations(run).select("process", "buffer", "destroyed").drop_nulls()
    last_replay = replays.group_by("version").agg(last=pl.col("event").max())
    ended = held.join(ends, on=["process", "buffer"]).join(last_replay, on="version")
    return with_bounds(run, ended.filter(pl.col("destroyed") < pl.col("last")))


def _replayed(stale: pl.DataFrame, replays: pl.DataFrame) -> pl.DataFrame:
    """Pairs the pointers that are used with all replays of their version: before 6.2 a replay omits a freed one."""
    used = stale.filter(pl.col("use") >= Use.POSSIBLE).sort(pl.col("use") == Use.POSSIBLE, "since", "position")
    first = used.unique(["version", "buffer"], keep="first").sort("destroyed")
    first = first.filter(pl.int_range(pl.len()).over("process") < dangling.MOST_FINDINGS)
    return first.join(replays, on="version").filter(pl.col("destroyed") < pl.col("event"))


def _edits_copies(run: Run) -> bool:
    """The new pointers of such a call are not followed."""
    edits = pl.col("name").str.contains(r"^hipGraph(?:Exec)?(?:Memcpy|Memset|)NodeSetParams")
    return bool(run.recorded(CALLS).select(edits.any()).collect().item())


def _at_risk(run: Run, dropped: pl.DataFrame, replays: pl.DataFrame) -> pl.DataFrame:
    """The replays that use a dropped block, with the `heir` that has its memory by then, if one does.

    A temporary of the capture is the graph's own, so it counts only with an heir that no capture made.
    """
    used = dropped.filter(pl.col("use") >= Use.POSSIBLE).unique(["version", "buffer"], keep="first")
    uses = used.join(replays, on="version").filter(pl.col("destroyed") < pl.col("event"))
    now = resolve(run, uses, at="event", blocks=True)
    uses = uses.with_columns(heir=now.select(pl.when(pl.col("freed").is_null()).then("buffer")).to_series())
    lasting = _blocks_from_outside_captures(run).select(pl.struct("process", "buffer")).to_series().implode()
    return uses.filter(pl.any_horizontal(pl.struct("process", buffer=one).is_in(lasting) for one in ("buffer", "heir")))


def _blocks_from_outside_captures(run: Run) -> pl.DataFrame:
    captured = operations(run).drop_nulls("stream_capture")
    spans = captured.group_by("process", begun="stream_capture").agg(ended=pl.max("id")).sort("begun")
    made = allocations(run).drop_nulls("parent").sort("since")
    made = made.join_asof(spans, left_on="since", right_on="begun", by="process", check_sortedness=False)
    return made.filter((pl.col("since") > pl.col("ended")).fill_null(True))


def _node(use: Row) -> str:
    name = naming.kernel(use["name"])
    return f"argument {use['position']} of {name}" if use["is_kernel"] else f"a pointer of its {name} node"


def _node_named(run: Run, use: Row) -> str:
    return f"{argument_named(run, use)} of {naming.kernel(use['name'])}" if use["is_kernel"] else _node(use)


def _of_block(run: Run, use: Row) -> Finding:
    block = dangling.buffer_of(run, use)
    heir = buffer_row(run, use["process"], use["heir"]) if use["heir"] else {}
    words = blocks.FRAMEWORKS.get(block["allocator"])
    refill = f", as in {words.refill.format(name=blocks.variable_for(block))}" if words else ""
    return Finding(
        rule="graph-stale-pointer",
        severity=Severity.WARNING,
        confidence=Confidence.LIKELY,
        title=f"Graph {use['graph']} was replayed after {naming.buffer(block)}, which it uses, was dropped",
        subject=_node_named(run, use),
        explanation=sentences(
            f"A graph keeps only addresses, and this one has buf {use['buffer']} as {_node_named(run, use)}.",
            blocks.recycling(run, block, heir) if heir else blocks.dropping(run, block),
            f"Then {failing.call_named(run, use['event'])} replayed the graph.",
            f"So it uses buf {use['heir']}, which is right only if the program counts on the address coming back."
            if heir
            else "It uses the old contents, until the memory is handed out again.",
        ),
        fix=f"Keep the {blocks.noun_for(block)} as long as the graph, and give it new values in place{refill}.",
        evidence=(
            Evidence("replayed", event=use["event"]),
            Evidence("the graph takes the pointer", event=use["since"]),
            *dangling.life_evidence(block["created"], block["destroyed"]),
            *failing.cited_events(f"its memory becomes buf {use['heir']}", heir.get("created")),
        ),
        count=use["repeats"],
        key=_node(use),
        processes=(use["process"],),
        event=use["event"],
        picture=MemoryPicture(use["address"], buffer=use["buffer"]),
    )


def _finding(run: Run, use: Row) -> Finding:
    process, buffer = use["process"], dangling.buffer_of(run, use)
    now = resolve(run, pl.DataFrame({"process": [process], "id": [use["event"]], "address": [use["address"]]}))
    heir = now["buffer"][0] if now["freed"][0] is None else None
    fault = None if heir else dangling.fault_after(run, use["event"], buffer)
    named = _node_named(run, use)
    is_proven = use["use"] == Use.SURE and not heir and surety(run, use)[0] is Confidence.PROVEN
    pointer = naming.pointer(run, process, use["address"], use["buffer"])
    is_open = any(one.call["id"] == use["event"] for one in open_calls(run))
    return Finding(
        rule="graph-stale-pointer",
        severity=Severity.WARNING if heir or (use["use"] == Use.POSSIBLE and not fault) else Severity.ERROR,
        confidence=Confidence.PROVEN if fault or is_proven else Confidence.LIKELY,
        title=f"Graph {use['graph']} was replayed after buf {use['buffer']}, which it uses, was freed",
        subject=named,
        explanation=sentences(
            f"A graph keeps the pointers that it was built with, and this one holds {pointer} as {named}.",
            dangling.life_of(run, buffer),
            f"Then {failing.call_named(run, use['event'])} replayed the graph.",
            first_witness(run, use) if use["use"] == Use.SURE else None,
            f"By then buf {heir} had the same address, so the graph uses that: right only by luck of the allocator."
            if heir
            else dangling.effect(fault, use["use"]),
            "That launch never returned, as when it crashes." if is_open else None,
        ),
        fix="Keep the buffer as long as the graph. After reallocating it, capture again or update the node.",
        evidence=(
            Evidence("replayed", event=use["event"]),
            Evidence("the graph takes the pointer", event=use["since"]),
            *dangling.life_evidence(buffer["created"], buffer["destroyed"]),
            *dangling.fault_evidence(fault),
        ),
        count=use["repeats"],
        key=_node(use),
        processes=(process,),
        event=use["event"],
        explains=dangling.fault_and_aftermath(run, fault) | (frozenset([use["event"]]) if is_open else frozenset()),
        picture=MemoryPicture(use["address"], buffer=use["buffer"]),
    )


RULE = Rule(
    id="graph-stale-pointer",
    summary="A graph was replayed after a buffer that it uses had been freed",
    doc="""\
A graph freezes its kernels' arguments and its copies' pointers. If a buffer is freed or reallocated afterwards, each
replay still uses the old address. The finding shows where the graph took the pointer, the free, and the replay. If a
new buffer has taken the same address it is a warning, since the program then works by luck.

It needs `AMD_LOG_LEVEL=5`. Before ROCm 6.2 it sees a kernel's pointer only if the graph ran once before the free.

A recording also shows [a tensor that was dropped](../python.md), as when a name is bound to a new input. That is a
warning. A temporary that was made during the capture counts only once its memory has an owner outside any capture.

It is silent after the node has been updated. In a log, it does not see the frees inside a caching allocator.
""",
    needs=coverage.EVERY_CALL,
    check=_check,
    rank=16,
)
