"""How an instruction that does not touch memory passes origins on.

Moves, selects, sums and bit masks keep them. Products and shifts drop those of words that may be numbers, which tells
a base from an index.
"""

import re
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from hipscope.tracer.rocm.code.instructions import Instruction
from hipscope.tracer.rocm.code.operands import Operand


class How(Enum):
    ANY_OF = auto()
    SUM = auto()
    DIFFERENCE = auto()
    MANGLED = auto()


class Derivation(NamedTuple):
    register: int
    how: How
    sources: tuple[int, ...] = ()
    constant: int | None = None
    """Of a sum, what else it adds, if that is known."""


_Rule = Callable[[Instruction, int], tuple[How, Sequence[Operand], int | None]]
"""For each word of the first result."""


def _words(one: Instruction, index: int, which: slice) -> list[Operand]:
    return [source.word(index) for source in one.sources[which]]


def _addition(one: Instruction, index: int) -> tuple[How, Sequence[Operand], int | None]:
    terms = _words(one, index, slice(3 if "add3" in one.name else 2))
    total, bits = sum(term.integer or 0 for term in terms), 16 if "addk" in one.name else 32
    return How.SUM, terms, (total + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _subtraction(one: Instruction, index: int) -> tuple[How, Sequence[Operand], int | None]:
    terms = _words(one, index, slice(2))[:: -1 if "rev" in one.name else 1]
    return How.DIFFERENCE, terms if terms and terms[0].registers else (), None


def _scaled_addition(one: Instruction, index: int) -> tuple[How, Sequence[Operand], int | None]:
    is_unscaled = "lshl" in one.name and [source.number for source in one.sources[1:2]] == [0]
    return How.SUM, _words(one, index, slice(0 if is_unscaled else 2, 3, 2)), None


def _packed_move(one: Instruction, index: int) -> tuple[How, Sequence[Operand], int | None]:
    picks = re.findall("[01]", one.modifiers.get("op_sel", "")) + ["0"] * one.results[0].width
    return How.ANY_OF, _words(one, int(picks[index]), slice(index, index + 1)), None


def _any_word(one: Instruction, _index: int) -> tuple[How, Sequence[Operand], int | None]:
    return How.ANY_OF, one.sources, None


_RULES: dict[str, _Rule] = {
    r"v_pk_mov_b32": _packed_move,
    r"[sv]_movrel|v_swap|v_permlane|ds_(?:b?permute|swizzle)": _any_word,
    r"[sv]_(?:c?mov_b|readfirstlane|cselect|cndmask|(?:min|max)_[iu]32)": lambda one, index: (
        How.ANY_OF,
        _words(one, index, slice(2)),
        None,
    ),
    r"[sv]_add[ck3]?(?:_co)?_[iu](?:32|64)$": _addition,
    r"[sv]_subb?(?:rev)?(?:_co)?_[iu](?:32|64)$": _subtraction,
    r"[sv]_(?:and|or|xor|andn2|or3|and_or|bfi|bitop3|bitset.)_b(?:32|64)$|s_sext_i32_i16": lambda one, index: (
        How.SUM,
        _words(one, index, slice(3)),
        None,
    ),
    r"v_(?:mad_[iu](?:64|32)_|lshl_add_u|lshl_or_b32)": _scaled_addition,
    r"s_lshl\d_add_u32": lambda one, index: (How.SUM, _words(one, index, slice(1, 2)), None),
    r".*_b?f(?:p?8|16|32|64)|v_(?:cmp|mfma|smfmac|wmma|dot)": lambda _one, _index: (How.ANY_OF, (), None),
}


@lru_cache(maxsize=1 << 13)
def _rule(name: str) -> _Rule:
    mangles: _Rule = lambda one, _index: (How.MANGLED, one.sources, None)  # noqa: E731
    return next((rule for pattern, rule in _RULES.items() if re.match(pattern, name)), mangles)


@lru_cache(maxsize=1 << 16)
def derivations(one: Instruction) -> tuple[Derivation, ...]:
    """All read before any is written."""
    found = []
    for result in one.results:
        is_lane_mask = result is not one.results[0] and not result.is_vector
        for index, register in enumerate(result.registers):
            how, sources, constant = (How.ANY_OF, (), None) if is_lane_mask else _rule(one.name)(one, index)
            found.append(
                Derivation(register, how, tuple(at for source in sources for at in source.registers), constant)
            )
    return (*found, *(derivations(one.partner) if one.partner else ()))
