"""`check` and `import` on large real logs, beside lnav's index and group-by and beside `grep -c`."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.measuring import HIPSCOPE, NO_CACHE, in_turns, measure, megabytes
from tests.nullgpu.rig import Stack
from tests.support import SHARED

ROUNDS = 3
GROUP_BY = ";SELECT api, count(*) AS n FROM hip_log GROUP BY api ORDER BY n DESC"
LEVEL_4 = {"AMD_LOG_LEVEL": "4", "NULLGPU_KERNEL_US": "0"}
WORKLOADS = {
    "bulk mixed 4550": LEVEL_4,
    "gemm_sweep 6000 1": LEVEL_4 | {"TENSILE_DB": "0x40", "ROCBLAS_LAYER": "1"},
}
TRACES = ("kineto/diffusion-large", "rocprofv3-json/fsdp-train-mi350x", "rocprofv3-csv/lz4-mi300x")


def run() -> None:
    stack = Stack()
    if not stack.is_ready:
        print(f"Skipped. The logs come from the null GPU: tests/nullgpu/nullgpu setup {stack.name}")
        return
    lnav = os.environ.get("LNAV") or shutil.which("lnav")
    if not lnav:
        print("lnav is left out. Install it from conda-forge, and put it on PATH or name it in LNAV.\n")
    print(f"{'':<34}{'seconds':>9}{'CPU s':>8}{'peak MB':>9}{'lnav ÷':>8}{'× grep':>8}   median of {ROUNDS}")
    for workload, variables in WORKLOADS.items():
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "run.log")
            with log.open("wb") as file:
                command, environment = stack.command(workload), stack.variables() | variables
                subprocess.run(command, env=environment, stdout=file, stderr=file, check=True)
            print(f"{workload}: {megabytes(log):,.0f} MB", flush=True)
            _compare(log, lnav)
    for trace in filter(Path.exists, (SHARED / "corpus" / name for name in TRACES)):
        cost = in_turns({"check": [HIPSCOPE, "check", trace]}, ROUNDS)["check"]
        print(f"{f'check {trace.name}':<34}{cost.seconds:>9.2f}{cost.cpu_seconds:>8.2f}{cost.peak_mb:>9.0f}")


def _compare(log: Path, lnav: str | None) -> None:
    capture, check = log.with_name("capture"), [HIPSCOPE, "check", log]
    commands = {"grep -c": ["grep", "-c", "ShaderName", log]}
    if lnav:
        commands["lnav"] = [lnav, "-I", Path(__file__).with_name("lnav"), "-n", "-c", GROUP_BY, log]
    commands["check"] = check
    commands["import"] = ["sh", "-c", 'exec "$0" import "$1" -o "$2" --force 2>&1', HIPSCOPE, log, capture]
    commands["check of the capture"] = [HIPSCOPE, "check", capture]
    own_home = {"HOME": str(log.parent), "XDG_CACHE_HOME": str(log.with_name("cache"))}
    costs = in_turns(commands, ROUNDS, NO_CACHE | own_home)
    measure(check, own_home)
    costs |= in_turns({"check again, cached": check}, ROUNDS, own_home)
    for name, cost in costs.items():
        to_lnav = f"{costs['lnav'].seconds / cost.seconds:.2f}" if lnav else "-"
        figures = f"{cost.seconds:>9.2f}{cost.cpu_seconds:>8.2f}{cost.peak_mb:>9.0f}"
        print(f"  {name:<32}{figures}{to_lnav:>8}{cost.seconds / costs['grep -c'].seconds:>8.0f}")
    print(f"  the capture is {megabytes(capture) / megabytes(log):.1%} of the log", flush=True)
