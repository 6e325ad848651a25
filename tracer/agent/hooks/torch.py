"""Builds and starts the two hooks for PyTorch. They are C++, since Python's miss threads and stop `torch.compile`."""

from __future__ import annotations

import ctypes
import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .recorder import HookError, reporting_failure

VERSIONS = (2, 3), (3, 0)
_OPERATORS, _ALLOCATOR = "torch's operators", "torch's allocator"
# Without NDEBUG, an inline assertion of PyTorch's fails in its release builds.
_FLAGS = ("-O1", "-std=c++20", "-DNDEBUG", "-shared", "-fPIC", "-w")


def install(torch: Any) -> None:
    with ThreadPoolExecutor() as builders:
        operators = builders.submit(_built, torch, "torch_operators.cpp", ["-ltorch_cpu"])
        if torch.version.hip or torch.version.cuda:
            allocator = builders.submit(_built, torch, "torch_allocator.cpp", _gpu_flags(torch))
            # It can be reached once the GPU is initialised, which is before the first tensor.
            torch.cuda._lazy_call(lambda: _start(_ALLOCATOR, allocator))
    _start(_OPERATORS, operators)


def _start(hook: str, build: Any) -> None:
    with reporting_failure(hook):
        library = ctypes.PyDLL(str(build.result()))
        library.start.restype = ctypes.c_char_p
        if refusal := library.start():
            raise HookError(refusal.decode(errors="replace").partition("\n")[0])


def _gpu_flags(torch: Any) -> list[str]:
    """The allocator's header includes the runtime's. NVIDIA's build is here because the hook is tested on it."""
    if not torch.version.hip:
        return ["-lc10_cuda", f"-I{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/include"]
    homes = [os.environ.get("ROCM_PATH"), Path(torch.__file__).parents[1] / "_rocm_sdk_core", "/opt/rocm"]
    return ["-lc10_hip", "-DUSE_ROCM", "-D__HIP_PLATFORM_AMD__", *(f"-I{home}/include" for home in homes if home)]


def _built(torch: Any, name: str, flags: list[str]) -> Path:
    source, home = Path(__file__).with_name(name), Path(torch.__file__).parent
    abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"
    arguments = [*_FLAGS, abi, f"-I{home}/include", str(source), f"-L{home}/lib", "-lc10", *flags]
    sources = source.read_bytes() + source.with_name("recorder.h").read_bytes()
    digest = hashlib.sha256(repr((arguments, torch.__version__, torch.version.git_version, sources)).encode())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hipscope")
    library = cache / f"{source.stem}-{digest.hexdigest()[:16]}.so"
    if not library.is_file():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:  # each rank of a job may be building it
            _compile([*arguments, "-o", str(draft := Path(scratch, library.name))])
            draft.replace(library)
    return library


def _compile(arguments: list[str]) -> None:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if not shutil.which(compiler[0]):
        raise HookError("it needs a C++ compiler, once. Install g++, or name one in CXX")
    variables = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    result = subprocess.run(
        [*compiler, *arguments], env=variables, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if result.returncode != 0:
        said = next((line for line in result.stderr.splitlines() if "error" in line), result.stderr)
        raise HookError(f"{compiler[0]} could not build it ({said.strip()[-200:]})")
