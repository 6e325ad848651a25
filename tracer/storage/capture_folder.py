"""Where a capture is, and where a new one may go. This loads no polars: `record` needs it before the program runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.storage.atomic import explaining_failed_write, replacing

MANIFEST = "hipscope.json"


def is_capture(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def part_folder(capture: Path, index: int) -> Path:
    return capture / f"part-{index}"


def is_vacant(path: Path) -> bool:
    """Whether there is nothing, or an empty folder."""
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def require_replaceable(path: Path, *, overwrite: bool, is_ours: Callable[[Path], bool] = is_capture) -> None:
    if is_vacant(path):
        return
    if not is_ours(path):
        raise HipscopeError(f"{path} exists and is not a capture. Choose another name with -o.")
    if not overwrite:
        raise HipscopeError(f"{path} already holds a capture. Choose another name with -o, or pass --force.")


@contextmanager
def new_capture(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yields a folder that takes the place of `path` only if the block ends well."""
    with explaining_failed_write(path):
        require_replaceable(path, overwrite=overwrite)
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.mkdir()
            yield draft
            require_replaceable(path, overwrite=overwrite)  # something may have appeared there meanwhile
