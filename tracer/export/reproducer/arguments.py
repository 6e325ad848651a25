"""The recorded arguments of one launch, as C++ values."""

import math
import struct
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from hipscope.tracer.export.reproducer import cpp
from hipscope.tracer.export.reproducer.buffers import Buffers
from hipscope.tracer.export.reproducer.refusal import Irreproducible
from hipscope.tracer.model.access.arguments import argument_accesses
from hipscope.tracer.model.access.code.kernels import code_of
from hipscope.tracer.model.access.terms import ACCESS
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.code.kernel import MOST_ARGUMENT_BYTES, Argument
from hipscope.tracer.rocm.kernels import Origin, classify
from hipscope.tracer.rocm.signatures import parameters
from hipscope.tracer.tables.events import KERNEL_ARGS

_LOWEST_POINTER = 1 << 32
_FLOATS = {("float", 4): ("<f4", "f"), ("double", 8): ("<f8", "")}


def _scalars_type(kernel: str, argument: Argument) -> str:
    """Tensile's kernels have no signature. The bytes are the same however they are spelled."""
    is_scalar = classify(kernel).origin is Origin.TENSILE and argument.name.lower().endswith(("alpha", "beta"))
    return "float" if is_scalar and not argument.is_pointer else ""


class Arguments:
    """Bytes that point into a live buffer are taken for a pointer, and so are those that the kernel uses as one."""

    def __init__(self, run: Run, buffers: Buffers, launch: Row, given: int) -> None:
        self._run, self._buffers, self._launch, self._given = run, buffers, launch, given
        used = argument_accesses(run).filter(~ACCESS.is_lookalike, pl.col("address") != 0, launch=launch["id"])
        self._used = set(used["address"])
        self._placed: set[int] = set()

    def spelled(self, declared: Sequence[Argument], fixed: Mapping[int, int]) -> list[str]:
        """`fixed` has the values that the fix gives, by offset."""
        kernel, block = naming.kernel(self._launch["kernel"]), self._block()
        if any(argument.offset >= len(block) for argument in declared if argument.size_bytes):
            raise Irreproducible(f"The capture lacks arguments of {kernel}.")
        code = code_of(self._run, self._launch["id"])
        names = {one.offset: one.name for one in (code.interface.explicit_arguments if code else declared)}
        types = [parameter.type for parameter in parameters(self._launch["kernel"])]
        if len(types) != len(declared):
            types = [""] * len(declared)
        spelled = []
        for argument, type in zip(declared, types, strict=True):
            data = block[argument.offset : argument.end].ljust(argument.size_bytes, b"\0")
            value = self._value(data, argument, type or _scalars_type(self._launch["kernel"], argument))
            spelled.append(cpp.labelled(names.get(argument.offset), cpp.switched(value, fixed.get(argument.offset))))
        for address in sorted(self._used - self._placed):
            raise Irreproducible(f"{kernel} uses {naming.address(address)}, and no allocation is seen to hold that.")
        return spelled

    def _block(self) -> bytes:
        """Where Tensile's dump has replaced the rows, they divide the bytes otherwise than the code object does."""
        rows = self._run.recorded(KERNEL_ARGS).filter(pl.col("offset").is_between(0, MOST_ARGUMENT_BYTES))
        rows = rows.filter(launch=self._launch["id"]).sort("offset").select("offset", "size_bytes", "value", "data")
        block = b""
        for offset, size_bytes, value, data in rows.collect().iter_rows():
            own = bytes.fromhex(data) if data else struct.pack("<q", value or 0)[:size_bytes]
            block = block[:offset].ljust(offset, b"\0") + own
        return block

    def _value(self, data: bytes, argument: Argument, type: str) -> str:
        if len(data) > 8:
            return self._struct(data)
        number = int.from_bytes(data, "little", signed=len(data) >= 4)
        if pointer := self._pointer(number):
            return pointer
        if argument.is_pointer and not number:
            return "nullptr"
        dtype, suffix = _FLOATS.get((type, len(data)), (None, ""))
        if dtype and math.isfinite(real := np.frombuffer(data, dtype)[0]):
            return f"{real!s}{suffix}"
        digits = str(number) if abs(number) < _LOWEST_POINTER else naming.address(number)
        return f"{digits}L" if len(data) > 4 else digits

    def _struct(self, data: bytes) -> str:
        padded = data + bytes(-len(data) % 8)
        words = [word for (word,) in struct.iter_unpack("<q", padded)]
        while words and not words[-1]:
            words.pop()
        return f"Struct<{len(padded) // 8}>{{{', '.join(map(self._word, words))}}}"

    def _word(self, word: int) -> str:
        if pointer := self._pointer(word):
            return f"uint64_t({pointer})"
        return str(word) if 0 <= word < _LOWEST_POINTER else naming.address(word)

    def _pointer(self, address: int) -> str | None:
        if address < _LOWEST_POINTER:
            return None
        if buffer := self._buffers.holding(address, self._given, even_if_freed=address in self._used):
            self._placed.add(address)
        return buffer.at(address) if buffer else None
