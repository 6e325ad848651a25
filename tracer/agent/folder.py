"""The folder that a run is recorded into. It is a folder of logs, which opens as it is, until `seal` packs it.

The program may write files of its own there. They are never touched.
"""

import os
import re
import shutil
import struct
import tempfile
from contextlib import suppress
from pathlib import Path

from hipscope.tracer.agent.variables import RUNTIME_LOG
from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.storage.capture_folder import MANIFEST, is_capture, is_vacant, require_replaceable
from hipscope.tracer.storage.code import SAVED_CODE
from hipscope.tracer.storage.pending import pending_path, unwritten_end

_BYTES_LEFT = ".bytes-left"
_RESERVE = ".reserve"
_RESERVE_BYTES = 256 << 10
_LONGEST_TORN_LINE_BYTES = 64 << 10
# Up to ROCm 5.3 the runtime's file has no pid.
_LOG_NAME = re.compile(rf"hip_(\d+)(?:-\d+)?\.log|{RUNTIME_LOG}(?:_(\d+))?", re.ASCII)


def prepare(folder: Path, log_limit_bytes: int, *, overwrite: bool, saves_code: bool) -> None:
    """Makes the folder, with the budget that its processes share and room to say how the run ended."""
    try:
        require_replaceable(folder, overwrite=overwrite, is_ours=_holds_recording)
        if not is_vacant(folder):
            shutil.rmtree(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / _BYTES_LEFT).open("xb") as budget:  # of two runs given one folder, the second fails here
            budget.write(struct.pack("=q", log_limit_bytes))
        (folder / _RESERVE).write_bytes(bytes(_RESERVE_BYTES))
        if saves_code:
            (folder / SAVED_CODE).mkdir()
    except OSError as error:
        raise HipscopeError(f"Cannot record into {folder}: {error.strerror}. Choose another place with -o.") from error


def _holds_recording(folder: Path) -> bool:
    return is_capture(folder) or (folder / _BYTES_LEFT).is_file()


def release_reserve(folder: Path) -> None:
    (folder / _RESERVE).unlink(missing_ok=True)


def discard(folder: Path) -> None:
    """Undoes `prepare`, for a run that left no log."""
    shutil.rmtree(folder / SAVED_CODE, ignore_errors=True)
    with suppress(OSError):  # the program has put something there
        release_reserve(folder)
        (folder / _BYTES_LEFT).unlink()
        if not folder.samefile(os.curdir):
            folder.rmdir()


def logs_in(folder: Path) -> list[Path]:
    """In the order that their processes began to use ROCm, as far as pids tell."""
    logs = (path for path in folder.glob("*") if _LOG_NAME.fullmatch(path.name) and path.is_file())
    return sorted(logs, key=lambda log: (pid_of(log) or 0, len(log.name), log.name))


def pid_of(log: Path) -> int | None:
    """From `runtime_123`, `hip_123.log` or `hip_123-1.log`."""
    found = _LOG_NAME.fullmatch(log.name)
    digits = found and (found[1] or found[2])
    return int(digits) if digits else None


def complete(log: Path) -> None:
    """Gives the log of a process that has ended its pending lines, and takes off a torn one."""
    with log.open("rb+") as file:
        size_bytes = file.seek(0, os.SEEK_END)
        file.write(unwritten_end(log, size_bytes))
        start = file.seek(max(file.tell() - _LONGEST_TORN_LINE_BYTES, 0))
        file.truncate(start + file.read().rfind(b"\n") + 1)
    pending_path(log).unlink(missing_ok=True)


def seal(folder: Path, logs: list[Path], about: str, room_bytes: int) -> None:
    """Replaces the logs by a capture of them. If that takes over `room_bytes` or fails, the logs stay."""
    from hipscope.tracer.loading import fill_capture
    from hipscope.tracer.readers.inputs import Input

    def require_room(_read_bytes: int, _total_bytes: int) -> None:
        if sum(file.stat().st_size for file in Path(draft).rglob("*")) > room_bytes:
            raise HipscopeError("Packing the logs would pass --max-size.")

    with tempfile.TemporaryDirectory(prefix=".hipscope-", dir=folder) as draft:
        fill_capture(Path(draft), [Input(log, log.name) for log in logs], require_room, about)
        _move_capture(Path(draft), folder)
    shutil.rmtree(folder / SAVED_CODE, ignore_errors=True)
    for file in [*logs, folder / _BYTES_LEFT]:
        with suppress(OSError):  # the capture is whole, and opens whatever lies beside it
            file.unlink()


def _move_capture(draft: Path, folder: Path) -> None:
    """Member by member, since `folder` may be a mount point or a working directory. The manifest makes it a capture."""
    names = sorted((member.name for member in draft.iterdir()), key=lambda name: name == MANIFEST)
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise HipscopeError(f"The program made {folder / taken[0]}, and a capture needs that name.")
    try:
        for name in names:
            (draft / name).rename(folder / name)
    except BaseException:
        for name in reversed(names):
            with suppress(FileNotFoundError):
                (folder / name).rename(draft / name)
        raise
