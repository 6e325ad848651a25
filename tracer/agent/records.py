"""The records that hipscope adds to a log after the run, and the few of the library's that it reads for that."""

import mmap
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from hipscope.tracer.agent.folder import pid_of
from hipscope.tracer.agent.probe import Probe, probe
from hipscope.tracer.agent.sites import source_lines
from hipscope.tracer.agent.variables import VISIBILITY

_NOTED = re.compile(rb"\nhipscope \d+ \w+ \d+ (code|frame|runtime|variable|cut|layer) ([^\n]*)")
_CODE = re.compile(r"at=(\w+) offset=([0-9a-f]+) (?:symbol=\S* )?text=(.+)")
_WORKING_GPU_LAYERS = ("hsa", "sdk")


@dataclass(frozen=True)
class CodeAddress:
    at: str
    """In the process, as the log spells it."""
    module: Path
    offset: int


@dataclass
class Notes:
    """What the preloaded library said in one log."""

    code: list[CodeAddress] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    runtime: Path | None = None
    cut: str | None = None
    """Why the log stops early."""
    has_unknown_tool_interface: bool = False


def read_notes(log: Path) -> Notes:
    notes = Notes()
    if not log.stat().st_size:
        return notes
    with log.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        found = [(os.fsdecode(kind), os.fsdecode(fields)) for kind, fields in dict.fromkeys(_NOTED.findall(text))]
    for kind, fields in found:
        name, _, value = fields.removeprefix("name=").partition("text=")
        if code := _CODE.fullmatch(fields):
            notes.code.append(CodeAddress(code[1], Path(code[3]), int(code[2], 16)))
        elif kind == "variable":
            notes.variables[name.strip()] = value
        elif kind == "runtime" and value:
            notes.runtime = Path(value)
        elif kind == "cut":
            notes.cut = value
        elif kind == "layer":
            notes.has_unknown_tool_interface = name.strip() not in _WORKING_GPU_LAYERS
    return notes


def add_records(log: Path, records: Iterable[str]) -> None:
    """Appends records as the preloaded library writes them, with no thread and no time."""
    lines = (f"hipscope {pid_of(log) or 0} 0 0 {' '.join(record.splitlines())}\n" for record in records)
    with log.open("ab") as file:
        file.write("".join(lines).encode(errors="replace"))


def add_details(notes_by_log: Mapping[Path, Notes], variables: Mapping[str, str], program_pid: int) -> None:
    """Adds what can be had only on this machine: the kept `variables`, source lines, devices and the HIP version."""
    lines = _find_lines(notes_by_log.values())
    found = probe(next((notes.runtime for notes in notes_by_log.values() if notes.runtime), None))
    visibility = {name: value for name, value in variables.items() if name in VISIBILITY}
    for log, notes in notes_by_log.items():
        unsaid = (name for name in variables if name not in notes.variables)
        records = [f"variable name={name} text={variables[name]}" for name in unsaid]
        for code in notes.code:
            if place := lines[code.module].get(code.offset):
                records.append(f"line at={code.at} text={place}")
        # A child that was given other devices numbers them differently. Only the library says what it was given.
        has_our_devices = (notes.variables == visibility) if notes.runtime else (pid_of(log) == program_pid)
        if has_our_devices:
            records += _device_records(found)
        if notes.runtime and found.runtime and notes.runtime.resolve() == Path(found.runtime).resolve():
            records.append(f"version text={found.hip_version}")
        add_records(log, records)


def _find_lines(all_notes: Iterable[Notes]) -> dict[Path, dict[int, str]]:
    """For each module, the source lines of its offsets. The ranks of a job share the work."""
    wanted: defaultdict[Path, set[int]] = defaultdict(set)
    for notes in all_notes:
        for code in notes.code:
            wanted[code.module].add(code.offset)
    return {module: source_lines(module, sorted(offsets)) for module, offsets in wanted.items()}


def _device_records(found: Probe) -> Iterator[str]:
    for number, device in enumerate(found.devices):
        fields = " ".join(f"{key}={value}" for key, value in asdict(device).items() if key != "name" and value)
        yield f"device number={number} {fields} text={device.name}"
