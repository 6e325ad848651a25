"""An allocator's blocks in findings, and fixes in the words of the framework that owns them."""

from typing import NamedTuple

from hipscope.tracer.model.calls.lookup import Row, find_event
from hipscope.tracer.model.calls.streams import StreamKind
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.objects.work import streams
from hipscope.tracer.model.run import Run
from hipscope.tracer.rules.common.buffers import buffer_described
from hipscope.tracer.rules.common.failing import call_place


class Words(NamedTuple):
    noun: str
    null_stream: str
    wait: str
    refill: str
    record_stream: str = ""


FRAMEWORKS = {
    "PyTorch": Words(
        "tensor",
        "torch.cuda.default_stream()",
        "{waiter}.wait_stream({waited})",
        "{name}.copy_(new)",
        "{name}.record_stream({stream})",
    ),
    "CuPy": Words("array", "cupy.cuda.Stream.null", "{waiter}.wait_event({waited}.record())", "{name}[...] = new"),
}


def is_block(buffer: Row) -> bool:
    return buffer["parent"] is not None


def allocator_of(block: Row) -> str:
    return str(block["allocator"] or "its allocator")


def noun_for(block: Row) -> str:
    words = FRAMEWORKS.get(block["allocator"])
    return words.noun if words else "block"


def variable_for(block: Row) -> str:
    """What stands for it in a line of code."""
    name = block["name"] or ""
    return name if name.replace(".", "_").isidentifier() else noun_for(block)


def where_dropped(run: Run, block: Row) -> str:
    """` at train.py:14`, or empty."""
    return call_place(run, find_event(run, block["destroyed"]))


def dropping(run: Run, block: Row) -> str:
    return f"{buffer_described(block)} was given back to {allocator_of(block)}{where_dropped(run, block)}."


def recycling(run: Run, old: Row, new: Row) -> str:
    return (
        f"The block was recycled: {dropping(run, old).removesuffix('.')}, which handed its memory out again as "
        f"{buffer_described(new)}."
    )


def stream_variable(run: Run, block: Row, stream: int) -> str:
    is_null = len(streams(run).filter(process=block["process"], stream=stream, kind=StreamKind.NULL))
    return FRAMEWORKS[block["allocator"]].null_stream if is_null else f"stream_{stream}"


def wait_in_python(run: Run, block: Row, waiter: int, waited: int) -> str:
    """`stream_2.wait_stream(stream_1)`. The block is one of `FRAMEWORKS`."""
    names = {"waiter": stream_variable(run, block, waiter), "waited": stream_variable(run, block, waited)}
    return FRAMEWORKS[block["allocator"]].wait.format_map(names)


def fix_for_early_drop(run: Run, block: Row, user: int, heirs_stream: int) -> str:
    """The stream `user` is not the one that the block was taken for."""
    dropped = f"before the {noun_for(block)} is dropped{where_dropped(run, block)}"
    keep = f"keep it until {naming.stream(run, block['process'], user)} has finished with it"
    if not (words := FRAMEWORKS.get(block["allocator"])):
        return f"Make {naming.stream(run, block['process'], heirs_stream)} wait {dropped}, or {keep}."
    wait = wait_in_python(run, block, heirs_stream, user)
    if not words.record_stream:
        return f"Call {wait} {dropped}, or {keep}."
    record = words.record_stream.format(name=variable_for(block), stream=stream_variable(run, block, user))
    return f"Call {record} {dropped}, or else {wait}."
