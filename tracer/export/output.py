"""Puts an export in its place whole or not at all, and never over something that it should not replace."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tracer.errors import HipscopeError
from tracer.storage.capture import is_capture, swap_in

_ELSEWHERE = "Choose another name with -o"


@dataclass(frozen=True)
class Destination:
    path: Path
    members: Collection[str] | None
    """The names of the files, if the export is a folder."""
    overwrite: bool
    inputs: Sequence[Path]

    def check(self) -> None:
        with self._reporting():
            if problem := self._problem():
                raise HipscopeError(problem)

    def _problem(self) -> str:
        path = self.path
        if str(path) == "-":
            return f"An export cannot go to standard output. {_ELSEWHERE}."
        if any(is_capture(folder) for folder in path.resolve().parents):
            return f"{path} is inside a capture. {_ELSEWHERE}."
        if not path.exists():
            return ""
        if any(given.exists() and self._holds(given) for given in self.inputs):
            return f"{path} is or holds an input. {_ELSEWHERE}."
        if not (path.is_file() if self.members is None else path.is_dir()):
            return f"{path} exists and is not a {'file' if self.members is None else 'folder'}. {_ELSEWHERE}."
        if self.members is not None:
            entries = list(path.iterdir())
            if any(entry.name not in self.members or not entry.is_file() for entry in entries):
                return f"{path} holds other files than those of this export. {_ELSEWHERE}."
            if not entries:
                return ""
        return "" if self.overwrite else f"{path} exists. {_ELSEWHERE}, or pass --force."

    def _holds(self, given: Path) -> bool:
        return given.samefile(self.path) or given.resolve().is_relative_to(self.path.resolve())

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Yields where to write. That takes the destination's place only if the block ends well."""
        with self._reporting():
            path = self.path.resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".hipscope-", dir=path.parent) as scratch:
                draft = Path(scratch, "new")
                yield draft
                self.check()  # something may have appeared there meanwhile
                if self.members is None:
                    draft.replace(path)
                else:
                    swap_in(draft, path, Path(scratch, "old"))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = error.strerror or error
            raise HipscopeError(
                f"Cannot write {self.path}: {reason}. Free some space, or choose another place."
            ) from error
