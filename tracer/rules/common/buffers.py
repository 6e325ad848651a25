"""A buffer, as findings look it up and describe it."""

from tracer import naming
from tracer.model.events import Row
from tracer.model.memory import allocations
from tracer.run import Run


def buffer_row(run: Run, process: int, buffer: int) -> Row:
    return allocations(run).filter(process=process, buffer=buffer).row(0, named=True)


def buffer_described(buffer: Row) -> str:
    """`buf 7 (4 KiB at 0x7f00…)`"""
    size = f"{naming.size(buffer['size_bytes'])} at " if buffer["size_bytes"] else ""
    return f"buf {buffer['buffer']} ({size}{naming.address(buffer['address'])})"
