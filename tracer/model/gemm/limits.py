"""The arguments of a matrix product that rocBLAS refuses."""

from dataclasses import dataclass

from hipscope.tracer.model.gemm.products import Product
from hipscope.tracer.model.gemm.requests import requests
from hipscope.tracer.model.run import Run, per_run


@dataclass(frozen=True)
class ShortStride:
    """A leading dimension that is less than its matrix's rows."""

    matrix: str
    stride: int
    rows: int


@per_run
def short_strides(run: Run) -> dict[int, ShortStride]:
    """By call. rocBLAS logs a call before it tests the arguments, and never logs the status."""
    asked = ((one.call, one.products[0]) for one in requests(run).all if one.domain == "rocblas" and one.products)
    return {call: short for call, product in asked if call is not None and (short := _short_stride(product))}


def _short_stride(product: Product) -> ShortStride | None:
    if not product.transposes:
        return None
    is_a_plain, is_b_plain = (letter == "N" for letter in product.transposes)
    needed = {"a": product.m if is_a_plain else product.k, "b": product.k if is_b_plain else product.n, "c": product.m}
    given = (ShortStride(matrix, product.strides.get(f"ld{matrix}", rows), rows) for matrix, rows in needed.items())
    return next((one for one in given if one.stride < one.rows), None)
