"""How objects and numbers are spelled in findings, reports and the explorer."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import polars as pl

from hipscope.tracer.base.findings import Finding
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.calls.streams import StreamKind
from hipscope.tracer.model.objects.kernels import kernels
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.objects.work import streams
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.kernel_labels import kernel_labels
from hipscope.tracer.rocm.signatures import short_name


def address(value: int) -> str:
    return f"{value & (2**64 - 1):#x}"


def dim3(sizes: Sequence[int | None]) -> str:
    return "×".join("?" if size is None else str(size) for size in sizes)


def size(size_bytes: int) -> str:
    """Exact where a binary unit divides it or it is small, else rounded."""
    for shift, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size_bytes >= 1 << shift and size_bytes % (1 << shift) == 0:
            return f"{size_bytes >> shift} {unit}"
        if size_bytes >= 1 << shift and shift >= 20:
            return f"{size_bytes / (1 << shift):.1f} {unit}"
    return counted(size_bytes, "byte")


def duration(nanoseconds: float) -> str:
    for scale, unit in ((1e9, "s"), (1e6, "ms"), (1e3, "µs")):
        if abs(nanoseconds) >= 0.9995 * scale:  # or the unit below would round up to 1,000
            value = nanoseconds / scale
            return f"{value:,.0f} {unit}" if abs(value) >= 100 else f"{value:.3g} {unit}"
    return f"{nanoseconds:.0f} ns"


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def label(finding: Finding) -> str:
    return f"{finding.severity}[{finding.rule}]"


def kernel(name: str | None) -> str:
    """It depends on the name alone, so it will do for a finding's key."""
    return short_name(name) if name else "an unnamed kernel"


def kernel_in(run: Run, name: str | None) -> str:
    """With what tells it from the run's other kernels of that name. A call's name is left as it is."""
    return _kernel_labels(run).get(name or "") or kernel(name)


def stream(run: Run, process: int, number: int | None, *, with_address: bool = False, with_article: bool = True) -> str:
    if number is None:
        return "an unknown stream"
    kind, handle, device = _streams(run).get((process, number), _Stream())
    of_device = "" if device is None else f" of device {device}"
    if kind == StreamKind.NULL:
        return f"{'the ' * with_article}null stream{of_device}"
    return f"stream {number}{of_device}" + (f" ({address(handle)})" if with_address and handle else "")


def stream_label(run: Run, process: int, number: int) -> str:
    """A stream's name for a narrow column."""
    kind, _, device = _streams(run).get((process, number), _Stream())
    if device is None:
        return stream(run, process, number, with_article=False)
    return f"{'null' if kind == StreamKind.NULL else number}, dev {device}"


def buffer(row: Row) -> str:
    """`buf 7`, and with what the program knows it by, `buf 7 (weights, float32[4, 8] from train.py:12)`."""
    known_by = tensor(row)
    return f"buf {row['buffer']} ({known_by})" if known_by else f"buf {row['buffer']}"


def tensor(row: Row) -> str:
    """Empty for a row of `allocations` that is a nameless buffer of HIP's."""
    held = ", ".join(filter(None, (row["name"], row["dtype"] and row["dtype"] + row["shape"])))
    return " ".join(filter(None, (held, row["site"] and f"from {PurePosixPath(row['site']).name}")))


def site(place: str) -> str:
    """Python gives whole paths, which would drown a sentence. The stacks in the evidence have them."""
    return PurePosixPath(place).name if ".py:" in place else place


def at(place: str | None) -> str:
    return f" at {place}" if place else ""


def short_site(place: str) -> str:
    """With its folder, for where no stack stands beside it."""
    return str(PurePosixPath(*PurePosixPath(place).parts[-2:]))


def pointer(run: Run, process: int, value: int, buffer: int | None) -> str:
    """`buf 7+0x40`, or the bare address if it is in no known buffer."""
    if buffer is None:
        return address(value)
    offset = value - allocations(run).filter(process=process, buffer=buffer)["address"].item()
    return f"buf {buffer}{offset:+#x}" if offset else f"buf {buffer}"


class _Stream(NamedTuple):
    kind: str = StreamKind.UNKNOWN
    address: int | None = None
    device: int | None = None
    """None too in a process that uses only device 0, where it goes without saying."""


@per_run
def _streams(run: Run) -> dict[tuple[int, int], _Stream]:
    device = pl.when(pl.col("device").max().over("process") > 0).then("device")
    rows = streams(run).select("process", "stream", "kind", "address", device).iter_rows()
    return {(process, number): _Stream(*rest) for process, number, *rest in rows}


@per_run
def _kernel_labels(run: Run) -> dict[str, str]:
    return kernel_labels(kernels(run)["kernel"])
