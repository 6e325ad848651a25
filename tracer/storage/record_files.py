"""The files that lie hidden beside a process's records. This loads no numpy: `record` needs it before the run."""

import glob
from pathlib import Path

MAGIC = b"\x89hsrec\n\x01"


def pending_path(records: Path) -> Path:
    """Its last block, which the process has mapped."""
    return records.with_name(f".{records.name}.pending")


def earlier_pieces(records: Path) -> list[Path]:
    """Under --keep-last. The oldest first, and without a hole."""
    found = records.parent.glob(f".{glob.escape(records.name)}.[1-9]*")
    by_number = {int(path.suffix[1:]): path for path in found if path.suffix[1:].isdecimal() and _is_plain(path)}
    first = last = max(by_number, default=0)
    while first in by_number:
        first -= 1
    return [by_number[number] for number in range(first + 1, last + 1)]


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def has_pending(records: Path) -> bool:
    return _is_plain(pending_path(records))


def has_writer(records: Path) -> bool:
    """Whether the process still runs. False too where the file system has no locks."""
    try:
        import fcntl  # a capture is also opened on Windows

        if has_pending(records):
            with pending_path(records).open("rb") as file:
                # Shared, so that two readers do not take each other for the writer. While the file is empty, the
                # writer has yet to take its own lock, and this one would keep it from that.
                if file.read(1):
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (OSError, ImportError):
        pass
    return False
