"""An AMDGPU ELF image: its kernels, how each is started, and its bytes."""

import io
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import msgspec
from elftools.elf.elffile import ELFFile

from hipscope.tracer.rocm.code.files.damage import reading
from hipscope.tracer.rocm.code.kernel import MOST_ARGUMENT_BYTES, Argument, Given, Interface, UnreadableCode
from hipscope.tracer.rocm.code.targets import TARGETS

_METADATA_NOTE = 32
_EXECUTABLE, _WRITABLE = 1, 2
_MOST_SECTIONS = 4096
_DESCRIPTOR = struct.Struct("<16xq28xIHH")
# What the descriptor's bits ask for, in the order of the registers, with the number that each takes.
_USER_REGISTERS = ((Given.STACK_DESCRIPTOR, 4), (Given.PACKET, 2), (Given.QUEUE, 2), (Given.ARGUMENTS, 2))
_OTHER_USER_REGISTERS = ((None, 2), (None, 2), (None, 1))
_SYSTEM_REGISTERS = ((7, Given.GROUP_X), (8, Given.GROUP_Y), (9, Given.GROUP_Z), (10, None), (0, Given.STACK_OFFSET))
_PRELOAD_PROLOGUE_BYTES = 256
"""Firmware that preloads arguments jumps over the code that loads them for firmware that does not."""

_Bytes = Annotated[int, msgspec.Meta(ge=0, le=MOST_ARGUMENT_BYTES)]


class _ArgumentMetadata(msgspec.Struct, rename=".{}".format):
    offset: _Bytes
    size: _Bytes
    value_kind: str
    name: str = ""
    type_name: str = ""


class _KernelMetadata(msgspec.Struct, rename=".{}".format):
    symbol: str
    args: list[_ArgumentMetadata] = []
    group_segment_fixed_size: int = 0


class _Metadata(msgspec.Struct, rename="amdhsa.{}".format):
    kernels: list[_KernelMetadata] = []


@dataclass(frozen=True)
class _Segment:
    addresses: range
    offset: int
    flags: int


class CodeObject:
    def __init__(self, image: bytes) -> None:
        self.image = image
        with reading("its code object"):
            self.elf: Any = ELFFile(io.BytesIO(image))
            if max(self.elf.num_sections(), self.elf.num_segments()) > _MOST_SECTIONS:
                raise UnreadableCode("its code object has too many sections")
            self.target = TARGETS.get(self.elf["e_flags"] & 0xFF)
            """None if its code cannot be read."""

    @cached_property
    def _kernels(self) -> dict[str, _KernelMetadata]:
        """A linked file of assembly kernels has a note for each."""
        with reading("its metadata"):
            notes = [note for segment in self.elf.iter_segments("PT_NOTE") for note in segment.iter_notes()]
            packed = [note["n_descdata"] for note in notes if note["n_type"] == _METADATA_NOTE]
            found = [kernel for one in packed for kernel in msgspec.msgpack.decode(one, type=_Metadata).kernels]
        return {kernel.symbol.removesuffix(".kd"): kernel for kernel in found}

    @property
    def symbols(self) -> list[str]:
        return list(self._kernels)

    @property
    def compilers(self) -> list[str]:
        """As they name themselves. The device libraries may have been built by another than the kernels."""
        with reading("its code object"):
            section = self.elf.get_section_by_name(".comment")
            lines = section.data().decode(errors="replace").split("\0") if section else []
        return [line for line in lines if " version " in line]

    def arguments(self, symbol: str) -> tuple[Argument, ...]:
        described = self._described(symbol).args
        return tuple(Argument(one.offset, one.size, one.value_kind, one.name, one.type_name) for one in described)

    def shared_bytes(self, symbol: str) -> int:
        """What the kernel declares, to which a launch may add."""
        return self._described(symbol).group_segment_fixed_size

    def _described(self, symbol: str) -> _KernelMetadata:
        if symbol not in self._kernels:
            raise UnreadableCode("its code object does not describe it")
        return self._kernels[symbol]

    def interface(self, symbol: str) -> Interface:
        if self.target is None:
            raise UnreadableCode("its kind of GPU is not known")
        with reading("its descriptor"):
            at = self.exported[self._described(symbol).symbol].start
            entry_offset, resources, properties, preload = _DESCRIPTOR.unpack(self.read(at, _DESCRIPTOR.size))
        given, register = {}, 0
        for bit, (what, count) in enumerate(_USER_REGISTERS + _OTHER_USER_REGISTERS):
            if properties >> bit & 1:
                given[what], register = register, register + count
        preloaded = {register + index: 4 * ((preload >> 7) + index) for index in range(preload & 0x7F)}
        register = resources >> 1 & 0x1F
        for bit, what in _SYSTEM_REGISTERS:
            if resources >> bit & 1:
                given[what], register = register, register + 1
        return Interface(
            self.target,
            lanes=32 if properties >> 10 & 1 else 64,
            entry=at + entry_offset + _PRELOAD_PROLOGUE_BYTES * bool(preloaded),
            thread_axes=1 + (resources >> 11 & 3),
            arguments=self.arguments(symbol),
            given={what: register for what, register in given.items() if what},
            preloaded=preloaded,
        )

    @cached_property
    def exported(self) -> dict[str, range]:
        symbols = (symbol for table in self.elf.iter_sections("SHT_DYNSYM") for symbol in table.iter_symbols())
        return {one.name: range(one["st_value"], one["st_value"] + one["st_size"]) for one in symbols}

    @cached_property
    def _segments(self) -> list[_Segment]:
        with reading("its code object"):
            return [
                _Segment(
                    range(one["p_vaddr"], one["p_vaddr"] + min(one["p_filesz"], len(self.image))),
                    one["p_offset"],
                    one["p_flags"],
                )
                for one in self.elf.iter_segments("PT_LOAD")
            ]

    @cached_property
    def address_table(self) -> range:
        """Where the loader puts the addresses of global variables."""
        with reading("its code object"):
            table = self.elf.get_section_by_name(".got")
            return range(table["sh_addr"], table["sh_addr"] + table["sh_size"]) if table else range(0)

    def is_code(self, address: int) -> bool:
        return any(segment.flags & _EXECUTABLE and address in segment.addresses for segment in self._segments)

    def constant(self, address: int) -> int | None:
        """The word there, if nothing can change it. The host can write a `__constant__` variable by its name."""
        is_fixed = any(address in one.addresses and not one.flags & (_EXECUTABLE | _WRITABLE) for one in self._segments)
        if not is_fixed or address % 4 or any(address in variable for variable in self.exported.values()):
            return None
        return int.from_bytes(self.read(address, 4), "little")

    def read(self, address: int, most_bytes: int) -> bytes:
        for segment in self._segments:
            if address in segment.addresses:
                start = segment.offset + address - segment.addresses.start
                return self.image[start : start + min(most_bytes, segment.addresses.stop - address)]
        return b""
