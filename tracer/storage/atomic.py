"""Puts a file or a folder in its place whole, or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hipscope.tracer.base.errors import HipscopeError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a free name to make a file or a folder at. That takes the place of `path` only if the block ends well."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".hipscope-", dir=path.parent) as scratch:
        draft = Path(scratch, "new")
        yield draft
        if draft.is_dir() and path.is_dir():
            _swap_folders(draft, path, aside=Path(scratch, "old"))
        else:
            draft.replace(path)


def _swap_folders(draft: Path, path: Path, aside: Path) -> None:
    """A rename cannot replace a folder that holds anything."""
    try:
        path.rename(aside)
        draft.rename(path)
    finally:
        if aside.exists() and not path.exists():
            aside.rename(path)


@contextmanager
def explaining_failed_write(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise HipscopeError(f"Cannot write {path}: {reason}. Free some space, or choose another place.") from error
