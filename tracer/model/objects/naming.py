"""How objects and numbers are spelled in findings, reports and the explorer."""

from collections.abc import Sequence

from hipscope.tracer.base.findings import Finding
from hipscope.tracer.model.calls.streams import StreamKind
from hipscope.tracer.model.objects.memory import allocations
from hipscope.tracer.model.objects.work import streams
from hipscope.tracer.model.run import Run, per_run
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
    return short_name(name) if name else "an unnamed kernel"


def stream(run: Run, process: int, number: int | None, *, with_address: bool = False, with_article: bool = True) -> str:
    if number is None:
        return "an unknown stream"
    kind, handle, device = _streams(run).get((process, number), (StreamKind.UNKNOWN, None, None))
    if kind == StreamKind.NULL:
        return f"{'the ' * with_article}null stream{f' of device {device}' if device else ''}"
    return f"stream {number} ({address(handle)})" if with_address and handle else f"stream {number}"


def stream_label(run: Run, process: int, number: int) -> str:
    """A stream's name for a narrow column."""
    kind, _, device = _streams(run).get((process, number), (StreamKind.UNKNOWN, None, None))
    return (
        f"null, dev {device}"
        if kind == StreamKind.NULL and device
        else stream(run, process, number, with_article=False)
    )


def pointer(run: Run, process: int, value: int, buffer: int | None) -> str:
    """`buf 7+0x40`, or the bare address if it is in no known buffer."""
    if buffer is None:
        return address(value)
    offset = value - allocations(run).filter(process=process, buffer=buffer)["address"].item()
    return f"buf {buffer}{offset:+#x}" if offset else f"buf {buffer}"


@per_run
def _streams(run: Run) -> dict[tuple[int, int], tuple[str, int | None, int | None]]:
    rows = streams(run).select("process", "stream", "kind", "address", "device").iter_rows()
    return {(process, number): (kind, handle, device) for process, number, kind, handle, device in rows}
