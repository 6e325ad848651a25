"""Keeps what was read from large files, so that opening one again skips the parsing.

An entry is a capture of one part. Entries are copied in and out, so that one process may evict what another is using.
The cache is only ever a short cut: whatever goes wrong with it, the file is simply read.
"""

import hashlib
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.storage.capture import copy_part, read_capture, write_capture
from hipscope.tracer.storage.capture_folder import new_capture
from hipscope.tracer.storage.part import Part

_DEFAULT_MEGABYTES = 2048


class Entry:
    """The place for these files as they are now. It changes with them, with their names, and with hipscope."""

    def __init__(self, files: Sequence[tuple[Path, str]]) -> None:
        import platformdirs

        self._files = files
        self._key = _key(files)
        self._path = platformdirs.user_cache_path("hipscope") / "parts" / self._key

    def load(self, folder: Path) -> Part | None:
        """The cached part, copied into `folder`. A copy that fails may leave files there."""
        if _limit_bytes() and self._path.is_dir():
            with suppress(OSError, HipscopeError):
                os.utime(self._path)
                return copy_part(read_capture(self._path, trusted=True).parts[0], folder)
        return None

    def save(self, part: Part) -> None:
        with suppress(OSError, HipscopeError):
            if part.folder and _size_bytes(part.folder) < _limit_bytes() and _key(self._files) == self._key:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with new_capture(self._path, overwrite=True) as draft:
                    write_capture([part], draft)
                _evict(self._path.parent)


def _limit_bytes() -> int:
    setting = os.environ.get("HIPSCOPE_CACHE_MB", str(_DEFAULT_MEGABYTES))
    if not setting.isdecimal():
        raise HipscopeError(f"HIPSCOPE_CACHE_MB is {setting!r}. Set it to a number of megabytes, or to 0 for no cache.")
    return int(setting) << 20


def _key(files: Sequence[tuple[Path, str]]) -> str:
    # The change time moves even when a tool puts the modification time back.
    stats = [(name, path.stat()) for path, name in files]
    identity = [
        (name, stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats
    ]
    return hashlib.sha256(repr((identity, _code_identity())).encode()).hexdigest()[:32]


@cache
def _code_identity() -> str:
    """From the source itself, since a checkout changes without its version number."""
    digest = hashlib.sha256(pl.__version__.encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _size_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _evict(root: Path) -> None:
    """Keeps the most recently used entries that fit."""
    kept_bytes = 0
    for entry in sorted(root.iterdir(), key=lambda entry: -entry.stat().st_mtime_ns):
        kept_bytes += _size_bytes(entry)
        if kept_bytes > _limit_bytes():
            shutil.rmtree(entry, ignore_errors=True)
