"""The types of elements in memory, by the names that the `gemms` table has, and how languages spell them."""

import re

from hipscope.tracer.rocm.signatures import Parameter

FLOAT_BYTES = {"f64": 8, "f32": 4, "f16": 2, "bf16": 2, "f8": 1, "bf8": 1, "f8_fnuz": 1, "bf8_fnuz": 1}
"""Those with statistics, in the order of `enum element` in the recorder."""
INTEGER, POINTER = "integer", "pointer"

# A complex number and a short vector count as their parts.
_SPELLINGS = {
    "f64": r"double[234]?|c64|float64|complex128|hipDoubleComplex|rocblas_double_complex",
    "f32": r"float[234]?|c32|xf32|float32|complex64|hipFloatComplex|rocblas_float_complex",
    "f16": r"_Float16|__fp16|(?:__|rocblas_)?half2?|c10::Half|float16",
    "bf16": r"__bf16|(?:__)?(?:hip|rocblas)_bfloat162?|c10::BFloat16|bfloat16",
    "f8": r"__hip_fp8(?:x[24])?_e4m3|(?:c10::F|f)loat8_e4m3fn|hipblaslt_f8",
    "bf8": r"__hip_fp8(?:x[24])?_e5m2|(?:c10::F|f)loat8_e5m2|hipblaslt_bf8",
    "f8_fnuz": r"__hip_fp8(?:x[24])?_e4m3_fnuz|(?:c10::F|f)loat8_e4m3fnuz|hipblaslt_f8_fnuz",
    "bf8_fnuz": r"__hip_fp8(?:x[24])?_e5m2_fnuz|(?:c10::F|f)loat8_e5m2fnuz|hipblaslt_bf8_fnuz",
    INTEGER: r"bool|int|long|long long|size_t|u?int(?:8|16|32|64)|u?int(?:32|64)_t|i8|i32",
}
_OF_PARTS = re.compile(r"(?:HIP_vector_type|rocblas_complex_num|(?:std::|c10::|thrust::)?complex)<([^,>]+).*")
_NOISE = re.compile(r"\b(?:const|volatile|unsigned|signed|struct)\b| vector\[\d+\]")


def element_named(spelling: str) -> str | None:
    """None if that says nothing of the contents: a struct, or `char` and `short`, in which floats are kept too."""
    name = " ".join(_NOISE.sub("", spelling).split()) or "int"
    if name.endswith("*"):
        return POINTER
    name = parts[1] if (parts := _OF_PARTS.fullmatch(name)) else name
    return next((element for element, names in _SPELLINGS.items() if re.fullmatch(f"{element}|{names}", name)), None)


def element_behind(pointer_type: str) -> str | None:
    pointee = Parameter(pointer_type).pointee
    return element_named(pointee.type) if pointee else None
