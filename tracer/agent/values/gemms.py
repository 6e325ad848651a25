"""The ranges of a Tensile kernel, from its sizes."""

from collections.abc import Iterator

from hipscope.tracer.agent.values.launches import IntendedLaunch
from hipscope.tracer.agent.values.memory import Buffer, Memory, repeated
from hipscope.tracer.agent.values.ranges import Range, Work
from hipscope.tracer.model.gemm.launch import Launch, Sums
from hipscope.tracer.model.gemm.operands import Operand, operands
from hipscope.tracer.rocm.code.spans import Strided
from hipscope.tracer.rocm.elements import POINTER, element_named
from hipscope.tracer.rocm.tensile.arguments import Arguments, decode
from hipscope.tracer.rocm.tensile.names import KernelRole, kernel_name
from hipscope.tracer.tables.values import Outcome, RangeBasis, Use

_MOST_LAYERS = 16


def gemm_work(intended: IntendedLaunch, memory: Memory) -> Work | None:
    """None for a helper kernel, and if its arguments are not understood."""
    name, values = kernel_name(intended.name), intended.values
    arguments = Arguments(
        range(len(values)),
        [one.name or "" for one in intended.kernel.arguments],
        [int.from_bytes(one[:8], "little", signed=len(one) >= 8) for one in values],
        [one.hex() if len(one) > 8 else None for one in values],
    )
    groups, block = intended.shape or (None, (None,))
    launch = Launch(name, groups, block[0], decode(name, arguments, dumped=False))
    if name.role is not KernelRole.MAIN or not (found := operands(launch)):
        return None
    buffers = [memory.at(one.address) for one in found]
    is_whole = all(buffers) and not (launch.has_pointer_arrays or launch.is_grouped)
    ranges = [each for one, buffer in zip(found, buffers, strict=True) if buffer for each in _of(launch, one, buffer)]
    return Work(Outcome.WHOLE if is_whole else Outcome.PARTIAL, ranges)


def _of(launch: Launch, operand: Operand, buffer: Buffer) -> Iterator[Range]:
    use = Use.WRITE if operand.is_written else Use.READ
    is_sure = not operand.is_written or launch.sums is Sums.UNSPLIT
    blank = Range(Strided(0, 0), use, RangeBasis.GEMM, is_sure, _element(launch, operand), f" role={operand.role}")
    ranges = [blank._replace(place=place) for place in _places(operand)]
    if ranges and all(one.end <= buffer.end for one in ranges):
        yield from ranges
    else:
        yield blank._replace(
            place=Strided(buffer.start, buffer.end - buffer.start), basis=RangeBasis.BUFFER, is_sure=False
        )


def _places(operand: Operand) -> list[Strided]:
    if not (operand.size_bytes and operand.rows and operand.layers):
        return []
    rows, stride_bytes, layer_bytes = operand.rows, operand.stride_bytes or 0, operand.layer_bytes or 0
    if rows == 1 or layer_bytes == rows * stride_bytes:
        return [repeated(operand.address, operand.size_bytes, rows * operand.layers, layer_bytes // rows)]
    starts = [
        operand.address + layer * layer_bytes for layer in range(operand.layers * (operand.layers <= _MOST_LAYERS))
    ]
    return [repeated(start, operand.size_bytes, rows, stride_bytes) for start in starts]


def _element(launch: Launch, operand: Operand) -> str | None:
    """What is called D may be a workspace of wider sums, which only the next kernel would show."""
    types = launch.name.types
    if launch.has_pointer_arrays and operand.role in "ABCD":
        return POINTER
    if not types or (operand.role == "D" and types.d != types.compute and launch.sums in (Sums.ATOMIC, Sums.UNKNOWN)):
        return None
    name = {"A": types.a, "B": types.b, "C": types.d, "D": types.d}.get(operand.role)
    return element_named(name) if name else None
