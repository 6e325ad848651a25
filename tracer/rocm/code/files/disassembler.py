"""LLVM's disassembler, in a process of its own: bytes that are no code can crash it."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from hipscope.tracer.rocm.code.kernel import UnreadableCode

_PROGRAM = Path(__file__).with_name("disassembler_process.py")
_COMGR = ("libamd_comgr.so.3", "libamd_comgr.so.2", "libamd_comgr.so")


class NoDisassembler(UnreadableCode):
    def __init__(self) -> None:
        super().__init__("there is no disassembler here (ROCm's libamd_comgr, or `pip install 'hipscope[code]'`)")


class Disassembler:
    def __init__(self, folders: Sequence[Path] = ()) -> None:
        """It looks for ROCm's library in `folders` first."""
        self._commands = list(_commands(folders))
        self._process: subprocess.Popen[str] | None = None

    def instructions(self, target: str, code: bytes) -> list[tuple[int, str]]:
        """The size and text of each, until one that ends a run of code. A size of 0 is no instruction."""
        process = self._process = self._process or self._started()
        assert process.stdin and process.stdout
        try:
            print(json.dumps([target, code.hex()]), file=process.stdin, flush=True)
            return [(size, text) for size, text in json.loads(process.stdout.readline())]
        except (OSError, ValueError) as error:
            self.close()
            raise UnreadableCode("the disassembler failed on it") from error

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def _started(self) -> subprocess.Popen[str]:
        while self._commands:
            with suppress(OSError):
                pipe = subprocess.PIPE
                process = subprocess.Popen(
                    self._commands[0], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
                )
                if process.stdout and process.stdout.readline():
                    return process
                process.communicate()
            del self._commands[0]
        raise NoDisassembler


def _commands(folders: Sequence[Path]) -> Iterator[list[str | Path]]:
    python: list[str | Path] = [sys.executable, "-I", "-S", _PROGRAM]
    for folder in (*folders, Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "lib")):
        for library in sorted(folder.glob("libamd_comgr.so*"))[:1]:
            yield [*python, library]
            for loader in folder.glob("ld-linux*.so*"):  # a ROCm that comes with a C library of its own
                yield [loader, "--library-path", folder, *python, library]
    with suppress(metadata.PackageNotFoundError):
        yield [*python, str(metadata.distribution("rocm-llvm-python").locate_file("rocm/llvm/librocmllvm.so"))]
    yield from ([*python, name] for name in _COMGR)
