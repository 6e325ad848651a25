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
from typing import BinaryIO

from hipscope.tracer.agent.variables import RUNTIME_LOG
from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.storage.capture_folder import MANIFEST, is_capture, require_replaceable
from hipscope.tracer.storage.code import SAVED_CODE
from hipscope.tracer.storage.record_files import earlier_pieces, has_writer

_BYTES_LEFT = ".bytes-left"
_RESERVE = ".reserve"
_PREVIOUS = ".previous"
_RESERVE_BYTES = 256 << 10
_LONGEST_TORN_LINE_BYTES = 64 << 10
# Up to ROCm 5.3 the runtime's file has no pid. hipscope 0.1.0 wrote `.log`.
_LOG_NAME = re.compile(rf"hip_(\d+)(?:-\d+)?\.(?:rec|log)|{RUNTIME_LOG}(?:_(\d+))?", re.ASCII)
_OUR_NAME = re.compile(
    rf"{_LOG_NAME.pattern}|\.(?:{_LOG_NAME.pattern})\.\w+|part-\d+|{MANIFEST}|checksums.json|{SAVED_CODE}", re.ASCII
)


def prepare(folder: Path, log_limit_bytes: int, *, overwrite: bool, saves_code: bool) -> BinaryIO:
    """Makes the folder, with the budget that its processes share and room to say how the run ended.

    The folder is this run's until the file that is returned is closed. An earlier capture is only moved aside.
    """
    try:
        require_replaceable(folder, overwrite=overwrite, is_ours=_holds_recording)
        folder.mkdir(parents=True, exist_ok=True)
        budget = _claim(folder, "a" if overwrite else "x")
    except OSError as error:
        raise _refusal(folder, error) from error
    try:
        _move_aside(folder)
        budget.truncate(0)
        budget.write(struct.pack("=q", log_limit_bytes))
        (folder / _RESERVE).write_bytes(bytes(_RESERVE_BYTES))
        if saves_code:
            (folder / SAVED_CODE).mkdir()
    except OSError as error:
        budget.close()
        discard(folder)
        raise _refusal(folder, error) from error
    return budget


def _refusal(folder: Path, error: OSError) -> HipscopeError:
    return HipscopeError(f"Cannot record into {folder}: {error.strerror}. Choose another place with -o.")


def _holds_recording(folder: Path) -> bool:
    return is_capture(folder) or (folder / _BYTES_LEFT).is_file()


def _claim(folder: Path, mode: str) -> BinaryIO:
    import fcntl  # `--help` also runs on Windows

    budget: BinaryIO = (folder / _BYTES_LEFT).open(f"{mode}b", buffering=0)  # type: ignore[assignment]
    is_taken = any(map(has_writer, logs_in(folder)))
    try:
        fcntl.flock(budget, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # or the file system has no locks
        is_taken |= isinstance(error, BlockingIOError)
    if is_taken:
        budget.close()
        raise HipscopeError(f"Another run is recording into {folder}. Wait for it, or choose another place with -o.")
    return budget


def _move_aside(folder: Path) -> None:
    """The manifest goes first, so that what is left is never taken for a capture."""
    ours = sorted(
        (path for path in folder.iterdir() if _OUR_NAME.fullmatch(path.name)), key=lambda path: path.name != MANIFEST
    )
    if ours:
        drop_previous(folder)
        (folder / _PREVIOUS).mkdir()
    for path in ours:
        path.rename(folder / _PREVIOUS / path.name)


def drop_previous(folder: Path) -> None:
    shutil.rmtree(folder / _PREVIOUS, ignore_errors=True)


def release_reserve(folder: Path) -> None:
    (folder / _RESERVE).unlink(missing_ok=True)


def discard(folder: Path) -> None:
    """Undoes `prepare`, for a run that left no log."""
    shutil.rmtree(folder / SAVED_CODE, ignore_errors=True)
    with suppress(OSError):  # the program has put something there
        release_reserve(folder)
        if (folder / _PREVIOUS).is_dir():
            _move_capture(folder / _PREVIOUS, folder)
            drop_previous(folder)
        if not logs_in(folder):
            (folder / _BYTES_LEFT).unlink()
        if not folder.samefile(os.curdir):
            folder.rmdir()


def logs_in(folder: Path) -> list[Path]:
    """Files of records, and the runtime's own. In the order that their processes began, as far as pids tell."""
    logs = (path for path in folder.glob("*") if _LOG_NAME.fullmatch(path.name) and path.is_file())
    return sorted(logs, key=lambda log: (pid_of(log) or 0, len(log.name), log.name))


def holds_records(log: Path) -> bool:
    return log.suffix == ".rec"


def pid_of(log: Path) -> int | None:
    """From `runtime_123`, `hip_123.rec` or `hip_123-1.rec`."""
    found = _LOG_NAME.fullmatch(log.name)
    digits = found and (found[1] or found[2])
    return int(digits) if digits else None


def complete(log: Path) -> None:
    """Gives the log of a process that has ended its pending records, or takes off a torn line."""
    from hipscope.tracer.storage.records import write_pending

    if holds_records(log):
        write_pending(log)
        return
    with log.open("rb+") as file:
        start = file.seek(max(file.seek(0, os.SEEK_END) - _LONGEST_TORN_LINE_BYTES, 0))
        file.truncate(start + file.read().rfind(b"\n") + 1)


def seal(folder: Path, logs: list[Path], about: str, room_bytes: int, rocm_folders: list[Path], began_ns: int) -> None:
    """Replaces the logs by a capture of them. If that takes over `room_bytes` or fails, the logs stay."""
    from hipscope.tracer.loading import fill_capture
    from hipscope.tracer.readers.inputs import Input

    def require_room(_read_bytes: int, _total_bytes: int) -> None:
        if sum(file.stat().st_size for file in Path(draft).rglob("*")) > room_bytes:
            raise HipscopeError("Packing the logs would pass --max-size.")

    with tempfile.TemporaryDirectory(prefix=".hipscope-", dir=folder) as draft:
        fill_capture(Path(draft), [Input(log, log.name) for log in logs], require_room, about, rocm_folders, began_ns)
        _move_capture(Path(draft), folder)
    shutil.rmtree(folder / SAVED_CODE, ignore_errors=True)
    for file in [*logs, *(piece for log in logs for piece in earlier_pieces(log)), folder / _BYTES_LEFT]:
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
