"""One Tensile launch, and what follows from its name, its arguments and the kernel after it."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from hipscope.tracer.base.findings import Dim3
from hipscope.tracer.rocm.tensile.arguments import Fields, has_pointer_arrays, is_grouped
from hipscope.tracer.rocm.tensile.names import KernelName, KernelRole
from hipscope.tracer.rocm.tensile.shapes import Problem, Sizes, Tile


class Sums(Enum):
    """How the slices of K come together."""

    UNSPLIT = auto()
    ATOMIC = auto()
    """All add into one matrix: D itself, or a workspace that a reduction then converts."""
    BUFFERS = auto()
    """Each writes its own matrix in the workspace, and a second kernel adds them."""
    ONE_KERNEL = auto()
    """Each writes to the workspace, and the last to finish a tile adds them and writes D (MBSK)."""
    UNKNOWN = auto()


@dataclass(frozen=True)
class Split:
    slices: int
    origin: str
    """Where the factor was read."""


@dataclass(frozen=True, eq=False)
class Launch:
    name: KernelName
    groups: Dim3 | None
    block_x: int | None
    fields: Fields = field(default_factory=dict)
    dumped: bool = False
    """The fields are from a dump, which names the workspace as such."""
    stated_tile: Tile | None = None
    """From a custom call's dump."""
    problems: tuple[Problem, ...] = ()
    """If it is grouped and the dump shows them all."""
    after_beta_only: bool = False
    reduction: "Launch | None" = None
    """The PostGSU kernel that comes next on its stream."""

    @property
    def tile(self) -> Tile | None:
        return self.stated_tile or self.name.tile

    @property
    def is_grouped(self) -> bool:
        return is_grouped(self.fields) or self.name.is_grouped

    @property
    def is_stream_k(self) -> bool:
        return self.name.is_stream_k or "stream_k" in self.fields or "flags" in self.fields

    @property
    def has_free_grid(self) -> bool:
        return self.is_stream_k or self.name.has_free_grid or "persistent" in self.fields or "packed" in self.fields

    @property
    def has_full_header(self) -> bool:
        """TensileLite's layouts from v1 on. They are launched flat, but some releases keep 3-D on gfx12."""
        return "internal1" in self.fields or "groups" in self.fields

    @property
    def has_pointer_arrays(self) -> bool:
        return self.name.has_pointer_arrays or has_pointer_arrays(self.fields)

    @cached_property
    def split(self) -> Split | None:
        """None if the source does not show it, and for stream-K, which ignores it."""
        if self.is_stream_k or self.name.role is not KernelRole.MAIN:
            return None
        if (packed := self.fields.get("internal")) is not None:
            # Before `internalArgs1` was added, bits 8 to 15 held the workgroup mapping.
            slices = packed & (0xFFF if self.has_full_header else 0xFF)
            return Split(1 if self.name.has("GSU0") else slices or 1, f"internalArgs {packed:#x}")
        if "split_k" in self.fields and not self.name.is_classic:
            return Split(self.fields["split_k"] or 1, "the argument gsu")
        if self.name.slices and (self.name.is_classic or "tiles_m" in self.fields):
            return Split(self.name.slices, f"GSU{self.name.slices} in the name")
        return None

    @cached_property
    def sums(self) -> Sums:
        if self.split is None:
            return Sums.UNKNOWN
        if self.split.slices == 1:
            return Sums.UNSPLIT
        # An adaptive kernel has the code for both ways, whatever its name says, and the host chooses for each launch.
        if self.fields.get("output") and self.fields.get("synchronizer") == 0 and not self.name.always_splits:
            return Sums.BUFFERS
        if self.name.always_splits or self.name.has("GSUAMBSK") or self.fields.get("output"):
            return Sums.ONE_KERNEL
        # Some classic kernels that are named GSUAMB add straight into D, so their name alone proves nothing.
        if self.after_beta_only or self.name.has("GSUASB") or (self.name.is_classic and self._names_d):
            return Sums.ATOMIC
        if self.name.has("GSUAMB") and (not self.name.is_classic or "partials" in self.fields):
            return Sums.BUFFERS
        return Sums.BUFFERS if self.reduction else Sums.UNKNOWN

    @property
    def _names_d(self) -> bool:
        return self.dumped and "d" in self.fields

    @property
    def partials(self) -> int | None:
        """Where its slices' sums go, if that is the workspace. The code object calls that pointer D too."""
        if "partials" in self.fields or self.name.role is not KernelRole.MAIN:
            return self.fields.get("partials")
        is_converted = self.reduction is not None and (self.sums is Sums.ATOMIC or self.fields.get("flags") == 0)
        return self.fields.get("d") if is_converted or self.sums in (Sums.BUFFERS, Sums.ONE_KERNEL) else None

    @property
    def output(self) -> int | None:
        """The caller's D, whichever kernel writes it."""
        if self.partials is None or self.name.role is not KernelRole.MAIN:
            return self.fields.get("d")
        return self.fields.get("output") or (self.reduction.fields.get("d") if self.reduction else None)

    @property
    def sizes(self) -> Sizes | None:
        fields = self.fields
        is_shown = "m" in fields and "n" in fields and "batch" in fields
        return Sizes(fields["m"], fields["n"], fields["batch"]) if is_shown else None
