"""What hipscope adds to a process's log after the run, and the few of the library's records that it reads for that."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path

from hipscope.tracer.agent.folder import complete, holds_records, pid_of
from hipscope.tracer.agent.library import learn_functions
from hipscope.tracer.agent.probe import Probe, probe
from hipscope.tracer.agent.sites import function_names, source_lines
from hipscope.tracer.agent.variables import VISIBILITY
from hipscope.tracer.readers.recording.batches import batches, sound_blocks
from hipscope.tracer.readers.recording.definitions import Definitions, NativeFrame
from hipscope.tracer.storage.records import Block, Kind, open_records

_NOTED = re.compile(rb"(?m)^hipscope \d+ \w+ \d+ (frame|runtime|variable|cut|unknown|version) ([^\n\0]*)")
_FRAME = re.compile(r"at=(\w+) offset=([0-9a-f]+) symbol=\S* text=(.+)")
_BLOCK_RECORDS = 16
_NO_START = "no room was left to start it"


@dataclass
class Notes:
    """What the preloaded library said in one log."""

    frames: dict[int, NativeFrame] = field(default_factory=dict)
    crash_frames: dict[str, NativeFrame] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    unknown_functions: list[str] = field(default_factory=list)
    runtime: Path | None = None
    has_devices: bool = False
    cut: str | None = None
    """Why the log stops early."""
    kinds: set[Kind] = field(default_factory=set)

    def add(self, kind: str, fields: str) -> None:
        name, _, value = fields.removeprefix("name=").partition("text=")
        if frame := _FRAME.fullmatch(fields):
            self.crash_frames[frame[1]] = NativeFrame(int(frame[2], 16), frame[3])
        elif kind == "variable":
            self.variables[name.strip()] = value
        elif kind == "unknown":
            self.unknown_functions.append(name)
        elif kind == "runtime" and value:
            self.runtime = Path(value)
        elif kind == "cut":
            self.cut = value
        self.has_devices |= kind == "version"


@dataclass(frozen=True)
class Ending:
    """What only the launcher knows of the run."""

    command: list[str]
    pid: int
    status: int
    """An exit status, or the negated number of a signal."""
    variables: Mapping[str, str]


def finish_logs(
    logs: list[Path], ending: Ending, runtime_log_cut: str | None, notify: Callable[[str], None], *, wants_times: bool
) -> list[Path]:
    """For those whose processes have ended. Returns the folders of the runtimes that they used."""
    for log in logs:
        complete(log)
        if cut := (_NO_START if not log.stat().st_size else None) if holds_records(log) else runtime_log_cut:
            add_records(log, [f"cut text={cut}"])
    notes = {log: read_notes(log) for log in logs}
    if reasons := sorted(filter(None, {runtime_log_cut, *(each.cut for each in notes.values())})):
        notify(f"Recording stopped early ({', '.join(reasons)}). The rest was not checked.")
    kinds = {kind for each in notes.values() for kind in each.kinds}
    if wants_times and ending.status == 0 and Kind.DISPATCH in kinds and Kind.RAN not in kinds:
        notify("The gpu layer delivered nothing on this ROCm, so kernels have no GPU times. No check needs them.")
    if unknown := {name for each in notes.values() for name in each.unknown_functions}:
        learn_functions(unknown)
        notify("This runtime has functions that hipscope did not know. It knows them now, so record again to get more.")
    # Only the program's own status is known here. Its children record theirs, unless they are killed.
    if own := [log for log in logs if pid_of(log) in (ending.pid, None)]:
        end = f"end status={ending.status}" if ending.status >= 0 else f"end signal={-ending.status}"
        add_records(own[-1], [f"start text={shlex.join(ending.command)}", end])
    add_details(notes, ending.variables, ending.pid)
    return sorted({each.runtime.resolve().parent for each in notes.values() if each.runtime})


def read_notes(log: Path) -> Notes:
    definitions = Definitions()
    notes = Notes(definitions.native_frames)
    if holds_records(log):
        with open_records(log) as records:
            for batch in batches(sound_blocks(records)):
                definitions.add(batch.texts(Kind.DEFINITION))
                notes.kinds |= batch.kinds
                for kind, fields in _NOTED.findall(batch.lines()):
                    notes.add(kind.decode(), fields.decode(errors="replace"))
    return notes


def add_records(log: Path, records: Iterable[str], definitions: Iterable[str] = ()) -> None:
    """Appends lines as the preloaded library writes them, with no thread and no time."""
    pid = pid_of(log) or 0
    lines = [f"hipscope {pid} 0 0 {' '.join(record.splitlines())}" for record in records]
    with log.open("ab") as file:
        if not holds_records(log):
            file.write("".join(f"{line}\n" for line in lines).encode(errors="replace"))
            return
        texts = iter([*((Kind.TEXT, line) for line in lines), *((Kind.DEFINITION, text) for text in definitions)])
        while some := list(islice(texts, _BLOCK_RECORDS)):
            file.write(bytes(Block.of_texts(pid, some)))


def add_details(notes_by_log: Mapping[Path, Notes], variables: Mapping[str, str], program_pid: int) -> None:
    """Adds what can be had only on this machine: the kept `variables`, source lines and names, and any devices."""
    lines, names = _look_up(notes_by_log.values())
    visibility = {name: value for name, value in variables.items() if name in VISIBILITY}
    found: Probe | None = None
    for log, notes in notes_by_log.items():
        records = [
            f"variable name={name} text={value}" for name, value in variables.items() if name not in notes.variables
        ]
        records += (f"line at={at} text={lines[frame]}" for at, frame in notes.crash_frames.items() if frame in lines)
        # A child that was given other devices numbers them differently. Only the library says what it was given.
        has_our_devices = (notes.variables == visibility) if notes.runtime else (pid_of(log) == program_pid)
        if has_our_devices and not notes.has_devices:
            found = found or probe(notes.runtime)
            records += _device_records(found)
        places = (f"place\n{at}\n{lines.get(frame, '')}\n{names.get(frame, '')}" for at, frame in notes.frames.items())
        add_records(log, records, places)


def _look_up(all_notes: Iterable[Notes]) -> tuple[dict[NativeFrame, str], dict[NativeFrame, str]]:
    """The source line and the function of each frame. The ranks of a job share the work."""
    wanted: defaultdict[str, set[int]] = defaultdict(set)
    for notes in all_notes:
        for frame in (*notes.frames.values(), *notes.crash_frames.values()):
            wanted[frame.module].add(frame.offset)
    lines, names = (
        {
            NativeFrame(offset, module): text
            for module, offsets in wanted.items()
            for offset, text in find(Path(module), sorted(offsets)).items()
        }
        for find in (source_lines, function_names)
    )
    return lines, names


def _device_records(found: Probe) -> Iterator[str]:
    for number, device in enumerate(found.devices):
        fields = " ".join(f"{key}={value}" for key, value in asdict(device).items() if key != "name" and value)
        yield f"device number={number} {fields} text={device.name}"
