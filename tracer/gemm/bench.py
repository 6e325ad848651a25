"""The command of AMD's benchmark programs that repeats a GEMM and verifies its result."""

import math
import re
import shlex
import struct

from tracer.gemm.launch import Launch, Sums
from tracer.gemm.launches import launches
from tracer.gemm.names import Role, Types, type_bytes
from tracer.gemm.products import Product
from tracer.gemm.requests import requests
from tracer.run import Run

_VERIFY = {"rocblas": "-v 1", "hipblaslt": "--verify --print_kernel_info"}
_COMPLEX = {"c32": "f32_c", "c64": "f64_c"}


def reproducer(run: Run, dispatch_id: int) -> str | None:
    """None unless the dispatch is a GEMM's main kernel whose sizes and types are known."""
    launch = launches(run).of(dispatch_id)
    if launch is None or launch.name.role is not Role.MAIN:
        return None
    request = requests(run).by_launch.get(dispatch_id)
    library = "rocblas" if launch.name.is_classic else "hipblaslt"
    if request and request.bench:
        # The library's own line also names the solution. It is text from a log, so it is quoted.
        library, flags = request.domain, request.bench.split()
    else:
        product = request.products[0] if request else _product(launch)
        if product is None or launch.is_grouped or not (flags := _flags(library, product, launch)):
            return None
    return f"{library}-bench {shlex.join(flags)} {_VERIFY[library]}"


def _product(launch: Launch) -> Product | None:
    if not launch.sizes or "k" not in launch.fields:
        return None
    strides = {name: value for name, value in launch.fields.items() if re.fullmatch("(?:ld|stride_)[abcd]", name)}
    if launch.partials is not None and launch.sums is not Sums.ONE_KERNEL:  # its C and D are the workspace
        final = launch.reduction.fields if launch.reduction else {}
        strides = {name: final.get(name, value) if name[-1] in "cd" else value for name, value in strides.items()}
    m, n, batch = launch.sizes
    return Product(m, n, launch.fields["k"], batch, strides=strides)


def _flags(library: str, product: Product, launch: Launch) -> list[str]:
    transposes, types = product.transposes or launch.name.transposes, product.types or launch.name.types
    if not transposes or not types:
        return []
    is_batched = (product.batch or 1) > 1
    flags: dict[str, object] = {"-f": "gemm_strided_batched_ex" if is_batched else "gemm_ex"}
    transpose = "--transpose"
    if library == "hipblaslt":
        flags, transpose = {}, "--trans"
    flags |= {"-m": product.m, "-n": product.n, "-k": product.k}
    flags |= {f"{transpose}A": transposes[0], f"{transpose}B": transposes[1]}
    strides = {name[:-1] + "d": value for name, value in product.strides.items() if name[-1] == "c"} | product.strides
    flags |= {f"--{name}": strides[name] for name in sorted(strides) if is_batched or name.startswith("ld")}
    flags |= {"--batch_count": product.batch} if is_batched else {}
    flags |= {f"--{name}": value for name in ("alpha", "beta") if (value := _scalar(launch, name, types)) is not None}
    for part, name in zip(("a", "b", "c", "d", "compute"), (*types[:3], *types[2:]), strict=True):
        flags[f"--{part}_type"] = _COMPLEX.get(name, f"{name}_r")
    words = [str(word) for pair in flags.items() for word in pair]
    return words + ["--bias_vector"] * (library == "hipblaslt" and bool(launch.fields.get("bias")))


def _scalar(launch: Launch, name: str, types: Types) -> str | None:
    """Of a complex number, the real part."""
    if name not in launch.fields:
        return None
    code = {"f16": "e", "i32": "i", "c32": "f"}.get(types.compute, "d" if (type_bytes(types.compute) or 4) > 4 else "f")
    (value,) = struct.unpack_from(f"<{code}", struct.pack("<q", launch.fields[name]))
    return f"{value:g}" if math.isfinite(value) else None
