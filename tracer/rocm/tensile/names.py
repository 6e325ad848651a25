"""What a Tensile kernel's name says. Classic Tensile is inside rocBLAS, and TensileLite inside hipBLASLt."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import NamedTuple

from hipscope.tracer.rocm.tensile.shapes import Tile

TENSILE_KERNEL = r"^(?:Custom(?:GSUs)?_)?Cijk_|^RR_GEMM_"

_TYPES = {
    "S": "f32", "D": "f64", "C": "c32", "Z": "c64", "H": "f16", "B": "bf16", "I": "i32", "X": "xf32", "I8": "i8",
    "4xi8": "i8", "F8": "f8", "B8": "bf8", "F8N": "f8_fnuz", "B8N": "bf8_fnuz", "F4": "f4", "F6": "f6", "B6": "bf6",
}  # fmt: skip
_TYPE_CODE = "|".join(sorted(_TYPES, key=len, reverse=True))
_BYTES = {
    **dict.fromkeys(("i8", "f8", "bf8", "f8_fnuz", "bf8_fnuz"), 1),
    **dict.fromkeys(("f16", "bf16"), 2),
    **dict.fromkeys(("f32", "i32", "xf32"), 4),
    **dict.fromkeys(("f64", "c32"), 8),
    "c64": 16,
}
_OPERATIONS = {"Ailk": "N", "Alik": "T", "AlikC": "C", "Bljk": "N", "Bjlk": "T", "BjlkC": "C"}
# Hand-written gfx942 kernels whose names lack the tile. They take their workgroups on a 3-D grid.
_UNNAMED_TILES = {
    r"Custom_Cijk_Ailk_Bljk_F8N?H_HHS_BH_Bias_AS_SAB_SAV_shortname0_gfx942": Tile(512, 16),
    r"Custom_Cijk_Ailk_Bljk_F8N?H_HHS_BH_Bias_AS_SAB_SAV_shortname1_gfx942": Tile(128, 32),
}


class KernelRole(Enum):
    MAIN = auto()
    BETA_ONLY = auto()
    """Writes beta C, or zeros, where the main kernel's slices then add atomically."""
    REDUCTION = auto()
    """PostGSU: adds the slices in the workspace, and writes D."""
    OTHER = auto()


class Types(NamedTuple):
    a: str
    b: str
    d: str
    compute: str

    def __str__(self) -> str:
        return ",".join(self)


def type_bytes(name: str) -> int | None:
    """None for the types that are packed in bits."""
    return _BYTES.get(name)


@dataclass(frozen=True)
class KernelName:
    """There is one for each distinct name, so what is cached here is worked out once for all its launches."""

    text: str
    role: KernelRole
    transposes: str | None = None
    """None for a contraction that no BLAS call makes, whose sizes may be in another order."""
    types: Types | None = None
    tile: Tile | None = None

    def has(self, token: str) -> bool:
        """`token` is a regular expression for a whole part of the name."""
        return _token(self.text, token) is not None

    def number(self, key: str) -> int | None:
        found = _token(self.text, rf"{key}\d{{1,9}}")
        return int(found[len(key) :]) if found else None

    @cached_property
    def is_custom(self) -> bool:
        return self.text.startswith("Custom")

    @cached_property
    def always_splits(self) -> bool:
        """The hand-written kernels that ship only with split-K, and add their own slices."""
        return self.text.startswith("CustomGSUs_")

    @cached_property
    def is_legacy(self) -> bool:
        """A hand-written kernel with no header before its sizes, and a 3-D grid."""
        return self.always_splits or _unnamed_tile(self.text) is not None

    @cached_property
    def is_classic(self) -> bool:
        is_lite = self.is_custom or self.has(r"UserArgs|MI\d+x\d+x\d+|GSUM|GSUAMBSK")
        return not is_lite and self.has(r"KL[AS]|MI\d+x\d+x\d+x\d+|TT\d+|[SDCZH]B")

    @property
    def is_always_3d(self) -> bool:
        """Others may be launched with all their workgroups along x."""
        return self.is_classic or self.is_legacy

    @cached_property
    def is_grouped(self) -> bool:
        """Generated kernels drop this from their names, so only their arguments show it."""
        return self.has("GG")

    @cached_property
    def is_stream_k(self) -> bool:
        return self.has(r"SK[1-9]\d*|TPSSK")

    @cached_property
    def has_free_grid(self) -> bool:
        """Its grid depends on the GPU or on the library's own tables, and not on the tiles alone."""
        return self.is_stream_k or self.has(r"PK(?:n?[1-9]\d*)|TPSDP|PBD[1-9]") or self.text.startswith("RR_GEMM_")

    @cached_property
    def has_pointer_arrays(self) -> bool:
        return self.has("GB")

    @cached_property
    def has_plain_matrices(self) -> bool:
        """Neither sparse nor swizzled, so their sizes in bytes follow from M, N and K."""
        return not self.has(r"SP[AB]\w*|ST[AB]")

    @cached_property
    def has_narrow_scalars(self) -> bool:
        """Alpha and beta take 4 bytes at most."""
        return (type_bytes(self.types.compute) or 4) <= 4 if self.types else not self.has("[DCZ]")

    @cached_property
    def slices(self) -> int | None:
        """The split-K factor. In TensileLite it is only a default, which the arguments override."""
        return self.number("GSU")

    @cached_property
    def cluster(self) -> tuple[int, int]:
        found = _token(self.text, r"CD[1-9]\d{0,8}_[1-9]\d{0,8}")
        x, y = map(int, found[2:].split("_")) if found else (1, 1)
        return x, y


@lru_cache(maxsize=1 << 16)
def _token(text: str, token: str) -> str | None:
    found = re.search(rf"_({token})(?:_|$)", text)
    return found[1] if found else None


@lru_cache(maxsize=1 << 14)
def kernel_name(text: str) -> KernelName:
    if main := re.search(r"Cijk_(A[a-z]+C?)_(B[a-z]+C?)_(\w*)", text):
        a, b = _OPERATIONS.get(main[1]), _OPERATIONS.get(main[2])
        return KernelName(text, KernelRole.MAIN, a + b if a and b else None, _types(main[3].split("_")), _tile(text))
    if text.startswith(("Custom", "RR_GEMM_")):
        return KernelName(text, KernelRole.MAIN, tile=_tile(text))
    if not text.startswith("Cijk_") or "_Reduction" in text:
        return KernelName(text, KernelRole.OTHER)
    return KernelName(text, KernelRole.REDUCTION if "_PostGSU" in text else KernelRole.BETA_ONLY)


def _tile(text: str) -> Tile | None:
    if found := re.search(r"_(?:MT|WGT_)([1-9]\d{0,4})x([1-9]\d{0,4})x\d", text):
        return Tile(int(found[1]), int(found[2]))
    return _unnamed_tile(text)


def _unnamed_tile(text: str) -> Tile | None:
    return next((tile for pattern, tile in _UNNAMED_TILES.items() if re.fullmatch(pattern, text)), None)


def _types(parts: list[str]) -> Types | None:
    """From the parts of the name after A's and B's indices."""
    first, second = (_codes(part) for part in (*parts, "")[:2])
    if not first:
        return None
    if len(first) == 2 and len(second) == 3:  # `F8NH_HHS` leads with A and B as they are stored
        return Types(*first, *second[1:])
    if len(first) == 4:
        return Types(*first)
    if len(first) == 3 and not re.fullmatch(r"(?:[HB]|4xi8)BH", parts[0]):  # `HSS`: inputs, output and sums
        return Types(first[0], *first)
    # One type for all. Classic Tensile fuses flags onto it: `SB`, or `HBH` if the sums are wider.
    if first[0] == "i8":
        return Types("i8", "i8", "i32", "i32")
    return Types(first[0], first[0], first[0], "f32" if len(first) == 3 else first[0])


def _codes(part: str) -> list[str]:
    codes = re.findall(_TYPE_CODE, part)
    return [_TYPES[code] for code in codes] if "".join(codes) == part else []
