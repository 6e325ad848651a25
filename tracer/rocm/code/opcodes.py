"""What each family of opcodes reads and writes besides its operands, under one spelling for all generations."""

import re
from dataclasses import dataclass
from functools import lru_cache

from hipscope.tracer.rocm.code.kernel import Mode

FORGET = "forget"
"""Stands for instructions that were left out. Its operands become unknown."""
ADDRESS, GOT_ADDRESS = "s_address_b64", "s_got_address_b64"
"""These stand for the arithmetic that makes an address in the code object, or in its table of addresses."""
UNKNOWN = "unknown"
"""Stands for bytes that are no instruction."""

_RESPELLINGS = (
    (r"(?:_e32|_e64)?(?:_sdwa|_dpp)?$", ""),
    (r"^v_dual_", "v_"),
    (r"_nc_", "_"),
    (r"^([sv]_add)_co_ci_", r"\1c_co_"),
    (r"^([sv]_sub)(rev)?_co_ci_", r"\1b\2_co_"),
    (r"^(s_\w+|v_mad)_co_", r"\1_"),
    (r"_not1_", "n2_"),
    (r"_not0_", "n1_"),
    (r"^s_ctz_", "s_ff1_"),
    (r"^s_clz_i32_u", "s_flbit_i32_b"),
    (r"^v_ctz_i32_b32", "v_ffbl_b32"),
    (r"^v_clz_i32_u32", "v_ffbh_u32"),
    (r"^v_s_", "s_"),
    (r"^v_accvgpr_\w+", "v_mov_b32"),
)
_DOES_NOTHING = (
    r"s_(?:wait|nop|barrier|setprio|sleep|sendmsg(?:halt)?$|setreg|sethalt|delay|clause|[di]cache|inst_pre|set_inst_pre|"
    r"(?:buffer_)?prefetch|round_mode|denorm_mode|ttrace|(?:inc|dec)perflevel|wakeup|gl1_inv|version|set_gpr_idx)|"
    r"(?:buffer|global)_(?:wb|inv|gl\d)|v_nop|ds_(?:nop|gws)"
)
_UNFOLLOWED = (
    r"(?![sv]_|ds_|global_|flat_|scratch_|t?buffer_|image_|forget$)|s_(?:setvskip|rfe|movrel\w*d|subvector|code_end)"
)
_NO_RESULT = r"s_(?:cmpk?_|bitcmp|c?branch|setpc|endpgm|trap)|ds_(?!.*(?:read|load|rtn|permute|swizzle|append|consume))"
_TWO_RESULTS = r"v_\w+_co_|v_mad_[iu]64|v_div_scale|v_swap|v_permlane\d+_swap"
_READS_RESULT = r"[sv]_fmac_|v_mac_|s_(?:addk|mulk|bitset|cmov)|v_writelane|v_swap|v_permlane\d+_swap"
_KEEPS_SCC = (
    r"s_(?:mov|cmov|cselect|mul|sext|brev|bfm|pack|bitset|ff[01]|flbit|getreg|getpc|setpc|swappc|call|c?branch|cvt|"
    r"load|buffer|store|atomic|mem|sendmsg|(?:add|sub)_u64|(?!cmp)\w+_f(?:16|32)$)"
)
_MEMORY = re.compile(r"(global|flat|scratch|t?buffer|image|s_buffer|s_scratch|s)_(?:(load|store|atomic)_?(.*))?")
_SIZES = {"byte": 1, "short": 2, "dword": 4, **{f"dwordx{words}": 4 * words for words in (2, 3, 4, 8, 16)}}
_SIZES |= {str(bits): bits // 8 for bits in (8, 16, 32, 64, 96, 128, 256, 512)}
_SIZED = re.compile(r"(?:lds_|d16_(?:hi_)?)?([usbi]?)(byte|short|dword(?:x\d+)?|\d+)(?:_d16(?:_hi)?)?")


@dataclass(frozen=True)
class MemoryOpcode:
    space: str
    """`global`, `flat`, `scratch`, `buffer` or `s`; or another, whose addresses are not worked out."""
    mode: Mode
    size_bytes: int | None
    """None if it is not known."""
    is_signed: bool = False
    is_exchange: bool = False
    """It is an atomic that replaces the value, whatever that was."""


@dataclass(frozen=True)
class Opcode:
    name: str
    results: int
    """How many of its first operands it writes."""
    does_nothing: bool
    is_unfollowed: bool
    """What the wave does from here on cannot be known."""
    reads_result: bool
    reads_scc: bool
    writes_scc: bool
    writes_exec: bool
    memory: MemoryOpcode | None


@lru_cache(maxsize=1 << 13)
def opcode(printed: str) -> Opcode:
    name = printed
    for old, new in _RESPELLINGS:
        name = re.sub(old, new, name, count=1)

    def is_one_of(pattern: str) -> bool:
        return bool(re.match(pattern, name))

    does_nothing = is_one_of(_DOES_NOTHING)
    return Opcode(
        name,
        results=0 if is_one_of(_NO_RESULT) else 2 if is_one_of(_TWO_RESULTS) else 1,
        does_nothing=does_nothing,
        is_unfollowed=is_one_of(_UNFOLLOWED),
        reads_result=is_one_of(_READS_RESULT),
        reads_scc=is_one_of(r"s_(?:addc|subb|cselect|cmov|cbranch_scc)"),
        writes_scc=is_one_of("s_") and not does_nothing and not is_one_of(_KEEPS_SCC),
        writes_exec=is_one_of(r"v_cmpx|s_\w+_(?:save|wr)exec"),
        memory=None if does_nothing else _memory_opcode(name),
    )


def _memory_opcode(name: str) -> MemoryOpcode | None:
    match = _MEMORY.match(name)
    if not match or (match[1] == "s" and not match[2]):
        return None
    space, verb, rest = match.groups()
    if verb == "atomic":
        return MemoryOpcode(
            space, Mode.ATOMIC, 8 if rest.endswith(("x2", "64")) else 4, is_exchange=rest.startswith("swap")
        )
    mode = Mode.READ if verb == "load" or (space == "image" and not verb) else Mode.WRITE
    sized = _SIZED.fullmatch(rest or "")
    return MemoryOpcode(space, mode, _SIZES.get(sized[2]) if sized else None, bool(sized and sized[1] in ("s", "i")))
