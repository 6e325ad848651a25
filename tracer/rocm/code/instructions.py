"""One line of disassembly, taken apart."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from hipscope.tracer.rocm.code.kernel import Mode
from hipscope.tracer.rocm.code.opcodes import FORGET, UNKNOWN, MemoryOpcode, Opcode, opcode
from hipscope.tracer.rocm.code.operands import EXEC, SCC, VCC, WIDEST_OPERAND, Operand, parse_operand

_MODIFIER = re.compile(r"(\w+)(?::(\[.*?\]|\S+))?")
_TAKES_LANE_MASK = re.compile(r"v_(?:cndmask|addc|subb)")
_ADDRESS_OPERANDS = {"global": 2, "flat": 1, "scratch": 2, "buffer": 3, "s": 2}


@dataclass(frozen=True)
class Transfer:
    """What an instruction does with memory."""

    opcode: MemoryOpcode
    mode: Mode
    address: tuple[Operand, ...]
    """The terms of the address. Empty if it is not worked out."""
    offset: int
    stored: Operand | None

    @property
    def is_of_words(self) -> bool:
        return (self.opcode.size_bytes or 0) >= 4

    @property
    def base(self) -> Operand | None:
        """The term that holds the pointer."""
        return next((term for term in self.address if term.width > 1), None)


@dataclass(frozen=True, eq=False)
class Instruction:
    opcode: Opcode
    results: tuple[Operand, ...] = ()
    sources: tuple[Operand, ...] = ()
    modifiers: Mapping[str, str] = field(default_factory=dict)
    transfer: Transfer | None = None
    partner: "Instruction | None" = None
    """Issued with it. Both read before either writes."""

    @property
    def name(self) -> str:
        return self.opcode.name

    @cached_property
    def writes(self) -> frozenset[int]:
        implied = [SCC] * self.opcode.writes_scc + [EXEC, EXEC + 1] * self.opcode.writes_exec
        written = frozenset(implied).union(*(result.registers for result in self.results))
        return written | self.partner.writes if self.partner else written

    @cached_property
    def reads(self) -> frozenset[int]:
        """With a result of which only a part is written."""
        implied = [SCC] * self.opcode.reads_scc + [VCC, VCC + 1] * self.name.startswith("s_cbranch_vcc")
        kept = self.results[:1] if self.name.endswith("16") or "d16" in self.name else ()
        read = frozenset(implied).union(*(operand.registers for operand in (*self.sources, *kept)))
        return read | self.partner.reads if self.partner else read

    @property
    def writes_exec(self) -> bool:
        return EXEC in self.writes or EXEC + 1 in self.writes


@lru_cache(maxsize=1 << 16)
def parse(text: str, lanes: int) -> Instruction:
    first, _, second = text.partition(" :: ")
    instruction = _parse_one(first, lanes)
    return replace(instruction, partner=_parse_one(second, lanes)) if second else instruction


def _parse_one(text: str, lanes: int) -> Instruction:
    printed, _, rest = text.partition(" ")
    kind = opcode(printed)
    if kind.does_nothing or kind.is_unfollowed:
        return Instruction(kind)
    *words, last = rest.split(", ")
    last, _, tail = last.partition(" ")
    operands = [parse_operand(word) for word in (*words, last) if word]
    modifiers = dict(_MODIFIER.findall(tail)) if tail else {}
    if kind.memory:
        return _of_memory(kind, kind.memory, operands, modifiers)
    count = len(operands) if kind.name == FORGET else kind.results
    if kind.name.startswith("v_cmpx"):
        count = len(operands) - 2
    results, sources = operands[:count], operands[count:]
    if len(results) != count:
        return Instruction(opcode(UNKNOWN))
    if kind.reads_result:
        sources += results
    if "movrel" in kind.name:
        results, sources = _as_windows(kind.name, results, sources)
    _widen_lane_masks(kind.name, results, sources, lanes)
    return Instruction(kind, tuple(results), tuple(sources), modifiers)


def _as_windows(name: str, results: list[Operand], sources: list[Operand]) -> tuple[list[Operand], list[Operand]]:
    """A register that is indexed at run time stands for all of the array that it may begin."""
    windows = [replace(operand, width=WIDEST_OPERAND) for operand in (*results, *sources)]
    return (results, windows[1:]) if re.search("movrels_", name) else (windows[:1], windows)


def _widen_lane_masks(name: str, results: list[Operand], sources: list[Operand], lanes: int) -> None:
    """A disassembler is not told the size of a wave, and prints each target's usual one."""
    if name.startswith("v_cndmask") and len(sources) == 2:
        sources.append(Operand(VCC))
    if sources and _TAKES_LANE_MASK.match(name):
        sources[-1] = replace(sources[-1], width=lanes // 32)
    if results and not results[-1].is_vector and (name.startswith("v_cmp") or (name[0] == "v" and len(results) == 2)):
        results[-1] = replace(results[-1], width=lanes // 32)


def _of_memory(
    kind: Opcode, memory: MemoryOpcode, operands: Sequence[Operand], modifiers: dict[str, str]
) -> Instruction:
    has_data_first = memory.space not in ("global", "flat", "scratch")
    returns = bool({"glc", "sc0"} & modifiers.keys()) or "RETURN" in modifiers.get("th", "")
    terms = _ADDRESS_OPERANDS.get(memory.space, 0)
    rest, results, stored = list(operands), [], None
    if memory.mode is Mode.READ:
        if "lds" in modifiers or "_lds_" in kind.name:  # it loads into shared memory
            rest = rest[-terms:]
        else:
            results, rest = rest[:1], rest[1:]
    elif rest:
        if memory.mode is Mode.ATOMIC and returns:
            results, rest = rest[:1], rest[not has_data_first :]
        stored = rest.pop(0 if has_data_first else 1) if len(rest) > 1 else None
    offset = parse_operand(modifiers.get("offset", "0")).integer
    is_plain = len(rest) == terms and memory.size_bytes and offset is not None and not {"idxen", "tfe"} & {*modifiers}
    mode = Mode.POLL if memory.mode is Mode.READ and _is_coherent(modifiers) else memory.mode
    transfer = Transfer(memory, mode, tuple(rest) if is_plain else (), offset or 0, stored)
    return Instruction(kind, tuple(results), (*rest, *filter(None, [stored])), modifiers, transfer)


def _is_coherent(modifiers: Mapping[str, str]) -> bool:
    """`glc` with `slc` only says that the data will not be needed again."""
    has_scope = modifiers.get("scope") in ("SCOPE_DEV", "SCOPE_SYS")
    return has_scope or "sc1" in modifiers or ("glc" in modifiers and "slc" not in modifiers)
