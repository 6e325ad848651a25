"""Runs a program under the agent, and makes a capture of what it leaves."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from hipscope.tracer.agent import folder as recording
from hipscope.tracer.agent.children import left_running
from hipscope.tracer.agent.keeper import Keeper
from hipscope.tracer.agent.library import NoLibraryError, preload_library
from hipscope.tracer.agent.relay import SignalRelay
from hipscope.tracer.agent.values.options import ValueOptions
from hipscope.tracer.agent.values.server import ValueServer
from hipscope.tracer.agent.variables import KEPT, WATCHING, Layer, inherited_variables, recording_variables
from hipscope.tracer.base.errors import HipscopeError
from hipscope.tracer.storage.record_files import has_writer

_TEND_EVERY_S = 0.1
_NEARLY_FULL_BYTES = 1 << 20
LOGS_SHARE = 0.75
"""Of the size limit. The rest is for the capture, which lies beside the logs while it is made."""
_WITHOUT_LIBRARY = (
    "Recording the runtime's log only: no handle ids, call sites, intended graph arguments, GPU times, Tensile dumps, "
    "fault messages or crash address."
)


@dataclass(frozen=True)
class RecordingResult:
    has_capture: bool
    notices: list[str]
    """What the user should know about the recording, a sentence or two each."""


def ending_of(status: int) -> str:
    """`status` is an exit status, or the negated number of a signal."""
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was ended by {signal.Signals(-status).name}"
    except ValueError:
        return f"was ended by signal {-status}"


def _advice_on(word: str) -> str:
    """For the first word of a command, when it names no program."""
    if shutil.which(f"./{word}"):
        return f"It is not on the PATH. For the one in this folder, write {shlex.quote(f'./{word}')}."
    if os.path.isfile(word):  # noqa: PTH113  Path's own raises for a name that is too long
        return "The file is not executable. Name the built program, or put a script's interpreter before it."
    if re.match(r"\w+=", word):
        return f"Set variables before hipscope: {word} hipscope record -- ..."
    if len(words := word.split()) > 1 and shutil.which(words[0]):
        return "Leave out the quotes around the command. For a line of shell, record sh -c '...'."
    return "Check its name and permissions."


class Recorder:
    """`start`, `wait`, then `finish`. The program writes its own logs, so it outlives this process unharmed."""

    def __init__(
        self,
        command: Sequence[str],
        folder: Path,
        *,
        layer: Layer,
        limit_bytes: int,
        saves_code: bool = True,
        keep_last_bytes: int = 0,
        values: ValueOptions | None = None,
        watches_host: bool = False,
    ) -> None:
        self.command = list(command)
        self.folder = folder.resolve()
        self.signals = SignalRelay()
        self.notice = ""
        """What is lost because the library could not be had."""
        self._began_ns = time.time_ns()
        self._layer = layer
        self._saves_code = saves_code
        self._keep_last_bytes = keep_last_bytes
        self._values = values
        self._server: ValueServer | None = None
        self._limit_bytes = limit_bytes
        self._log_limit_bytes = int(limit_bytes * LOGS_SHARE)
        self._variables = inherited_variables() | (WATCHING if watches_host else {})
        self._watches_host = watches_host
        self._keeper = Keeper(self.folder, self._log_limit_bytes)
        self._tender = threading.Thread(target=self._tend, daemon=True)
        self._ended = threading.Event()
        self._library: Path | None = None
        if layer is not Layer.LOGS:
            try:
                self._library = preload_library(watches_host=watches_host)
            except NoLibraryError as error:
                self.notice = f"The preloaded library is not available. {error}\n{_WITHOUT_LIBRARY}"

    def start(
        self, *, overwrite: bool = False, stdin: IO[bytes] | None = None, output: IO[bytes] | None = None
    ) -> None:
        """`output` replaces the program's stdout and stderr. It inherits every descriptor that is not replaced."""
        if not shutil.which(self.command[0]):
            raise HipscopeError(f"{self.command[0]} is not a program that can be run. {_advice_on(self.command[0])}")
        if self._keep_last_bytes and self._library is None:
            raise HipscopeError("--keep-last needs the preloaded library. Record with it, or use --max-size.")
        if self._values and self._library is None:
            raise HipscopeError("--values needs the preloaded library, and so a C compiler and no --layer logs.")
        if self._watches_host and self._library is None:
            raise HipscopeError("--watch-host needs the preloaded library. Record with it, or leave the option out.")
        self._claim = recording.prepare(
            self.folder, self._log_limit_bytes, overwrite=overwrite, saves_code=self._saves_code
        )
        variables = recording_variables(self._variables, self.folder, self._layer, self._library, self._keep_last_bytes)
        if self._values:
            self._server = ValueServer(self.folder, self._values)
            variables["HIPSCOPE_VALUES"] = self._server.name
        try:
            self._program = subprocess.Popen(
                self.command, env=variables, stdin=stdin, stdout=output, stderr=output, close_fds=False
            )
        except OSError as error:
            recording.discard(self.folder)
            self._claim.close()
            raise HipscopeError(f"Cannot run {self.command[0]}: {error.strerror}. Try it without hipscope.") from error
        self.signals.started(self._program)
        self._tender.start()

    def _tend(self) -> None:
        while not self._ended.wait(_TEND_EVERY_S):
            self._keeper.tend()

    @property
    def is_running(self) -> bool:
        return self._program.poll() is None

    def wait(self) -> int:
        """The program's exit status, or the negated number of the signal that ended it."""
        status = self._program.wait()
        self._ended.set()
        self._tender.join()
        self.signals.ended()
        return status

    def finish(self) -> RecordingResult:
        status = self.wait()
        notices = self._server.close() if self._server else []
        with self._claim:
            if (free_bytes := _free_bytes(self.folder)) < _NEARLY_FULL_BYTES:
                notices.append(f"The disk is nearly full ({free_bytes >> 10} KiB are free). Choose another with -o.")
            children = left_running(self.folder)
            if not (logs := recording.logs_in(self.folder)):
                return RecordingResult(has_capture=False, notices=[*notices, self._without_logs(children)])
            recording.drop_previous(self.folder)
            try:
                self._pack(logs, status, children, notices.append)
            except (OSError, HipscopeError) as error:
                notices.append(f"The logs were left as they are, and open like a capture. {error}")
        return RecordingResult(has_capture=True, notices=notices)

    def _without_logs(self, children: list[int]) -> str:
        if children:
            check = f"hipscope check {shlex.quote(str(self.folder))}"
            return f"It left {_processes(children)} in the background, still being recorded. Later, run: {check}"
        recording.discard(self.folder)
        return "It did not start the HIP runtime, so there is no capture."

    def _pack(self, logs: list[Path], status: int, children: list[int], notify: Callable[[str], None]) -> None:
        from hipscope.tracer.agent.records import Ending, finish_logs  # these load polars
        from hipscope.tracer.readers.paths import stored_bytes

        self._keeper.tend()  # while the reserve is there, or a full disk would not show
        recording.release_reserve(self.folder)
        self._keeper.finish()
        ended = [log for log in logs if not has_writer(log)]
        kept = {name: self._variables[name] for name in KEPT if name in self._variables}
        ending = Ending(self.command, self._program.pid, status, kept)
        rocm_folders = finish_logs(ended, ending, self._keeper.cut, notify, wants_times=self._layer is Layer.GPU)
        # Listed again, since a child in the background may have begun one meanwhile.
        if running := [recording.pid_of(log) or 0 for log in recording.logs_in(self.folder) if log not in ended]:
            notify(f"Still running, and still being recorded: {_processes(running)}.")
            return
        if children:
            notify(f"It left {_processes(children)} in the background, which has not used HIP and is not recorded.")
        command = shlex.join([*(f"{name}={value}" for name, value in kept.items()), *self.command])
        room_bytes = self._limit_bytes - sum(map(stored_bytes, logs))
        about = f"`{command}` {ending_of(status)}."
        recording.seal(self.folder, logs, about, room_bytes, rocm_folders, self._began_ns)


def _free_bytes(folder: Path) -> int:
    try:
        return shutil.disk_usage(folder).free
    except OSError:  # the program has removed it
        return _NEARLY_FULL_BYTES


def _processes(pids: list[int]) -> str:
    return f"process {', '.join(map(str, pids))}"
