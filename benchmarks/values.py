"""What `record --values` costs on the null GPU: digesting a buffer, against downloading it."""

import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.measuring import HIPSCOPE
from tests.nullgpu.rig import Stack

MEBIBYTES, ROUNDS = 128, 21


def run() -> None:
    stack = Stack()
    if not stack.is_ready:
        print(f"Skipped the values' benchmark. It needs: tests/nullgpu/nullgpu setup {stack.name}")
        return
    with tempfile.TemporaryDirectory() as folder:
        record = [HIPSCOPE, "record", "--values-kernels", "total*", "-o", Path(folder, "capture"), "--"]
        command = [*record, *stack.command(f"digests {MEBIBYTES} {ROUNDS}")]
        output = subprocess.run(command, env=stack.variables(), capture_output=True, text=True, check=True).stdout
    rounds = defaultdict(list)
    for name, alone, digested in map(str.split, output.splitlines()):
        rounds[name].append((float(alone), float(digested)))
    print(f"Elapsed time for {MEBIBYTES} MiB on {stack.name}, in turns, median of {ROUNDS}\n")
    print(f"{'':<10}{'download, ms':>14}{'with digest':>14}{'ratio':>8}")
    for name, times in rounds.items():
        alone_s, digested_s = map(statistics.median, zip(*times, strict=True))
        print(f"{name:<10}{alone_s * 1e3:>14.1f}{digested_s * 1e3:>14.1f}{digested_s / alone_s:>8.2f}")


if __name__ == "__main__":
    run()
