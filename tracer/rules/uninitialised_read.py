"""A kernel reads bytes that nothing can have written."""

from typing import TYPE_CHECKING

import polars as pl

from hipscope.tracer.base.findings import Confidence, Evidence, Finding, MemoryPicture, Severity, Status
from hipscope.tracer.base.prose import sentences
from hipscope.tracer.model.access.terms import ACCESS, BUFFER, Basis
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.calls.processes import process_row
from hipscope.tracer.model.misuse.histories import histories
from hipscope.tracer.model.misuse.results import reaches_host
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.kernels import is_origin
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.kernels import Origin
from hipscope.tracer.rules.common import blocks, coverage, dangling, failing
from hipscope.tracer.rules.common.buffers import buffer_described, buffer_named, buffer_row
from hipscope.tracer.rules.common.code_coverage import has_code, kernels_named, lacks_of_code
from hipscope.tracer.rules.common.witnesses import argument_named, bytes_named, surety, witnessed
from hipscope.tracer.rules.rule import Lack, Results, Rule

if TYPE_CHECKING:
    from hipscope.tracer.model.misuse.unwritten import UnwrittenRead

_EFFECT = "New device memory holds what was there before. That is often zeros, so the fault may show only later."
_ASSUMED = (
    "This assumes that the values are used, and that neither the host nor another device writes the buffer directly."
)
_FIX = "Write all of it first. The sizes of hipMemcpy and hipMemset are in bytes, not elements."
_FIX_TENSOR = "Write all of it first, or make it with zeros() in place of empty()."
_IN_A_JOB = "The process is a rank of a job, so a message may have been received there."


def _check(run: Run) -> Results:
    yield from (_of_pointer(run, access) for access in _untouched(run))
    yield from lacks_of_code(run, Status.PARTIAL)
    if has_code(run):
        from hipscope.tracer.model.misuse.unwritten import unwritten_reads

        result = unwritten_reads(run)
        yield from (_of_bytes(run, one) for one in result.found)
        if result.undecided:
            yield Lack(f"Not all that {kernels_named(result.undecided)} read, or that was written before, is known.")


def _untouched(run: Run) -> list[Row]:
    """Without code: a const pointer of the program's own kernel, into a buffer that nothing else has been given."""
    is_first = (pl.col("event") == pl.col("event").first()).over(BUFFER)
    firsts = histories(run).filter(is_first).filter(ACCESS.reads.all().over(BUFFER))
    guessed = firsts.filter(is_origin(Origin.PROGRAM), ~pl.col("is_open"), basis=Basis.GUESS)
    found = dangling.first_of_each(guessed, "name", "position")
    return [access for access in found if reaches_host(run, access["process"], access["event"])]


def _of_pointer(run: Run, access: Row) -> Finding:
    kernel = naming.kernel_in(run, access["name"])
    said = "Nothing has touched it. Without the kernel's code, it is a guess that it reads through that const pointer."
    return _finding(
        run, access, Severity.WARNING, f"{kernel} is given {buffer_named(run, access)}, which nothing has written", said
    )


def _of_bytes(run: Run, read: "UnwrittenRead") -> Finding:
    from hipscope.tracer.model.misuse.unwritten import READING, Share

    access, write = read.access, read.last_write
    confidence, assumption = surety(run, access)
    severities = {Share.BLIND: Severity.WARNING, Share.SMALL: Severity.WARNING, Share.PADDING: Severity.NOTE}
    unwritten = "part" if read.share is Share.BLIND else bytes_named(access, read.spans.first, read.spans.end)
    said = sentences(
        f"It reads {unwritten} of it, which no copy, fill or kernel can have written.",
        "The data decide which part."
        if read.share is Share.BLIND
        else witnessed(run, access, READING, read.spans.first),
        f"The last write to the buffer was by {naming.kernel_in(run, write['name'])}{_size(write)}." if write else None,
        "So small a part may be padding, whose results are not used." if read.share is Share.PADDING else None,
        assumption,
    )
    kernel = naming.kernel_in(run, access["name"])
    title = f"{kernel} reads {unwritten} of {buffer_named(run, access)}, which nothing has written"
    severity = severities.get(read.share, Severity.ERROR if confidence is Confidence.PROVEN else Severity.WARNING)
    if read.share in (Share.ALL, Share.BLIND) and not reaches_host(run, access["process"], access["event"]):
        severity, said = Severity.NOTE, sentences(said, "No result of it is copied to the host, as in a benchmark.")
    return _finding(run, access, severity, title, said, write, range(read.spans.first, read.spans.end))


def _size(write: Row) -> str:
    return f", of {naming.size(write['size_bytes'])}" if write["rows"] == 1 else ""


def _finding(
    run: Run,
    access: Row,
    severity: Severity,
    title: str,
    said: str,
    write: Row | None = None,
    place: range | None = None,
) -> Finding:
    kernel, buffer = naming.kernel_in(run, access["name"]), buffer_row(run, access["process"], access["buffer"])
    through = access["role"] or argument_named(run, access)
    is_rank = process_row(run, access["process"])["rank"] is not None
    severity = Severity.NOTE if is_rank else severity
    return Finding(
        rule=RULE.id,
        severity=severity,
        confidence=Confidence.POSSIBLE if severity is Severity.NOTE else Confidence.LIKELY,
        title=title,
        subject=f"{through}   {naming.stream(run, access['process'], access['stream'])}",
        explanation=sentences(
            f"{failing.call_named(run, access['tick'])} gave {buffer_described(buffer)} to {kernel} as {through}.",
            said,
            _EFFECT,
            _IN_A_JOB if is_rank else _ASSUMED,
        ),
        fix=_FIX_TENSOR if buffer["allocator"] in blocks.FRAMEWORKS else _FIX,
        evidence=(
            Evidence("the launch", event=access["event"]),
            *failing.cited_events("the last write", write["event"] if write else None),
            *failing.cited_events("the buffer is allocated", buffer["created"]),
        ),
        count=access.get("repeats", 1),
        key=f"{naming.kernel(access['name'])} {access['position']}",
        processes=(access["process"],),
        event=access["event"],
        picture=MemoryPicture(place.start, len(place), access["buffer"])
        if place
        else MemoryPicture(access["address"], buffer=access["buffer"]),
    )


RULE = Rule(
    id="uninitialised-read",
    summary="A kernel reads device memory that nothing has written",
    doc="""\
`hipMalloc` does not clear memory, although a new process often finds zeros there. This rule finds an input that was
never uploaded, a sum or a counter that was never cleared, a copy or fill whose size was a count of elements, and a
reduction over slices that no kernel wrote.

| Evidence | Reported as |
|---|---|
| A quarter or more of what its [code](../kernel-code.md) surely reads is unwritten | error; from a log, warning |
| Fewer, at either end; or the data decide where, as in a histogram, and nothing has written the buffer | warning |
| No more than one workgroup reads, which may be padding | note |
| With no code: a const pointer into a buffer that nothing has been given | warning |

It is silent for gaps among written bytes, for pinned and managed memory, and once something may have written the
buffer unseen: a kernel that loads pointers from memory, another process, or the host, if the memory is fine-grained
or an integrated GPU's. In a rank of a job, where a message may have filled the buffer, a finding is a note.
""",
    needs=coverage.EVERY_ARGUMENT,
    check=_check,
    rank=30,
)
