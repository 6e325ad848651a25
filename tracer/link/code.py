"""Finds the machine code of the launched kernels, in a recording's code objects or in the program's files."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import polars as pl

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.rocm.code.extraction import Extractor
from hipscope.tracer.rocm.code.files.bundles import code_objects
from hipscope.tracer.rocm.code.files.code_objects import CodeObject
from hipscope.tracer.rocm.code.files.debug_info import Allowance
from hipscope.tracer.rocm.code.files.disassembler import Disassembler, NoDisassembler
from hipscope.tracer.rocm.code.files.trimming import trimmed
from hipscope.tracer.rocm.code.kernel import KernelCode, UnreadableCode
from hipscope.tracer.rocm.code.saving import saved
from hipscope.tracer.rocm.code.targets import runs_on
from hipscope.tracer.rocm.kernel_names import readable
from hipscope.tracer.rocm.kernels import Origin, classify
from hipscope.tracer.storage.code import packed_code, stored_bytes, unpacked_code
from hipscope.tracer.storage.part import Part
from hipscope.tracer.tables.events import DISPATCHES, GRAPH_NODES, KERNEL_CODE

Found = KernelCode | UnreadableCode
_NAMESAKES = "several kernels in the binary have its name"


class CodeReader:
    """The ranks of a job launch the same kernels, so it reads each once."""

    def __init__(self, rocm_folders: Sequence[Path] = ()) -> None:
        self._disassembler = Disassembler(rocm_folders)
        self._known: dict[tuple[str, str], Found] = {}
        self._allowance = Allowance()

    def close(self) -> None:
        self._disassembler.close()

    def launched(self, part: Part) -> Iterator[tuple[str, str, Found]]:
        """The digest and the name of each kernel whose code object the part holds."""
        by_digest = _launched_names(part)
        for digest in sorted(by_digest, key=lambda digest: stored_bytes(part.code[digest])):  # most get their names
            wanted = by_digest[digest]
            if new := [symbol for symbol in wanted if (digest, symbol) not in self._known]:
                found = self._extracted(unpacked_code(part.code[digest]), new)
                self._known |= {(digest, symbol): one for symbol, one in zip(new, found, strict=True)}
            yield from ((digest, name, self._known[digest, symbol]) for symbol, name in wanted.items())

    def in_binary(self, path: Path, names: Collection[str], gpu: str | None) -> dict[str, Found]:
        """Those of the kernels with these `names` that it has for that kind of GPU, or for any if that is not known."""
        found: dict[str, Found] = {}
        has_code = False
        try:
            for image in code_objects(path):
                code, has_code = CodeObject(image), True
                if code.target and runs_on(code.target, gpu := gpu or code.target):
                    own = {readable(symbol): symbol for symbol in code.symbols if readable(symbol) in names}
                    local = [name for name in own if name in found and _is_local(own[name])]
                    new = {name: symbol for name, symbol in own.items() if name not in found}
                    found |= dict(zip(new, self._extracted(image, list(new.values())), strict=True))
                    found |= dict.fromkeys(local, UnreadableCode(_NAMESAKES))
        except OSError as error:
            raise HipscopeError(f"Cannot read the binary {path}: {error.strerror}.") from error
        except UnreadableCode as error:
            raise HipscopeError(f"Cannot take code from {path}: {error}. Leave --binary out.") from error
        if not has_code:
            raise HipscopeError(f"{path} holds no GPU code. Name the program or library that has the kernels.")
        if missing := next((one for one in found.values() if isinstance(one, NoDisassembler)), None):
            raise HipscopeError(f"Cannot take code from {path}: {missing}.")
        return found

    def _extracted(self, image: bytes, symbols: Sequence[str]) -> Iterator[Found]:
        extractor = None
        is_librarys = all(classify(readable(symbol)).origin in (Origin.BLAS, Origin.TENSILE) for symbol in symbols)
        for symbol in symbols:
            try:
                extractor = extractor or Extractor(
                    CodeObject(image), self._disassembler, Allowance(0) if is_librarys else self._allowance
                )
                yield extractor.kernel(symbol.removesuffix(".kd"))
            except UnreadableCode as error:
                yield error


def keep_launched_kernels(parts: Sequence[Part], rocm_folders: Sequence[Path]) -> None:
    """Extracts the launched kernels, and trims the code objects to them. With no disassembler those stay whole."""
    packed: dict[tuple[str, ...], bytes] = {}
    with closing(CodeReader(rocm_folders)) as reader:
        for part in parts:
            found = list(reader.launched(part))
            if any(isinstance(one, NoDisassembler) for *_, one in found):
                return
            rows = [
                (digest, name, *((saved(one), None) if isinstance(one, KernelCode) else (None, str(one))))
                for digest, name, one in found
            ]
            part.add(KERNEL_CODE, pl.DataFrame(rows, KERNEL_CODE.schema, orient="row"))
            launched = _launched_names(part)
            for digest in part.code.keys() - launched.keys():
                part.drop_code(digest)
            for digest, names in launched.items():
                if (key := (digest, *names)) not in packed:
                    packed[key] = _packed_for(names, unpacked_code(part.code[digest]))
                part.add_code(digest, packed[key])


def _packed_for(symbols: Collection[str], image: bytes) -> bytes:
    with suppress(UnreadableCode):
        image = trimmed(CodeObject(image), symbols)
    return packed_code(image)


def _launched_names(part: Part) -> dict[str, dict[str, str]]:
    """By digest and symbol, for the code objects that the part holds."""
    names: defaultdict[str, dict[str, str]] = defaultdict(dict)
    if tables := [rows for table in (DISPATCHES, GRAPH_NODES) if (rows := part.scan(table)) is not None]:
        named = pl.concat(rows.select("code", "kernel", pl.coalesce("symbol", "kernel")) for rows in tables)
        kept = named.drop_nulls().filter(pl.col("code").is_in(list(part.code))).unique().sort(pl.all()).collect()
        for digest, name, symbol in kept.iter_rows():
            if _is_worth_reading(name):
                names[digest][symbol.removesuffix(".kd")] = name
    return names


def _is_worth_reading(name: str) -> bool:
    """The runtime's kernels count as the calls that they serve, and RCCL's find their buffers in memory."""
    return classify(name).origin not in (Origin.RUNTIME, Origin.COLLECTIVE)


def _is_local(symbol: str) -> bool:
    """Each translation unit may mean another kernel by it."""
    return symbol.startswith("_ZL") or "_GLOBAL__N_" in symbol
