"""The arguments of a matrix product that no library accepts."""

from collections.abc import Iterator

from hipscope.tracer.model.gemm.products import Product
from hipscope.tracer.model.gemm.requests import requests
from hipscope.tracer.model.run import Run


def short_leading_dimensions(run: Run, call: int) -> Iterator[str]:
    """Such as `lda is 32, where A has 64 rows`, if a BLAS log shows the arguments of the call."""
    for product in (product for request in requests(run).all if request.call == call for product in request.products):
        for matrix, rows in _rows(product).items():
            if (stride := product.strides.get(f"ld{matrix}", rows)) < rows:
                yield f"ld{matrix} is {stride:,}, where {matrix.upper()} has {rows:,} rows"


def _rows(product: Product) -> dict[str, int]:
    rows = {"c": product.m, "d": product.m}
    if product.transposes:
        a, b = list(product.transposes)
        rows |= {"a": product.m if a == "N" else product.k, "b": product.k if b == "N" else product.n}
    return rows
