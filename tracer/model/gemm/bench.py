"""The command of AMD's benchmark programs that repeats a GEMM and verifies its result."""

import math
import shlex
import struct

from hipscope.tracer.model.gemm.launch import Launch, Sums
from hipscope.tracer.model.gemm.launches import launches
from hipscope.tracer.model.gemm.products import Product
from hipscope.tracer.model.gemm.requests import requests
from hipscope.tracer.model.run import Run
from hipscope.tracer.rocm.tensile.arguments import STRIDES
from hipscope.tracer.rocm.tensile.names import KernelRole, Types

_VERIFY = {"rocblas": "-v 1", "hipblaslt": "--verify --print_kernel_info"}
_COMPLEX = {"c32": "f32_c", "c64": "f64_c"}
_SCALAR_CODES = {"f16": "e", "i32": "i", "f64": "d", "c64": "d"}  # for `struct`; any other is a float


def reproducer(run: Run, dispatch_id: int) -> str | None:
    """None unless the dispatch is a GEMM's main kernel whose sizes and types are known."""
    launch = launches(run).of(dispatch_id)
    if launch is None or launch.name.role is not KernelRole.MAIN:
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
    strides = {name: launch.fields[name] for name in STRIDES if name in launch.fields}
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
    flags: dict[str, object] = {}
    if library == "rocblas":
        flags["-f"] = "gemm_strided_batched_ex" if is_batched else "gemm_ex"
    transpose = "--transpose" if library == "rocblas" else "--trans"
    flags |= {"-m": product.m, "-n": product.n, "-k": product.k}
    flags |= {f"{transpose}A": transposes[0], f"{transpose}B": transposes[1]}
    # A routine that has no D of its own writes to C.
    strides = {name[:-1] + "d": value for name, value in product.strides.items() if name[-1] == "c"} | product.strides
    flags |= {f"--{name}": strides[name] for name in sorted(strides) if is_batched or name.startswith("ld")}
    if is_batched:
        flags["--batch_count"] = product.batch
    flags |= {f"--{name}": value for name in ("alpha", "beta") if (value := _scalar(launch, name, types)) is not None}
    for part, name in {"a": types.a, "b": types.b, "c": types.d, "d": types.d, "compute": types.compute}.items():
        flags[f"--{part}_type"] = _COMPLEX.get(name, f"{name}_r")
    words = [str(word) for pair in flags.items() for word in pair]
    if library == "hipblaslt" and launch.fields.get("bias"):
        words.append("--bias_vector")
    return words


def _scalar(launch: Launch, name: str, types: Types) -> str | None:
    """Of a complex number, the real part."""
    if name not in launch.fields:
        return None
    code = _SCALAR_CODES.get(types.compute, "f")
    (value,) = struct.unpack_from(f"<{code}", struct.pack("<q", launch.fields[name]))
    return f"{value:g}" if math.isfinite(value) else None
