"""Where an export goes: never over something that it should not replace."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.storage.atomic import explaining_failed_write, replacing
from hipscope.tracer.storage.capture_folder import is_capture, is_vacant

_ELSEWHERE = "Choose another name with -o"


@dataclass(frozen=True)
class Destination:
    path: Path
    members: Collection[str] | None
    """The names of the files, as globs, if the export is a folder."""
    overwrite: bool
    inputs: Sequence[Path]

    def require_writable(self) -> None:
        with explaining_failed_write(self.path):
            if objection := self._objection():
                raise HipscopeError(f"{objection}. {_ELSEWHERE}.")
            if not is_vacant(self.path) and not self.overwrite:
                raise HipscopeError(f"{self.path} exists. {_ELSEWHERE}, or pass --force.")

    def _objection(self) -> str | None:
        """One that `overwrite` does not overrule."""
        path = self.path
        if str(path) == "-":
            return "An export cannot go to standard output"
        if any(is_capture(folder) for folder in path.resolve().parents):
            return f"{path} is inside a capture"
        if not path.exists():
            return None
        if any(given.exists() and self._holds(given) for given in self.inputs):
            return f"{path} is or holds an input"
        if self.members is None:
            return None if path.is_file() else f"{path} exists and is not a file"
        if not path.is_dir():
            return f"{path} exists and is not a folder"
        if not all(entry.is_file() and any(map(entry.match, self.members)) for entry in path.iterdir()):
            return f"{path} holds other files than those of this export"
        return None

    def _holds(self, given: Path) -> bool:
        return given.samefile(self.path) or given.resolve().is_relative_to(self.path.resolve())

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Yields where to write. That takes the destination's place only if the block ends well."""
        with explaining_failed_write(self.path):
            self.path.resolve().parent.mkdir(parents=True, exist_ok=True)
            with replacing(self.path) as draft:
                yield draft
                self.require_writable()  # something may have appeared there meanwhile
