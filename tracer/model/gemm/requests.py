"""The products that the BLAS logs ask for, and which launches carried them out."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from hipscope.tracer.model.gemm.launch import Launch
from hipscope.tracer.model.gemm.launches import launches
from hipscope.tracer.model.gemm.products import Product, products
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.tensile.names import KernelRole
from hipscope.tracer.tables.gemm import BLAS_LINES

# How many calls back a launch's own may lie, when several threads multiply at once.
_MOST_WAITING = 64


@dataclass(eq=False, slots=True)
class Request:
    """One line of a BLAS log."""

    id: int
    process: int
    source: int
    line: int
    call: int | None
    domain: str
    bench: str | None
    products: list[Product]
    launch: int | None = None
    """The id of its main kernel's row in `launches`."""

    @property
    def is_one_launch(self) -> bool:
        """It asks for one product, and the library is sure not to split that."""
        return len(self.products) == 1 and not (self.domain == "rocblas" and self.products[0].is_huge)


@dataclass(frozen=True)
class Requests:
    all: list[Request] = field(default_factory=list)
    by_launch: dict[int, Request] = field(default_factory=dict)
    """With every piece of a call that rocBLAS split."""


class _Main(NamedTuple):
    id: int
    process: int
    source: int
    launch: Launch


@per_run
def requests(run: Run) -> Requests:
    if not run.has(BLAS_LINES) or not (asked := _read(run)):
        return Requests()
    mains = _main_kernels(run)
    by_launch = _in_one_file(asked, mains)
    waiting = [request for request in asked if request.launch is None]
    by_launch |= _across_files(waiting, [main for main in mains if main.id not in by_launch])
    return Requests(asked, by_launch)


def workspace_offers(run: Run) -> dict[int, Product]:
    """By launch, the products that were asked for with a workspace of a stated size."""
    is_offer = pl.col("args").str.contains("(?i)workSpaceSizeInBytes")
    if run.recorded(BLAS_LINES).filter(is_offer).head(1).collect().is_empty():
        return {}  # only hipBLASLt logs one, so rocBLAS's lines need not be parsed for this
    asked = {launch: request.products[0] for launch, request in requests(run).by_launch.items()}
    return {launch: product for launch, product in asked.items() if product.workspace_bytes is not None}


def _main_kernels(run: Run) -> list[_Main]:
    found = launches(run)
    if not found.decoded:
        return []
    # A captured call is logged once, and its replays are launches of their own.
    rows = found.rows.filter(kind="dispatch").select("id", "process", "source", "decoded").rows()
    kernels = (_Main(event, process, source, found.decoded[index]) for event, process, source, index in rows)
    return [kernel for kernel in kernels if kernel.launch.name.role is KernelRole.MAIN]


def _read(run: Run) -> list[Request]:
    is_gemm = pl.col("name").str.contains(r"^rocblas_[hsdcz]?gemm(?:_|$)|^rocblaslt_matmul$")
    columns = ("id", "process", "source", "line", "call", "domain", "bench", "form", "name", "args")
    rows = run.recorded(BLAS_LINES).filter(is_gemm, pl.col("args").is_not_null()).select(columns).sort("id").collect()
    parsed: dict[tuple[str, str, str, str], list[Product]] = {}
    asked: list[Request] = []
    latest: dict[int, Request] = {}
    for event, process, source, line, call, domain, bench, form, name, args in rows.iter_rows():
        if (key := (domain, form, name, args)) not in parsed:
            parsed[key] = products(*key)
        request = Request(event, process, source, line, call, domain, bench, parsed[key])
        previous, latest[process] = latest.get(process), request
        if previous and _is_handed_on(previous, request):
            previous.products, previous.bench, previous.domain = request.products, bench, domain
        elif request.products:
            asked.append(request)
    return asked


def _is_handed_on(outer: Request, inner: Request) -> bool:
    """rocBLAS may pass a product to hipBLASLt, which logs it again."""
    if (outer.domain, inner.domain) != ("rocblas", "hipblaslt") or not (outer.products and inner.products):
        return False
    one, other = outer.products[0], inner.products[0]
    return (one.m, one.n, one.k) == (other.m, other.n, other.k) and (one.a == other.a or None in (one.a, other.a))


def _in_one_file(asked: list[Request], mains: list[_Main]) -> dict[int, Request]:
    """A call's line comes before its launches."""
    by_launch: dict[int, Request] = {}
    waiting: dict[tuple[int, int], deque[Request]] = defaultdict(lambda: deque(maxlen=_MOST_WAITING))
    latest: dict[tuple[int, int], Request] = {}
    events: list[Request | _Main] = [*asked, *mains]
    for event in sorted(events, key=lambda event: event.id):
        place = event.process, event.source
        if isinstance(event, Request):
            waiting[place].append(event)
            latest[place] = event
        elif place in latest:
            # Without sizes to compare, only the very last call is a safe guess.
            has_sizes = "k" in event.launch.fields
            recent = (other for other in reversed(waiting[place]) if has_sizes or other is latest[place])
            if request := next((other for other in recent if _fits(other, event.launch)), None):
                waiting[place].remove(request)
                request.launch = event.id
                by_launch[event.id] = request
            elif _is_piece(latest[place].products[0], event.launch):
                latest[place].launch = latest[place].launch or event.id
                by_launch[event.id] = latest[place]
    return by_launch


def _across_files(asked: list[Request], mains: list[_Main]) -> dict[int, Request]:
    """In order: by sizes, or one for one if neither side has anything over."""
    pairs = list(_by_sizes(asked, mains)) or _one_for_one(asked, mains)
    for request, main in pairs:
        request.launch = request.launch or main.id
    return {main.id: request for request, main in pairs}


def _by_sizes(asked: list[Request], mains: list[_Main]) -> Iterator[tuple[Request, _Main]]:
    queues: dict[tuple[int | None, ...], deque[Request]] = defaultdict(deque)
    for request in asked:
        product = request.products[0]
        queues[request.process, product.m, product.n, product.k].append(request)
    for main in mains:
        sizes = main.launch.problems[0]._asdict() if main.launch.problems else main.launch.fields
        queue = queues.get((main.process, sizes.get("m"), sizes.get("n"), sizes.get("k")))
        if not queue or not _fits(request := queue[0], main.launch):
            continue
        # A call that shares a file with its launch was tied there or not at all. A total has no place to go by.
        is_total = request.call is None
        if is_total or request.source != main.source:
            if request.products[0].count == 1:
                queue.popleft()
            yield request, main


def _one_for_one(asked: list[Request], mains: list[_Main]) -> list[tuple[Request, _Main]]:
    if len(asked) != len(mains):
        return []
    pairs = list(zip(asked, mains, strict=True))
    all_fit = all(one.process == main.process and one.call and _fits(one, main.launch) for one, main in pairs)
    return pairs if all_fit else []


def _fits(request: Request, launch: Launch) -> bool:
    product, fields = request.products[0], launch.fields
    if launch.problems:
        return [(one.m, one.n, one.k) for one in request.products] == [(m, n, k) for m, n, _, k in launch.problems]
    stated = {"m": product.m, "n": product.n, "batch": product.batch, "a": product.a}
    if launch.tile and "m" not in fields:
        stated["tiles_m"], stated["tiles_n"] = launch.tile.counts(product.m, product.n)
    # With alpha = 0 there is nothing to sum.
    return (
        all(value is None or fields.get(name, value) == value for name, value in stated.items())
        and fields.get("k", 0) in (0, product.k)
        and _same_transposes(product, launch)
    )


def _is_piece(product: Product, launch: Launch) -> bool:
    whole = (product.m, product.n, product.batch or 1)
    is_alike = launch.fields.get("k") == product.k and _same_transposes(product, launch)
    if not (product.is_huge and is_alike and launch.sizes):
        return False
    return launch.sizes != whole and all(part <= size for part, size in zip(launch.sizes, whole, strict=True))


def _same_transposes(product: Product, launch: Launch) -> bool:
    """For real numbers C is T."""
    asked, named = product.transposes, launch.name.transposes
    return not (asked and named) or asked.replace("C", "T") == named.replace("C", "T")
