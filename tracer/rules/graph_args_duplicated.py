from collections.abc import Iterator
from typing import Any

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, GraphPicture, Reference, Severity
from hipscope.tracer.model.calls.processes import processes
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.graphs import graphs
from hipscope.tracer.model.objects.replay_arguments import (
    comparable_arguments,
    misreplayed_arguments,
    overwritten_replays,
)
from hipscope.tracer.model.objects.replays import replays
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.common import coverage
from hipscope.tracer.rules.rule import Lack, Remedy, Results, Rule
from hipscope.tracer.tables.events import CALLS, GRAPH_NODES

_AFFECTED = (5, 0, 0), (5, 2, 1)
_DEFECT = Reference(
    "HIP kept one argument buffer per kernel, which all of its graph nodes shared",
    "https://github.com/ROCm/hipamd/commit/44516e5e",
    affected="ROCm 5.0.0 to 5.2.1",
    fixed="ROCm 5.2.3 and 5.3.0",
)
_FIX = (
    "Upgrade to ROCm 5.2.3 or later. Until then, launch each graph before its kernel is captured or launched again, "
    "or give each node a kernel of its own, such as another template instance."
)
_FIXED = (5, 2, 2)
_MOST_SHOWN = 8
_MOST_PICTURED = 1000


def _check(run: Run) -> Results:
    if graphs(run).launches.is_empty():
        yield coverage.nothing_to_check("The run launches no graph.")
        return
    known = replays(run).filter(pl.col("intended").is_not_null(), ~pl.col("guessed"))
    unknown = replays(run).filter(pl.col("intended").is_null())
    yield from (*_proven(run, known), *_suspected(run, unknown))
    if any(processes(run)[process].releases.may_be_before(*_FIXED) for process in unknown["process"].unique()):
        yield Lack("A log does not show the arguments that graph nodes were meant to have.", Remedy.RECORDING)


def _proven(run: Run, known: pl.DataFrame) -> Iterator[Finding]:
    if known.is_empty():
        return
    wrong = misreplayed_arguments(run, known)
    for (process, kernel), own in wrong.partition_by("process", "kernel", as_dict=True).items():
        first = own.row(0, named=True)
        changes = "; ".join(map(_change, own.filter(id=first["id"]).head(_MOST_SHOWN).iter_rows(named=True)))
        replayed = known.filter(process=process, kernel=kernel)["id"]
        is_affected = processes(run)[process].releases.may_be_before(*_FIXED)
        yield Finding(
            rule=RULE.id,
            subject=_where_made(run, first["intended"]),
            severity=Severity.ERROR,
            confidence=Confidence.PROVEN,
            title=f"graph {first['graph']} replays {naming.kernel(kernel)} with arguments that it was not given",
            explanation=(
                f"{changes}. The node works on another launch's data and leaves its own output unwritten, although "
                "every call succeeds. The program is not at fault."
            ),
            fix=_FIX if is_affected else "Report this to the HIP runtime's maintainers, with the capture.",
            evidence=(
                Evidence("the replay", first["id"]),
                Evidence("the arguments that it was given", first["intended"]),
            ),
            count=own["id"].n_unique(),
            key=kernel,
            processes=(process,),
            event=first["id"],
            explains=frozenset(replayed),
            picture=GraphPicture(tuple(replayed.head(_MOST_PICTURED))),
            references=(_DEFECT,),
        )


def _where_made(run: Run, node: int) -> str:
    builder = run.recorded(GRAPH_NODES).filter(id=node).select(id="call")
    name, site = run.recorded(CALLS).join(builder, on="id").select("name", "site").collect().row(0)
    return f"the node of {name} at {site}" if site else ""


def _change(argument: dict[str, Any]) -> str:
    spell = naming.address if argument["is_pointer"] else str
    meant, replayed = spell(argument["meant"]), spell(argument["value"])
    if argument["shown"] == argument["data"]:
        meant, replayed = (f"the bytes {argument[name][:128]}" for name in ("meant_data", "data"))
    return f"Argument {argument['position']} was given as {meant} and replayed as {replayed}"


def _suspected(run: Run, unknown: pl.DataFrame) -> Iterator[Finding]:
    """On an affected release, a node is overwritten if its kernel is given arguments again before the replay."""
    affected = [number for number, process in processes(run).items() if process.releases.within(*_AFFECTED)]
    unknown = unknown.filter(pl.col("process").is_in(affected))
    if unknown.is_empty():
        return
    arguments = comparable_arguments(run, unknown).group_by("launch").agg(values=pl.col("value"))
    overwritten = overwritten_replays(run, unknown).join(arguments, on="launch")
    for (process, kernel), own in overwritten.partition_by("process", "kernel", as_dict=True).items():
        first = own.sort("id").row(0, named=True)
        same = unknown.filter(process=process, kernel=kernel).join(arguments, on="launch")
        same = same.filter(pl.col("values") == first["values"]).sort("id")
        nodes = same.select(pl.struct("graph", pl.int_range(pl.len()).over("call")).n_unique()).item()
        name = naming.kernel(kernel)
        yield Finding(
            rule=RULE.id,
            severity=Severity.WARNING,
            confidence=Confidence.LIKELY,
            title=f"{nodes} graph nodes replay {name} with the same arguments"
            if nodes > 1
            else f"graph {first['graph']} replays {name} with a later launch's arguments",
            subject=f"{kernel}   ROCm {processes(run)[process].releases}",
            explanation=(
                f"This runtime keeps one argument buffer per kernel. {name} was captured or launched again before "
                f"graph {first['graph']} ran, so its nodes all get the arguments given last, and the other outputs "
                "stay unwritten although every call succeeds. The log does not show arguments at capture, so this "
                "assumes that they were meant to differ. `hipscope record` can prove it."
            ),
            fix=_FIX,
            evidence=(
                *(
                    Evidence(f"graph {graph} replays it", event)
                    for event, graph in same.select("id", "graph").head(3).iter_rows()
                ),
                Evidence("the node is made", first["builder"]),
                Evidence("its arguments are overwritten", first["again"]),
            ),
            count=len(own),
            key=kernel,
            processes=(process,),
            event=first["id"],
            explains=frozenset(same["id"]),
            picture=GraphPicture(tuple(same["id"].head(_MOST_PICTURED))),
            references=(_DEFECT,),
        )


RULE = Rule(
    id="graph-args-duplicated",
    rank=14,
    summary="A graph replays a kernel with the arguments of another launch",
    doc="""
    ROCm 5.0.0 to 5.2.1 keep one argument buffer per kernel. Every graph node of a kernel is replayed with whatever
    arguments that kernel was given last, by any capture or launch. Grids stay right and every call succeeds.

    A recording has the arguments that each node was given, so a replay that differs is a proven error on any
    release, and equal arguments that were meant to be equal raise nothing.

    A log shows arguments only at replay. There it warns if the release is an affected one, which it tells from the
    runtime's source line numbers, and the kernel was captured or launched again before the replay. A program that
    gives its nodes equal arguments on purpose looks the same.
    """,
    needs=coverage.EVERY_CALL,
    check=_check,
)
