"""A buffer, as findings look it up and describe it."""

from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.run import Run


def buffer_row(run: Run, process: int, buffer: int) -> Row:
    return allocations(run).filter(process=process, buffer=buffer).row(0, named=True)


def buffer_described(buffer: Row) -> str:
    """`buf 7 (4 KiB at 0x7f00…)`"""
    size = f"{naming.size(buffer['size_bytes'])} at " if buffer["size_bytes"] else ""
    return f"buf {buffer['buffer']} ({size}{naming.address(buffer['address'])})"
