"""What the rules about GEMM launches share: where a finding points, and what they could not check."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import asdict
from typing import TypeVar

import polars as pl

from hipscope.tracer.base.findings import Evidence, Status
from hipscope.tracer.model.calls.gaps import gaps
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.gemm.launch import Launch
from hipscope.tracer.model.gemm.launches import launches
from hipscope.tracer.model.gemm.requests import requests
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.memory import resolve
from hipscope.tracer.model.objects.work import dispatches
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.common.coverage import nothing_to_check
from hipscope.tracer.rules.rule import Lack, Remedy
from hipscope.tracer.tables.events import CALLS, KERNEL_ARGS
from hipscope.tracer.tables.gemm import BLAS_LINES, TENSILE_ARGS, TENSILE_DUMPS
from hipscope.tracer.tables.schema import Table

_MOST_FINDINGS = 20
UNSPLICED = "no lines are missing from the middle of this launch"
UPSTREAM_URL = "https://github.com/ROCm/rocm-libraries/pull/12797"
_Verdict = TypeVar("_Verdict")


def causes(
    cases: Iterable[tuple[Row, _Verdict]], key: Callable[[Row, _Verdict], Hashable]
) -> list[tuple[Row, _Verdict]]:
    """The first case of each process and key, with the `count` of them all."""
    found: dict[Hashable, tuple[Row, _Verdict]] = {}
    for row, verdict in cases:
        first, _ = found.setdefault((row["process"], key(row, verdict)), (row | {"count": 0}, verdict))
        first["count"] += row["count"]
    return list(found.values())


def bounded(cases: Iterable[tuple[Row, _Verdict]]) -> Iterator[tuple[Row, _Verdict]]:
    """The first few of each process, so that a job's later ranks are not crowded out."""
    seen: Counter[int] = Counter()
    for row, verdict in cases:
        seen[row["process"]] += 1
        if seen[row["process"]] <= _MOST_FINDINGS:
            yield row, verdict


def sightings(run: Run, decoded: Collection[int]) -> pl.DataFrame:
    """The rows of those distinct launches. A dump that is tied to no dispatch counts only if no dispatch shows it."""
    found = launches(run)
    kernels = pl.DataFrame({"decoded": list(decoded), "kernel": [found.decoded[i].name.text for i in decoded]})
    rows = found.rows.filter(pl.col("kind") != "node").join(kernels, on="decoded", maintain_order="left")
    is_sent = pl.col("kind") == "dispatch"
    return rows.filter(is_sent | ~is_sent.any().over("process", "kernel"))


def may_be_spliced(run: Run, row: Row) -> bool:
    """In a log with lines missing, one launch's start and another's end can read as one launch.

    There a launch needs a dump that agrees with it, or all its arguments in order and no dump to the contrary.
    """
    found = launches(run)
    if row["dump"] is not None:
        # Among mixed dumps, the kernel after one may be another thread's.
        mixed = run.recorded(TENSILE_DUMPS).filter("mixed", process=row["process"]).head(1).collect()
        return not (row["placed"] or found.decoded[row["decoded"]].fields or mixed.is_empty())
    if not (gaps(run)["process"] == row["process"]).any():
        return False
    name = found.decoded[row["decoded"]].name
    unpaired = found.rows.filter(kind="dump", process=row["process"])["decoded"].unique()
    if any(found.decoded[index].name == name for index in unpaired):
        return True
    arguments = _arguments(run, KERNEL_ARGS, row["launch"]).sort("line")
    if arguments.is_empty():
        return not name.is_legacy
    return arguments["position"].to_list() != list(range(len(arguments)))


def has_scattered_arguments(run: Run, row: Row) -> bool:
    """An argument takes one or two lines. More between two are another thread's, or what is left of another launch."""
    if row["dump"] is not None:
        return False
    lines = _arguments(run, KERNEL_ARGS, row["launch"])["line"]
    return bool((lines.sort().diff() > 2).any())


def _arguments(run: Run, table: Table, launch: int | None) -> pl.DataFrame:
    rows = run.recorded(table).select("launch", "position", "name", "source", "line")
    return (rows.clear() if launch is None else rows.filter(launch=launch)).collect()


def event_of(row: Row) -> int | None:
    event: int | None = row["id"] if row["kind"] == "dispatch" else row["call"]
    return event


def subject(run: Run, row: Row, launch: Launch) -> str:
    request = requests(run).by_launch.get(row["id"])
    known = (asdict(request.products[0]) if request else {}) | launch.fields
    sizes = [f"{size.upper()}={known[size]}" for size in "mnk" if size in known]
    sizes += [f"batch={known['batch']}"] if (known.get("batch") or 1) > 1 else []
    stream = "" if row["stream"] is None else naming.stream(run, row["process"], row["stream"])
    return "   ".join(filter(None, (naming.kernel(launch.name.text), " ".join(sizes), stream)))


def buffer_of(run: Run, row: Row, address: int) -> int | None:
    if not row["placed"]:
        return None
    asked = pl.DataFrame({"process": [row["process"]], "id": [row["id"]], "address": [address]})
    buffer: int | None = resolve(run, asked)["buffer"][0]
    return buffer


def pointer(run: Run, row: Row, address: int) -> str:
    return naming.pointer(run, row["process"], address, buffer_of(run, row, address))


def evidence(run: Run, row: Row, arguments: dict[str, str]) -> tuple[Evidence, ...]:
    """The launch, the arguments whose names match the keys of `arguments`, and the library call."""
    found = []
    if row["placed"]:
        found += [Evidence("the launch", event=row["call"])] if row["call"] is not None else []
        found.append(Evidence("its kernel", event=row["id"]))
    if row["dump"] is not None:
        dump = run.recorded(TENSILE_DUMPS).filter(id=row["dump"]).collect().row(0, named=True)
        if not row["placed"]:
            found.append(Evidence("the kernel", event=event_of(row), source=dump["source"], line=dump["line"]))
        if " x g(" in run.line(dump["source"], dump["line"] + 1):
            found.append(Evidence("its grid: g counts workgroups", source=dump["source"], line=dump["line"] + 1))
    table, key = (KERNEL_ARGS, row["launch"]) if row["dump"] is None else (TENSILE_ARGS, row["dump"])
    named = _arguments(run, table, key).drop_nulls(["name", "line"])
    for pattern, note in arguments.items():
        matching = named.filter(pl.col("name").str.contains(f"^(?:{pattern})$")).head(1)
        found += [Evidence(note, source=source, line=line) for source, line in matching.select("source", "line").rows()]
    if request := requests(run).by_launch.get(row["id"]):
        found.append(Evidence("the library call", event=request.call, source=request.source, line=request.line))
    return tuple(found)


def lacks(run: Run, unchecked: Collection[int], why: str, remedy: Remedy | None = None) -> Iterator[Lack]:
    """`unchecked` are the distinct launches that could not be checked in full. `why` fits after "3 launches"."""
    found = launches(run)
    if not found.decoded and dispatches(run).is_empty() and run.has(BLAS_LINES):
        yield Lack("The input shows no kernel launches.", Remedy.GEMM_LOG, Status.SKIPPED)
    elif unchecked and (count := len(sightings(run, unchecked))):
        total = len(sightings(run, range(len(found.decoded))))
        yield Lack(f"{count:,} of {total:,} Tensile launches {why}.", remedy)
    elif _has_hidden_kernels(run):
        yield Lack("The input does not name the kernels of some launches.", Remedy.GEMM_LOG)
    elif not found.decoded:
        yield nothing_to_check("The run launches no Tensile kernel.")


def _has_hidden_kernels(run: Run) -> bool:
    """Tensile launches through `hipExtModuleLaunchKernel`, and a graph may replay such a launch."""
    shown = dispatches(run)
    if shown["kernel"].has_nulls():
        return True
    if not run.has(CALLS):
        return False
    described = shown["call"].drop_nulls()
    if (found := launches(run)).decoded:
        described = pl.concat([described, found.rows["call"].drop_nulls()])
    succeeded = (pl.col("name") == "hipExtModuleLaunchKernel") & (pl.col("status") == "hipSuccess")
    hidden = run.recorded(CALLS).filter(succeeded, ~pl.col("id").is_in(described.implode()))
    return not hidden.select("id").head(1).collect().is_empty()
