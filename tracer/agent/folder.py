"""The folder that a run is recorded into. It is a folder of logs, which opens as it is, until `seal` packs it."""

import mmap
import os
import re
import shutil
import struct
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tracer.agent.keeper import pid_of
from tracer.agent.pending import pending_path, unwritten_end
from tracer.agent.sites import source_lines
from tracer.agent.variables import RUNTIME_LOG
from tracer.errors import HipscopeError

_BYTES_LEFT = ".bytes-left"
_RESERVE = ".reserve"
_RESERVE_BYTES = 256 << 10
_NOTED = re.compile(rb"\nhipscope \d+ \w+ \d+ (code|frame|runtime|variable|cut|layer) ([^\n]*)")
_CODE = re.compile(r"at=(\w+) offset=(\w+) (?:symbol=\S* )?text=(.+)")


def prepare(folder: Path, log_limit_bytes: int, *, overwrite: bool) -> None:
    """Makes the folder, with the budget that its processes share and room to say how the run ended."""
    try:
        _clear(folder, overwrite)
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / _BYTES_LEFT).open("xb") as budget:  # of two runs given one folder, the second fails here
            budget.write(struct.pack("=q", log_limit_bytes))
        (folder / _RESERVE).write_bytes(bytes(_RESERVE_BYTES))
    except OSError as error:
        raise HipscopeError(f"Cannot record into {folder}: {error.strerror}. Choose another place with -o.") from error


def _clear(folder: Path, overwrite: bool) -> None:
    from tracer.storage.capture_folder import is_capture

    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if not is_capture(folder) and not (folder / _BYTES_LEFT).is_file():
        raise HipscopeError(f"{folder} exists and is not a capture. Choose another name with -o.")
    if not overwrite:
        raise HipscopeError(f"{folder} already holds a capture. Choose another name with -o, or pass --force.")
    shutil.rmtree(folder)


def release_reserve(folder: Path) -> None:
    (folder / _RESERVE).unlink(missing_ok=True)


def logs_in(folder: Path) -> list[Path]:
    """In the order that their processes began to use ROCm, as far as pids tell."""
    logs = [*folder.glob("hip_*.log"), *folder.glob(f"{RUNTIME_LOG}*")]
    return sorted(logs, key=lambda log: (pid_of(log) or 0, len(log.name), log.name))


def complete(log: Path) -> None:
    """Gives the log of a process that has ended its pending lines, and takes off a torn one."""
    with log.open("rb+") as file:
        size_bytes = file.seek(0, os.SEEK_END)
        file.write(unwritten_end(log, size_bytes))
        start = file.seek(max(file.tell() - (1 << 16), 0))
        file.truncate(start + file.read().rfind(b"\n") + 1)
    pending_path(log).unlink(missing_ok=True)


@dataclass
class Notes:
    """The few records of a log that the launcher acts on."""

    code: defaultdict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    """For each module, the addresses in it and their offsets."""
    variables: dict[str, str] = field(default_factory=dict)
    runtime: Path | None = None
    cut: str | None = None
    gpu_layer: str | None = None


def read_notes(log: Path) -> Notes:
    notes = Notes()
    if not log.stat().st_size:
        return notes
    with log.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        found = [(os.fsdecode(kind), os.fsdecode(fields)) for kind, fields in _NOTED.findall(text)]
    for kind, fields in found:
        name, _, value = fields.removeprefix("name=").partition("text=")
        if code := _CODE.fullmatch(fields):
            notes.code[code[3]][code[1]] = int(code[2], 16)
        elif kind == "variable":
            notes.variables[name.strip()] = value
        elif kind == "runtime" and value:
            notes.runtime = Path(value)
        elif kind == "cut":
            notes.cut = value
        elif kind == "layer":
            notes.gpu_layer = name.strip()
    return notes


def find_lines(all_notes: Iterable[Notes]) -> dict[str, dict[int, str]]:
    """For each module, the source lines of its offsets. The ranks of a job share the work."""
    wanted: defaultdict[str, set[int]] = defaultdict(set)
    for notes in all_notes:
        for module, addresses in notes.code.items():
            wanted[module].update(addresses.values())
    return {module: source_lines(Path(module), sorted(offsets)) for module, offsets in wanted.items()}


def add_records(log: Path, records: Iterable[str]) -> None:
    """Appends records as the preloaded library writes them, with no thread and no time."""
    lines = (f"hipscope {pid_of(log) or 0} 0 0 {' '.join(record.splitlines())}\n" for record in records)
    with log.open("ab") as file:
        file.write("".join(lines).encode(errors="replace"))


def seal(folder: Path, about: str, room_bytes: int) -> None:
    """Replaces the logs by a capture of them. If that takes over `room_bytes` or fails, the logs stay."""
    from tracer.readers.inputs import Input
    from tracer.readers.plan import plan
    from tracer.storage.capture import write_capture
    from tracer.storage.capture_folder import new_capture, part_folder
    from tracer.storage.part import Part

    def check_room(_read_bytes: int) -> None:
        if sum(file.stat().st_size for file in draft.rglob("*")) > room_bytes:
            raise HipscopeError("Packing the logs would pass --max-size.")

    sealed, logs = (folder.with_name(f".{folder.name}.{os.getpid()}.{role}") for role in ("new", "old"))
    with new_capture(sealed) as draft:
        parts: list[Part] = []
        for job in plan([Input(log, log.name) for log in logs_in(folder)]):
            part_folder(draft, len(parts)).mkdir()
            parts.append(Part(part_folder(draft, len(parts))))
            job.read(job.inputs, parts[-1], check_room)
        write_capture(parts, draft, about)
    try:
        folder.rename(logs)
    except OSError:  # such as a mount point
        shutil.rmtree(sealed)
        raise
    sealed.rename(folder)
    shutil.rmtree(logs, ignore_errors=True)
