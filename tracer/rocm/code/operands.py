"""Registers and constants, as a disassembler prints them. All registers share one numbering."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

VCC, TRAP, M0, EXEC = 106, 108, 124, 126
SHARED_BASE, PRIVATE_BASE, SCC = 132, 134, 140
VECTOR, ACCUMULATOR, STACK = 256, 512, 1024
"""From `STACK` on, the numbers stand for the words of a thread's stack."""
WIDEST_OPERAND = 32

_FILES = {"s": 0, "ttmp": TRAP, "v": VECTOR, "a": ACCUMULATOR, "r": 0}
_PAIRS = {"vcc": VCC, "exec": EXEC, "flat_scratch": 130, "src_shared_base": SHARED_BASE}
_PAIRS["src_private_base"] = PRIVATE_BASE
_NAMED = {
    **{name: (first, 2) for name, first in _PAIRS.items()},
    **{
        f"{name}_{half}": (first + index, 1)
        for name, first in _PAIRS.items()
        for index, half in enumerate(("lo", "hi"))
    },
    "m0": (M0, 1),
    "scc": (SCC, 1),
    "src_scc": (SCC, 1),
}
_REGISTER = re.compile(r"(s|ttmp|v|a|r)(?:(\d{1,3})|\[(\d{1,3}):(\d{1,3})\])(?:\.([lh]))?")
_WRAPPED = {
    r"-([a-z|].*)|neg\((.*)\)": {"is_negated": True},
    r"\|(.*)\||abs\((.*)\)": {"is_absolute": True},
    r"sext\((.*)\)": {"is_sign_extended": True},
    r"lit\((.*)\)": {},
}


@dataclass(frozen=True, slots=True)
class Operand:
    """With neither a register nor a number, it is something whose value is not known."""

    register: int | None = None
    width: int = 1
    number: int | float | None = None
    half: int | None = None
    """0 or 1, for one of a register's 16-bit halves."""
    is_negated: bool = False
    is_absolute: bool = False
    is_sign_extended: bool = False

    @property
    def registers(self) -> range:
        return range(0) if self.register is None else range(self.register, self.register + self.width)

    @property
    def is_vector(self) -> bool:
        return self.register is not None and self.register >= VECTOR

    @property
    def integer(self) -> int | None:
        return self.number if isinstance(self.number, int) else None

    def word(self, index: int) -> "Operand":
        """32 bits of a wider operand."""
        if self.register is not None:
            return Operand(self.register + index) if index < self.width else Operand()
        return Operand() if self.integer is None else Operand(number=self.integer >> 32 * index & 0xFFFFFFFF)


@lru_cache(maxsize=1 << 15)
def parse_operand(text: str) -> Operand:
    """`r5` is register 5 of the common numbering. `off` and `null` read as 0."""
    if match := _REGISTER.fullmatch(text):
        first = int(match[2] or match[3])
        width = min(max(int(match[4] or first) - first + 1, 1), WIDEST_OPERAND)
        return Operand(_FILES[match[1]] + first, width, half={"l": 0, "h": 1}.get(match[5]))
    if text in _NAMED:
        return Operand(*_NAMED[text])
    if text in ("off", "null"):
        return Operand(number=0)
    if re.fullmatch(r"-?(?:0x[0-9a-f]{1,16}|0|[1-9]\d{0,18})", text):
        return Operand(number=int(text, 0))
    if re.fullmatch(r"-?\d\.\d+", text):
        return Operand(number=float(text))
    for wrapper, marks in _WRAPPED.items():
        if len(text) < 64 and (match := re.fullmatch(wrapper, text)):
            return replace(parse_operand(match[match.lastindex or 0]), **marks)
    return Operand()
