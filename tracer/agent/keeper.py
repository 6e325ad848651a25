"""Looks after logs that the runtime writes by itself, without the preloaded library in between."""

import errno
import os
import shutil
import signal
import tempfile
from contextlib import suppress
from pathlib import Path
from time import sleep

from hipscope.tracer.agent.folder import logs_in, pid_of
from hipscope.tracer.agent.variables import RUNTIME_LOG

SPILL_BYTES = 1 << 30
"""From ROCm 6.4 the runtime empties its log at 2 GiB, and ignores the variable that should raise that."""
_TRIAL_BYTES = 8192


class Keeper:
    """`tend` is called several times a second while the program runs, and `finish` once after it."""

    def __init__(self, folder: Path, limit_bytes: int, spill_bytes: int = SPILL_BYTES) -> None:
        self._folder = folder
        self._limit_bytes = limit_bytes
        self._spill_bytes = spill_bytes
        self._kept_bytes: dict[Path, int] = {}
        self.cut: str | None = None
        """Why the logs are no longer allowed to grow."""

    def logs(self) -> list[Path]:
        return [log for log in logs_in(self._folder) if log.name.startswith(RUNTIME_LOG)]

    def tend(self) -> None:
        with suppress(OSError):  # such as a process that ends just now
            sizes = {log: log.stat().st_size for log in self.logs()}
            if sizes and not self.cut:
                self._cut_if_out_of_room(sizes)
            for log, size_bytes in sizes.items():
                if self.cut:
                    os.truncate(log, min(size_bytes, self._kept_bytes.get(log, 0)))
                elif size_bytes > self._spill_bytes and (pid := _appender(log)):
                    _spill(log, pid)

    def _cut_if_out_of_room(self, sizes: dict[Path, int]) -> None:
        """On a full disk the runtime drops lines without a word, and would go on if some room came free."""
        room_bytes = self._limit_bytes - sum(_head(log).stat().st_size for log in sizes if _head(log).exists())
        if sum(sizes.values()) > room_bytes:
            self.cut = "--max-size was reached"
            share = max(room_bytes, 0) / max(sum(sizes.values()), 1)
            self._kept_bytes = {log: min(int(size * share), self._spill_bytes) for log, size in sizes.items()}
        elif not self._can_write():
            self.cut, self._kept_bytes = "No space left on device", sizes

    def _can_write(self) -> bool:
        """Tried, because a quota does not show in the free space."""
        try:
            with tempfile.TemporaryFile(dir=self._folder, prefix=".", buffering=0) as file:
                return file.write(bytes(_TRIAL_BYTES)) == _TRIAL_BYTES
        except OSError as error:
            return error.errno not in (errno.ENOSPC, errno.EDQUOT)

    def finish(self) -> None:
        self.tend()
        for log in self.logs():
            if _head(log).exists():
                try:
                    _append(log, _head(log), 0)
                except OSError as error:  # a log may lose its end, but without its start it would mislead
                    self.cut = self.cut or error.strerror
                _head(log).replace(log)


def _head(log: Path) -> Path:
    """Where the start of the log is, once it has been moved aside."""
    return log.with_name(f".{log.name}.head")


def _appender(log: Path) -> int | None:
    """The process on this machine that appends to the log. Only releases that have the cap open it that way."""
    process = Path("/proc", str(pid_of(log)))
    for link in (process / "fd").glob("*"):
        with suppress(OSError):
            if link.samefile(log):
                flags = (process / "fdinfo" / link.name).read_text().split("flags:")[1].split()[0]
                return pid_of(log) if int(flags, 8) & os.O_APPEND else None
    return None


def _append(source: Path, target: Path, start: int) -> int:
    """Returns how far into `source` it came."""
    with source.open("rb") as reader, target.open("ab") as writer:
        reader.seek(start)
        shutil.copyfileobj(reader, writer)
        return reader.tell()


def _spill(log: Path, pid: int) -> None:
    """Moves the log's content aside. The writer is paused for the last of it, so that no line falls in between."""
    head_bytes = _head(log).stat().st_size if _head(log).exists() else 0
    try:
        copied_bytes = _append(log, _head(log), 0)
        os.kill(pid, signal.SIGSTOP)
        try:
            _wait_until_stopped(pid)
            _append(log, _head(log), copied_bytes)
            os.truncate(log, 0)
        finally:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
    except OSError:
        os.truncate(_head(log), head_bytes)
        raise


def _wait_until_stopped(pid: int) -> None:
    for _ in range(1000):
        states = [task.read_text().rpartition(")")[2].split()[0] for task in Path(f"/proc/{pid}/task").glob("*/stat")]
        if all(state in "TtZ" for state in states):
            return
        sleep(0.001)
    raise TimeoutError(f"process {pid} did not pause")
