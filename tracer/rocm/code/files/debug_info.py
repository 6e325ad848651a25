"""Source lines, and the names of arguments and members, from the DWARF of code built with `-g`."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from elftools.dwarf.die import DIE
from elftools.dwarf.dwarfinfo import DWARFInfo
from elftools.dwarf.ranges import BaseAddressEntry

from hipscope.tracer.rocm.code.files.code_objects import CodeObject
from hipscope.tracer.rocm.code.files.damage import reading
from hipscope.tracer.rocm.code.kernel import Argument, Interface

_MOST_OTHER_BYTES = 64 << 20
_MOST_MEMBERS = 256
_MOST_ELEMENTS = 8
_DEEPEST_TYPE = 16
_TOOLCHAIN_FOLDER = re.compile(r"/include/(?:hip|c\+\+)(?:/|$)|/clang/[\d.]+/include")
_ALIASES = {"DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type"}
_UNPLACED = {"DW_AT_declaration", "DW_AT_bit_size"}
_NUMBERS = {"DW_TAG_base_type", "DW_TAG_enumeration_type"}
_POINTERS = {"DW_TAG_pointer_type", "DW_TAG_reference_type"}


class _Line(NamedTuple):
    file: str = ""
    number: int = 0
    is_in_toolchain: bool = False


@dataclass
class Allowance:
    """How much more DWARF may be parsed, which is slow."""

    left_bytes: int = 1 << 20

    def take(self, size_bytes: int) -> bool:
        fits = 0 < size_bytes <= self.left_bytes
        self.left_bytes -= size_bytes * fits
        return fits


class DebugInfo:
    def __init__(self, code: CodeObject, allowance: Allowance) -> None:
        self._elf, self._allowance = code.elf, allowance

    def line(self, address: int) -> str:
        """For code from the compiler's or HIP's headers, such as `atomicAdd`, the line that calls it."""
        addresses, lines = self._lines
        own = lines[row - 1] if (row := bisect_right(addresses, address)) else _Line()
        if own.is_in_toolchain:
            with reading("its debug information"):
                calls = list(self._inlined_calls(self._function_at(address), address))
            own = next((call for call in reversed(calls) if not call.is_in_toolchain), own)
        return f"{own.file}:{own.number}" if own.number else ""

    def named(self, interface: Interface) -> tuple[Interface, dict[int, Argument]]:
        """With its arguments' names and types; and the members of its structs, by offset."""
        with reading("its debug information"):
            function = self._function_at(interface.entry)
            children = function.iter_children() if function else ()
            parameters = [child for child in children if child.tag == "DW_TAG_formal_parameter"]
            if len(parameters) != len(interface.explicit_arguments):
                return interface, {}
            named = {}
            members: dict[int, Argument] = {}
            for argument, parameter in zip(interface.explicit_arguments, parameters, strict=True):
                name, kind = _name(parameter) or argument.name, _type(parameter)
                named[argument] = replace(argument, name=name, type=_spelled(kind))
                if not argument.is_pointer:
                    inside = islice(_members_of(kind, argument.offset, name), _MOST_MEMBERS)
                    members |= {member.offset: member for member in inside if member and member.name != name}
        return replace(interface, arguments=tuple(named.get(one, one) for one in interface.arguments)), members

    def _function_at(self, address: int) -> DIE | None:
        return next((die for code, die in self._functions if address in code), None)

    def _inlined_calls(self, scope: Any, address: int) -> Iterator[_Line]:
        """From the outermost."""
        while scope and (scope := next((die for die in scope.iter_children() if _holds(die, address)), None)):
            if number := _value(scope, "DW_AT_call_line"):
                files = _files(scope.dwarfinfo.line_program_for_CU(scope.cu))
                yield files[_value(scope, "DW_AT_call_file")]._replace(number=number)

    def _dwarf_for(self, name: str) -> DWARFInfo | None:
        sizes = {one.name: one.data_size for one in self._elf.iter_sections() if one.name.startswith(".debug_")}
        if sum(sizes.values()) > _MOST_OTHER_BYTES or not self._allowance.take(sizes.get(name, 0)):
            return None
        return self._elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)  # type: ignore[no-any-return]

    @cached_property
    def _lines(self) -> tuple[list[int], list[_Line]]:
        with reading("its debug information"):
            dwarf = self._dwarf_for(".debug_line")
            rows = sorted(_line_rows(dwarf), key=lambda row: (row[0], bool(row[1].number))) if dwarf else []
        return [address for address, _ in rows], [line for _, line in rows]

    @cached_property
    def _functions(self) -> list[tuple[range, DIE]]:
        units = dwarf.iter_CUs() if (dwarf := self._dwarf_for(".debug_info")) else ()
        defined = (die for unit in units for die in unit.iter_DIEs() if die.tag == "DW_TAG_subprogram")
        bounds = ((_value(die, "DW_AT_low_pc"), _value(die, "DW_AT_high_pc"), die) for die in defined)
        return [(range(start, start + size_bytes), die) for start, size_bytes, die in bounds if size_bytes]


def _files(program: Any) -> dict[int, _Line]:
    first = 0 if program["version"] >= 5 else 1
    folders = dict(enumerate((name.decode(errors="replace") for name in program["include_directory"]), first))
    paths = (
        PurePosixPath(folders.get(0, ""), folders.get(one.dir_index, ""), one.name.decode(errors="replace"))
        for one in program["file_entry"]
    )
    return {at: _Line(str(path), 0, bool(_TOOLCHAIN_FOLDER.search(str(path)))) for at, path in enumerate(paths, first)}


def _line_rows(dwarf: DWARFInfo) -> Iterator[tuple[int, _Line]]:
    for program in filter(None, map(dwarf.line_program_for_CU, dwarf.iter_CUs())):
        files = _files(program)
        for state in filter(None, (entry.state for entry in program.get_entries())):
            yield state.address, _Line() if state.end_sequence else files[state.file]._replace(number=state.line)


def _holds(scope: Any, address: int) -> bool:
    if "DW_AT_ranges" not in scope.attributes:
        return 0 <= address - _value(scope, "DW_AT_low_pc") < _value(scope, "DW_AT_high_pc")
    base = _value(scope.cu.get_top_DIE(), "DW_AT_low_pc")
    for entry in scope.dwarfinfo.range_lists().get_range_list_at_offset(_value(scope, "DW_AT_ranges"), scope.cu):
        if isinstance(entry, BaseAddressEntry):
            base = entry.base_address
        elif entry.begin_offset <= address - (0 if entry.is_absolute else base) < entry.end_offset:
            return True
    return False


def _value(die: DIE, attribute: str) -> int:
    return int(die.attributes[attribute].value) if attribute in die.attributes else 0


def _declaration(die: DIE) -> DIE:
    origin = "DW_AT_abstract_origin"
    return die.get_DIE_from_attribute(origin) if origin in die.attributes else die


def _name(die: DIE) -> str:
    name = _declaration(die).attributes.get("DW_AT_name")
    return name.value.decode(errors="replace") if name else ""


def _type(die: DIE) -> DIE | None:
    declared = _declaration(die)
    return declared.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in declared.attributes else None


def _spelled(kind: DIE | None, depth: int = 0) -> str:
    if kind is None or depth > _DEEPEST_TYPE:
        return "void"
    if _name(kind) or kind.tag not in _POINTERS | _ALIASES:
        return _name(kind)
    inner = _spelled(_type(kind), depth + 1)
    return f"{inner}*" if kind.tag in _POINTERS else f"{inner} const" if kind.tag == "DW_TAG_const_type" else inner


def _size_of(kind: DIE | None, depth: int = 0) -> int:
    if kind is None or depth > _DEEPEST_TYPE:
        return 0
    return 8 if kind.tag in _POINTERS else _value(kind, "DW_AT_byte_size") or _size_of(_type(kind), depth + 1)


def _members_of(kind: DIE | None, offset: int, path: str, depth: int = 0) -> Iterator[Argument | None]:
    """None for each member that is neither a pointer nor a number, so that the caller can bound the work."""
    if kind is None or depth > _DEEPEST_TYPE:
        yield None
    elif kind.tag in _POINTERS:
        yield Argument(offset, 8, "global_buffer", path, _spelled(kind))
    elif kind.tag in _NUMBERS:
        size_bytes = _value(kind, "DW_AT_byte_size")
        yield Argument(offset, size_bytes, "by_value", path, _name(kind)) if 0 < size_bytes <= 8 else None
    elif kind.tag in _ALIASES:
        yield from _members_of(_type(kind), offset, path, depth + 1)
    elif kind.tag == "DW_TAG_array_type" and (element := _type(kind)) and element.tag != kind.tag:
        count = sum(_value(bound, "DW_AT_count") for bound in islice(kind.iter_children(), 1))
        for index in range(count if element.tag in _POINTERS else min(count, _MOST_ELEMENTS)):
            yield from _members_of(element, offset + _size_of(element) * index, f"{path}[{index}]", depth + 1)
    else:
        yield None
        for member in kind.iter_children():
            if member.tag in ("DW_TAG_member", "DW_TAG_inheritance") and _UNPLACED.isdisjoint(member.attributes):
                at = offset + _value(member, "DW_AT_data_member_location")
                yield from _members_of(_type(member), at, ".".join(filter(None, (path, _name(member)))), depth + 1)
