"""The matrix products that a line of a BLAS log asks for."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache

from hipscope.tracer.rocm.tensile.arguments import STRIDES
from hipscope.tracer.rocm.tensile.names import Types

_ROCBLAS_GEMM = re.compile(r"rocblas_(?:([hsdcz])gemm|gemm)(_strided)?(_batched)?(_ex3?)?(?:_kernel_name)?(?:_64)?")
_PRECISIONS = {"h": "f16", "s": "f32", "d": "f64", "c": "c32", "z": "c64"}
_TYPES = {
    "f32_c": "c32", "f64_c": "c64", "R_16F": "f16", "R_16BF": "bf16", "R_32F": "f32", "R_64F": "f64", "R_8I": "i8",
    "R_32I": "i32", "C_32F": "c32", "C_64F": "c64", "R_8F_E4M3": "f8", "R_8F_E5M2": "bf8", "R_8F_E4M3_FNUZ": "f8_fnuz",
    "R_8F_E5M2_FNUZ": "bf8_fnuz", "COMPUTE_16F": "f16", "COMPUTE_64F": "f64", "COMPUTE_32I": "i32",
    "COMPUTE_32XF": "xf32",
}  # fmt: skip
_SYNONYMS = {"transposea": "transa", "transposeb": "transb", "workspacesizeinbytes": "workspace_bytes"}
_INTERNAL_FIELDS = ("transa", "transb", "m", "n", "k", "alpha", "a")
_FIELD = re.compile(r"\([^)]*\)|[^,]+")  # a complex scalar is `(re,im)`
_ADDRESS = re.compile(r"0x[0-9a-f]{1,15}")
_Values = dict[str, str]


@dataclass(frozen=True)
class Product:
    m: int
    n: int
    k: int
    batch: int | None
    transposes: str | None = None
    types: Types | None = None
    a: int | None = None
    """The address of A."""
    workspace: int | None = None
    workspace_bytes: int | None = None
    strides: dict[str, int] = field(default_factory=dict)
    """By the names in `STRIDES`."""
    count: int = 1
    """A profile line stands for many calls."""

    @property
    def is_huge(self) -> bool:
        """rocBLAS may split it among launches, to keep within 32-bit sizes and the grid's limits."""
        return max(self.m, self.n, self.batch or 1) > 0xFFFF or max(self.m, self.n) * self.k >= 1 << 28


@dataclass(frozen=True)
class _Routine:
    """A GEMM function of rocBLAS."""

    precision: str | None
    """None if the types are arguments."""
    fields: tuple[str, ...]
    """Of its trace line, in order."""


def products(domain: str, form: str, name: str, args: str) -> list[Product]:
    """Empty for another routine or a damaged line. A grouped GEMM has several."""
    routine = _routine(name)
    if form == "internal":
        found = [_from_fields(_INTERNAL_FIELDS, args)]
    elif form == "bench":
        found = _from_flags(args)
    elif form == "profile":
        found = [_from_profile(args)]
    elif domain == "hipblaslt":
        found = [_from_matmul(args)]
    else:
        found = [_from_fields(routine.fields, args)] if routine else []
    precision = routine.precision if routine else None
    batch = None if form == "internal" else 1
    return [product for values in found if (product := _product(values, precision, batch))]


@lru_cache(maxsize=1 << 8)
def _routine(name: str) -> _Routine | None:
    if not (found := _ROCBLAS_GEMM.fullmatch(name)):
        return None
    letter, strided, batched, extended = found.groups()

    def matrix(name: str) -> list[str]:
        printed = {name: True, f"{name}_type": extended, f"ld{name}": True, f"stride_{name}": strided}
        return [field for field, is_printed in printed.items() if is_printed]

    fields = ["transa", "transb", "m", "n", "k", "alpha", *matrix("a"), *matrix("b"), "beta", *matrix("c")]
    if extended:
        fields += matrix("d")
    if batched:
        fields.append("batch_count")
    if extended:
        fields.append("compute_type")
    return _Routine(_PRECISIONS.get(letter), tuple(fields))


def _lowered(values: _Values) -> _Values:
    return {_SYNONYMS.get(key.lower(), key.lower()): value for key, value in values.items()}


def _from_fields(names: tuple[str, ...], args: str) -> _Values:
    return dict(zip(names, _FIELD.findall(args), strict=False))


def _from_profile(args: str) -> _Values:
    return _lowered({key: value.strip("'\"") for key, value in re.findall(r"(\w+): ([^,]*)", args)})


def _from_flags(args: str) -> list[_Values]:
    """A grouped GEMM repeats the flags that differ between its problems."""
    given = defaultdict(list)
    for flag, value in re.findall(r"(?:^| )--?([A-Za-z]\w*) +(?!-[-A-Za-z])(\S+)", args):
        given[flag].append(value)
    return [
        _lowered({flag: values[min(index, len(values) - 1)] for flag, values in given.items()})
        for index in range(len(given.get("m", ())))
    ]


def _from_matmul(args: str) -> _Values:
    described = {key: dict(re.findall(r"(\w+)=(\S+)", inner)) for key, inner in re.findall(r"(\w+)=\[([^]]*)]", args)}
    values = _lowered(dict(re.findall(r"(\w+)=(\w+)", args)))
    for letter in "abcd":
        matrix = described.get(f"{letter.upper()}desc", {})
        renamed = {"type": f"{letter}_type", "ld": f"ld{letter}", "batch_stride": f"stride_{letter}"}
        values |= {renamed[key]: value for key, value in matrix.items() if key in renamed}
    a, d = described.get("Adesc", {}), described.get("Ddesc", {})
    k = a.get("cols" if values.get("transa") == "OP_N" else "rows", "") if "transa" in values else ""
    return values | {
        "m": d.get("rows", ""),
        "n": d.get("cols", ""),
        "k": k,
        "compute_type": values.get("computetype", ""),
    }


def _number(text: str | None) -> int | None:
    """None unless it fits the tables' 64 bits."""
    if not text:
        return None
    if text.isdecimal():
        return int(text) if len(text) <= 18 else None
    return int(text, 16) if _ADDRESS.fullmatch(text) else None


@lru_cache(maxsize=1 << 8)
def _transposes(a: str, b: str) -> str | None:
    both = a.removeprefix("OP_") + b.removeprefix("OP_")
    return both if re.fullmatch("[NTC]{2}", both) else None


@lru_cache(maxsize=1 << 8)
def _types(precision: str | None, *stated: str | None) -> Types | None:
    a, b, d, compute = (_type(text) or precision for text in stated)
    return Types(a, b, d, compute) if a and b and d and compute else None


def _type(text: str | None) -> str | None:
    if not text:
        return None
    if text not in _TYPES and text.startswith("COMPUTE_32F"):
        return "f32"
    return _TYPES.get(text, text.removeprefix("c_").removesuffix("_r"))


def _product(values: _Values, precision: str | None, batch: int | None) -> Product | None:
    m, n, k = _number(values.get("m")), _number(values.get("n")), _number(values.get("k"))
    if m is None or n is None or k is None:
        return None
    return Product(
        m,
        n,
        k,
        batch=_number(values["batch_count"]) if "batch_count" in values else batch,
        transposes=_transposes(values.get("transa", ""), values.get("transb", "")),
        types=_types(precision, *map(values.get, ("a_type", "b_type", "d_type", "compute_type"))),
        a=_number(values.get("a")),
        workspace=_number(values.get("workspace")),
        workspace_bytes=_number(values.get("workspace_bytes")),
        strides={key: stride for key in STRIDES if (stride := _number(values.get(key))) is not None},
        count=_number(values.get("call_count")) or 1,
    )
