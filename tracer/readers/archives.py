"""Unpacks zip and tar files. One may come from a stranger, so it yields only plain files, within fixed limits."""

import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.base.expansion import BUNDLE
from hipscope.tracer.readers.forms import TAR, ZIP, form_of
from hipscope.tracer.readers.inputs import Input
from hipscope.tracer.storage.bundle import MOST_MEMBERS, UNREADABLE_ZIP, is_plain_member

_LONGEST_NAME_BYTES = 1000
_LONGEST_STEP_BYTES = 255
_MOST_STEPS = 64
_FOLDER_BYTES = 4096
_READ_BYTES = 1 << 13  # a cut member loses its last read

_Member = tuple[str, Callable[[], AbstractContextManager[IO[bytes]]]]


def is_archive(file: Input) -> bool:
    return form_of(file.head) in (TAR, ZIP)


def unpack(archive: Input, folder: Path) -> list[str]:
    """Makes `folder`, whose parent takes a temporary file. Returns what is wrong with the archive, a sentence each."""
    unpacker = _Unpacker(archive, folder)
    folder.mkdir()
    path = archive.path
    if archive.is_compressed:
        path = folder.with_suffix(".whole")
        with path.open("xb") as whole:
            whole.writelines(archive.blocks(unpacker.damage.append))
    try:
        for name, opened in (unpacker.in_tar if form_of(archive.head) is TAR else unpacker.in_zip)(path):
            unpacker.extract(name, opened)
    except (tarfile.TarError, RecursionError, *UNREADABLE_ZIP) as error:
        unpacker.damage.append(f"It is cut short or damaged, so files in it may be missing: {error}.")
    if archive.is_compressed:
        path.unlink()
    return unpacker.damage


class _Unpacker:
    def __init__(self, archive: Input, folder: Path) -> None:
        self.damage: list[str] = []
        self._name = archive.name
        self._folder = folder
        self._left_bytes = BUNDLE.most_bytes(archive.path.stat().st_size)

    def in_tar(self, path: Path) -> Iterator[_Member]:
        with tarfile.open(path, "r:", errors="replace") as archive:
            for number, member in enumerate(archive, 1):
                self._require_few(number)
                if member.isfile():
                    yield member.name, partial(archive.fileobject, archive, member)

    def in_zip(self, path: Path) -> Iterator[_Member]:
        with zipfile.ZipFile(path) as archive:
            self._require_few(len(archive.infolist()))
            for member in archive.infolist():
                if not is_plain_member(member):
                    self.damage.append(
                        f"{member.filename[:80]!r} is encrypted, or packed in another way than deflate. "
                        "Unpack it first."
                    )
                elif not member.filename.endswith(("/", "\\")):
                    yield member.filename, partial(archive.open, member)

    def extract(self, name: str, opened: Callable[[], AbstractContextManager[IO[bytes]]]) -> None:
        if (target := self._new_file(name)) is None:
            self.damage.append(f"{name[:80]!r} was left out: no file can safely have that name.")
            return
        with opened() as source, target.open("wb") as file:
            while block := source.read(_READ_BYTES):
                self._spend(len(block))
                file.write(block)
        if (inner := Input(target, f"{self._name}/{name}")).is_compressed:
            for block in inner.blocks(lambda _damage: None):
                self._spend(len(block))

    def _new_file(self, name: str) -> Path | None:
        """Inside the folder, where nothing is a link. Both kinds of slash part a name, and its root is dropped."""
        path = PureWindowsPath(name)
        steps = path.parts[bool(path.anchor) :]
        target = self._folder.joinpath(*steps)
        is_odd = any(step == ".." or "\0" in step or len(step.encode()) > _LONGEST_STEP_BYTES for step in steps)
        is_long = len(steps) > _MOST_STEPS or len(name.encode()) > _LONGEST_NAME_BYTES
        if is_odd or is_long or not target.is_relative_to(self._folder) or target.is_dir():
            return None
        self._spend(len(steps) * _FOLDER_BYTES)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            return None
        return target

    def _spend(self, size_bytes: int) -> None:
        self._left_bytes -= size_bytes
        if self._left_bytes < 0:
            raise HipscopeError(
                f"{self._name} expands to over {BUNDLE.times:,} times its size, far more than logs do. "
                "If it holds logs, unpack it first."
            )

    def _require_few(self, members: int) -> None:
        if members > MOST_MEMBERS:
            raise HipscopeError(f"{self._name} has over {MOST_MEMBERS:,} members. Unpack it, and name the logs.")
