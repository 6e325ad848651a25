"""rocBLAS and hipBLASLt handles, and the buffer that each owns.

The agent names handles outright. No log does, but creating one makes a recognisable run of HIP calls.
"""

from typing import Any

import polars as pl

from hipscope.tracer.base.numbers import pointer
from hipscope.tracer.model.objects.memory import hip_buffers
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.tables.events import CALLS
from hipscope.tracer.tables.objects import HANDLES

_ROCBLAS_WORKSPACE_BYTES = (32 << 20, 128 << 20)
_SYNCHRONIZER_BYTES = (2_621_440, 26_214_400)
_HANDLE_BYTES = 1 << 16
"""More than a rocBLAS handle's struct takes."""
_STACK_BYTES = 8 << 20
_TELLING_CALLS = (
    r"^hip(?:Malloc|Free|Memset|MemsetAsync|GetDevice|GetDeviceProperties\w*|LaunchKernel)$|^rocblas_create_handle$"
)
_Row = dict[str, Any]


@per_run
def handles(run: Run) -> pl.DataFrame:
    """The `handles` table."""
    buffers = hip_buffers(run)
    may_have_handles = buffers["size_bytes"].is_in(_ROCBLAS_WORKSPACE_BYTES + _SYNCHRONIZER_BYTES).any()
    if not may_have_handles and not _has_library_calls(run):
        return pl.DataFrame(schema=HANDLES.schema)
    rows: list[_Row] = []
    latest: dict[tuple[int, int], _Row] = {}
    counts: dict[int, int] = {}
    numbers: dict[int, int] = {}
    for malloc in _mallocs(run, buffers).iter_rows(named=True):
        process, member = malloc["process"], (malloc["process"], malloc["variable"])
        earlier = latest.get(member)
        if malloc["library"]:
            birth = malloc["birth"] or malloc["id"]
            if birth not in numbers:
                numbers[birth] = counts[process] = counts.get(process, 0) + 1
            rows.append(malloc | {"handle": numbers[birth]})
        elif earlier and earlier["library"] == "rocblas" and earlier["destroyed"] == malloc["previous"]:
            # rocBLAS grows a workspace by freeing it and allocating into the same member of the handle.
            rows.append(malloc | {name: earlier[name] for name in ("handle", "library", "address")})
        else:
            continue
        latest[member] = rows[-1]
    return pl.DataFrame(rows, HANDLES.schema)


def _has_library_calls(run: Run) -> bool:
    return bool(run.recorded(CALLS).select((pl.col("domain") != "hip").any()).collect().item())


def _mallocs(run: Run, buffers: pl.DataFrame) -> pl.DataFrame:
    """Each `hipMalloc` that may be a handle's, with `library` set if it is a new handle's or the agent says whose."""
    name = pl.col("name")

    def near(column: pl.Expr, offset: int) -> pl.Expr:
        return column.shift(-offset).over("process", "thread")

    variable = pointer(pl.col("args").str.splitn(",", 2).struct[0])
    # The result goes into the handle, on the heap, whereas hipGetDevice's goes to the stack.
    is_rocblas = (
        pl.col("size_bytes").is_in(_ROCBLAS_WORKSPACE_BYTES)
        & near(name, -1).str.starts_with("hipGetDeviceProperties")
        & (near(name, -2) == "hipGetDevice")
        & ((pl.col("variable") - near(pl.col("variable"), -2)).abs() > _STACK_BYTES)
    )
    is_logged = (name.shift(-1) == "rocblas_create_handle") & pl.col("handle_address").shift(-1).is_null()
    is_hipblaslt = (
        pl.col("size_bytes").is_in(_SYNCHRONIZER_BYTES)
        & near(name, 1).str.starts_with("hipMemset")
        & (near(pl.col("dst"), 1) == pl.col("created"))
    )
    library = pl.when(is_hipblaslt).then(pl.lit("hipblaslt")).when(is_rocblas | is_logged).then(pl.lit("rocblas"))
    owned = buffers.lazy().select(
        "buffer", "destroyed", id="created", workspace="address", workspace_bytes="size_bytes"
    )
    return (
        run.recorded(CALLS)
        .filter(name.str.contains(_TELLING_CALLS))
        .select(
            *("id", "process", "thread", "name", "size_bytes", "created", "dst", "handle_address", "source", "line"),
            "parent",
            variable=pl.when(name.is_in(["hipMalloc", "hipGetDevice"])).then(variable),
        )
        .sort("process", "id")
        .with_columns(library=library, previous=near(pl.col("id"), -1), follows_free=near(name, -1) == "hipFree")
        .filter(name == "hipMalloc")
        .pipe(_with_named_owners, run)
        .filter(pl.col("library").is_not_null() | pl.col("follows_free"))
        .join(owned, on="id")
        .with_columns(created="id")
        .sort("id")
        .collect()
    )


def _with_named_owners(mallocs: pl.LazyFrame, run: Run) -> pl.LazyFrame:
    """Adds the handle's `address`, and its `birth`: the call that created it.

    hipBLASLt allocates its own memory as it creates a handle. rocBLAS may at any call, into a member of the handle.
    """
    calls = run.recorded(CALLS).filter(pl.col("handle_address").is_not_null()).sort("id")
    birth = pl.when(pl.col("created").is_not_null()).then("id").forward_fill().over("process", "handle_address")
    inside = calls.select("domain", parent="id", birth=birth, address="handle_address")
    is_hipblaslt = (pl.col("domain") == "hipblaslt") & (pl.col("parent") == pl.col("birth"))
    is_member = (pl.col("variable") - pl.col("address")).is_between(0, _HANDLE_BYTES)
    is_rocblas = (pl.col("domain") != "hipblaslt") & is_member & pl.col("birth").is_not_null()
    named = pl.when(is_hipblaslt).then(pl.lit("hipblaslt")).when(is_rocblas).then(pl.lit("rocblas"))
    return mallocs.join(inside, on="parent", how="left").with_columns(
        pl.when(named.is_not_null()).then(pl.col("address", "birth")), library=named.fill_null(pl.col("library"))
    )
