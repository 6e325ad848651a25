"""What the opcodes that can make an address compute.

A rule has a letter for each source: `u` and `i` for 32 bits, `U` and `I` for 64, `h` and `s` for 16, `f` and `d` for
floats. Its result has as many bits as its type.
"""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import float32, float64, int16, int32, int64, uint16, uint32, uint64

from hipscope.tracer.rocm.code.execution.formulas import Numbers

TYPES: dict[str, Numbers] = {
    "u": uint32,
    "i": int32,
    "U": uint64,
    "I": int64,
    "h": uint16,
    "s": int16,
    "f": float32,
    "d": float64,
}


class Rule(NamedTuple):
    sources: str
    compute: Callable[..., Numbers]
    condition: Callable[..., Numbers] | None = None
    """What a scalar opcode leaves in SCC, from the result and the sources."""


def _field(value: Numbers, start: Numbers, width: Numbers) -> Numbers:
    """Sign-extended if `value` is signed. numpy shifts everything out past the type's width."""
    kind, bits = value.dtype.type, 8 * value.dtype.itemsize
    spare = kind(bits) - np.minimum(width, bits).astype(kind)
    return np.where(width == 0, kind(0), value >> start.astype(kind) << spare >> spare)[()]


def _packed_field(value: Numbers, field: Numbers) -> Numbers:
    return _field(value, field & 8 * value.dtype.itemsize - 1, field >> 16 & 127)


def _low24(value: Numbers) -> Numbers:
    return value << 8 >> 8


def _high_product(one: Numbers, other: Numbers) -> Numbers:
    wide = uint64 if one.dtype == uint32 else int64
    return uint32(wide(one) * other >> 32)


def _trailing_zeros(value: Numbers) -> Numbers:
    return np.where(value == 0, uint32(2**32 - 1), np.bitwise_count(~value & value - 1))[()]


def _leading_zeros(value: Numbers) -> Numbers:
    for shift in (1, 2, 4, 8, 16, 32):
        value = value | value >> shift
    return np.where(value == 0, uint32(2**32 - 1), np.bitwise_count(~value))[()]


def _reversed(value: Numbers) -> Numbers:
    for shift, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF), (16, 0x0000FFFF)):
        value = value >> shift & mask | (value & mask) << shift
    return value


def _saturated(kind: Callable[[Numbers], Numbers]) -> Callable[[Numbers], Numbers]:
    limits = np.iinfo(kind)  # type: ignore[call-overload]
    return lambda value: kind(np.clip(np.nan_to_num(float64(value)), limits.min, limits.max))


def _permuted(high: Numbers, low: Numbers, selectors: Numbers) -> Numbers:
    """Selectors 8 to 11 repeat a sign bit, 12 is a zero byte, and any higher one a full byte."""
    both, result = uint64(high) << 32 | low, uint32(0)
    for place in (0, 8, 16, 24):
        selector = uint64(selectors >> place & 255)
        sign = (both >> 16 * (selector & 3) + 15 & 1) * 255
        byte = np.select([selector < 8, selector < 12, selector == 12], [both >> 8 * selector & 255, sign, 0], 255)
        result = result | uint32(byte) << place
    return result


def _median(one: Numbers, two: Numbers, three: Numbers) -> Numbers:
    return np.maximum(np.minimum(one, two), np.minimum(np.maximum(one, two), three))


def _fused(one: Numbers, two: Numbers, three: Numbers) -> Numbers:
    return float32(float64(one) * two + three)


def _is_nonzero(result: Numbers, *_: Numbers) -> Numbers:
    return result != 0


def _shift(operation: Callable[..., Numbers]) -> Callable[[Numbers, Numbers], Numbers]:
    return lambda value, by: operation(value, value.dtype.type(by & 8 * value.dtype.itemsize - 1))


def _swapped(operation: Callable[..., Numbers]) -> Callable[[Numbers, Numbers], Numbers]:
    return lambda one, other: operation(other, one)


_LEFT, _RIGHT = _shift(operator.lshift), _shift(operator.rshift)
_SHIFTS = {"lshl": ("b", _LEFT, "huU"), "lshr": ("b", _RIGHT, "huU"), "ashr": ("i", _RIGHT, "siI")}
_INTEGERS = {"u16": "h", "i16": "s", "u32": "u", "i32": "i"}
BITWISE: dict[str, Callable[..., Numbers]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "andn1": lambda a, b: ~a & b,
    "andn2": lambda a, b: a & ~b,
    "orn1": lambda a, b: ~a | b,
    "orn2": lambda a, b: a | ~b,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
}
COMPARISONS: dict[str, Callable[..., Numbers]] = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{f"n{name}": lambda a, b, name=name: ~getattr(operator, name)(a, b) for name in ("eq", "lt", "le", "gt", "ge")},
    "lg": lambda a, b: (a < b) | (a > b),
    "nlg": lambda a, b: ~((a < b) | (a > b)),
}
COMPARED = _INTEGERS | {"u64": "U", "i64": "I", "f32": "f", "f64": "d"}

# Integer division goes through floats. Hardware rounds the reciprocal differently, and the code after it corrects that.
_FLOATS = {
    "cvt_f32_u32": Rule("u", float32),
    "cvt_f32_i32": Rule("i", float32),
    "cvt_f32_f64": Rule("d", float32),
    "cvt_f64_u32": Rule("u", float64),
    "cvt_f64_i32": Rule("i", float64),
    "cvt_f64_f32": Rule("f", float64),
    **{f"cvt_f32_ubyte{at}": Rule("u", lambda a, at=at: float32(a >> 8 * at & 255)) for at in range(4)},
    **{f"cvt_u32_{name}": Rule(letter, _saturated(uint32)) for name, letter in (("f32", "f"), ("f64", "d"))},
    **{f"cvt_i32_{name}": Rule(letter, _saturated(int32)) for name, letter in (("f32", "f"), ("f64", "d"))},
    "rcp_iflag_f32": Rule("f", np.reciprocal),
    "rcp_f32": Rule("f", np.reciprocal),
    "rcp_f64": Rule("d", np.reciprocal),
    **{f"{name}_f32": Rule("f", getattr(np, name)) for name in ("trunc", "floor", "ceil")},
    **{f"{name}_f32": Rule("ff", getattr(operator, name)) for name in ("add", "sub", "mul")},
    **{f"{name}_f64": Rule("dd", getattr(operator, name)) for name in ("add", "mul")},
    **{f"{name}_f32": Rule("fff", _fused) for name in ("fma", "fmac", "fmamk", "fmaak")},
    **{f"{name}_f32": Rule("fff", lambda a, b, c: a * b + c) for name in ("mad", "mac", "madmk", "madak")},
}

_SCALAR = {
    "add_u32": Rule("uu", operator.add, lambda total, a, _: total < a),
    "addc_u32": Rule("uuu", lambda a, b, c: a + b + c, lambda _, a, b, c: uint64(a) + b + c >> 32 != 0),
    "sub_u32": Rule("uu", operator.sub, lambda _, a, b: b > a),
    "subb_u32": Rule("uuu", lambda a, b, c: a - b - c, lambda _, a, b, c: uint64(b) + c > a),
    "add_i32": Rule("ii", operator.add, lambda total, a, b: (a ^ total) & (b ^ total) < 0),
    "sub_i32": Rule("ii", operator.sub, lambda rest, a, b: (a ^ b) & (a ^ rest) < 0),
    "addk_i32": Rule("si", operator.add, lambda total, a, b: (a ^ total) & (b ^ total) < 0),
    "add_u64": Rule("UU", operator.add),
    "sub_u64": Rule("UU", operator.sub),
    "mul_u64": Rule("UU", operator.mul),
    "mul_i32": Rule("uu", operator.mul),
    "mulk_i32": Rule("si", operator.mul),
    "movk_i32": Rule("s", int32),
    "abs_i32": Rule("i", abs, _is_nonzero),
    "absdiff_i32": Rule("ii", lambda a, b: abs(a - b), _is_nonzero),
    "sext_i32_i16": Rule("s", int32),
    "sext_i32_i8": Rule("i", lambda a: a << 24 >> 24),
    "brev_b32": Rule("u", _reversed),
    "bfm_b64": Rule("uu", lambda a, b: _LEFT(_LEFT(uint64(1), a) - 1, b)),
    "bitset0_b32": Rule("uu", lambda bit, a: a & ~_LEFT(uint32(1), bit)),
    "bitset1_b32": Rule("uu", lambda bit, a: a | _LEFT(uint32(1), bit)),
    "pack_ll_b32_b16": Rule("uu", lambda a, b: a & 0xFFFF | b << 16),
    "pack_lh_b32_b16": Rule("uu", lambda a, b: a & 0xFFFF | b & 0xFFFF0000),
    "pack_hh_b32_b16": Rule("uu", lambda a, b: a >> 16 | b & 0xFFFF0000),
    **{f"min_{kind}32": Rule(2 * kind, np.minimum, lambda _, a, b: a < b) for kind in "ui"},
    **{f"bfe_{kind}32": Rule(f"{kind}u", _packed_field, _is_nonzero) for kind in "ui"},
    **{f"bfe_{kind}64": Rule(f"{kind.upper()}u", _packed_field, _is_nonzero) for kind in "ui"},
    **{
        f"{name}_{kind}{bits}": Rule(f"{letter}u", shift, _is_nonzero)
        for name, (kind, shift, letters) in _SHIFTS.items()
        for bits, letter in zip((32, 64), letters[1:], strict=True)
    },
    **{
        f"lshl{by}_add_u32": Rule(
            "uu", lambda a, b, by=by: (a << by) + b, lambda _, a, b, by=by: (uint64(a) << by) + b >> 32 != 0
        )
        for by in range(1, 5)
    },
    **{f"ff1_i32_b{bits}": Rule(letter, _trailing_zeros) for bits, letter in ((32, "u"), (64, "U"))},
    **{f"flbit_i32_b{bits}": Rule(letter, _leading_zeros) for bits, letter in ((32, "u"), (64, "U"))},
    **{
        f"bcnt1_i32_b{bits}": Rule(letter, lambda a: uint32(np.bitwise_count(a)), _is_nonzero)
        for bits, letter in ((32, "u"), (64, "U"))
    },
}

_VECTOR = {
    "mov_b16": Rule("h", lambda a: a),
    "mov_b32": Rule("u", lambda a: a),
    "add3_u32": Rule("uuu", lambda a, b, c: a + b + c),
    "add_u32 clamp": Rule("uu", lambda a, b: a + np.minimum(b, ~a)),
    "sub_u32 clamp": Rule("uu", lambda a, b: a - np.minimum(a, b)),
    "mul_lo_u16": Rule("hh", operator.mul),
    "mul_lo_u32": Rule("uu", operator.mul),
    "mad_u64_u32": Rule("uuU", lambda a, b, c: uint64(a) * b + c),
    "mad_i64_i32": Rule("iiI", lambda a, b, c: int64(a) * b + c),
    "mad_u32_u16": Rule("hhu", lambda a, b, c: uint32(a) * b + c),
    "mad_i32_i16": Rule("ssi", lambda a, b, c: int32(a) * b + c),
    "cvt_u32_u16": Rule("h", uint32),
    "cvt_i32_i16": Rule("s", int32),
    "or3_b32": Rule("uuu", lambda a, b, c: a | b | c),
    "xor3_b32": Rule("uuu", lambda a, b, c: a ^ b ^ c),
    "and_or_b32": Rule("uuu", lambda a, b, c: a & b | c),
    "xad_u32": Rule("uuu", lambda a, b, c: (a ^ b) + c),
    "bfi_b32": Rule("uuu", lambda a, b, c: a & b | ~a & c),
    "lshl_add_u32": Rule("uuu", lambda a, b, c: _LEFT(a, b) + c),
    "lshl_add_u64": Rule("UuU", lambda a, b, c: _LEFT(a, b & 7) + c),
    "lshl_or_b32": Rule("uuu", lambda a, b, c: _LEFT(a, b) | c),
    "add_lshl_u32": Rule("uuu", lambda a, b, c: _LEFT(a + b, c)),
    "alignbit_b32": Rule("uuu", lambda a, b, c: uint32((uint64(a) << 32 | b) >> (c & 31))),
    "perm_b32": Rule("uuu", _permuted),
    "bfrev_b32": Rule("u", _reversed),
    "ffbl_b32": Rule("u", _trailing_zeros),
    "ffbh_u32": Rule("u", _leading_zeros),
    "bcnt_u32_b32": Rule("uu", lambda a, b: np.bitwise_count(a) + b),
    **{
        f"{name}_b{bits}": Rule(2 * letter, BITWISE[name])
        for name in ("and", "or", "xor", "xnor")
        for bits, letter in ((16, "h"), (32, "u"))
    },
    **{f"not_b{bits}": Rule(letter, operator.invert) for bits, letter in ((16, "h"), (32, "u"))},
    **{f"{name}_u16": Rule("hhh", lambda a, b, c: a * b + c) for name in ("mad", "mad_legacy")},
    **{f"bfe_{kind}32": Rule(f"{kind}uu", lambda a, b, c: _field(a, b & 31, c & 31)) for kind in "ui"},
    **{f"mul_{kind}32_{kind}24": Rule(2 * kind, lambda a, b: _low24(a) * _low24(b)) for kind in "ui"},
    **{f"mad_{kind}32_{kind}24": Rule(3 * kind, lambda a, b, c: _low24(a) * _low24(b) + c) for kind in "ui"},
    **{f"mul_hi_{kind}32_{kind}24": Rule(2 * kind, lambda a, b: _high_product(_low24(a), _low24(b))) for kind in "ui"},
    **{
        f"{name}_{kind}": Rule(count * letter, compute)
        for kind, letter in _INTEGERS.items()
        for name, count, compute in (
            ("add", 2, operator.add),
            ("sub", 2, operator.sub),
            ("subrev", 2, _swapped(operator.sub)),
            ("min", 2, np.minimum),
            ("max", 2, np.maximum),
            ("min3", 3, lambda a, b, c: np.minimum(np.minimum(a, b), c)),
            ("max3", 3, lambda a, b, c: np.maximum(np.maximum(a, b), c)),
            ("minmax", 3, lambda a, b, c: np.maximum(np.minimum(a, b), c)),
            ("maxmin", 3, lambda a, b, c: np.minimum(np.maximum(a, b), c)),
            ("med3", 3, _median),
        )
    },
    **{
        f"{name}rev_{kind}{bits}": Rule(f"h{letter}", _swapped(shift))
        for name, (kind, shift, letters) in _SHIFTS.items()
        for bits, letter in zip((16, 32, 64), letters, strict=True)
    },
}

_EITHER = _FLOATS | {
    "bfm_b32": Rule("uu", lambda a, b: _LEFT(_LEFT(uint32(1), a) - 1, b)),
    **{f"mul_hi_{kind}32": Rule(2 * kind, _high_product) for kind in "ui"},
    **{f"max_{kind}32": Rule(2 * kind, np.maximum) for kind in "ui"},  # generations differ in its SCC
}
RULES = {
    f"{unit}_{name}": rule for unit, own in (("s", _SCALAR), ("v", _VECTOR)) for name, rule in (_EITHER | own).items()
}
KEEPS_HALVES_APART = {"v_mad_u64_u32", "v_mad_i64_i32", "v_lshl_add_u64", "v_lshlrev_b64", "s_add_u64", "s_mul_u64"}
"""Their results' low words depend only on low words, and compilers may leave rubbish in the high ones."""
