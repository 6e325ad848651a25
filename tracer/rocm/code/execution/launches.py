"""A launch, and some of its workgroups."""

import math
import struct
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from hipscope.tracer.base.findings import Dim3
from hipscope.tracer.rocm.code.execution.formulas import Numbers
from hipscope.tracer.rocm.code.kernel import KernelCode

PACKET_BYTES = 64


@dataclass(frozen=True)
class Launch:
    """Launches that are equal touch the same bytes."""

    arguments: bytes
    """The argument block, and after it the dispatch packet."""
    is_known: bytes
    """For each word of those."""
    groups: Dim3
    block: Dim3

    @property
    def group_count(self) -> int:
        return math.prod(self.groups)

    @property
    def thread_count(self) -> int:
        return self.group_count * math.prod(self.block)

    @cached_property
    def corners(self) -> Numbers:
        """Workgroups are rows of x, y and z."""
        return np.array(list(product(*(sorted({0, count - 1}) for count in self.groups))))

    @property
    def edges(self) -> Numbers:
        """Those along each axis, from the first."""
        return np.vstack(
            [np.outer(np.arange(count), step) for count, step in zip(self.groups, np.eye(3, dtype=int), strict=True)]
        )

    def numbered(self, numbers: range) -> Numbers:
        return np.stack(np.unravel_index(np.arange(numbers.start, numbers.stop), self.groups, order="F"), axis=1)


def launch_of(code: KernelCode, given: dict[int, bytes], groups: Dim3, block: Dim3) -> Launch:
    """`given` has each argument by position, or as much of it as is known. The runtime's follow from the grid."""
    interface = code.interface
    hidden: dict[str, int] = {}
    for axis, count, size in zip("xyz", groups, block, strict=True):
        hidden |= {f"hidden_block_count_{axis}": count, f"hidden_group_size_{axis}": size}
        hidden |= {f"hidden_remainder_{axis}": 0, f"hidden_global_offset_{axis}": 0}
    words = -(-interface.argument_bytes // 4)
    deciding = range(0, 4 * words, 4) if code.deciding_words is None else code.deciding_words
    block_bytes, is_known = bytearray(4 * words), bytearray(4 * word in deciding for word in range(words))
    values = [(one, given.get(position, b"")) for position, one in enumerate(interface.explicit_arguments)]
    for one in interface.arguments:
        if one.is_hidden:
            values.append((one, hidden[one.kind].to_bytes(8, "little") if one.kind in hidden else b""))
    for one, value in values:
        end = one.offset + min(len(value), one.size_bytes)
        block_bytes[one.offset : end] = value[: one.size_bytes]
        if end < one.end:
            is_known[end // 4 : -(-one.end // 4)] = bytes(-(-one.end // 4) - end // 4)
    kept = np.frombuffer(block_bytes, np.uint32) * np.frombuffer(is_known, np.uint8)
    packet = struct.pack(
        "<4x3H2x3I", *block, *(count * size % 2**32 for count, size in zip(groups, block, strict=True))
    )
    packet_is_known = (b"\0" + b"\1" * (len(packet) // 4 - 1)).ljust(PACKET_BYTES // 4, b"\0")
    return Launch(kept.tobytes() + packet.ljust(PACKET_BYTES, b"\0"), bytes(is_known) + packet_is_known, groups, block)


@dataclass(frozen=True, eq=False)
class Part:
    launch: Launch
    groups: Numbers
