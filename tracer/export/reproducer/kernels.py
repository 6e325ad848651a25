"""The kernels that a reproducer loads, and their launches."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from hipscope.tracer.base.findings import Dim3
from hipscope.tracer.export.reproducer import cpp
from hipscope.tracer.export.reproducer.arguments import Arguments
from hipscope.tracer.export.reproducer.buffers import Buffers
from hipscope.tracer.export.reproducer.refusal import RECORD_AGAIN, Irreproducible
from hipscope.tracer.model.access.code.indirect import indirect_launches
from hipscope.tracer.model.calls.lookup import Row, find_event
from hipscope.tracer.model.objects import naming
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.calls import ANY_ORDER_LAUNCH
from hipscope.tracer.rocm.code.files.code_objects import CodeObject
from hipscope.tracer.rocm.code.files.trimming import trimmed
from hipscope.tracer.rocm.signatures import bare_name
from hipscope.tracer.storage.code import unpacked_code
from hipscope.tracer.tables.events import DISPATCHES
from hipscope.tracer.tables.schema import BLOCK, GROUPS


@dataclass(frozen=True)
class Repair:
    """What the fix changes of a launch."""

    groups: Dim3 | None = None
    values: Mapping[int, int] = field(default_factory=dict)
    """By the offset of the argument."""
    has_own_code: bool = False


NO_REPAIR = Repair()


@dataclass
class _File:
    name: str
    code: CodeObject
    symbols: set[str] = field(default_factory=set)


class Kernels:
    def __init__(self, run: Run, buffers: Buffers) -> None:
        self._run, self._buffers = run, buffers
        self._files: dict[str, _File] = {}
        self._variables: dict[tuple[int | None, str], str] = {}
        """By device and the expression that loads it."""

    def files(self) -> dict[str, bytes]:
        return {file.name: trimmed(file.code, file.symbols) for file in self._files.values()}

    def compilers(self) -> list[str]:
        return list(dict.fromkeys(name for file in self._files.values() for name in file.code.compilers))

    def set_up(self) -> Iterator[tuple[int | None, str]]:
        return ((device, f"hipFunction_t {name} = {load};") for (device, load), name in self._variables.items())

    def launch(self, row: Row, given: int, stream: str, device: int | None, repair: Repair = NO_REPAIR) -> str:
        """`row` is a dispatch or a graph's node. Its pointers mean the buffers that they did at the event `given`."""
        symbol, file = (row["symbol"] or row["kernel"] or "").removesuffix(".kd"), self._file(row)
        self._require_ordinary(row)
        file.symbols.add(symbol)
        load = cpp.call("load", map(cpp.string, (file.name, symbol)))
        kernel = self._variables.setdefault((device, load), self._free_name(row["kernel"]))
        fixed_bytes = file.code.shared_bytes(symbol) if row["table"] == DISPATCHES.name else 0
        start = (
            cpp.switched(kernel, load if repair.has_own_code else None),
            cpp.switched(_dim3(*(row[axis] for axis in GROUPS)), repair.groups and _dim3(*repair.groups)),
            _dim3(*(row[axis] for axis in BLOCK)),
            str(max((row["shared_bytes"] or 0) - fixed_bytes, 0)),
            stream,
        )
        declared = [argument for argument in file.code.arguments(symbol) if not argument.is_hidden]
        arguments = Arguments(self._run, self._buffers, row, given).spelled(declared, repair.values)
        return f"{cpp.call('launch', (*start, *arguments))};"

    def _file(self, row: Row) -> _File:
        """Each process's copy of a code object has only the kernels that it launched."""
        if (digest := row["code"]) not in self._files:
            parts = [part for part in self._run.parts for _ in part.sources]
            if (packed := parts[row["source"]].code.get(digest)) is None:
                raise Irreproducible(f"The input lacks the code of {naming.kernel(row['kernel'])}. {RECORD_AGAIN}")
            self._files[digest] = _File(f"kernels-{len(self._files) + 1}.hsaco", CodeObject(unpacked_code(packed)))
        return self._files[digest]

    def _require_ordinary(self, row: Row) -> None:
        name, call = naming.kernel(row["kernel"]), find_event(self._run, row["call"])
        if row["id"] in indirect_launches(self._run)["launch"]:
            raise Irreproducible(f"{name} follows pointers that lie in device memory, which a capture does not hold.")
        is_any_order = (call.get("flags") or 0) & ANY_ORDER_LAUNCH
        if call.get("is_ragged") or is_any_order or "Cooperative" in call.get("name", ""):
            raise Irreproducible(f"{name} is launched cooperatively, out of order or with partial workgroups.")
        if None in (row[axis] for axis in (*GROUPS, *BLOCK)):
            raise Irreproducible(f"The capture lacks the grid of {name}.")

    def _free_name(self, kernel: str) -> str:
        """The word `kernel` keeps it apart from keywords, macros and the program's other names."""
        stem = cpp.identifier(bare_name(kernel)) or "a"
        stem = stem if "_kernel" in stem else f"{stem}_kernel"
        return f"{stem}{len(self._variables) + 1}" if stem in self._variables.values() else stem


def _dim3(x: int, y: int, z: int) -> str:
    return str(x) if y == z == 1 else f"dim3({x}, {y})" if z == 1 else f"dim3({x}, {y}, {z})"
