"""The steps of a race between GPU work and the host's own code, or MPI."""

from typing import cast

import polars as pl

from hipscope.tracer.base.findings import Finding, MemoryPicture
from hipscope.tracer.export.reproducer import cpp
from hipscope.tracer.export.reproducer.program import Program, Work, fault_of
from hipscope.tracer.export.reproducer.refusal import Irreproducible
from hipscope.tracer.model.access.host import host_accesses
from hipscope.tracer.model.access.terms import Direction
from hipscope.tracer.model.calls.lookup import Row, first_row
from hipscope.tracer.model.objects import naming

_MOST_MPI_BYTES = 2**31 - 1


def host_race(program: Program, finding: Finding) -> str:
    picture = cast(MemoryPicture, finding.picture)
    access = _host_access(program, finding)
    work = program.work(finding.event or 0, picture.buffer)
    if access["name"]:
        return _with_mpi(program, finding, work, access)
    program.record_option = "--watch-host"
    program.perform(work)
    fix = _unawaited(program, finding, work)
    buffer = program.buffers.numbered(access["buffer"])
    byte = f"{buffer.name}[{picture.address - buffer.address}]"
    program.note(f"The host's code{naming.at(access['site'])}")
    program.add(f"{byte} = 1;" if access["direction"] == Direction.WRITE else f'std::printf("%d\\n", {byte});')
    return fix


def _host_access(program: Program, finding: Finding) -> Row:
    """The evidence cites an MPI call, or the line of the recording that tells of the host's own access."""
    place = cast(MemoryPicture, finding.picture)
    is_cited = pl.any_horizontal(
        pl.col("call") == item.event
        if item.event
        else (pl.col("source") == item.source) & (pl.col("line") == item.line)
        for item in finding.evidence
    )
    is_there = (place.address - pl.col("address")).is_between(0, "size_bytes", closed="left")
    if access := first_row(host_accesses(program.run).filter(is_cited, is_there, process=program.process)):
        return access
    raise Irreproducible("No access by the host was seen. Record the program with --watch-host.")


def _unawaited(program: Program, finding: Finding, work: Work) -> str:
    stream = program.stream(work.stream)
    program.note(fault_of(finding))
    program.add(f"if (fixed) {cpp.checked('hipStreamSynchronize', stream.name)}", stream.device)
    return f"It makes the host wait for {stream}."


def _with_mpi(program: Program, finding: Finding, work: Work, access: Row) -> str:
    """One rank sends the bytes to itself."""
    buffer, size_bytes = program.buffers.numbered(access["buffer"]), min(access["size_bytes"], _MOST_MPI_BYTES)
    own, other = ("Irecv", "Isend") if access["direction"] == Direction.WRITE else ("Isend", "Irecv")
    is_gpu_first = work.call["id"] < access["id"]
    if is_gpu_first and access["name"] in ("MPI_Send", "MPI_Recv"):
        own = access["name"].removeprefix("MPI_")
    program.headers.add("mpi.h")
    program.caveat = "One rank sends the bytes to itself. Add the -I and -L options of your MPI, if hipcc needs them."
    program.add(cpp.checked("MPI_Init", "&argc", "&argv"))
    program.add("MPI_Request requests[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};")
    program.note("In place of the other rank")
    program.add(_transfer(other, f"std::calloc({size_bytes}, 1)", size_bytes, "&requests[0]"))
    transfer = _transfer(own, buffer.at(access["address"]), size_bytes, "&requests[1]")
    wait = cpp.checked("MPI_Waitall", "2", "requests", "MPI_STATUSES_IGNORE")
    if is_gpu_first:
        program.perform(work)
        fix = _unawaited(program, finding, work)
        program.note(f"{access['name']}{naming.at(access['site'])}")
        program.add(transfer)
    else:
        program.note(f"{access['name']}{naming.at(access['site'])}")
        program.add(transfer)
        program.note(fault_of(finding))
        program.add(f"if (fixed) {wait}")
        program.perform(work)
        fix = f"It completes the transfer before {work.name}."
    program.add(wait)
    program.add(cpp.checked("MPI_Finalize"))
    return fix


def _transfer(function: str, pointer: str, size_bytes: int, request: str) -> str:
    last = {"Send": [], "Recv": ["MPI_STATUS_IGNORE"]}.get(function, [request])
    return cpp.checked(f"MPI_{function}", pointer, str(size_bytes), "MPI_BYTE", "0", "0", "MPI_COMM_SELF", *last)
