"""Disassembles a kernel and what it calls, along the flow of control: symbols in assembly have no size."""

import operator
from collections.abc import Callable, Iterator
from itertools import islice

from hipscope.tracer.rocm.code.files.code_objects import CodeObject
from hipscope.tracer.rocm.code.files.disassembler import Disassembler
from hipscope.tracer.rocm.code.instructions import parse
from hipscope.tracer.rocm.code.kernel import Interface, UnreadableCode
from hipscope.tracer.rocm.code.listing import Line
from hipscope.tracer.rocm.code.opcodes import ADDRESS, GOT_ADDRESS, UNKNOWN
from hipscope.tracer.rocm.code.operands import parse_operand

MOST_INSTRUCTIONS = 250_000
_REQUEST_BYTES = 8 << 10
_LONGEST_ADDRESS_ARITHMETIC = 12
_LONGEST_EPILOGUE = 100
_WORD_ARITHMETIC: dict[str, Callable[..., int]] = {
    "s_add_u32": operator.add,
    "s_add_i32": operator.add,
    "s_sub_u32": operator.sub,
    "s_abs_i32": lambda word: abs(_signed(word, 32)),
}


def listing_of(code: CodeObject, interface: Interface, disassembler: Disassembler) -> list[Line]:
    return _Decoder(code, interface, disassembler).lines()


class _Decoder:
    def __init__(self, code: CodeObject, interface: Interface, disassembler: Disassembler) -> None:
        self._code, self._interface, self._disassembler = code, interface, disassembler
        self._decoded: dict[int, tuple[int, str]] = {}
        self._replaced: dict[int, str] = {}
        self._starts = [interface.entry]

    def lines(self) -> list[Line]:
        found: dict[int, Line] = {}
        while self._starts:
            for address, text in self._run_from(self._starts.pop()):
                if address in found:
                    break
                line = found[address] = Line(address, self._resolved(address, text))
                if line.target is not None:
                    self._starts.append(line.target)
                if line.is_last:
                    break
        return [found[address] for address in sorted(found)]

    def _run_from(self, address: int) -> Iterator[tuple[int, str]]:
        while True:
            if address not in self._decoded:
                self._decode(address)
            size, text = self._decoded[address]
            yield address, text
            address += size

    def _decode(self, address: int) -> None:
        if len(self._decoded) > MOST_INSTRUCTIONS:
            raise UnreadableCode(f"it has more than {MOST_INSTRUCTIONS:,} instructions")
        code = self._code.read(address, _REQUEST_BYTES) if self._code.is_code(address) else b""
        for size, text in self._disassembler.instructions(self._interface.target, code) or [(0, "")]:
            self._decoded[address] = (size, text) if size else (4, UNKNOWN)
            address += size

    def _resolved(self, address: int, text: str) -> str:
        """With what depends on its place, or on the instructions before it, written out."""
        if address in self._replaced:
            return self._replaced[address]
        if text.startswith(("s_branch", "s_cbranch", "s_call")):
            head, _, distance = text.rpartition(" ")
            if (words := parse_operand(distance).integer) is None:
                return UNKNOWN
            target = max(address + 4 + 4 * _signed(words, 16), 0)
            self._starts.append(target)
            return f"{head} {target:#x}"
        if text.startswith("s_getpc"):
            self._resolve_address(address)
        elif text.startswith("s_set_gpr_idx_on"):
            self._mark_indexed(address)
        return text

    def _resolve_address(self, start: int) -> None:
        """An address in the code object is the program counter plus a constant. The high word's carry comes last."""
        ahead = self._run_from(start)
        pair = next(ahead)[1].partition(" ")[2]
        low = parse_operand(pair).register
        words: dict[int | None, int] = {low: start + 4}
        for _, (address, text) in zip(range(_LONGEST_ADDRESS_ARITHMETIC), ahead, strict=False):
            one = parse(text, self._interface.lanes)
            terms = [words.get(source.register) if source.registers else source.integer for source in one.sources]
            if one.name in ("s_addc_u32", "s_subb_u32"):
                self._take_address(address, pair, words[low] & 0xFFFFFFFF)
                return
            if one.name in _WORD_ARITHMETIC and None not in terms and len(terms) == 2 - ("abs" in one.name):
                words[one.results[0].register] = _WORD_ARITHMETIC[one.name](*terms)
            elif Line(address, text).ends_block or not one.writes.isdisjoint(words):
                return

    def _take_address(self, at: int, pair: str, target: int) -> None:
        self._replaced[at] = f"{GOT_ADDRESS if target in self._code.address_table else ADDRESS} {pair}, {target:#x}"
        if self._code.is_code(target):
            self._starts.append(target)
            self._resolve_jump(at + self._decoded[at][0], pair, target)

    def _resolve_jump(self, start: int, pair: str, target: int) -> None:
        """A branch too long for its field, or a tail call, which restores registers first."""
        for address, text in islice(self._run_from(start), _LONGEST_EPILOGUE):
            if text == f"s_setpc_b64 {pair}":
                self._replaced[address] = f"s_branch {target:#x}"
            writes = parse(text, self._interface.lanes).writes
            if Line(address, text).ends_block or not writes.isdisjoint(parse_operand(pair).registers):
                return

    def _mark_indexed(self, start: int) -> None:
        """Until the mode is switched off, gfx9's moves are those that later GPUs have opcodes for."""
        for address, text in self._run_from(start):
            if text.startswith("s_set_gpr_idx_off"):
                return
            if text.startswith("v_mov_b32"):
                self._replaced[address] = f"v_movrelsd_b32 {text.partition(' ')[2]}"
            elif text.startswith("v_") or Line(address, text).ends_block:
                self._replaced[address] = UNKNOWN
                return


def _signed(value: int, bits: int) -> int:
    sign = 1 << bits - 1
    return (value & 2 * sign - 1 ^ sign) - sign
