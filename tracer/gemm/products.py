"""The matrix products that a line of a BLAS log asks for."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from tracer.gemm.names import Types

_ROCBLAS_GEMM = re.compile(r"rocblas_(?:([hsdcz])gemm|gemm)(_strided)?(_batched)?(_ex3?)?(?:_kernel_name)?(?:_64)?")
_PRECISIONS = {"h": "f16", "s": "f32", "d": "f64", "c": "c32", "z": "c64"}
_TYPES = {
    "f32_c": "c32", "f64_c": "c64", "R_16F": "f16", "R_16BF": "bf16", "R_32F": "f32", "R_64F": "f64", "R_8I": "i8",
    "R_32I": "i32", "C_32F": "c32", "C_64F": "c64", "R_8F_E4M3": "f8", "R_8F_E5M2": "bf8", "R_8F_E4M3_FNUZ": "f8_fnuz",
    "R_8F_E5M2_FNUZ": "bf8_fnuz", "COMPUTE_16F": "f16", "COMPUTE_64F": "f64", "COMPUTE_32I": "i32",
    "COMPUTE_32XF": "xf32",
}  # fmt: skip
_SYNONYMS = {"transposea": "transa", "transposeb": "transb", "workspacesizeinbytes": "workspace_bytes"}
_STRIDES = ("lda", "ldb", "ldc", "ldd", "stride_a", "stride_b", "stride_c", "stride_d")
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
    """In elements, under the names of the bench programs' flags."""
    count: int = 1
    """A profile line stands for many calls."""

    @property
    def is_huge(self) -> bool:
        """rocBLAS may split it among launches, to keep within 32-bit sizes and the grid's limits."""
        return max(self.m, self.n, self.batch or 1) > 0xFFFF or max(self.m, self.n) * self.k >= 1 << 28


def products(domain: str, form: str, name: str, args: str) -> list[Product]:
    """Empty for another routine or a damaged line. A grouped GEMM has several."""
    routine = _ROCBLAS_GEMM.fullmatch(name)
    if form == "internal":
        found = [dict(zip(("transa", "transb", "m", "n", "k", "alpha", "a"), _split(args), strict=False))]
    elif form == "bench":
        found = _from_flags(args)
    elif form == "profile":
        found = [_lowered({key: value.strip("'\"") for key, value in re.findall(r"(\w+): ([^,]*)", args)})]
    elif domain == "hipblaslt":
        found = [_from_matmul(args)]
    else:
        found = [_from_fields(routine, args)] if routine else []
    precision = _PRECISIONS.get(routine[1]) if routine else None
    batch = None if form == "internal" else 1
    return [product for values in found if (product := _product(values, precision, batch))]


def _split(args: str) -> list[str]:
    """A complex scalar is `(re,im)`."""
    return re.findall(r"\([^)]*\)|[^,]+", args)


def _lowered(values: _Values) -> _Values:
    return {_SYNONYMS.get(key.lower(), key.lower()): value for key, value in values.items()}


def _from_fields(routine: re.Match[str], args: str) -> _Values:
    _, strided, batched, extended = routine.groups()

    def matrix(letter: str) -> list[str]:
        return [letter, *[f"{letter}_type"] * bool(extended), f"ld{letter}", *[f"stride_{letter}"] * bool(strided)]

    names = ["transa", "transb", "m", "n", "k", "alpha", *matrix("a"), *matrix("b"), "beta", *matrix("c")]
    names += [*matrix("d") * bool(extended), *["batch_count"] * bool(batched), *["compute_type"] * bool(extended)]
    return dict(zip(names, _split(args), strict=False))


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
    if text and re.fullmatch(r"\d{1,18}|0x[0-9a-f]{1,15}", text):
        return int(text, 16 if text.startswith("0x") else 10)
    return None


def _type(text: str | None) -> str | None:
    if not text:
        return None
    if text not in _TYPES and text.startswith("COMPUTE_32F"):
        return "f32"
    return _TYPES.get(text, text.removeprefix("c_").removesuffix("_r"))


def _product(values: _Values, precision: str | None, batch: int | None) -> Product | None:
    m, n, k = (_number(values.get(size)) for size in "mnk")
    if m is None or n is None or k is None:
        return None
    transposes = "".join(values.get(key, "").removeprefix("OP_") for key in ("transa", "transb"))
    a, b, d, compute = (_type(values.get(f"{part}_type")) or precision for part in ("a", "b", "d", "compute"))
    return Product(
        m,
        n,
        k,
        _number(values["batch_count"]) if "batch_count" in values else batch,
        transposes if re.fullmatch("[NTC]{2}", transposes) else None,
        Types(a, b, d, compute) if a and b and d and compute else None,
        _number(values.get("a")),
        _number(values.get("workspace")),
        _number(values.get("workspace_bytes")),
        {key: stride for key in _STRIDES if (stride := _number(values.get(key))) is not None},
        _number(values.get("call_count")) or 1,
    )
