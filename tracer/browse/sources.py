"""Where in the program an event comes from: its kernel's lines, its call stack, and the text there."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from itertools import dropwhile, takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from hipscope.tracer.base.prose import listed
from hipscope.tracer.base.source_files import UnreadableSource, checksum, file_and_line, read_source
from hipscope.tracer.browse.events import Event
from hipscope.tracer.browse.footprints import asked_by, line_touching
from hipscope.tracer.browse.merging import event_list
from hipscope.tracer.model.access.code.kernels import code_of
from hipscope.tracer.model.access.code.names import pointer_at
from hipscope.tracer.model.calls.lookup import Row
from hipscope.tracer.model.run import Run, per_run
from hipscope.tracer.rocm.code.kernel import KernelCode, Mode
from hipscope.tracer.rocm.signatures import short_name
from hipscope.tracer.storage.capture_folder import MANIFEST
from hipscope.tracer.tables.events import SOURCE_FILES, STACKS, FrameKind

_MOST_KERNEL_LINES = 8
_MOST_FOLDERS = 16
_STARTERS = ("libc.so", "<frozen runpy>")
_VERBS = {Mode.WRITE: "writes", Mode.ATOMIC: "updates", Mode.READ: "reads", Mode.POLL: "reads"}


class Frame(NamedTuple):
    place: str
    """File and line, or module and offset."""
    doing: str
    """The function, or in a kernel the accesses of that line."""
    is_in_kernel: bool = False


@dataclass(frozen=True)
class Stack:
    frames: tuple[Frame, ...]
    """From the inside out."""
    usual: int
    """The frame to show until another is chosen."""

    def chosen(self, index: int | None) -> int:
        return self.usual if index is None else max(min(index, len(self.frames) - 1), 0)


class Age(Enum):
    SAME = auto()
    CHANGED = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class SourceFile:
    path: Path
    text: str
    line: int
    age: Age


def stack_of(run: Run, event: Event, address: int | None = None, *, prefers_kernel: bool = False) -> Stack:
    """With an `address`, the only line of the kernel is the one that touches it, if that can be found."""
    asker = asked_by(run, event, address)
    call = event_list(run).get(asker.call) or asker
    rows = run.recorded(STACKS).filter(process=call.process, stack=call.stack or -1).sort("depth").collect()
    on_host = _up_to_main(list(map(_host_frame, rows.iter_rows(named=True))))
    on_host = on_host or [Frame(site, "") for site in [call.site] if site]
    site = [frame for frame in on_host if frame.place == call.site][:1]
    code = code_of(run, event.launch)
    in_kernel = _kernel_frames(code, "" if address is None else line_touching(run, event, address)) if code else []
    frames = (*in_kernel, *on_host)
    liked = [*in_kernel, *site] if prefers_kernel else [*site, *in_kernel]
    usual = next((frame for frame in (*liked, *on_host) if _can_be_read(run, frame)), next(iter(site), None))
    return Stack(frames, frames.index(usual) if usual else 0)


def _up_to_main(frames: list[Frame]) -> list[Frame]:
    """Without those of libc and Python that start a program or a thread."""
    own = takewhile(lambda frame: frame.doing != "__libc_start_main", frames)
    return list(dropwhile(lambda frame: frame.place.startswith(_STARTERS), reversed(list(own))))[::-1]


def _host_frame(row: Row) -> Frame:
    """An operator has no place."""
    function = row["function"] or ""
    if row["kind"] in (FrameKind.OPERATOR, FrameKind.BACKWARD):
        return Frame(row["kind"], f"{function}({row['operands']})" if row["operands"] else function)
    return Frame(row["place"] or "?", short_name(function) if function else "")


def _kernel_frames(code: KernelCode, only: str) -> list[Frame]:
    """The lines that write come first."""
    lines: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for point in sorted(code.points.values(), key=lambda point: list(_VERBS).index(point.mode)):
        if point.line and only in ("", point.line):
            named = filter(None, (pointer_at(code, offset) for offset in point.pointers))
            lines[point.line][_VERBS[point.mode]] += (one.name for one in named if one.name)
    frames = []
    for line, names in list(lines.items())[:_MOST_KERNEL_LINES]:
        name, _, number = line.rpartition(":")
        doing = ", ".join(f"{verb} {listed(own, 3)}".strip() for verb, own in names.items())
        frames.append(Frame(f"{code.files.get(name, name)}:{number}", doing, is_in_kernel=True))
    return frames


def _can_be_read(run: Run, frame: Frame) -> bool:
    with suppress(UnreadableSource):
        return bool(source_at(run, frame))
    return False


def source_at(run: Run, frame: Frame) -> SourceFile:
    """The file at its recorded path, or under the working folder or the capture's. Raises `UnreadableSource`."""
    if not (place := file_and_line(frame.place)):
        raise UnreadableSource("it is stripped, or was built without -g" if "+0x" in frame.place else "it has no line")
    file, line = place
    found, refusals = [], []
    for path in _candidates(run, file):
        try:
            content = read_source(path)
            found.append(SourceFile(path, content.decode(errors="replace"), line, _age(run, file, content)))
        except UnreadableSource as refusal:
            refusals.append(refusal)
    if not found:
        raise refusals[0]
    return next((one for one in found if one.age is Age.SAME), found[0])


def _candidates(run: Run, file: str) -> list[Path]:
    parts = [part for part in PurePosixPath(file).parts[-_MOST_FOLDERS:] if part not in ("/", "//", os.pardir)]
    above = (part.folder.parent for part in run.parts if part.folder)
    folders = [Path(), *dict.fromkeys(folder for folder in above if (folder / MANIFEST).is_file())]
    tails = (Path(folder, *parts[first:]) for folder in folders for first in range(len(parts)))
    return list(dict.fromkeys(path.absolute() for path in (Path(file), *tails)))


def _age(run: Run, file: str, content: bytes) -> Age:
    if file not in (recorded := _checksums(run)):
        return Age.UNKNOWN
    return Age.SAME if recorded[file] == checksum(content) else Age.CHANGED


@per_run
def _checksums(run: Run) -> dict[str, int | None]:
    return dict(run.recorded(SOURCE_FILES).collect().iter_rows())
