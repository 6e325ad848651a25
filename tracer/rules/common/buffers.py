"""A buffer, as findings look it up and describe it."""

from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.run import Run


def buffer_row(run: Run, process: int, buffer: int) -> Row:
    return allocations(run).filter(process=process, buffer=buffer).row(0, named=True)


def buffer_named(run: Run, access: Row) -> str:
    """For a title. `access` is anything with `process` and `buffer`."""
    return naming.buffer(buffer_row(run, access["process"], access["buffer"]))


def buffer_described(buffer: Row) -> str:
    """`buf 7 (4 KiB at 0x7f00…)`"""
    size = f"{naming.size(buffer['size_bytes'])} at " if buffer["size_bytes"] else ""
    known_by = f"{tensor}, " if (tensor := naming.tensor(buffer)) else ""
    return f"buf {buffer['buffer']} ({known_by}{size}{naming.address(buffer['address'])})"
