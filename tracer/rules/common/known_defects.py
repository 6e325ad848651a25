"""Upstream defects that several rules cite."""

from hipscope.tracer.base.findings import Reference

SET_STREAM = Reference(
    "rocblas_set_stream neither waits nor changes the handle's workspace",
    "https://github.com/ROCm/rocBLAS/issues/1253",
    affected="every release, unless ROCBLAS_STREAM_ORDER_ALLOC=1",
    fixed="in none; the caller must order the streams",
)
