"""The rig from Python. Tests get a `Stack` as the fixture `nullgpu`."""

import json
import os
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import chdir
from dataclasses import dataclass
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
HOME = Path(os.environ.get("NULLGPU_HOME", "/var/tmp/nullgpu"))
HIPSCOPE = Path(sysconfig.get_path("scripts"), "hipscope")
TIMEOUT_S = 600


def _nullgpu(*arguments: str | Path, **variables: str) -> str:
    command, environment = [HERE / "nullgpu", *arguments], os.environ | variables
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=TIMEOUT_S)
    if result.returncode != 0:
        raise RuntimeError(f"nullgpu {' '.join(map(str, arguments))} failed:\n{result.stderr}")
    return result.stdout


@dataclass(frozen=True)
class Stack:
    name: str = os.environ.get("NULLGPU_STACK", "rocm-6.4")

    @property
    def is_ready(self) -> bool:
        return (HOME / self.name / "ready").exists()

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, self.name.partition("-")[2].split(".")))

    def library(self, name: str) -> Path | None:
        return next((HOME / self.name / "root/usr/lib/x86_64-linux-gnu").glob(f"lib{name}.so*"), None)

    def has(self, library: str) -> bool:
        return self.library(library) is not None

    def variables(self, *, gpu: str = "gfx90a", devices: int = 1, small_bar: bool = False) -> dict[str, str]:
        """This process's environment, with what puts a program on the null GPU."""
        options = ["--gpu", gpu, "--devices", str(devices), *(["--small-bar"] if small_bar else [])]
        return dict(os.environ) | dict(line.split("=", 1) for line in _nullgpu("env", self.name, *options).splitlines())

    def built(self, source: Path) -> Path:
        """The program of a source file outside `workloads/`."""
        return Path(_built(self.name, str(source)).strip())

    def running_kernels(self, workload: str | Path) -> dict[str, str]:
        """The variable that has its kernels carried out on the CPU."""
        return {"NULLGPU_KERNELS": _nullgpu("kernels", self.name, workload).strip()}

    def command(self, line: str) -> list[str]:
        """The words of `line`. Each that names a workload is built if need be."""
        words = line.split()
        for word in words:
            if (HERE / "workloads" / f"{word}.cpp").is_file():
                _built(self.name, word)
        if words[0].endswith(".py"):
            return [str(self.python), str(HERE / "workloads" / words[0]), *words[1:]]
        return words

    def run(self, line: str, variables: Mapping[str, str] = {}, **machine) -> subprocess.CompletedProcess[str]:
        """Runs a workload, such as `smoke` or `blas_streams bug dot`. `machine` is as for `variables`."""
        environment = self.variables(**machine) | self.python_variables | dict(variables)
        return subprocess.run(self.command(line), env=environment, capture_output=True, text=True, timeout=TIMEOUT_S)

    @property
    def python(self) -> Path:
        """A copy of this Python that can load the stack's libraries. It needs `python_variables`."""
        return Path(_nullgpu("python", self.name, sys.executable).strip())

    @property
    def python_variables(self) -> dict[str, str]:
        return {"PYTHONHOME": sys.base_prefix, "PYTHONPATH": f"{HERE.parents[1]}:{sysconfig.get_path('purelib')}"}

    def device_code(self, source: Path, target: str, *options: str) -> Path:
        """Compiles only the kernels, into a bundle beside `source`. The rig need not be able to play the target."""
        bundle = source.with_name(f"{source.stem}-{target}.co")
        _nullgpu("hipcc", self.name, source, "--cuda-device-only", "-c", "-o", bundle, *options, NULLGPU_ARCHS=target)
        return bundle

    def host_program(self, folder: Path, *arguments: str) -> None:
        """Runs hipcc in `folder`, on a source that has no kernels."""
        with chdir(folder):
            _nullgpu("hipcc", self.name, "--cuda-host-only", "-O0", "-Wall", "-Werror", *arguments)

    def shim(self, name: str) -> Path:
        """Builds shims/NAME.c."""
        source, library = HERE / "shims" / f"{name}.c", HOME / self.name / "shims" / f"lib{name}.so"
        if not library.exists() or library.stat().st_mtime < source.stat().st_mtime:
            library.parent.mkdir(exist_ok=True)
            draft = library.with_suffix(f".{os.getpid()}")
            subprocess.run(["cc", "-O1", "-Wall", "-shared", "-fPIC", source, "-o", draft, "-ldl"], check=True)
            draft.replace(library)
        return library


@cache
def _built(stack: str, workload: str) -> str:
    return _nullgpu("build", stack, workload)


def read_truth(path: Path) -> list[dict]:
    """The kernels that reached the device, but for ROCr's own, which HIP does not see."""
    rows = map(json.loads, path.read_text().splitlines())
    return [row for row in rows if not row["kernel"].startswith("<rocr")]
