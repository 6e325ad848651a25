"""Sorts a job's files into groups that can be checked apart: a process's files stay together.

Which files those are is certain only once they have been read. So the groups are first guessed from the files' names
and first bytes, and confirmed afterwards. Both times `link_processes` decides, as it does within one run.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.link.processes import Facts, link_facts
from hipscope.tracer.model.run import Run
from hipscope.tracer.readers.collectives.flight_recorder import rank_of_dump, read_dump
from hipscope.tracer.readers.inputs import Input, ReadTask
from hipscope.tracer.readers.plan import plan
from hipscope.tracer.readers.text_logs import read_text
from hipscope.tracer.rocm.collectives import LINE_PREFIX
from hipscope.tracer.rocm.log_prefix import find_prefix
from hipscope.tracer.storage.part import Part
from hipscope.tracer.tables.events import PROCESSES

FileGroup = tuple[str, ...]
"""Paths, in the order of the input."""


@dataclass(frozen=True)
class Outline:
    """A part, with nothing but its rows of `processes`."""

    paths: FileGroup
    """The inputs that it came from: files, or a capture."""
    files: tuple[str, ...]
    """The names of its sources."""
    processes: Sequence[Facts]


def guessed_groups(paths: Sequence[str]) -> list[FileGroup]:
    readable = [Input(Path(path), path) for path in paths if _is_readable_file(path)]
    try:
        outlines = [_guess(task) for task in plan(readable)]
    except HipscopeError:  # reading the file at fault will say so again
        outlines = []
    return _connected(paths, outlines)


def confirmed_groups(
    paths: Sequence[str], outlines: Sequence[Outline], guessed: Sequence[FileGroup]
) -> list[FileGroup]:
    """The groups, given what reading the `guessed` ones showed. A file without an outline stays where it was."""
    outlined = {path for outline in outlines for path in outline.paths}
    ties = []
    for group in guessed:
        anchor = next((path for path in group if path in outlined), group[0])
        ties.append(Outline((anchor, *(path for path in group if path not in outlined)), (), ()))
    order = {path: index for index, path in enumerate(paths)}
    return _connected(paths, [*sorted(outlines, key=lambda outline: order[outline.paths[0]]), *ties])


def outlines_of(run: Run, group: FileGroup, folder: Path | None) -> list[Outline]:
    """An outline of each part that holds anything from ROCm."""
    captures = tuple(path for path in group if Path(folder or "", path).is_dir())
    found = []
    for part in run.parts:
        files = tuple(source.file for source in part.sources)
        if any(source.recognised for source in part.sources):
            rows = part.scan(PROCESSES)
            paths = tuple(file for file in files if file in group) or captures or group
            found.append(Outline(paths, files, [] if rows is None else rows.collect().to_dicts()))
    return found


def _is_readable_file(path: str) -> bool:
    try:
        return Path(path).is_file() and Input(Path(path), path).head is not None
    except (HipscopeError, OSError):
        return False


def _guess(task: ReadTask) -> Outline:
    files = tuple(file.name for file in task.inputs)
    facts: dict[str, Any] = {"process": 0, "source": 0}
    head = task.inputs[0].head.decode(errors="replace")
    if task.read is read_dump:
        facts["rank"] = rank_of_dump(files[0])
    elif task.read is not read_text:
        facts["profiled"] = True
    elif prefix := find_prefix(head, least_level=1):
        facts |= {"log_level": prefix.level, "pid": prefix.pid}
    elif " NCCL INFO " in head and (sender := re.search(f"(?m)^{LINE_PREFIX}", head)):
        facts |= {"pid": int(sender["pid"]), "host": sender["host"]}
    return Outline(files, files, [facts])


def _connected(paths: Sequence[str], outlines: Sequence[Outline]) -> list[FileGroup]:
    """Two paths are in one group if they share a part or a process, directly or through others."""
    numbers, _ = link_facts([_as_part(outline) for outline in outlines], [outline.processes for outline in outlines])
    by_process: defaultdict[int, list[str]] = defaultdict(list)
    for outline, own in zip(outlines, numbers, strict=True):
        for process in own.values():
            by_process[process].append(outline.paths[0])
    together = {path: {path} for path in paths}
    for tied in (*by_process.values(), *(outline.paths for outline in outlines)):
        union = set().union(*(together[path] for path in tied))
        together |= dict.fromkeys(union, union)
    groups: defaultdict[int, list[str]] = defaultdict(list)
    for path in paths:
        groups[id(together[path])].append(path)
    return [tuple(group) for group in groups.values()]


def _as_part(outline: Outline) -> Part:
    part = Part()
    for file in outline.files:
        part.add_source(file, "", has_lines=False)
    return part
