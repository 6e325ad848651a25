"""What the numbers in a recording stand for. A definition is its kind, its number and these fields, a line each.

thread, queue   the pthread_t; the address of the ring
function        name, domain, and the roles of its operands
text            a string that was an operand
kernel          the digest of its code, its symbol, and `OFFSET SIZE IS_POINTER NAME` for each argument
stack           the frame that is its site, then all its frames from the inside out
native          of a frame, its offset and its module
place           of a native frame, `FILE:LINE` and its function. The launcher adds it
python, package     the same of a frame of Python's, in the program or in an installed package
operator, backward  of a frame that a framework's hook adds, its name and its operands
operation       of a kernel, what a framework compiled it from
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

import polars as pl

from hipscope.tracer.rocm.kernel_names import readable
from hipscope.tracer.tables.events import STACKS, FrameKind


class Function(NamedTuple):
    name: str
    domain: str
    roles: list[str]


class Argument(NamedTuple):
    offset: int
    size_bytes: int
    is_pointer: bool
    name: str | None


class Kernel(NamedTuple):
    code: str | None
    symbol: str
    arguments: list[Argument]


class NativeFrame(NamedTuple):
    offset: int
    module: str


class _Frame(NamedTuple):
    kind: str = FrameKind.NATIVE
    place: str | None = None
    function: str | None = None
    operands: str | None = None


@dataclass
class Definitions:
    threads: dict[int, int] = field(default_factory=dict)
    queues: dict[int, int] = field(default_factory=dict)
    functions: dict[int, Function] = field(default_factory=dict)
    texts: dict[int, str] = field(default_factory=dict)
    kernels: dict[int, Kernel] = field(default_factory=dict)
    operations: dict[int, str] = field(default_factory=dict)
    native_frames: dict[int, NativeFrame] = field(default_factory=dict)
    _stacks: dict[int, list[int]] = field(default_factory=dict)
    _frames: dict[int, _Frame] = field(default_factory=dict)

    def add(self, definitions: Iterable[str]) -> None:
        for definition in definitions:
            with suppress(ValueError):  # what refers to it is then unknown
                kind, number, *fields = definition.split("\n")
                self._add(kind, _unsigned(number), fields)

    def _add(self, kind: str, number: int, fields: list[str]) -> None:
        match kind, fields:
            case "thread" | "queue", [address] if number < 1 << 16:
                (self.threads if kind == "thread" else self.queues)[number] = _unsigned(address, 63)
            case "function", [symbol, domain, roles]:
                self.functions[number] = Function(readable(symbol).partition("(")[0], domain, roles.split())
            case "text", [text]:
                self.texts[number] = text
            case "kernel", [code, symbol, *arguments] if number < 1 << 24:
                self.kernels[number] = Kernel(
                    code if code.strip("0") else None, symbol, list(map(_argument, arguments))
                )
            case "stack", [_, *_] if number < 1 << 32:
                self._stacks[number] = list(map(_unsigned, fields))
            case "native", [offset, module]:
                self.native_frames[number] = NativeFrame(_unsigned(offset), module)
            case "place" | "python" | "package", [place, function]:
                self._frames[number] = _Frame(FrameKind.NATIVE if kind == "place" else kind, place, function or None)
            case "operator" | "backward", [name, operands]:
                self._frames[number] = _Frame(kind, None, name, operands or None)
            case "operation", [text]:
                self.operations[number] = text

    def _place(self, frame: int) -> str | None:
        if place := self._frames.get(frame, _Frame()).place:
            return place
        native = self.native_frames.get(frame)
        return native and f"{PurePosixPath(native.module).name}+{native.offset:#x}"

    def sites(self) -> dict[int, str | None]:
        return {stack: self._place(site) for stack, (site, *_) in self._stacks.items()}

    def stacks(self) -> pl.DataFrame:
        rows = [
            self._frames.get(frame, _Frame())._asdict()
            | {"process": 0, "stack": stack, "depth": depth, "place": self._place(frame)}
            for stack, (_, *frames) in self._stacks.items()
            for depth, frame in enumerate(frames)
        ]
        return pl.DataFrame(rows, STACKS.recorded_schema)


def _unsigned(digits: str, bits: int = 64) -> int:
    if not 0 <= (number := int(digits)) < 1 << bits:
        raise ValueError(digits)
    return number


def _argument(line: str) -> Argument:
    offset, size, is_pointer, name = line.split(" ", 3)
    return Argument(_unsigned(offset, 16), _unsigned(size, 16), is_pointer == "1", name or None)


def looked_up(key: pl.Expr, values: dict[int, int] | dict[int, str | None], dtype: type[pl.DataType]) -> pl.Expr:
    keys = pl.Series(list(values), dtype=pl.Int64)
    return key.replace_strict(keys, pl.Series(list(values.values()), dtype=dtype), default=None, return_dtype=dtype)
