"""The last lines of a process that was killed, which are in a hidden file beside its log. See native/sink.c."""

import struct
from pathlib import Path

_HEADER = struct.Struct("=QQ")
_LARGEST_BYTES = 1 << 20


def pending_path(log: Path) -> Path:
    return log.with_name(f".{log.name}.pending")


def has_writer(log: Path) -> bool:
    """Whether the log's process still runs. False too where the file system has no locks."""
    try:
        import fcntl  # a capture is also opened on Windows

        with pending_path(log).open("rb") as file:
            # Shared, so that two readers do not take each other for the writer. While the file is empty, the writer
            # has yet to take its own lock, and this one would keep it from that.
            if file.read(1):
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (OSError, ImportError):
        pass
    return False


def unwritten_end(log: Path, size_bytes: int) -> bytes:
    """What belongs after the first `size_bytes` of the log, and never reached it."""
    path = pending_path(log)
    if path.is_symlink() or not path.is_file() or has_writer(log):
        return b""
    try:
        with path.open("rb") as file:
            log_offset, length = _HEADER.unpack(file.read(_HEADER.size))
            text = file.read(min(length, _LARGEST_BYTES))
    except (OSError, struct.error):
        return b""
    return text[size_bytes - log_offset :] if size_bytes >= log_offset else b""
