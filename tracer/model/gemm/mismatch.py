"""Judges a launch's grid, from as much as the source shows of it."""

from dataclasses import dataclass, replace
from math import prod

from hipscope.tracer.base.findings import Confidence, Dim3, GridPicture, Severity
from hipscope.tracer.model.gemm.grid import elements_per_group, expected_grid, tile_step
from hipscope.tracer.model.gemm.launch import Launch
from hipscope.tracer.model.gemm.products import Product
from hipscope.tracer.rocm.tensile.names import KernelRole
from hipscope.tracer.rocm.tensile.shapes import Sizes, ceil_div

_WHOLE_CALL = "this launch is the whole of the logged call"
_SAME_PRODUCT = "that kernel belongs to the same product"


@dataclass(frozen=True)
class Mismatch:
    severity: Severity
    confidence: Confidence
    picture: GridPicture
    assumption: str = ""
    is_lower_bound: bool = False
    """The split-K factor is unknown, so the expected grid is the least that could be right."""

    @property
    def is_short(self) -> bool:
        return _is_short(self.picture)

    @property
    def slices_launched(self) -> int | None:
        """If whole slices of K are all that is missing."""
        (x, y, z), expected = self.picture.launched, self.picture.expected
        launched, rest = divmod(x * y * z * self.picture.slices, prod(expected))
        along_slices = expected[1:] == (1, 1) or (x, z) == expected[::2]
        return launched if along_slices and not rest and 0 < launched < self.picture.slices else None


def _is_short(picture: GridPicture) -> bool:
    return any(launched < needed for launched, needed in zip(picture.launched, picture.expected, strict=True))


def mismatch(launch: Launch, picture: GridPicture | None, asked: Product | None = None) -> Mismatch | None:
    """`picture` is its `expected_grid`. `asked` is what a BLAS log says of it, in place of missing arguments."""
    found = _exact(launch, picture) if picture else None
    if not found and asked and not launch.sizes and not (picture and launch.is_grouped):
        found = _as_asked(launch, asked)
    return found if found or picture else _inferred(launch, asked)


def _exact(launch: Launch, picture: GridPicture) -> Mismatch | None:
    if picture.launched == picture.expected:
        return None
    if launch.name.cluster != (1, 1) and prod(picture.launched) >= prod(picture.expected):
        return None
    if _is_short(picture):
        return Mismatch(Severity.ERROR, Confidence.PROVEN, picture)
    # Newer libraries may pad a grid on purpose.
    if launch.name.role is not KernelRole.MAIN or launch.has_full_header:
        return Mismatch(Severity.NOTE, Confidence.POSSIBLE, picture)
    return Mismatch(Severity.WARNING, Confidence.LIKELY, picture, assumption="the library does not pad this grid")


def _as_asked(launch: Launch, asked: Product) -> Mismatch | None:
    """A classic kernel's name gives the tile and the split-K factor, so the logged sizes complete the sum."""
    if not (launch.name.is_classic and launch.split and asked.batch):
        return None
    picture = expected_grid(replace(launch, fields=launch.fields | {"m": asked.m, "n": asked.n, "batch": asked.batch}))
    if picture is None or not _is_short(picture):
        return None
    return Mismatch(Severity.WARNING, Confidence.LIKELY, picture, assumption=_WHOLE_CALL)


def _inferred(launch: Launch, asked: Product | None) -> Mismatch | None:
    """Where the source does not determine the grid, it may still show that one is too small for split-K."""
    groups = launch.groups
    if launch.name.role is not KernelRole.MAIN or not groups or launch.has_free_grid or launch.is_grouped:
        return None
    if launch.split and (launch.split.slices == 1 or (asked and launch.name.is_classic)):
        return None
    return _by_name(launch, groups) or _by_sizes(launch, groups, asked) or _by_reduction(launch, groups)


def _below(least: GridPicture, severity: Severity, assumption: str) -> Mismatch:
    return Mismatch(severity, Confidence.LIKELY, least, assumption, is_lower_bound=True)


def _by_name(launch: Launch, groups: Dim3) -> Mismatch | None:
    """On a 3-D grid, y is the tiles along N times the split-K factor."""
    x, y, z = groups
    split = launch.split
    if split and launch.name.is_always_3d:
        if y % split.slices == 0:
            return None
        steps = (f"y must be a multiple of split-K {split.slices} ({split.origin})",)
        picture = GridPicture(groups, (x, ceil_div(y, split.slices) * split.slices, z), steps, split.slices)
        return _below(picture, Severity.ERROR, "the source gives the grid's axes apart")
    if not launch.name.is_legacy or y != 1:
        return None
    if launch.reduction:
        picture = GridPicture(groups, (x, 2, z), ("a PostGSU kernel follows, so split-K is 2 or more",), 2)
        return _below(picture, Severity.ERROR, _SAME_PRODUCT)
    picture = GridPicture(groups, (x, 2, z), ("this kernel ships only with split-K 2 or more",), 2)
    return _below(picture, Severity.WARNING, "the program did not force split-K 1")


def _by_sizes(launch: Launch, groups: Dim3, asked: Product | None) -> Mismatch | None:
    """The grid is a whole number of slices, and at least two if the kernel is known to split."""
    sizes = launch.sizes or (asked and Sizes(asked.m, asked.n, asked.batch or 1))
    if not sizes or not launch.tile or not launch.name.transposes or launch.name.cluster != (1, 1):
        return None
    m, n, batch = sizes
    x, y = launch.tile.counts(m, n)
    if not x * y * batch or "tiles_m" in launch.fields:
        return None
    least = 2 if launch.reduction or launch.name.always_splits else 1
    slices = max(ceil_div(prod(groups), x * y * batch), least)
    if prod(groups) == x * y * batch * slices:
        return None
    steps = [tile_step(launch.tile, m, n), f"times a split-K factor of {slices} or more"]
    if batch > 1:
        steps.append(f"times a batch of {batch}")
    is_flat = groups[1:] == (1, 1) and not launch.name.is_always_3d
    expected = (x * y * batch * slices, 1, 1) if is_flat else (x, y * slices, batch)
    assumption = "the grid is made of whole tiles" if launch.sizes else _WHOLE_CALL
    return _below(GridPicture(groups, expected, tuple(steps), slices), Severity.WARNING, assumption)


def _by_reduction(launch: Launch, groups: Dim3) -> Mismatch | None:
    """PostGSU's grid gives the size of D to within one workgroup."""
    reduction = launch.reduction
    if not (reduction and reduction.groups and launch.tile and (each := elements_per_group(reduction))):
        return None
    if launch.name.is_custom and not launch.name.is_legacy:
        return None
    elements = int((prod(reduction.groups) - 1) * each) + 1
    least = 2 * ceil_div(elements, prod(launch.tile))
    # A reduction that rounds each matrix of a batch up to whole workgroups covers more than D has.
    if prod(groups) >= least or prod(reduction.groups) * 2 <= prod(groups):
        return None
    steps = (
        f"the PostGSU kernel after it covers at least {elements:,} elements, or {least // 2} tiles",
        "times a split-K factor of 2 or more",
    )
    picture = GridPicture(groups, (least, 1, 1), steps, 2)
    return _below(picture, Severity.WARNING, _SAME_PRODUCT)
