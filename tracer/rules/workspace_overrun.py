"""A split-K kernel that writes beyond the workspace that it was given."""

from dataclasses import dataclass, replace

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, MemoryPicture, Reference, Severity
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.gemm.bench import reproducer
from hipscope.tracer.model.gemm.launch import Launch, Sums
from hipscope.tracer.model.gemm.launches import launches
from hipscope.tracer.model.gemm.requests import workspace_offers
from hipscope.tracer.model.gemm.workspace import Extent, extent
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.memory import allocations, resolve
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.tensile.names import KernelRole
from hipscope.tracer.rules.common import gemm_findings as shared
from hipscope.tracer.rules.rule import Remedy, Results, Rule
from hipscope.tracer.tables.events import CALLS
from hipscope.tracer.tables.shows import Shows

_DOC = """\
Finds a split-K GEMM kernel whose partial sums reach past the end of its workspace, or overwrite each other.

Nothing need fault: the sums land in whatever lies behind the workspace, and the damage shows elsewhere. hipBLASLt's
hand-written `CustomGSUs_` kernels do this when C or D is padded, since they address the workspace with those strides
while the library sizes it for packed matrices.

It needs the kernel's arguments (`TENSILE_DB=0x40`, or the HIP log) and the end of the workspace. That is the size
which the caller offered (`HIPBLASLT_LOG_LEVEL=2`, or `hipscope record`), or else the end of the allocation in the HIP
log. Only the offered size shows an overrun inside a larger allocation, such as a framework's pool.

Stream-K and grouped kernels are not checked, and make the check partial.
"""
_UPSTREAM = Reference(
    "hipBLASLt's hand-written split-K kernels overrun their workspace when C or D is padded",
    shared.UPSTREAM_URL,
    affected="hipBLASLt from rocm-libraries#1416 on; seen in the launches of ROCm 7.1.1 and 7.2.4",
    fixed="no fix is known: rocm-libraries#12797 reports it and leaves it",
)
_ARGUMENTS = {
    "ws_d|AddressD|D": "the workspace",
    "strideC1|StrideC0|strideC0": "ldc",
    "strideD1|StrideD0|strideD0": "ldd",
    "internalArgs|TensileInternalArg0|kernel info0?": "the split-K factor",
}


@dataclass(frozen=True)
class _Verdict:
    severity: Severity
    confidence: Confidence
    allowed_bytes: int | None
    """None if it stays within the workspace, and only its slices overlap."""
    limit: str = ""


def _check(run: Run) -> Results:
    decoded = launches(run).decoded
    extents = {index: reach for index, launch in enumerate(decoded) if (reach := extent(launch))}
    unchecked = {index for index, launch in enumerate(decoded) if index not in extents and _may_use_workspace(launch)}
    cases = []
    for row in _with_limits(run, list(extents)):
        reach = extents[row["decoded"]]
        verdict = _judge(row, reach)
        is_settled = row["offered"] is not None or (verdict and verdict.severity is Severity.ERROR)
        if not is_settled and (row["room"] is None or _exceeds_request(reach)):
            unchecked.add(row["decoded"])
        if verdict:
            cases.append((row, verdict))
    causes = shared.causes(cases, lambda row, verdict: (_key(decoded[row["decoded"]]), verdict.severity))
    worst = shared.bounded(sorted(causes, key=lambda case: -case[1].severity.weight))
    yield from (_finding(run, row, extents[row["decoded"]], verdict) for row, verdict in worst)
    if unchecked and all(decoded[index].has_free_grid or decoded[index].is_grouped for index in unchecked):
        yield from shared.lacks(run, unchecked, "are stream-K or grouped, whose workspace use is not modelled")
    else:
        yield from shared.lacks(run, unchecked, "do not show their workspace or where it ends", Remedy.GEMM_LOG)


def _key(launch: Launch) -> str:
    return naming.kernel(launch.name.text)


def _may_use_workspace(launch: Launch) -> bool:
    is_direct = launch.sums is Sums.UNSPLIT or (launch.sums is Sums.ATOMIC and not launch.reduction)
    return launch.name.role is KernelRole.MAIN and not is_direct


def _exceeds_request(reach: Extent) -> bool:
    return reach.requested_bytes is not None and reach.size_bytes > reach.requested_bytes


def _with_limits(run: Run, indices: list[int]) -> list[Row]:
    """Each distinct launch with the bytes `offered` to it, and the `room` up to the end of its allocation."""
    if not indices:
        return []
    decoded, offered = launches(run).decoded, workspace_offers(run)
    rows = shared.sightings(run, indices)
    addresses = [decoded[index].partials for index in rows["decoded"]]
    offers = [
        product.workspace_bytes if product and product.workspace == address else None
        for product, address in zip(map(offered.get, rows["id"]), addresses, strict=True)
    ]
    rows = rows.with_columns(address=pl.Series(addresses, dtype=pl.Int64), offered=pl.Series(offers, dtype=pl.Int64))
    buffers = allocations(run).lazy().select("process", "buffer", "limit", allocated="created")
    calls = run.recorded(CALLS)
    offering = calls.filter(pl.col("domain") != "hip").select(parent="id", address="dst", recorded="size_bytes")
    is_live = pl.col("placed") & pl.col("freed").is_null()
    return (
        rows.with_columns(resolve(run, rows))
        .lazy()
        .join(buffers, on=["process", "buffer"], how="left")
        .join(calls.select("parent", call="id").drop_nulls(), on="call", how="left")
        .join(offering, on=["parent", "address"], how="left")
        .with_columns(
            offered=pl.coalesce("offered", "recorded"),
            room=pl.when(is_live).then(pl.col("limit") - pl.col("address")),
        )
        .sort("id")
        .group_by("process", "decoded", "offered", "room", maintain_order=True)
        .agg(pl.all().first(), count=pl.len())
        .collect()
        .to_dicts()
    )


def _judge(row: Row, reach: Extent) -> _Verdict | None:
    offered, room = row["offered"], row["room"]
    if row["address"] == 0:
        return _Verdict(Severity.ERROR, Confidence.PROVEN, 0, "The workspace pointer is null")
    if offered is not None and reach.size_bytes > offered:
        return _Verdict(Severity.ERROR, Confidence.PROVEN, offered, f"The caller offered {offered:,} bytes")
    if room is not None and reach.size_bytes > room:
        limit = f"Its allocation ends after {room:,} bytes"
        if row["allocated"] is not None:
            return _Verdict(Severity.ERROR, Confidence.PROVEN, room, limit)
        if offered is None:  # virtual memory is mapped in pieces, and the runtime prints only the piece
            return _Verdict(Severity.WARNING, Confidence.LIKELY, room, f"{limit}, unless more is mapped behind it")
    if reach.slices_overlap:
        return _Verdict(Severity.WARNING, Confidence.LIKELY, None)
    if offered is None and _exceeds_request(reach):
        limit = (
            f"The input does not show how much the caller offered; hipBLASLt asks for {reach.requested_bytes:,} bytes"
        )
        return _Verdict(Severity.NOTE, Confidence.POSSIBLE, reach.requested_bytes, limit)
    return None


def _finding(run: Run, row: Row, reach: Extent, verdict: _Verdict) -> Finding:
    launch = launches(run).decoded[row["decoded"]]
    buffer = row["buffer"] if row["placed"] else None
    workspace = naming.pointer(run, row["process"], row["address"], buffer)
    sentences = [f"{reach.reason}, so it writes up to {reach.size_bytes:,} bytes into the workspace ({workspace})."]
    title = "split-K slices overwrite each other in the workspace"
    if verdict.allowed_bytes is not None:
        over_bytes = reach.size_bytes - verdict.allowed_bytes
        verb = "may write" if verdict.confidence is Confidence.POSSIBLE else "writes"
        title = f"split-K kernel {verb} {over_bytes:,} bytes past its {naming.size(verdict.allowed_bytes)} workspace"
        sentences.append(f"{verdict.limit}. What lies behind that is overwritten, or the GPU faults.")
        sentences += _victims(launch, row["address"] + verdict.allowed_bytes, row["address"] + reach.size_bytes)
    if reach.slices_overlap:
        sentences.append("Each slice reaches into the next, so D is wrong however large the workspace is.")
    if shared.may_be_spliced(run, row):
        verdict = replace(verdict, severity=Severity.NOTE, confidence=Confidence.POSSIBLE)
        sentences.append(f"This assumes that {shared.UNSPLICED}.")
    evidence = shared.evidence(run, row, _ARGUMENTS)
    if buffer is not None and row["allocated"] is not None:
        evidence += (Evidence("the workspace's allocation", event=row["allocated"]),)
    is_upstream = _exceeds_request(reach) or reach.slices_overlap
    return Finding(
        rule=RULE.id,
        severity=verdict.severity,
        confidence=verdict.confidence,
        title=title,
        subject=shared.subject(run, row, launch),
        explanation=" ".join(sentences),
        fix=_fix(reach, is_upstream),
        evidence=evidence,
        count=row["count"],
        key=_key(launch),
        processes=(row["process"],),
        event=shared.event_of(row),
        picture=MemoryPicture(row["address"], reach.size_bytes, buffer, verdict.allowed_bytes),
        references=(_UPSTREAM,) if is_upstream else (),
        reproduce=reproducer(run, row["id"]),
    )


def _victims(launch: Launch, start: int, end: int) -> list[str]:
    names = {"a": "A", "b": "B", "c": "C", "output": "D", "bias": "the bias", "synchronizer": "the Synchronizer"}
    hit = [name for field, name in names.items() if start <= launch.fields.get(field, 0) < end]
    return [f"That range holds the start of {' and '.join(hit)}."] if hit else []


def _fix(reach: Extent, is_upstream: bool) -> str:
    if not is_upstream:
        return "Allocate the workspace size that the library reports for this solution, and pass its true size."
    larger = "" if reach.slices_overlap else f"offer a workspace of {reach.size_bytes:,} bytes or more, or "
    return f"Either {larger}pack C and D (ldc = ldd = M, no gap between batches), or choose another solution."


RULE = Rule(
    id="workspace-overrun",
    summary="A split-K GEMM kernel writes past the end of its workspace",
    doc=_DOC,
    needs=Shows.KERNELS,
    check=_check,
    rank=12,
)
