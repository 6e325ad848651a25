"""From the paths that a user names to a run, or to a saved capture."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from hipscope.tracer.base.errors import HipscopeError, NothingRecognised
from hipscope.tracer.link.source_files import note_source_files
from hipscope.tracer.model.run import USUAL_CODE, CodeOptions, Run
from hipscope.tracer.readers.archives import is_archive, unpack
from hipscope.tracer.readers.following import Follower
from hipscope.tracer.readers.forms import form_of
from hipscope.tracer.readers.inputs import Input, Progress, ReadTask
from hipscope.tracer.readers.paths import STDIN, distinct_inputs, is_pipe, unpacked_bytes
from hipscope.tracer.readers.plan import note_other_file, plan
from hipscope.tracer.storage.bundle import is_bundle, read_bundle
from hipscope.tracer.storage.capture import Capture, read_capture, write_capture
from hipscope.tracer.storage.capture_folder import new_capture, part_folder
from hipscope.tracer.storage.part import Part, problems_of
from hipscope.tracer.storage.record_files import has_writer

StrPath = str | os.PathLike[str]
OnProgress = Callable[[int, int], None]
"""Told the bytes read so far and the total. It may raise to cancel the work."""

LOG_RECIPE = "AMD_LOG_LEVEL=5 TENSILE_DB=0x40 ./app >run.log 2>&1"
_IN_MEMORY_BYTES = 32 << 20
_MOST_CAUSES = 10


@dataclass
class _Found:
    """What the paths turned out to be."""

    captured: list[Part] = field(default_factory=list)
    files: list[Input] = field(default_factory=list)
    about: list[str] = field(default_factory=list)
    scratch: tempfile.TemporaryDirectory[str] | None = None

    def add_capture(self, capture: Capture) -> None:
        self.captured += capture.parts
        if capture.about:
            self.about.append(capture.about)

    def add_file(self, file: Input) -> None:
        if is_bundle(file.path):
            self.add_capture(read_bundle(file.path, file.name, self.new_folder()))
        elif is_archive(file):
            self._add_archive(file)
        else:
            self.files.append(file)

    def _add_archive(self, archive: Input) -> None:
        """It stands for the folder that it unpacks to."""
        folder = self.new_folder() / "members"
        if damage := unpack(archive, folder):
            self.captured.append(Part())
            note_other_file(self.captured[-1], archive.name, damage)
        for path in distinct_inputs([folder]):
            name = str(archive.name / path.relative_to(folder))
            if path.is_dir():
                self.add_capture(read_capture(path, name=name))
            else:
                self.files.append(Input(path, name))

    def is_spooled(self, file: Input) -> bool:
        return self.scratch is not None and file.path.is_relative_to(self.scratch.name)

    def new_folder(self) -> Path:
        self.scratch = self.scratch or tempfile.TemporaryDirectory(prefix="hipscope-")
        return Path(tempfile.mkdtemp(dir=self.scratch.name))


def open_run(
    paths: Sequence[StrPath],
    on_progress: OnProgress | None = None,
    *,
    growing: bool = False,
    is_whole: bool = True,
    folder: Path | None = None,
    code_options: CodeOptions = USUAL_CODE,
    follower: Follower | None = None,
) -> Run:
    """Reads logs, profiler files, captures and folders of them as one run. `-` is standard input.

    Relative paths start from `folder`, if one is given, and keep their names. With a `follower`, only what is new
    since its last run is read. Unless the run `is_whole`, it is some ranks of a job.
    """
    try:
        found = _find(paths, folder)

        def read(_index: int, task: ReadTask, progress: Progress) -> Part:
            if follower and not any(map(found.is_spooled, task.inputs)):
                return follower.read(task, progress, is_large=_is_large(task))
            if not _is_large(task):
                return _read_into(None, task, progress)
            is_lasting = not growing and not any(
                found.is_spooled(file) or has_writer(file.path) for file in task.inputs
            )
            if is_lasting:
                return _read_cached(found.new_folder, task, progress)
            return _read_into(found.new_folder(), task, progress)

        parts = _read(found, on_progress, read)
    except OSError as error:
        raise HipscopeError(
            f"Cannot read the input: {error}. If the disk is full, set TMPDIR to a folder with room."
        ) from error
    if not growing:
        _require_something(parts, found.files, is_whole=is_whole)
    run = Run(parts, about="\n".join(found.about), growing=growing, code_options=code_options)
    run.keep_alive += found.scratch, follower
    return run


def save_capture(
    paths: Sequence[StrPath],
    capture: Path,
    on_progress: OnProgress | None = None,
    *,
    about: str = "",
    overwrite: bool = False,
) -> list[str]:
    """Streams the inputs into a capture folder, and returns their problems. Memory does not grow with them."""
    with new_capture(capture, overwrite=overwrite) as draft:
        found = _find(paths)
        parts = _read(found, on_progress, partial(_read_into_capture, draft))
        _require_something(parts, found.files)
        write_capture(parts, draft, about or "\n".join(found.about))
    return problems_of(parts)


def fill_capture(
    folder: Path,
    files: Sequence[Input],
    on_progress: OnProgress | None,
    about: str,
    rocm_folders: Sequence[Path],
    began_ns: int,
) -> None:
    """Makes the empty `folder` a capture of a recording's `files`. `rocm_folders` may have a disassembler."""
    parts = _read(_Found(files=list(files)), on_progress, partial(_read_into_capture, folder))
    if any(part.code for part in parts):
        from hipscope.tracer.link.code import keep_launched_kernels

        keep_launched_kernels(parts, rocm_folders)
    note_source_files(parts, began_ns)
    write_capture(parts, folder, about)


def _read(found: _Found, on_progress: OnProgress | None, read: Callable[[int, ReadTask, Progress], Part]) -> list[Part]:
    total_bytes = sum(file.path.stat().st_size for file in found.files)
    read_bytes = 0

    def progress(more_bytes: int) -> None:
        nonlocal read_bytes
        read_bytes += more_bytes
        if on_progress:
            on_progress(min(read_bytes, total_bytes), total_bytes)

    parts = list(found.captured)
    for task in plan(found.files):
        parts.append(read(len(parts), task, progress))
    return parts


def _read_into(folder: Path | None, task: ReadTask, progress: Progress) -> Part:
    part = Part(folder)
    task.read(task.inputs, part, progress)
    return part


def _read_into_capture(capture: Path, index: int, task: ReadTask, progress: Progress) -> Part:
    part_folder(capture, index).mkdir()
    return _read_into(part_folder(capture, index), task, progress)


def _read_cached(new_folder: Callable[[], Path], task: ReadTask, progress: Progress) -> Part:
    from hipscope.tracer.storage.cache import Entry

    entry = Entry([(file.path, file.name) for file in task.inputs])
    if part := entry.load(new_folder()):
        progress(sum(file.path.stat().st_size for file in task.inputs))
        return part
    part = _read_into(new_folder(), task, progress)
    entry.save(part)
    return part


def _is_large(task: ReadTask) -> bool:
    return sum(unpacked_bytes(file.path) for file in task.inputs) > _IN_MEMORY_BYTES


def _find(paths: Sequence[StrPath], folder: Path | None = None) -> _Found:
    found = _Found()
    names = {Path(folder or "", given): str(Path(given)) for given in paths}
    for path in distinct_inputs(names):
        if is_pipe(path):
            found.add_file(_spooled(path, found.new_folder() / "input"))
        elif path.is_dir():
            found.add_capture(read_capture(path))
        else:
            found.add_file(Input(path, names.get(path, str(path))))
    return found


def _spooled(pipe: Path, copy: Path) -> Input:
    """A pipe can be read only once, and a database cannot be read from one at all."""
    with copy.open("wb") as target:
        if pipe == STDIN:
            shutil.copyfileobj(sys.stdin.buffer, target)
            return Input(copy, "<stdin>")
        with pipe.open("rb") as source:
            shutil.copyfileobj(source, target)
    return Input(copy, str(pipe))


def _require_something(parts: Sequence[Part], files: Sequence[Input], *, is_whole: bool = True) -> None:
    sources = [source for part in parts for source in part.sources]
    if any(source.recognised and not (is_whole and source.is_lost) for source in sources):
        return
    names = ", ".join(source.file for source in sources[:3]) + (" and the other files" if len(sources) > 3 else "")
    forms = {file.name: form.refusal for file in files if (form := form_of(file.head))}
    causes = list(dict.fromkeys([*problems_of(parts), *(f"{name}: {refusal}" for name, refusal in forms.items())]))
    lines = [f"Found no HIP log and no profiler data in {names or 'the input'}.", *causes[:_MOST_CAUSES]]
    if not sources or not all(source.damage or source.file in forms for source in sources):
        lines += "To get a log, run `hipscope record -- ./app`, or:", f"    {LOG_RECIPE}"
    raise NothingRecognised("\n".join(lines))
