"""The grid that a Tensile launch needs, in workgroups."""

from math import prod

from hipscope.tracer.base.findings import Dim3, GridPicture
from hipscope.tracer.model.gemm.launch import Launch
from hipscope.tracer.model.gemm.launches import launches
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.tensile.names import KernelRole
from hipscope.tracer.rocm.tensile.shapes import Tile, ceil_div


def grid_picture(run: Run, dispatch_id: int) -> GridPicture | None:
    """The launched and the expected grid of any GEMM kernel or helper. None if the source does not determine them."""
    launch = launches(run).of(dispatch_id)
    return expected_grid(launch) if launch else None


@per_run
def expected_grids(run: Run) -> list[GridPicture | None]:
    """For each of the run's `decoded` launches."""
    return [expected_grid(launch) for launch in launches(run).decoded]


def expected_grid(launch: Launch) -> GridPicture | None:
    if launch.groups is None:
        return None
    if launch.name.role is KernelRole.MAIN:
        return None if launch.has_free_grid else _of_main(launch, launch.groups)
    return None if launch.name.role is KernelRole.OTHER else _of_helper(launch, launch.groups)


def tiles(launch: Launch) -> tuple[int, int] | None:
    """Along M and along N. None if the kernel's own count differs, as it does in layouts that are not modelled."""
    fields = launch.fields
    stated = (fields["tiles_m"], fields["tiles_n"]) if "tiles_m" in fields and "tiles_n" in fields else None
    if "m" not in fields or "n" not in fields or not launch.tile:
        return stated
    if not launch.name.transposes and not launch.stated_tile:
        return None
    counted = launch.tile.counts(fields["m"], fields["n"])
    return counted if stated in (None, counted) else None


def _of_main(launch: Launch, groups: Dim3) -> GridPicture | None:
    if launch.is_grouped:
        return _of_group(launch, groups)
    counts, split = tiles(launch), launch.split
    if not counts or not ("tiles_m" in launch.fields or (split and launch.sizes)):
        return None
    x, y = counts
    batch = launch.fields.get("batch", groups[2])
    slices = split.slices if split else max(ceil_div(groups[1], y or 1), 1)
    if not x * y * batch:
        return None
    steps = [_first_step(launch, x, y)]
    if not split:
        steps.append("the name does not give the split-K factor, so y is only known to be a multiple of that")
    elif slices > 1:
        steps.append(f"times split-K {slices} ({split.origin})")
    if batch > 1:
        steps.append(f"times a batch of {batch}")
    cluster_x, cluster_y = launch.name.cluster
    expected = (ceil_div(x, cluster_x) * cluster_x, ceil_div(y * slices, cluster_y) * cluster_y, batch)
    if (cluster_x, cluster_y) != (1, 1):
        steps.append(f"rounded up to clusters of {cluster_x}×{cluster_y}")
    elif _is_flat(launch, groups, x):
        expected = (prod(expected), 1, 1)
        steps.append("all along x")
    return GridPicture(groups, expected, tuple(steps), slices)


def tile_step(tile: Tile, m: int, n: int) -> str:
    along_m, along_n = tile.counts(m, n)
    return f"{m}/{tile.m} × {n}/{tile.n} = {along_m}×{along_n} tiles"


def _first_step(launch: Launch, x: int, y: int) -> str:
    if launch.tile and "m" in launch.fields and "n" in launch.fields:
        return tile_step(launch.tile, launch.fields["m"], launch.fields["n"])
    return f"{x}×{y} tiles (the arguments NumWorkGroups0 and NumWorkGroups1)"


def _is_flat(launch: Launch, groups: Dim3, tiles_m: int) -> bool:
    if groups[1:] != (1, 1) or launch.name.is_always_3d:
        return False
    if not launch.has_full_header:
        return groups[0] > tiles_m  # then lines of its header are missing
    return not (launch.name.has(r"ISA12\w+") and groups[0] == tiles_m)


def _of_group(launch: Launch, groups: Dim3) -> GridPicture | None:
    if not (launch.problems and launch.tile and launch.split):
        return None
    tile, slices = launch.tile, launch.split.slices
    count = sum(tile.total(problem.m, problem.n, problem.batch) for problem in launch.problems)
    steps = [f"{count} tiles of {tile.m}×{tile.n} in {len(launch.problems)} problems"]
    if slices > 1:
        steps.append(f"times split-K {slices} ({launch.split.origin})")
    return GridPicture(groups, (count * slices, 1, 1), tuple(steps), slices)


def elements_per_group(helper: Launch) -> float | None:
    """How much of D a helper's workgroup covers: a vector for each work-item, or for each R of them."""
    if not helper.block_x or helper.name.is_grouped:
        return None
    return helper.block_x * (helper.name.number("VW") or 1) / (helper.name.number("R") or 1)


def _of_helper(launch: Launch, groups: Dim3) -> GridPicture | None:
    each = int(elements_per_group(launch) or 0)
    if not each or not launch.sizes or not prod(launch.sizes):
        return None
    m, n, batch = launch.sizes
    count = ceil_div(m * n, each) * batch if launch.fields.get("batch_mode") else ceil_div(m * n * batch, each)
    return GridPicture(groups, (count, 1, 1), (f"{m}×{n}×{batch} elements of D, {each} to a workgroup",))
