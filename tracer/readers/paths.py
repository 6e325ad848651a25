"""What the paths that a user names stand for: files, captures and pipes, and how much is in them."""

import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.readers.inputs import Input
from hipscope.tracer.storage.capture_folder import is_capture
from hipscope.tracer.storage.record_files import earlier_pieces

STDIN = Path("-")
_USUAL_EXPANSION = 30


def distinct_inputs(given: Iterable[Path]) -> list[Path]:
    """Each file, pipe and capture once, under the first name that leads to it."""
    distinct: dict[Path, Path] = {}
    try:
        for path in (inner for outer in given for inner in _walk(outer)):
            distinct.setdefault(path.resolve(), path)
    except OSError as error:
        raise HipscopeError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.") from error
    return list(distinct.values())


def _walk(path: Path) -> Iterator[Path]:
    """Within a folder, hidden entries, pipes and linked folders are passed over."""
    if path != STDIN and not path.exists():
        raise HipscopeError(f"{path} does not exist. Name a log, a profiler file, a capture or a folder of them.")
    if path == STDIN or not path.is_dir() or is_capture(path):
        yield path
        return
    for entry in sorted(path.iterdir()):
        if not entry.name.startswith(".") and (entry.is_file() or (entry.is_dir() and not entry.is_symlink())):
            yield from _walk(entry)


def is_pipe(path: Path) -> bool:
    """It can be read only once."""
    return path == STDIN or not (path.is_file() or path.is_dir())


def stored_bytes(path: Path) -> int:
    """Of a file or a capture. 0 if that cannot be told: reading it will say why."""
    try:
        pieces = earlier_pieces(path) if path.suffix == ".rec" else []  # that lists a folder, which may hold thousands
        return sum(file.stat().st_size for file in (path.rglob("*") if path.is_dir() else [path, *pieces]))
    except OSError:
        return 0


def unpacked_bytes(path: Path) -> int:
    """A guess at how much log a file or a capture holds."""
    try:
        is_packed = path.is_dir() or Input(path, str(path)).is_compressed or zipfile.is_zipfile(path)
    except HipscopeError:
        return 0
    return stored_bytes(path) * (_USUAL_EXPANSION if is_packed else 1)
