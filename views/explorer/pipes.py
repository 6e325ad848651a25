"""Lets the explorer read a log from a pipe, and its keys from the terminal."""

import os
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.loading import StrPath

_BLOCK_BYTES = 1 << 20


class Pipes:
    """Copies each pipe among the inputs to a file as it arrives, so that the file can be followed."""

    def __init__(self, paths: Sequence[StrPath]) -> None:
        self.paths = [Path(path) for path in dict.fromkeys(paths)]
        self.failure: HipscopeError | None = None
        self._copiers: list[threading.Thread] = []
        self._scratch: tempfile.TemporaryDirectory[str] | None = None

    @property
    def any(self) -> bool:
        return bool(self._copiers)

    def drained(self) -> bool:
        return not any(copier.is_alive() for copier in self._copiers)

    def without_scratch(self, error: BaseException) -> BaseException:
        """The folder of the copies means nothing to the user, and is gone by the time that the error is read."""
        if self._scratch and isinstance(error, HipscopeError):
            return HipscopeError(str(error).replace(f"{self._scratch.name}{os.sep}", ""))
        return error

    def __enter__(self) -> Self:
        for index, path in enumerate(self.paths):
            if str(path) == "-":
                if os.isatty(0):
                    raise HipscopeError("Nothing is piped in. Name a file, or use: ./app 2>&1 | hipscope -")
                self.paths[index] = self._start_copying(os.dup(0), "stdin")
            elif path.is_fifo():
                self.paths[index] = self._start_copying(path, f"pipe-{index}")
        if not os.isatty(0) and sys.platform != "win32":
            # Reopened by its own name, since macOS cannot poll /dev/tty.
            terminal = os.open(os.ttyname(2), os.O_RDWR) if sys.platform == "darwin" else os.open("/dev/tty", os.O_RDWR)
            os.dup2(terminal, 0)
            os.close(terminal)
        return self

    def __exit__(self, *_: object) -> None:
        if self._scratch:
            self._scratch.cleanup()

    def _start_copying(self, pipe: int | Path, name: str) -> Path:
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="hipscope-", ignore_cleanup_errors=True)
        copy = Path(self._scratch.name, name)
        self._copiers.append(threading.Thread(target=self._copy, args=(pipe, copy), daemon=True))
        self._copiers[-1].start()
        return copy

    def _copy(self, pipe: int | Path, copy: Path) -> None:
        try:
            descriptor = pipe if isinstance(pipe, int) else os.open(pipe, os.O_RDONLY)
            with copy.open("wb") as target:
                while block := os.read(descriptor, _BLOCK_BYTES):
                    target.write(block)
                    target.flush()
            os.close(descriptor)
        except OSError as error:
            self.failure = HipscopeError(
                f"Only the start of the piped log was read: {error}. "
                "If the disk is full, set TMPDIR to a folder with room."
            )
