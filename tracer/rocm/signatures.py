"""What a kernel's demangled name says about its parameters."""

import re
from dataclasses import dataclass
from functools import lru_cache

_INTEGER_BYTES = {"bool": 1, "char": 1, "short": 2, "int": 4, "long": 8, "long long": 8}
_FLOAT_BYTES = {"_Float16": 2, "__half": 2, "half": 2, "hip_bfloat16": 2, "__hip_bfloat16": 2, "float": 4, "double": 8}
_QUALIFIERS = re.compile(r"\b(?:unsigned|signed|volatile|restrict|__restrict)\b|\bAS\d+\b")
# PyTorch's elementwise kernels take all their tensors in one array, the output first.
_TENSOR_ARRAY = re.compile(r"(?:std::array|at::detail::Array)<char\*, \d+\w*>$")
_LIBRARY_NUMBER = re.compile(
    r"rocblas_(?:fill|diagonal|operation|side|direct|storev)_|rocblas_complex_num<\w+>"
    r"|HIP_vector_type<[\w ]+, \w+>|dim3"
)
_OPENING, _CLOSING = "(<[{", ")>]}"
_PIECES = re.compile(r"[^][()<>{}]+|.", re.DOTALL)


@dataclass(frozen=True)
class Parameter:
    type: str

    @property
    def _bare(self) -> str:
        return " ".join(_QUALIFIERS.sub("", self.type).split()) or "int"

    @property
    def is_pointer(self) -> bool:
        return self._bare.endswith(("*", "&"))

    @property
    def is_read_only(self) -> bool:
        return self.is_pointer and bool(re.search(r"\bconst *.$", self._bare))

    @property
    def is_integer(self) -> bool:
        return self._bare in _INTEGER_BYTES

    @property
    def may_hold_pointers(self) -> bool:
        """It is passed by value, and is not known to be a number."""
        return self.size_bytes is None and not _LIBRARY_NUMBER.fullmatch(self._bare)

    @property
    def holds_tensors(self) -> bool:
        return bool(_TENSOR_ARRAY.match(self.type))

    @property
    def pointee(self) -> "Parameter | None":
        return (
            Parameter(re.sub(r"\bconst\b", "", self.type.rpartition("*")[0]).strip())
            if "*" in self.type and self.is_pointer
            else None
        )

    @property
    def pointee_bytes(self) -> int | None:
        return self.pointee.size_bytes if self.pointee else None

    @property
    def size_bytes(self) -> int | None:
        """Null for a struct or an enum."""
        return 8 if self.is_pointer else _INTEGER_BYTES.get(self._bare) or _FLOAT_BYTES.get(self._bare)


@lru_cache(maxsize=1 << 14)
def parameters(kernel: str) -> tuple[Parameter, ...]:
    """Empty if the name has no parameter list, as for `extern "C"`, Triton and Tensile kernels."""
    if not kernel.endswith(")"):
        return ()
    found = []
    depth, end = 0, len(kernel) - 1
    for index in range(len(kernel) - 1, -1, -1):
        letter = kernel[index]
        depth += (letter in _CLOSING) - (letter in _OPENING)
        if depth == 0 or (depth == 1 and letter == ","):
            found.append(kernel[index + 1 : end].strip())
            end = index
        if depth == 0:
            return tuple(Parameter(text) for text in reversed(found) if text not in ("", "void"))
    return ()


@lru_cache(maxsize=1 << 14)
def short_name(kernel: str) -> str:
    """The name without return type, template arguments and parameters; of a Tensile kernel, up to its tile."""
    if tensile := re.match(r"(?:Custom(?:GSUs)?_)?Cijk_\w*?_MT\d+x\d+x\d+", kernel):
        return tensile[0]
    name = _outside_brackets(kernel).removeprefix("void ").strip() or kernel
    return name if len(name) <= 80 else f"{name[:38]}…{name[-41:]}"


def bare_name(kernel: str) -> str:
    """The short name without its namespaces."""
    return short_name(kernel).rpartition("::")[2]


def qualified_name(kernel: str) -> list[str]:
    """The kernel's namespaces, outermost first, and then its own name."""
    return _outside_brackets(kernel).strip().rpartition(" ")[2].split("::")


def _outside_brackets(kernel: str) -> str:
    depth, kept = 0, []
    for piece in _PIECES.findall(kernel.replace("(anonymous namespace)::", "")):
        depth += piece in _OPENING
        if depth == 0:
            kept.append(piece)
        depth = max(depth - (piece in _CLOSING), 0)
    return "".join(kept)
