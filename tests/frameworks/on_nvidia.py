"""Records programs/torch_streams.py with the CUDA build of PyTorch, on an NVIDIA GPU.

python -m tests.frameworks.on_nvidia FOLDER
"""

import os
import subprocess
import sys
from pathlib import Path

from hipscope.tracer.agent.library import preload_library
from hipscope.tracer.agent.variables import Layer, recording_variables

HERE = Path(__file__).parent


def record(folder: Path, *arguments: str) -> None:
    folder.mkdir(parents=True)
    shim = folder.with_suffix(".so")
    subprocess.run(["cc", "-shared", "-fPIC", HERE / "cuda_as_hip.c", "-o", shim], check=True)
    given = os.environ | {"LD_PRELOAD": str(shim), "PYTHONPATH": str(HERE.parents[1])}
    variables = recording_variables(given, folder, Layer.LIBRARY, preload_library())
    subprocess.run([sys.executable, *arguments], env=variables, check=False)


if __name__ == "__main__":
    for twin in ("ok", "bug"):
        record(Path(sys.argv[1], twin).resolve(), str(HERE / "programs/torch_streams.py"), twin)
