"""How far into its workspace a split-K launch writes."""

from dataclasses import dataclass
from math import prod

from hipscope.tracer.model.gemm.grid import tiles
from hipscope.tracer.model.gemm.launch import Launch, Sums
from hipscope.tracer.rocm.tensile.arguments import Fields
from hipscope.tracer.rocm.tensile.names import type_bytes


@dataclass(frozen=True)
class Extent:
    size_bytes: int
    """It writes at least this far."""
    reason: str
    requested_bytes: int | None = None
    """What the library tells the caller to provide, if that was worked out differently."""
    slices_overlap: bool = False


def extent(launch: Launch) -> Extent | None:
    """None if it has no workspace, or the source lacks the sizes. Only slices that were launched count."""
    counts, types = tiles(launch), launch.name.types
    if launch.partials is None or launch.has_free_grid or not (launch.sizes and counts and launch.groups and types):
        return None
    m, n, batch = launch.sizes
    if not m * n * batch or not launch.split:
        return None
    tile_count = prod(counts) * batch
    slices = min(launch.split.slices, prod(launch.groups) // tile_count) if tile_count else 0
    element_bytes = max(type_bytes(types.compute) or 4, 4)
    if not slices:
        return None
    if launch.name.always_splits:
        requested_bytes = launch.split.slices * tile_count * prod(launch.tile or ()) * element_bytes
        return _strided(launch, slices, element_bytes, requested_bytes)
    if launch.sums is Sums.BUFFERS:
        matrices = slices
    elif launch.sums is Sums.ONE_KERNEL:
        matrices = max(slices - 1, 1)  # the workgroup that adds the slices need not store its own
    else:
        matrices = 1
    shape = "×".join(map(str, (m, n, batch) if batch > 1 else (m, n)))
    reason = f"It stores {matrices} × {shape} partial sums of {element_bytes} bytes"
    return Extent(matrices * m * n * batch * element_bytes, reason)


def _strided(launch: Launch, slices: int, element_bytes: int, requested_bytes: int) -> Extent | None:
    """The hand-written kernels lay a slice out with D's strides, and space the slices by C's."""
    fields = launch.fields
    if not all(name in fields for name in ("ldc", "ldd", "stride_c", "stride_d")):
        return None
    pitch, span = _span_elements(fields, "c"), _span_elements(fields, "d")
    strides = f"ldc={fields['ldc']}, ldd={fields['ldd']}"
    if fields["batch"] > 1:
        strides += f", batch strides {fields['stride_c']} and {fields['stride_d']}"
    reason = (
        f"This kernel addresses its workspace with the strides of C and D ({strides}): {slices} slices, "
        f"{pitch:,} elements apart, each spanning {span:,} elements of {element_bytes} bytes"
    )
    return Extent(element_bytes * ((slices - 1) * pitch + span), reason, requested_bytes, slices > 1 and span > pitch)


def _span_elements(fields: Fields, matrix: str) -> int:
    """From the first element of a batch of M×N matrices to the last, under the strides of `matrix`."""
    return fields["m"] + (fields["n"] - 1) * fields[f"ld{matrix}"] + (fields["batch"] - 1) * fields[f"stride_{matrix}"]
