"""A launch that is about to be made, and the pointers among its arguments."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hipscope.tracer.agent.values.memory import Buffer, Memory
from hipscope.tracer.base.findings import Dim3
from hipscope.tracer.readers.recording.definitions import Kernel
from hipscope.tracer.rocm.code.kernel import KernelCode
from hipscope.tracer.rocm.elements import element_behind
from hipscope.tracer.rocm.kernel_names import readable
from hipscope.tracer.rocm.signatures import parameters

_POINTER_BYTES = 8


class Pointer(NamedTuple):
    position: int
    offset: int
    """Among the arguments."""
    address: int
    buffer: Buffer | None
    element: str | None
    is_const: bool

    @property
    def fields(self) -> str:
        return f" position={self.position} offset={self.offset}"


@dataclass(frozen=True)
class IntendedLaunch:
    kernel: Kernel
    arguments: bytes
    shape: tuple[Dim3, Dim3] | None = None
    """Its groups and block. None if they are unknown, or the last workgroups are smaller than the rest."""

    @cached_property
    def name(self) -> str:
        return readable(self.kernel.symbol)

    @cached_property
    def values(self) -> list[bytes]:
        return [self.arguments[one.offset : one.offset + one.size_bytes] for one in self.kernel.arguments]

    def pointers(self, memory: Memory, code: KernelCode | None) -> Iterator[Pointer]:
        """Those that are declared and not null, and any other word that points into a buffer."""
        for position, argument in enumerate(self.kernel.arguments):
            for inside in range(-argument.offset % _POINTER_BYTES, argument.size_bytes - 7, _POINTER_BYTES):
                address = int.from_bytes(self.values[position][inside : inside + _POINTER_BYTES], "little")
                buffer, offset = memory.at(address), argument.offset + inside
                if buffer or (address and argument.is_pointer):
                    types = self._types(position, offset, code)
                    element = next(filter(None, map(element_behind, types)), buffer.element if buffer else None)
                    yield Pointer(position, offset, address, buffer, element, self._is_const(position))

    def _is_const(self, position: int) -> bool:
        declared = parameters(self.name)
        return len(declared) == len(self.values) and declared[position].is_read_only

    def _types(self, position: int, offset: int, code: KernelCode | None) -> Iterator[str]:
        """By the signature, which has no aliases, and by the debug information."""
        if len(declared := parameters(self.name)) == len(self.values):
            yield declared[position].type
        if code:
            yield from (one.type for one in code.interface.explicit_arguments if one.offset == offset)
            yield from (one.type for one in [code.members.get(offset)] if one)
