"""The host, or MPI, uses memory that GPU work still has."""

from collections.abc import Iterator

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, MemoryPicture
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.access.code.kernels import is_from_binary
from hipscope.tracer.model.access.host import host_accesses
from hipscope.tracer.model.access.terms import DIRECTION_OF_MODE, verb
from hipscope.tracer.model.calls.lookup import Row, find_event
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.races.grading import Grade
from hipscope.tracer.model.races.host_conflicts import host_conflicts
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.code.kernel import Mode
from hipscope.tracer.rules.common import coverage
from hipscope.tracer.rules.common.host_coverage import host_lacks
from hipscope.tracer.rules.common.host_signs import sign_findings
from hipscope.tracer.rules.common.racing import ASSUMED_OF_KERNELS, VERDICT_OF_GRADE
from hipscope.tracer.rules.common.witnesses import SAME_BUILD, way_to
from hipscope.tracer.rules.rule import Results, Rule
from hipscope.tracer.tables.events import CALLS
from hipscope.tracer.tables.host import Way

_MOST_CAUSES = 20
_NO_POLL = "that the host did not wait by polling memory"
_NO_FLAG = "that the host does not poll a part of the copy to learn that it has arrived"
_VERBS = {Way.WRITES: "writes", Way.RECEIVES: "writes", Way.HAS_CHANGED: "changes"}


def _check(run: Run) -> Results:
    findings = [_finding(run, cause) for cause in _causes(run)]
    yield from findings or sign_findings(run, RULE.id)
    yield from host_lacks(run)


def _causes(run: Run) -> Iterator[Row]:
    """One wait for the latest work on a stream mends all that an access races with there."""
    if host_accesses(run).is_empty() or (pairs := host_conflicts(run).pairs).is_empty():
        return iter(())
    sites = run.recorded(CALLS).select(gpu_tick="id", gpu_site="site")
    latest = pairs.drop_nulls("grade").sort("grade", "gpu_tick").unique(["id", "gpu_stream"], keep="last")
    causes = (
        latest.lazy()
        .join(sites, on="gpu_tick", how="left")
        .sort(-pl.col("grade"), "id", "gpu_tick")
        .group_by("process", "gpu_name", "gpu_site", "name", maintain_order=True)
        .agg(pl.all().first(), count=pl.col("gpu_event").n_unique())
        .filter(pl.int_range(pl.len()).over("process") < _MOST_CAUSES)
    )
    return causes.collect().iter_rows(named=True)


def _finding(run: Run, pair: Row) -> Finding:
    gpu = {name.removeprefix("gpu_"): value for name, value in pair.items() if name.startswith("gpu_")}
    modes = [] if gpu["mode"] is None else [Mode(gpu["mode"])]
    gpu["direction"] = DIRECTION_OF_MODE[modes[0]] if modes else gpu["direction"]
    process, address, work = pair["process"], pair["met_at"], naming.kernel(gpu["name"])
    who, does = pair["name"] or "the host", _VERBS.get(pair["way"], "reads")
    stream = naming.stream(run, process, gpu["stream"])
    place = f"{naming.pointer(run, process, address, pair['buffer'])} ({naming.address(address)})"
    of_gpu, of_host = f"{work}{naming.at(gpu['site'])} on {stream}", f"{who}{naming.at(pair['site'])}"
    through = way_to(run, gpu, modes, address) if modes and pair["grade"] == Grade.PROVEN else ""
    if gpu["tick"] < pair["id"]:
        title = f"{who[0].upper()}{who[1:]} {does} buf {pair['buffer']} before it has waited for {work}"
        first, second = sentences(of_gpu, verb(gpu), place, through), f"{of_host} {does} it, without waiting for A"
        fix = f"Add {_wait_for(run, process, gpu['stream'])} between A and B, or wait for an event."
    else:
        ending = find_event(run, pair["completion"] or pair["call"])
        title = f"{work} {verb(gpu)} buf {pair['buffer']} before {who} has completed"
        until = f"{ending.get('name')}{naming.at(ending.get('site'))}"
        first = f"{of_host} {does} {place} until {until} returns"
        second = sentences(of_gpu, verb(gpu), "it before that", through)
        fix = f"Queue B only after {until} has returned."
    assumed = _assumptions(run, pair)
    severity, confidence = VERDICT_OF_GRADE[Grade(pair["grade"])]
    return Finding(
        rule=RULE.id,
        severity=severity,
        confidence=confidence if assumed else Confidence.PROVEN,
        title=title,
        subject=naming.stream(run, process, gpu["stream"], with_address=True),
        explanation=f"A: {first}.\nB: {second}.\n"
        + sentences(
            "MPI knows nothing of streams, even if it takes device pointers." if pair["name"] else "",
            "The result depends on which comes first.",
            f"This assumes {', and '.join(assumed)}." if assumed else "",
            "`hipscope record --watch-host` would name the line." if pair["way"] == Way.HAS_CHANGED else "",
        ),
        fix=fix,
        count=pair["count"],
        key=f"{work}{naming.at(gpu['site'])} / {who}",
        processes=(process,),
        event=gpu["event"],
        evidence=tuple(_evidence(pair, verb(gpu), does)),
        picture=MemoryPicture(address, pair["shared_bytes"], pair["buffer"]),
    )


def _wait_for(run: Run, process: int, stream: int) -> str:
    return f"hipStreamSynchronize({naming.stream(run, process, stream, with_article=False)})"


def _assumptions(run: Run, pair: Row) -> list[str]:
    assumed = [
        ASSUMED_OF_KERNELS.get(Grade(pair["grade"])),
        SAME_BUILD if is_from_binary(run, pair["gpu_launch"]) else None,
        _NO_POLL if pair["way"] == Way.HAS_CHANGED else None,
        _NO_FLAG if pair["way"] == Way.TESTS and not pair["gpu_is_kernel"] else None,
    ]
    return list(filter(None, assumed))


def _evidence(pair: Row, gpu_does: str, host_does: str) -> Iterator[Evidence]:
    gpu = gpu_does, (pair["gpu_event"],)
    host = host_does, (pair["call"],) if pair["name"] else (None, pair["source"], pair["line"])
    for letter, (does, where) in zip("AB", (gpu, host) if pair["gpu_tick"] < pair["id"] else (host, gpu), strict=True):
        yield Evidence(f"{letter} {does} it", *where)
    if pair["gpu_tick"] > pair["id"] and pair["completion"]:
        yield Evidence("the transfer is complete only now", pair["completion"])


RULE = Rule(
    id="host-race",
    rank=25,
    summary="The host or MPI uses memory that GPU work still has, one of them writing",
    doc="""
    A launch or an asynchronous copy returns before its work is done. Until the host has waited for that work, it must
    not read a download or what a kernel writes to managed or pinned memory, nor overwrite the source of an upload.
    The same holds for a buffer that it gives to MPI, which knows nothing of streams. And until a transfer has
    completed, no GPU work may be queued that writes what MPI sends, or touches what it receives.

    The rule looks for the missing wait, so it does not matter whether the GPU happened to be done in time.

    | Evidence | From | Reported as |
    |---|---|---|
    | An access by the host, with its line, to a byte of a copy or a kernel | `record --watch-host` | error, proven |
    | An MPI transfer has such a byte, between its start and its completion | `record` | error, proven |
    | One of 32 sampled words of an upload's pinned source changes before the wait | `record` | error, likely |
    | As the first two, but a kernel's bytes depend on data, or it has no code | the same | error or warning, likely |
    | A result in pinned or managed memory is first waited for by a free | any log | note, possible |
    | A download goes back to where it came from, with no wait between | any log | note, possible |

    The check is partial if pinned or managed memory was in flight and the host was not watched. It is silent, and
    says so, where a host function, a wait on memory or a kernel that polls could order the two.
    Polling a flag is a way to wait. [The host and MPI](../host-and-mpi.md) says how a poll is told, what is watched,
    and what that risks.
    """,
    needs=coverage.EVERY_CALL,
    check=_check,
)
