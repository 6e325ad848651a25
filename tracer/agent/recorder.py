"""Runs a program under the agent, and makes a capture of what it leaves."""

import os
import shlex
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO

from tracer.agent import folder as raw
from tracer.agent.keeper import Keeper, pid_of
from tracer.agent.library import NoLibraryError, preload_library
from tracer.agent.pending import has_writer
from tracer.agent.probe import Probe, probe
from tracer.agent.variables import KEPT, VISIBILITY, Layer, recording_variables
from tracer.errors import HipscopeError

_TEND_EVERY_S = 0.1
_LOGS_SHARE = 0.75
"""Of the size limit. The rest is for the capture, which lies beside the logs while it is made."""
_WITHOUT_LIBRARY = (
    "Recording the runtime's log only: no handle ids, call sites, intended graph arguments, GPU times, Tensile dumps, "
    "fault messages or crash address."
)


@dataclass
class Outcome:
    status: int
    """The program's exit status, or the negated number of the signal that ended it."""
    has_capture: bool = False
    notices: list[str] = field(default_factory=list)
    """What the user should know about the recording, a sentence or two each."""

    @property
    def ending(self) -> str:
        if self.status >= 0:
            return f"exited with status {self.status}"
        return f"was ended by {signal_name(-self.status)}"


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


class Recorder:
    """`start`, `wait`, then `finish`. The program writes its own logs, so it outlives this process unharmed."""

    def __init__(self, command: Sequence[str], folder: Path, *, layer: Layer, limit_bytes: int) -> None:
        self.command = list(command)
        self.folder = folder.resolve()
        self.notice = ""
        """What is lost because the library could not be had."""
        self._layer = layer
        self._limit_bytes = limit_bytes
        self._keeper = Keeper(self.folder, int(limit_bytes * _LOGS_SHARE))
        self._library: Path | None = None
        self._early_signals: list[int] | None = []
        """Those that came while the program was being started. None once it has been."""
        if layer is not Layer.LOGS:
            try:
                self._library = preload_library()
            except NoLibraryError as error:
                self.notice = f"The preloaded library is not available. {error}\n{_WITHOUT_LIBRARY}"

    def start(self, *, overwrite: bool = False, streams: Sequence[IO[bytes] | None] = (None, None, None)) -> None:
        """`streams` replace the program's stdin, stdout and stderr. It inherits every other descriptor."""
        if not shutil.which(self.command[0]):
            raise HipscopeError(f"{self.command[0]} is not a program that can be run. Check its name and permissions.")
        raw.prepare(self.folder, int(self._limit_bytes * _LOGS_SHARE), overwrite=overwrite)
        variables = recording_variables(os.environ, self.folder, self._layer, self._library)
        stdin, stdout, stderr = streams
        try:
            self._child = subprocess.Popen(
                self.command, env=variables, stdin=stdin, stdout=stdout, stderr=stderr, close_fds=False
            )
        except OSError as error:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise HipscopeError(f"Cannot run {self.command[0]}: {error.strerror}. Try it without hipscope.") from error
        early, self._early_signals = self._early_signals, None
        for number in early or ():
            self._child.send_signal(number)
        self._ended = threading.Event()
        self._tender = threading.Thread(target=self._tend, daemon=True)
        self._tender.start()

    def _tend(self) -> None:
        while not self._ended.wait(_TEND_EVERY_S):
            self._keeper.tend()

    @property
    def is_running(self) -> bool:
        return self._child.poll() is None

    @contextmanager
    def passing_signals(self) -> Iterator[None]:
        """A signal meant for the run goes to the program, and this process lives on to finish the capture."""

        def pass_on(number: int, _frame: object) -> None:
            # A terminal sends its own signals to the program too, and a second Ctrl-C often means "stop at once".
            if self._early_signals is not None:
                self._early_signals.append(number)
            elif number not in (signal.SIGINT, signal.SIGQUIT) or not _is_in_foreground():
                self._child.send_signal(number)

        numbers = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
        # One that is ignored, as under nohup, stays so for the program.
        heeded = (number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN)
        before = {number: signal.signal(number, pass_on) for number in heeded}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def wait(self) -> int:
        status = self._child.wait()
        self._ended.set()
        self._tender.join()
        return status

    def finish(self) -> Outcome:
        outcome = Outcome(self.wait())
        try:
            self._keeper.tend()
            raw.release_reserve(self.folder)
            self._keeper.finish()
            logs = raw.logs_in(self.folder)
            outcome.has_capture = bool(logs)
            if logs:
                self._pack(logs, outcome)
            else:
                shutil.rmtree(self.folder, ignore_errors=True)
                outcome.notices.append("It did not start the HIP runtime, so there is no capture.")
        except (OSError, HipscopeError) as error:
            outcome.notices.append(f"The logs were left as they are, and open like a capture. {error}")
        return outcome

    def _pack(self, logs: list[Path], outcome: Outcome) -> None:
        ended = [log for log in logs if not has_writer(log)]
        for log in ended:
            raw.complete(log)
        notes = {log: raw.read_notes(log) for log in ended}
        if self._keeper.cut:
            for log in self._keeper.logs():
                notes[log].cut = self._keeper.cut
                raw.add_records(log, [f"cut text={notes[log].cut}"])
        self._add_endings(ended, outcome)
        self._add_details(notes)
        if reasons := sorted({each.cut for each in notes.values() if each.cut}):
            outcome.notices.append(f"Recording stopped early ({', '.join(reasons)}). The rest was not checked.")
        if any(each.gpu_layer and each.gpu_layer not in ("hsa", "sdk") for each in notes.values()):
            outcome.notices.append("This ROCm's interface for tools is unknown, so there are no GPU times.")
        if running := [str(pid_of(log)) for log in logs if log not in ended]:
            outcome.notices.append(f"Still running, and still being recorded: process {', '.join(running)}.")
            return
        room_bytes = self._limit_bytes - sum(log.stat().st_size for log in logs)
        settings = [f"{name}={os.environ[name]}" for name in KEPT if name in os.environ]
        raw.seal(self.folder, f"`{shlex.join([*settings, *self.command])}` {outcome.ending}.", room_bytes)

    def _add_endings(self, logs: list[Path], outcome: Outcome) -> None:
        """Only the program's own status is known here. Its children record theirs, unless they are killed."""
        own = [log for log in logs if pid_of(log) in (self._child.pid, None)]
        for log in own[-1:]:
            ending = f"end status={outcome.status}" if outcome.status >= 0 else f"end signal={-outcome.status}"
            raw.add_records(log, [f"start text={shlex.join(self.command)}", ending])

    def _add_details(self, notes: dict[Path, raw.Notes]) -> None:
        lines = raw.find_lines(notes.values())
        found = probe(next((each.runtime for each in notes.values() if each.runtime), None))
        shared = [f"variable name={name} text={os.environ[name]}" for name in KEPT if name in os.environ]
        visible = {name: os.environ[name] for name in VISIBILITY if name in os.environ}
        for log, each in notes.items():
            records = [record for record in shared if not any(name in record for name in each.variables)]
            for module, addresses in each.code.items():
                places = ((address, lines[module].get(offset)) for address, offset in addresses.items())
                records += (f"line at={address} text={place}" for address, place in places if place)
            # A child that was given other devices numbers them differently.
            if each.variables == visible if each.runtime else pid_of(log) == self._child.pid:
                records += _device_records(found)
            if each.runtime and found.runtime and each.runtime.resolve() == Path(found.runtime).resolve():
                records.append(f"version text={found.hip_version}")
            raw.add_records(log, records)


def _device_records(found: Probe) -> Iterator[str]:
    for number, device in enumerate(found.devices):
        fields = " ".join(f"{key}={value}" for key, value in asdict(device).items() if key != "name" and value)
        yield f"device number={number} {fields} text={device.name}"


def _is_in_foreground() -> bool:
    with suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
